"""A trained pixel labeller of either method, and what it gives at an image's full size."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from PIL import Image

from mklseg.grouping.enlarging import enlarged
from mklseg.recognition.pixels.model import PixelModel
from mklseg.recognition.pixels.objects import Objects, Rims, find_objects, splitter
from mklseg.support.stored import stored

if TYPE_CHECKING:
    from mklseg.recognition.pixels.parsing import Parser


def _levels(shares: np.ndarray) -> np.ndarray:
    return (255 * shares + 0.5).astype(np.uint8)


def _at_size(plane: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    return np.asarray(Image.fromarray(plane).resize(size, Image.Resampling.BILINEAR))


@dataclass(frozen=True)
class Labelling:
    """Each pixel's class, its probability, and that of lying in an object's core. All are 8-bit, (height, width)."""

    labels: np.ndarray
    confidence: np.ndarray
    cores: np.ndarray | None


@stored("pixels.labeller", "classes model rims")
@dataclass(frozen=True)
class Labeller:
    """`classes` is the text that `files.masks.classes.Classes` reads. With `rims`, the model tells objects apart."""

    classes: str
    model: "PixelModel | Parser"
    rims: Rims | None = None

    def _bands(self, image: Image.Image) -> Iterator[tuple[np.ndarray, np.ndarray | None]]:
        for band in self.model.bands(image):
            if self.rims:
                yield self.rims.joined(band), self.rims.core_shares(band)
            else:
                yield band, None

    def probabilities(self, image: Image.Image) -> np.ndarray:
        """Of each class at each pixel of an RGB image: (height, width, classes)."""
        working = np.vstack([band for band, _ in self._bands(image)])
        return np.dstack([_at_size(plane, image.size) for plane in np.moveaxis(working, 2, 0)])

    def label(self, image: Image.Image) -> Labelling:
        """Label an RGB image of any size. No more than a band of it is held as probabilities."""
        labels = []
        confidence = []
        cores = []
        for probabilities, core_shares in self._bands(image):
            best = probabilities.argmax(2)
            labels.append(best.astype(np.uint8))
            confidence.append(_levels(np.take_along_axis(probabilities, best[..., None], 2)[..., 0]))
            if core_shares is not None:
                cores.append(_levels(core_shares))
        return Labelling(
            enlarged(np.vstack(labels), image),
            _at_size(np.vstack(confidence), image.size),
            _at_size(np.vstack(cores), image.size) if cores else None,
        )

    def objects(self, labelling: Labelling, classes: Iterable[int], split: bool = True) -> Objects:
        """The objects of these classes; with `rims`, of those that had any in training."""
        if self.rims is None:
            return find_objects(labelling.labels, classes, splitter(split))
        return find_objects(labelling.labels, self.rims.classes, splitter(split, labelling.cores, self.rims.least_core))
