"""Pyramids of histograms over a whole image: of edge orientations, colours and local binary patterns."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache, reduce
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


def _ring(image: np.ndarray, radius: int) -> list[np.ndarray]:
    """The image shifted so that each of a pixel's eight neighbours at this radius lies on it."""
    height, width = image.shape
    padded = np.pad(image, radius, mode="edge")
    neighbours = []
    for angle in np.arange(8) * np.pi / 4:
        top = radius + round(radius * np.sin(angle))
        left = radius + round(radius * np.cos(angle))
        neighbours.append(padded[top : top + height, left : left + width])
    return neighbours


def _bytes_of(planes: Iterable[np.ndarray]) -> np.ndarray:
    """Eight boolean maps as one map of bytes, lowest bit first."""
    return reduce(np.add, (plane.view(np.uint8) * np.uint8(1 << bit) for bit, plane in enumerate(planes)))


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
        smooth = blur(grey, radius / 2)
        threshold = smooth + np.float32(self.threshold)
        bins, _ = _uniform_patterns()
        return bins.take(_bytes_of(neighbour > threshold for neighbour in _ring(smooth, radius)))

    def describe(self, picture: Picture) -> np.ndarray:
        """A histogram that sums to 1: (cells·radii·59,)."""
        planes = [_block_counts(self._patterns(picture.grey, radius), _PATTERNS) for radius in self.radii]
        return _pyramid(np.concatenate(planes, axis=2), self.grids)


@cache
def _turned_patterns() -> np.ndarray:
    """Each byte's bin at any rotation: the number of its set bits if it is uniform, else 9."""
    bins, _ = _uniform_patterns()
    return np.where(bins < _PATTERNS - 1, np.bitwise_count(np.arange(256)), 9).astype(np.uint8)


@stored("features.completed-patterns", "radii threshold")
@dataclass(frozen=True)
class CompletedPatterns:
    """Completed local binary patterns (Guo, Zhang, Zhang 2010), which are the same at any rotation.

    Each radius has a joint histogram of which neighbours are brighter than a pixel, which differ from it by more than
    the image's mean difference, and whether the pixel is brighter than the image's mean; all by over `threshold`.
    """

    kernel: ClassVar[str] = "chi2"

    radii: tuple[int, ...] = (1, 2, 4, 8)
    threshold: float = constant(0.002)

    def mirror(self) -> np.ndarray:
        """A mirror image has the same vector."""
        return mirror.identity(200 * len(self.radii))

    def _histogram(self, grey: np.ndarray, radius: int) -> np.ndarray:
        smooth = blur(grey, radius / 2)
        centres = smooth[::2, ::2].copy()
        differences = np.array([neighbour[::2, ::2] for neighbour in _ring(smooth, radius)]) - centres
        sizes = np.abs(differences)
        signs = _turned_patterns().take(_bytes_of(differences > self.threshold))
        magnitudes = _turned_patterns().take(_bytes_of(sizes > sizes.mean() + self.threshold))
        bright = centres > centres.mean() + self.threshold
        return np.bincount((20 * signs + 2 * magnitudes + bright).ravel(), minlength=200)

    def describe(self, picture: Picture) -> np.ndarray:
        """A histogram that sums to 1: (radii·200,)."""
        counts = [self._histogram(picture.grey, radius) for radius in self.radii]
        return normalised(np.concatenate(counts).astype(np.float32), 1)
