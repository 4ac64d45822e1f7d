"""Pyramids of histograms over a whole image: of edge orientations, colours and local binary patterns."""

from dataclasses import dataclass
from functools import cache
from typing import ClassVar, Literal

import numpy as np

from mklseg.features import mirror
from mklseg.features.constants import constant
from mklseg.features.filters import blur, orientation_planes
from mklseg.features.picture import Picture, normalised
from mklseg.features.pyramid import axis_shares, pyramid_mirror
from mklseg.support.compiled import compiled
from mklseg.support.errors import OptionError
from mklseg.support.stored import stored

_BLOCKS = 25  # a side; codes are counted in blocks first, and the blocks are then shared among a grid's cells
_COLOURS = 8 + 12 * 3 * 3
_PATTERNS = 59


def _sum_cells(planes: np.ndarray, grid: int) -> np.ndarray:
    """Sum (height, width, depth) planes over soft grid cells: (grid, grid, depth)."""
    height, width, depth = planes.shape
    rows = axis_shares(height, grid) @ planes.reshape(height, -1)
    return axis_shares(width, grid) @ rows.reshape(grid, width, depth)


def _pyramid(planes: np.ndarray, grids: tuple[int, ...]) -> np.ndarray:
    """A pyramid that sums to 1, with equal mass on every level."""
    return normalised(np.concatenate([_sum_cells(planes, grid).ravel() for grid in grids]), 1)


@compiled
def _count(codes: np.ndarray, bins: int, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """`rows` and `columns` give each pixel's block."""
    counts = np.zeros((rows[-1] + 1, columns[-1] + 1, bins), np.float32)
    for y in range(codes.shape[0]):
        for x in range(codes.shape[1]):
            counts[rows[y], columns[x], codes[y, x]] += 1
    return counts


def _block_counts(codes: np.ndarray, bins: int) -> np.ndarray:
    """How often each code occurs in each block of a map: (blocks, blocks, bins)."""
    rows, columns = (((np.arange(length) + 0.5) * _BLOCKS / length).astype(np.int64) for length in codes.shape)
    return _count(codes, bins, rows, columns)


@stored("features.phog", "degrees bins grids smoothing")
@dataclass(frozen=True)
class Phog:
    """A pyramid of edge orientations (Bosch, Zisserman, Muñoz 2007), over 180 or 360 degrees."""

    kernel: ClassVar[str] = "chi2"

    degrees: Literal[180, 360] = 180
    bins: int = 12
    grids: tuple[int, ...] = (1, 2, 4, 8)
    smoothing: float = constant(1.0)

    def __post_init__(self) -> None:
        if self.bins % 2:
            raise OptionError("bins must be even")

    def mirror(self) -> np.ndarray:
        """How the vector changes when the image is mirrored."""
        return mirror.nested(pyramid_mirror(self.grids), mirror.angles(self.bins, self.degrees))

    def describe(self, picture: Picture) -> np.ndarray:
        """A histogram that sums to 1: (cells·bins,)."""
        planes = orientation_planes(blur(picture.grey, self.smoothing), self.bins, 360 // self.degrees)
        return _pyramid(planes, self.grids)


@stored("features.colour", "grids least_chroma")
@dataclass(frozen=True)
class Colour:
    """A pyramid of joint HSV histograms: 12 hues × 3 saturations × 3 values, and 8 greys below `least_chroma`."""

    kernel: ClassVar[str] = "chi2"

    grids: tuple[int, ...] = (1, 2, 4)
    least_chroma: float = constant(0.06)

    def mirror(self) -> np.ndarray:
        """How the vector changes when the image is mirrored."""
        return mirror.nested(pyramid_mirror(self.grids), mirror.identity(_COLOURS))

    def describe(self, picture: Picture) -> np.ndarray:
        """A histogram that sums to 1: (cells·116,)."""
        hue, saturation, value = picture.hsv[:, ::2, ::2] * np.float32(0.999)
        hue_bin = (12 * hue + 0.5).astype(np.uint8) % 12
        coloured = 8 + 9 * hue_bin + 3 * (3 * saturation).astype(np.uint8) + (3 * value).astype(np.uint8)
        grey = (8 * value).astype(np.uint8)
        codes = np.where(saturation * value < self.least_chroma, grey, coloured)
        return _pyramid(_block_counts(codes, _COLOURS), self.grids)


@cache
def _uniform_patterns() -> tuple[np.ndarray, np.ndarray]:
    """Each byte's bin (58 patterns with at most two changes, then all others), and the bins' mirror."""
    others = _PATTERNS - 1
    bits = (np.arange(256)[:, None] >> np.arange(8)) & 1
    uniform = (bits != np.roll(bits, 1, axis=1)).sum(1) <= 2
    bins = np.where(uniform, np.cumsum(uniform) - 1, others).astype(np.uint8)
    flipped = mirror.reflect(bits, mirror.angles(8)) @ (1 << np.arange(8))
    return bins, np.append(bins[flipped[uniform]], others).astype(np.int32) + 1


@stored("features.texture", "radii grids threshold")
@dataclass(frozen=True)
class Texture:
    """A pyramid of uniform local binary patterns (Ojala, Pietikäinen, Mäenpää 2002) at several radii.

    A neighbour's bit is set if it is brighter than the pixel by more than `threshold`.
    """

    kernel: ClassVar[str] = "chi2"

    radii: tuple[int, ...] = (1, 2, 4)
    grids: tuple[int, ...] = (1, 2, 4)
    threshold: float = constant(0.004)

    def mirror(self) -> np.ndarray:
        """How the vector changes when the image is mirrored."""
        _, patterns = _uniform_patterns()
        return mirror.nested(pyramid_mirror(self.grids), mirror.nested(mirror.identity(len(self.radii)), patterns))

    def _patterns(self, grey: np.ndarray, radius: int) -> np.ndarray:
        height, width = grey.shape
        smooth = blur(grey, radius / 2)
        padded = np.pad(smooth, radius, mode="edge")
        threshold = smooth + np.float32(self.threshold)
        codes = np.zeros(grey.shape, np.uint8)
        for bit, angle in enumerate(np.arange(8) * np.pi / 4):
            top = radius + round(radius * np.sin(angle))
            left = radius + round(radius * np.cos(angle))
            brighter = padded[top : top + height, left : left + width] > threshold
            codes += brighter.view(np.uint8) * np.uint8(1 << bit)
        bins, _ = _uniform_patterns()
        return bins.take(codes)

    def describe(self, picture: Picture) -> np.ndarray:
        """A histogram that sums to 1: (cells·radii·59,)."""
        planes = [_block_counts(self._patterns(picture.grey, radius), _PATTERNS) for radius in self.radii]
        return _pyramid(np.concatenate(planes, axis=2), self.grids)
