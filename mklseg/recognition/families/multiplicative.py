"""A family of detectors from one SVM on k_pose × k_image (Yuan, Thangali, Ablavsky, Sclaroff 2008).

k_image is linear on HOG, so each member is one vector and the family is one matrix.
"""

from dataclasses import dataclass, field, replace
from functools import partial
from itertools import product
from typing import Any

import numpy as np
from PIL import Image

from mklseg.metrics.poses import Poses
from mklseg.recognition.examples import Detections
from mklseg.recognition.families.frames import Frame
from mklseg.recognition.masks import MaskTransfer
from mklseg.recognition.stages import Stage
from mklseg.support.boxes import sizes
from mklseg.support.stored import stored

_NUDGES = np.array([(x - grow, y - grow, x + grow, y + grow) for x, y, grow in product((-1, 0, 1), repeat=3)])


@stored(
    "detection.family",
    "frame weights biases classes boxes columns poses sources nearness shares features shapes"
    " masks shortlist overlap nudge near lost",
)
@dataclass(frozen=True)
class Family(Stage):
    """Detectors for the same windows, one for each pose. The positive support vectors are kept only to draw masks."""

    frame: Frame
    weights: np.ndarray  # (members, features)
    biases: np.ndarray  # (members,)
    classes: np.ndarray  # (members,)
    boxes: np.ndarray  # (members, 4): the object's box, as shares of the window
    columns: Poses
    poses: np.ndarray  # (members, pose columns)
    sources: list[str]  # each member's training image
    nearness: np.ndarray  # (members, members): how alike their poses are, up to 1
    shares: np.ndarray | None = None  # (members, support vectors): α·k_pose
    features: np.ndarray | None = None  # (support vectors, features)
    shapes: np.ndarray | None = None  # (support vectors, side, side): their masks, as priors
    masks: MaskTransfer = field(default_factory=MaskTransfer)
    shortlist: int = 20  # windows of a band that are kept for each box asked for
    overlap: float = 0.45  # the most IoU between boxes
    nudge: float = 0.03  # of a window's size
    near: float = 0.01  # the nearness above which one frame's pose may follow another's
    lost: float = -0.5  # the score at which a track ends

    @property
    def tracks(self) -> bool:
        """A pose changes little between frames."""
        return True

    @property
    def draws_masks(self) -> bool:
        """Whether the objects came with masks."""
        return self.shapes is not None

    @property
    def extra_columns(self) -> list[str]:
        """The pose, or without one the training image whose member scored best."""
        return list(self.columns.names) or ["mode"]

    def facts(self) -> dict[str, Any]:
        """The members' training images."""
        return {"modes": self.sources}

    def propose(self, image: Image.Image, count: int) -> Detections:
        """The best windows, each by its best member."""
        return self._detect(image, count, np.arange(len(self.biases)))

    def propose_after(self, image: Image.Image, count: int, previous: Detections) -> Detections:
        """The same by only the members whose pose is near that of the best previous detection, unless that was weak."""
        if not len(previous.boxes) or previous.scores[0] <= self.lost:
            return self.propose(image, count)
        last = previous.columns["member"][0]
        return self._detect(image, count, np.flatnonzero(self.nearness[last] > self.near))

    def _detect(self, image: Image.Image, count: int, members: np.ndarray) -> Detections:
        weights = np.ascontiguousarray(self.weights[members].T)

        def best_of(windows: np.ndarray, features: np.ndarray, most: int) -> Detections:
            scores = features @ weights + self.biases[members]
            rows = np.argsort(-scores.max(1))[:most]
            return self._placed(windows[rows], members[scores[rows].argmax(1)], scores[rows].max(1))

        bands = [best_of(windows, features, self.shortlist * count) for windows, features in self.frame.windows(image)]
        found = Detections.joined(bands).best(count // 2 + 1, self.overlap)
        if not len(found.boxes):
            return found

        # A whole cell's error in place can pass for a change of pose, so likely windows are nudged.
        grey = image.convert("L")
        likely = max(int((found.scores > 0).sum()), 1)
        refined = []
        for window in found.columns["window"][:likely]:
            nudged = window + self.nudge * _NUDGES * np.tile(sizes(window), 2)
            features = np.array([self.frame.describe(grey, one) for one in nudged])
            refined.append(best_of(nudged, features, 1))
        rest = found.take(np.arange(likely, len(found.boxes)))
        return self._with_poses_and_masks(image, Detections.joined([*refined, rest]))

    def _placed(self, windows: np.ndarray, members: np.ndarray, scores: np.ndarray) -> Detections:
        """The box that each member expects in its window."""
        boxes = np.tile(windows[:, :2], 2) + self.boxes[members] * np.tile(sizes(windows), 2)
        return Detections(boxes, self.classes[members], scores.astype(float), {"member": members, "window": windows})

    def _with_poses_and_masks(self, image: Image.Image, found: Detections) -> Detections:
        members = found.columns["member"]
        poses = dict(zip(self.columns.names, self.poses[members].T, strict=True))
        found = replace(found, columns=poses | found.columns | {"mode": np.array(self.sources)[members]})
        if not self.draws_masks:
            return found
        pairs = zip(members, found.columns["window"], strict=True)
        return replace(found, masks=[partial(self._mask, image, member, window) for member, window in pairs])

    def _mask(self, image: Image.Image, member: int, window: np.ndarray, box: np.ndarray) -> np.ndarray:
        """The prior blends the support vectors' masks, each by what it adds to the score."""
        assert self.shares is not None and self.features is not None and self.shapes is not None
        k_image = self.features @ self.frame.describe(image.convert("L"), window)
        contributions = self.shares[member] * (k_image + 1e-6) + 1e-30
        prior = np.tensordot(contributions / contributions.sum(), self.shapes, 1)
        return self.masks.mask(image, prior, None, box)
