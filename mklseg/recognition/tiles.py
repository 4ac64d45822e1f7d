"""Cuts a large image into overlapping tiles, so that memory is bounded and time follows the area."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise, product

import numpy as np
from PIL import Image

from mklseg.recognition.examples import Detections
from mklseg.recognition.suppression import survivors
from mklseg.support.boxes import centres, sizes
from mklseg.support.stored import stored


@dataclass(frozen=True)
class Tile:
    """A `region` of an image, as a box, to be resized to `size`.

    The tile answers for the objects whose centres lie in the box `core`, and whose longer sides lie within `sides`.
    All but `size` are in the image's pixels.
    """

    region: np.ndarray
    size: tuple[int, int]
    core: np.ndarray
    sides: tuple[float, float]

    @property
    def scale(self) -> float:
        """The tile's pixels for each of the image's."""
        return float(np.sqrt(np.prod(self.size / sizes(self.region))))

    def cut(self, image: Image.Image) -> Image.Image:
        """The tile's pixels."""
        return image.resize(self.size, Image.Resampling.BILINEAR, tuple(self.region.tolist()), reducing_gap=2)

    def from_image(self, boxes: np.ndarray) -> np.ndarray:
        """Boxes in the image's pixels, (count, 4), in the tile's."""
        return (boxes - np.tile(self.region[:2], 2)) * np.tile(self.size / sizes(self.region), 2)

    def to_image(self, boxes: np.ndarray) -> np.ndarray:
        """Boxes in the tile's pixels, (count, 4), in the image's."""
        return boxes * np.tile(sizes(self.region) / self.size, 2) + np.tile(self.region[:2], 2)

    def suits(self, boxes: np.ndarray) -> np.ndarray:
        """Which boxes, in the image's pixels, are of the sizes that this tile is for."""
        longer = sizes(boxes).max(1)
        return (self.sides[0] <= longer) & (longer <= self.sides[1])

    def owns(self, boxes: np.ndarray) -> np.ndarray:
        """Which boxes, in the image's pixels, this tile answers for."""
        places = centres(boxes)
        return self.suits(boxes) & (places >= self.core[:2]).all(1) & (places <= self.core[2:]).all(1)


@dataclass(frozen=True)
class _Span:
    """Where a tile, and its core, start and end along one axis."""

    start: int
    end: int
    core_start: float
    core_end: float


@stored("detection.tiling", "scale largest side reach slack")
@dataclass(frozen=True)
class Tiling:
    """Images are resized by `scale`, and searched for objects whose longer side is at most `largest` of their pixels.

    An image that then has more than `side`² pixels is cut into tiles, which overlap so that each object of up to
    `reach` of their pixels lies whole in one. Larger objects are sought in the image at half the scale, and so on.
    Neighbours both answer for a `slack` of the reach, since they may place one object a little differently.
    """

    scale: float
    largest: float
    side: int = 1280
    reach: int = 192
    slack: float = 0.15

    def tiles(self, size: tuple[int, int]) -> Iterator[Tile]:
        """The tiles of an image of this width and height."""
        scale = self.scale
        least = 0.0
        while size[0] * size[1] * scale**2 > self.side**2:
            reach = min(self.reach / scale, self.largest)
            across, down = (self._spans(length, self.side / scale, reach) for length in size)
            for y, x in product(down, across):
                yield _tile(x, y, scale, (least, reach))
            if reach == self.largest:
                return
            least = (1 - self.slack) * reach
            scale /= 2
        x, y = (_Span(0, length, -np.inf, np.inf) for length in size)
        yield _tile(x, y, scale, (least, np.inf))

    def _spans(self, length: int, side: float, reach: float) -> list[_Span]:
        slack = self.slack * reach
        margin = reach / 2 + slack
        count = max(math.ceil((length - 2 * margin) / (side - 2 * margin)), 1)
        edges = np.linspace(margin, length - margin, count + 1)
        edges[[0, -1]] = -np.inf, np.inf
        return [
            _Span(int(max(low - margin, 0)), math.ceil(min(high + margin, length)), low - slack, high + slack)
            for low, high in pairwise(edges)
        ]


def _tile(x: _Span, y: _Span, scale: float, sides: tuple[float, float]) -> Tile:
    width, height = (max(round(scale * (span.end - span.start)), 1) for span in (x, y))
    core = np.array([x.core_start, y.core_start, x.core_end, y.core_end])
    return Tile(np.array([x.start, y.start, x.end, y.end]), (width, height), core, sides)


def merged(tiles: Sequence[Tile], detections: Sequence[Detections], overlap: float) -> Detections:
    """An image's detections, best first, from those of its tiles. Of two with an IoU above `overlap`, one stays."""
    parts = []
    for tile, found in zip(tiles, detections, strict=True):
        boxes = tile.to_image(found.boxes)
        parts.append(replace(found, boxes=boxes).take(np.flatnonzero(tile.owns(boxes))))
    found = Detections.joined(parts)
    return found.thinned(lambda boxes, scores: survivors(boxes, scores, overlap))
