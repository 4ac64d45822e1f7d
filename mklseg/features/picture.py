"""An image with the forms that descriptors share, and what descriptors return."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
from PIL import Image

from mklseg.features.filters import blur, gaussian, pool
from mklseg.support.lazy import cached_property

T = TypeVar("T")

SHORTEST_SIDE = 64  # room for every descriptor's window


class Picture:
    """An RGB image, resized to about `size`² pixels with its aspect kept; `enlarge=False` only shrinks."""

    def __init__(self, source: Image.Image, size: int = 256, enlarge: bool = True) -> None:
        self.source = source
        self.size = size
        self.enlarge = enlarge
        self._shared: dict[Hashable, Any] = {}

    def shared(self, compute: Callable[..., T], *settings: Hashable) -> T:
        """`compute(picture, *settings)`, once for all the descriptors that ask for it. They must not change it."""
        key = (compute, settings)
        if key not in self._shared:
            self._shared[key] = compute(self, *settings)
        return self._shared[key]

    def blurred(self, sigma: float) -> np.ndarray:
        """The intensity after a Gaussian blur, (height, width)."""
        return self.shared(_blurred, sigma)

    @cached_property
    def image(self) -> Image.Image:
        """The resized image."""
        scale = self.size / (self.source.width * self.source.height) ** 0.5
        if not self.enlarge:
            scale = min(scale, 1)
        sides = [max(min(side * scale, 4 * self.size), SHORTEST_SIDE) for side in self.source.size]
        # Sides of 4k + 1 let a grid with even steps mirror exactly, at full and at half resolution.
        width, height = (4 * round(side / 4) + 1 for side in sides)
        return self.source.resize((width, height), Image.Resampling.BICUBIC, reducing_gap=3)

    @cached_property
    def grey(self) -> np.ndarray:
        """Intensity in [0, 1], (height, width)."""
        return unit(self.image.convert("L"))

    @cached_property
    def opponent(self) -> np.ndarray:
        """Intensity, red minus green, and yellow minus blue, (3, height, width)."""
        red, green, blue = map(unit, self.image.split())
        return np.array([self.grey, red - green, (red + green) / 2 - blue])

    @cached_property
    def hsv(self) -> np.ndarray:
        """Hue, saturation and value in [0, 1], (3, height, width)."""
        return hsv_planes(self.image)

    @cached_property
    def edge_shares(self) -> tuple[np.ndarray, np.ndarray]:
        """The share of the image's edge energy that lies left of each column, and above each row."""
        rows, columns = (np.arange(0, length, 2) for length in self.grey.shape)
        halves = (pool(plane[..., None], rows, columns, gaussian(1))[..., 0] for plane in self.opponent)
        down, across = np.gradient(np.array([blur(half, 0.9) for half in halves]), axis=(1, 2))
        energy = (np.abs(down) + np.abs(across)).sum(0) ** 2 + 1e-9
        return _shares_before(energy.sum(0, float)), _shares_before(energy.sum(1, float))

    def balanced(self, positions: np.ndarray, balance: float) -> np.ndarray:
        """Move positions towards where they would be if edges were spread evenly, which lines objects up."""
        if not balance:
            return positions
        moved = np.empty(positions.shape, np.float32)
        for axis, (places, targets) in enumerate(self.shared(_balanced_places, balance)):
            moved[:, axis] = np.interp(positions[:, axis], places, targets)
        return moved

    def squeezed(self, height: int, width: int, mode: str = "L") -> np.ndarray:
        """The source at exactly this size, whatever its aspect, in [0, 1]."""
        return unit(self.source.convert(mode).resize((width, height), Image.Resampling.BICUBIC, reducing_gap=3))


def _blurred(picture: Picture, sigma: float) -> np.ndarray:
    return blur(picture.grey, sigma)


def _shares_before(masses: np.ndarray) -> np.ndarray:
    """The share of the whole that lies before the middle of each mass."""
    totals = masses.cumsum()
    return (totals - masses / 2) / totals[-1]


def _balanced_places(picture: Picture, balance: float) -> list[tuple[np.ndarray, np.ndarray]]:
    """For x and for y: evenly spaced places in [0, 1], and where each one moves to."""
    moves = []
    for shares in picture.edge_shares:
        places = np.arange(len(shares)) / (len(shares) - 1)
        moves.append((places, places + balance * (shares - places)))
    return moves


def crop(image: Image.Image, box: Sequence[float] | np.ndarray, margin: float = 0.0) -> Image.Image:
    """The pixels in a box that has grown by `margin` of its size. Where it overhangs the image, the border repeats."""
    width, height = image.size
    grown = np.add(box, margin * np.subtract(box, np.roll(box, 2)))
    limits = np.array([width, height, width, height])
    x0, y0, x1, y1 = np.clip(np.rint(grown), -limits, 2 * limits).astype(int).tolist()
    x1 = max(x1, x0 + 1)
    y1 = max(y1, y0 + 1)
    left = min(max(x0, 0), width - 1)
    top = min(max(y0, 0), height - 1)
    right = max(min(x1, width), left + 1)
    bottom = max(min(y1, height), top + 1)
    inside = image.crop((left, top, right, bottom))
    if inside.size == (x1 - x0, y1 - y0):
        return inside
    rows = np.arange(y0, y1) - top
    columns = np.arange(x0, x1) - left
    return Image.fromarray(np.asarray(inside).take(rows, 0, mode="clip").take(columns, 1, mode="clip"))


def unit(image: Image.Image) -> np.ndarray:
    """An 8-bit image as float32 in [0, 1]."""
    return np.asarray(image) * np.float32(1 / 255)


def hsv_planes(image: Image.Image) -> np.ndarray:
    """Hue, saturation and value in [0, 1], (3, height, width)."""
    return np.array([unit(band) for band in image.convert("HSV").split()])


@dataclass(frozen=True)
class Points:
    """Local descriptors: `values` is (n, width) and `positions` is (n, 2), as x and y in [0, 1]."""

    values: np.ndarray
    positions: np.ndarray
    strength: np.ndarray | None = None  # of the edge at each point, where the descriptor knows it

    def take(self, rows: np.ndarray) -> "Points":
        """These points alone, without their strengths."""
        return Points(self.values[rows], self.positions[rows])


def centred_grid(length: int, margin: float, step: int) -> np.ndarray:
    """Pixels `step` apart, about `margin` or more from both ends, symmetric about the middle; at least one."""
    count = max(int(length - 1 - 2 * margin) // step, 0) + 1
    return (length - 1 - (count - 1) * step) // 2 + step * np.arange(count)


def grid_positions(rows: np.ndarray, columns: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """The `Points.positions` of a grid of pixels, row by row."""
    positions = np.empty((len(rows), len(columns), 2), np.float32)
    positions[..., 0] = (columns + 0.5) / shape[1]
    positions[..., 1] = (rows[:, None] + 0.5) / shape[0]
    return positions.reshape(-1, 2)


def normalised(values: np.ndarray, order: int = 2) -> np.ndarray:
    """Scale the last axis to unit l1 or l2 length. Zeros stay zeros."""
    length = np.abs(values).sum(-1) if order == 1 else np.sqrt(np.einsum("...i,...i->...", values, values))
    return values / np.maximum(length, 1e-12)[..., None]
