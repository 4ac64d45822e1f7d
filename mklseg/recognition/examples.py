"""What detectors learn from, and what they find."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
from PIL import Image

from mklseg.features.picture import crop
from mklseg.support.boxes import areas, iou, non_maximum_suppression

_FADE = 4  # pixels on each side of a seam in a mosaic


@dataclass(frozen=True)
class Example:
    """An image of this width and height, with its objects. A class of −1 marks a box that does not count."""

    load: Callable[[], Image.Image]
    size: tuple[int, int]
    boxes: np.ndarray
    classes: np.ndarray
    poses: np.ndarray | None = None
    mask: Callable[[], np.ndarray] | None = None
    name: str = ""
    group: str = ""

    def of(self, label: int) -> np.ndarray:
        return self.boxes[self.classes == label]

    def overlap(self, boxes: np.ndarray, label: int | None = None) -> np.ndarray:
        """Each box's best IoU with an object of this class, or with any."""
        return iou(boxes, self.boxes if label is None else self.of(label)).max(1, initial=0)

    @property
    def is_crop(self) -> bool:
        whole = np.array([[0, 0, *self.size]], float)
        return len(self.boxes) == 1 and self.overlap(whole)[0] > 0.9


@dataclass(frozen=True)
class Detections:
    """Detections. `columns` holds poses and the like; each of `masks` draws a detection's pixels, given its box."""

    boxes: np.ndarray = field(default_factory=lambda: np.empty((0, 4)))
    classes: np.ndarray = field(default_factory=lambda: np.empty(0, int))
    scores: np.ndarray = field(default_factory=lambda: np.empty(0))
    columns: dict[str, np.ndarray] = field(default_factory=dict)
    masks: Sequence[Callable[[np.ndarray], np.ndarray]] = ()

    def take(self, rows: np.ndarray) -> "Detections":
        columns, masks = (
            {name: values[rows] for name, values in self.columns.items()},
            [self.masks[k] for k in rows] if self.masks else (),
        )
        return Detections(self.boxes[rows], self.classes[rows], self.scores[rows], columns, masks)

    def best(self, most: int, overlap: float, inside: float = 1.0) -> "Detections":
        """Each class's best boxes, without those that overlap a better one."""
        parts = [np.flatnonzero(self.classes == label) for label in np.unique(self.classes)]
        rows = np.concatenate(
            [
                np.empty(0, int),
                *(p[non_maximum_suppression(self.boxes[p], self.scores[p], overlap, most, inside)] for p in parts),
            ]
        )
        return self.take(rows[np.argsort(-self.scores[rows], kind="stable")])

    @classmethod
    def joined(cls, parts: Sequence["Detections"]) -> "Detections":
        if not (parts := [part for part in parts if len(part.boxes)]):
            return cls()
        boxes, classes, scores = (
            np.concatenate([getattr(p, name) for p in parts]) for name in ("boxes", "classes", "scores")
        )
        columns = {name: np.concatenate([part.columns[name] for part in parts]) for name in parts[0].columns}
        return cls(boxes, classes, scores, columns, [mask for part in parts for mask in part.masks])


def from_crops(examples: Sequence[Example]) -> bool:
    """Whether most objects come as tight crops, without surroundings."""
    crops = [example.is_crop for example in examples if len(example.boxes)]
    return sum(crops) > len(crops) / 2


def _mosaic(tiles: Sequence[tuple[Example, bool]], width: int, height: int, columns: int) -> Image.Image:
    rows, pitch = -(-len(tiles) // columns), np.array([width, height]) + 2 * _FADE
    canvas = np.zeros((rows * pitch[1] + 2 * _FADE, columns * pitch[0] + 2 * _FADE, 4), np.float32)
    ramps = (np.minimum(np.minimum(np.arange(n), np.arange(n)[::-1]) + 0.5, 2 * _FADE) for n in pitch[::-1] + 2 * _FADE)
    fade = np.outer(*ramps)[..., None]
    for k, (example, upturned) in enumerate(tiles):
        image = crop(example.load(), example.boxes[0]) if len(example.boxes) else example.load()
        pixels = np.asarray(image.resize((width, height)).convert("RGBA"))[:: -1 if upturned else 1]
        x, y = pitch * (k % columns, k // columns)
        canvas[y : y + len(fade), x : x + fade.shape[1]] += fade * np.pad(
            pixels, [(2 * _FADE,) * 2] * 2 + [(0, 0)], "symmetric"
        )
    return Image.fromarray(np.rint(255 * canvas[..., :3] / np.maximum(canvas[..., 3:], 1e-3)).astype(np.uint8))


def as_scenes(examples: Sequence[Example], seed: int) -> list[Example]:
    """Lay tight crops, and background crops of their size, out in mosaics, so that shifted boxes see real pixels.

    Where background crops are too few, upturned objects stand in.
    """
    if not from_crops(examples):
        return list(examples)
    crops = [example for example in examples if example.is_crop]
    limit = 4 * np.median([areas(example.boxes[0]) for example in crops])
    filler = [example for example in examples if not len(example.boxes) and np.prod(example.size) <= limit]
    scenes = [e for e in examples if not e.is_crop and (len(e.boxes) or np.prod(e.size) > limit)]
    for label in np.unique([example.classes[0] for example in crops]):
        own = [example for example in crops if example.classes[0] == label]
        sides = np.median([example.size for example in own], 0)
        width, height = np.maximum(np.rint(sides * min(100 / sides.prod() ** 0.5, 1)), 8).astype(int).tolist()
        tiles = [(e, False) for e in own + filler] + [(e, True) for e in own[: max(len(own) // 2 - len(filler), 0)]]
        order, columns = (
            np.random.default_rng(seed).permutation(len(tiles)),
            max(round((20 * height / width) ** 0.5), 1),
        )
        count = columns * max(20 // columns, 1)
        for start in range(0, len(tiles), count):
            part = [tiles[k] for k in order[start : start + count]]
            places = np.array(
                [(k % columns, k // columns) for k, (e, up) in enumerate(part) if len(e.boxes) and not up]
            )
            corners = places.reshape(-1, 2) * (width + 2 * _FADE, height + 2 * _FADE) + 2.0 * _FADE
            image = _mosaic(part, width, height, columns)
            boxes = np.hstack([corners, corners + np.array([width, height])])
            scenes.append(
                replace(
                    own[0],
                    load=partial(Image.Image.copy, image),
                    size=image.size,
                    boxes=boxes,
                    classes=np.full(len(boxes), label),
                    mask=None,
                    poses=None,
                    name=f"{label}/{start}",
                    group="",
                )
            )
    return scenes
