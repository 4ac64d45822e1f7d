"""Bags of regions as a descriptor for configs. It lives here because it needs the shipped contour network."""

from dataclasses import dataclass
from functools import lru_cache
from typing import ClassVar, Literal

import numpy as np

from mklseg.features.constants import constant
from mklseg.features.picture import Picture
from mklseg.files.segmentations import contour_weights
from mklseg.grouping.scene import Scene
from mklseg.recognition.regions.bags import BagSettings, bag_of
from mklseg.support.stored import stored


@lru_cache(64)
def _scene(picture: Picture) -> Scene:
    """The cues of one image share its hierarchy."""
    return Scene(picture.image, contour_weights())


@stored("features.regions", "cue points position bags")
@dataclass(frozen=True)
class Regions:
    """The descriptors of `points` regions, end to end, for the matching kernel. `position` weighs each one's box."""

    kernel: ClassVar[str] = "matching"

    cue: Literal["contour", "edge", "colour", "texture"] = "contour"
    points: int = 128
    position: float = 0.0
    bags: BagSettings = constant(BagSettings())  # noqa: RUF009 (it is frozen)

    def mirror(self) -> None:
        """Matching against mirror images too would double the cost."""

    def describe(self, picture: Picture) -> np.ndarray:
        """The vector, (points × (descriptor width + 4),). Regions repeat if there are too few."""
        bag = bag_of(_scene(picture), [self.cue], self.points, self.bags)
        boxes = self.position * bag.boxes / np.tile(picture.image.size, 2)
        rows = np.hstack([bag.descriptors, boxes])
        return np.resize(rows, (self.points, rows.shape[1])).ravel()
