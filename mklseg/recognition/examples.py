"""What detectors learn from, and what they find."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np
from PIL import Image

from mklseg.support.boxes import iou

IGNORED = -1  # the class of a box that counts neither as an object nor as background


@dataclass(frozen=True)
class Example:
    """An image of this width and height, with its objects: `boxes` (count, 4) and their `classes` (count,).

    `poses` is (count, pose columns), and `mask` loads the objects' pixels. Images of one `group` are never parted
    when some are held out.
    """

    load: Callable[[], Image.Image]
    size: tuple[int, int]
    boxes: np.ndarray
    classes: np.ndarray
    poses: np.ndarray | None = None
    mask: Callable[[], np.ndarray] | None = None
    name: str = ""
    group: str = ""

    def of(self, label: int) -> np.ndarray:
        """The boxes of one class, (count, 4)."""
        return self.boxes[self.classes == label]

    def overlap(self, boxes: np.ndarray, label: int | None = None) -> np.ndarray:
        """Each box's best IoU with an object of this class, or with any: (count, 4) to (count,)."""
        objects = self.boxes if label is None else self.of(label)
        return iou(boxes, objects).max(1, initial=0)

    @property
    def is_crop(self) -> bool:
        """Whether one object fills the image."""
        whole = np.array([[0, 0, *self.size]], float)
        return len(self.boxes) == 1 and self.overlap(whole)[0] > 0.9


@dataclass(frozen=True)
class Detections:
    """The `boxes` (count, 4) found in one image, with their `classes` and `scores`, each (count,).

    `columns` holds poses and the like. Each of `masks` draws a detection's pixels, given its box.
    """

    boxes: np.ndarray = field(default_factory=lambda: np.empty((0, 4)))
    classes: np.ndarray = field(default_factory=lambda: np.empty(0, int))
    scores: np.ndarray = field(default_factory=lambda: np.empty(0))
    columns: dict[str, np.ndarray] = field(default_factory=dict)
    masks: Sequence[Callable[[np.ndarray], np.ndarray]] = ()

    def take(self, rows: np.ndarray) -> "Detections":
        """The detections with these numbers, in this order."""
        columns = {name: values[rows] for name, values in self.columns.items()}
        masks = [self.masks[row] for row in rows] if self.masks else ()
        return Detections(self.boxes[rows], self.classes[rows], self.scores[rows], columns, masks)

    def thinned(self, keep: Callable[[np.ndarray, np.ndarray], np.ndarray]) -> "Detections":
        """Best first, those of each class whose rows `keep` gives for the class's boxes and scores."""
        kept = [np.empty(0, int)]
        for label in np.unique(self.classes):
            own = np.flatnonzero(self.classes == label)
            kept.append(own[keep(self.boxes[own], self.scores[own])])
        rows = np.concatenate(kept)
        return self.take(rows[np.argsort(-self.scores[rows], kind="stable")])

    def best(self, most: int, overlap: float, inside: float = 1.0) -> "Detections":
        """At most so many of each class, best first, after non-maximum suppression with these limits."""
        from mklseg.recognition.suppression import non_maximum_suppression  # readers of boxes need no Numba

        return self.thinned(lambda boxes, scores: non_maximum_suppression(boxes, scores, overlap, most, inside))

    @classmethod
    def joined(cls, parts: Sequence["Detections"]) -> "Detections":
        """All the detections of these parts, which must have the same columns."""
        parts = [part for part in parts if len(part.boxes)]
        if not parts:
            return cls()
        return cls(
            np.concatenate([part.boxes for part in parts]),
            np.concatenate([part.classes for part in parts]),
            np.concatenate([part.scores for part in parts]),
            {name: np.concatenate([part.columns[name] for part in parts]) for name in parts[0].columns},
            [mask for part in parts for mask in part.masks],
        )
