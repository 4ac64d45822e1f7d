"""Pyramids of histograms over a whole image: of edge orientations, colours and local binary patterns."""

import math
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import ClassVar, Literal

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from PIL import Image

from mklseg.features import mirror
from mklseg.features.constants import constant
from mklseg.features.filters import orientation_planes
from mklseg.features.picture import Picture, hsv_planes, normalised
from mklseg.features.pyramid import axis_shares, pyramid_mirror
from mklseg.support.errors import OptionError
from mklseg.support.stored import stored

_BLOCKS = 25  # a side; codes are counted in blocks first, and the blocks are then shared among a grid's cells
_COLOURS = 8 + 12 * 3 * 3
_PATTERNS = 59
_BIT_VALUES = 1 << np.arange(8, dtype=np.uint8).reshape(8, 1, 1)


@lru_cache(maxsize=4096)
def _level_shares(length: int, grids: tuple[int, ...]) -> np.ndarray:
    """The `axis_shares` of all grids, one above another."""
    return np.concatenate([axis_shares(length, grid) for grid in grids])


@cache
def _square_cells(grids: tuple[int, ...]) -> np.ndarray:
    """Which pairs of the grids' rows and columns belong to one grid."""
    levels = np.repeat(np.arange(len(grids)), grids)
    return levels[:, None] == levels


def _pyramid(planes: np.ndarray, grids: tuple[int, ...]) -> np.ndarray:
    """Sum (height, width, depth) planes over soft cells. The pyramid sums to 1, with equal mass on every level."""
    height, width, depth = planes.shape
    rows = _level_shares(height, grids) @ planes.reshape(height, -1)
    sums = _level_shares(width, grids) @ rows.reshape(-1, width, depth)
    return normalised(sums[_square_cells(grids)].ravel(), 1)


def _block_counts(codes: np.ndarray, bins: int) -> np.ndarray:
    """How often each code occurs in each block of a map: (blocks, blocks, bins)."""
    rows, columns = (((np.arange(length) + 0.5) * _BLOCKS / length).astype(np.int64) for length in codes.shape)
    shape = (rows[-1] + 1, columns[-1] + 1, bins)
    places = (rows * (shape[1] * bins))[:, None] + columns * bins
    places += codes
    return np.bincount(places.ravel(), minlength=math.prod(shape)).reshape(shape).astype(np.float32)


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
        planes = orientation_planes(picture.blurred(self.smoothing), self.bins, 360 // self.degrees)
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
        sampled = np.asarray(picture.image)[::2].take(np.arange(0, picture.image.width, 2), axis=1)
        hue, saturation, value = hsv_planes(Image.fromarray(sampled)) * np.float32(0.999)
        hue_bin = (12 * hue + 0.5).astype(np.uint8) % 12
        coloured = 8 + 9 * hue_bin + 3 * (3 * saturation).astype(np.uint8) + (3 * value).astype(np.uint8)
        grey = (8 * value).astype(np.uint8)
        codes = np.where(saturation * value < self.least_chroma, grey, coloured)
        return _pyramid(_block_counts(codes, _COLOURS), self.grids)


@cache
def _ring_corners(radius: int) -> tuple[np.ndarray, np.ndarray]:
    """The rows and columns of a pixel's eight neighbours, in the square that reaches `radius` around it."""
    angles = np.arange(8) * np.pi / 4
    return radius + np.rint(radius * np.sin(angles)).astype(int), radius + np.rint(radius * np.cos(angles)).astype(int)


def _ring(image: np.ndarray, radius: int, step: int) -> np.ndarray:
    """The eight neighbours, at this radius, of the pixels that lie `step` apart: (8, rows, columns)."""
    height, width = image.shape
    padded = image.take(np.arange(-radius, height + radius), 0, mode="clip")
    padded = padded.take(np.arange(-radius, width + radius), 1, mode="clip")
    shifted = sliding_window_view(padded, image.shape)[..., ::step, ::step]
    return shifted[_ring_corners(radius)]


def _bytes_of(bits: np.ndarray) -> np.ndarray:
    """Boolean maps, (..., 8, height, width), as maps of bytes, lowest bit first."""
    return (bits.view(np.uint8) * _BIT_VALUES).sum(-3, np.uint8)


@cache
def _uniform_patterns() -> tuple[np.ndarray, np.ndarray]:
    """Each byte's bin (58 patterns with at most two changes, then all others), and the bins' mirror."""
    others = _PATTERNS - 1
    bits = (np.arange(256)[:, None] >> np.arange(8)) & 1
    uniform = (bits != np.roll(bits, 1, axis=1)).sum(1) <= 2
    bins = np.where(uniform, np.cumsum(uniform) - 1, others).astype(np.uint8)
    flipped = mirror.reflect(bits, mirror.angles(8)) @ (1 << np.arange(8))
    return bins, np.append(bins[flipped[uniform]], others).astype(np.int32) + 1


@stored("features.texture", "radii grids threshold step")
@dataclass(frozen=True)
class Texture:
    """A pyramid of uniform local binary patterns (Ojala, Pietikäinen, Mäenpää 2002) at several radii.

    A neighbour's bit is set if it is brighter than the pixel by more than `threshold`. Pixels lie `step` apart.
    """

    kernel: ClassVar[str] = "chi2"

    radii: tuple[int, ...] = (1, 2, 4)
    grids: tuple[int, ...] = (1, 2, 4)
    threshold: float = constant(0.004)
    step: int = constant(1)

    def mirror(self) -> np.ndarray:
        """How the vector changes when the image is mirrored."""
        _, patterns = _uniform_patterns()
        return mirror.nested(pyramid_mirror(self.grids), mirror.nested(mirror.identity(len(self.radii)), patterns))

    def _patterns(self, picture: Picture, radius: int) -> np.ndarray:
        smooth = picture.blurred(radius / 2)
        bins, _ = _uniform_patterns()
        limits = smooth[:: self.step, :: self.step] + np.float32(self.threshold)
        return bins.take(_bytes_of(_ring(smooth, radius, self.step) > limits))

    def describe(self, picture: Picture) -> np.ndarray:
        """A histogram that sums to 1: (cells·radii·59,)."""
        planes = [_block_counts(self._patterns(picture, radius), _PATTERNS) for radius in self.radii]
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

    def describe(self, picture: Picture) -> np.ndarray:
        """A histogram that sums to 1: (radii·200,)."""
        smooth = {radius: picture.blurred(radius / 2) for radius in self.radii}
        centres = np.array([smooth[radius][::2, ::2] for radius in self.radii])
        differences = np.array([_ring(smooth[radius], radius, step=2) for radius in self.radii])
        differences -= centres[:, None]
        signs = _turned_patterns().take(_bytes_of(differences > self.threshold))
        sizes = np.abs(differences, out=differences)
        large = sizes > sizes.mean((1, 2, 3), keepdims=True) + self.threshold
        magnitudes = _turned_patterns().take(_bytes_of(large))
        bright = centres > centres.mean((1, 2), keepdims=True) + self.threshold
        codes = (20 * signs + 2 * magnitudes + bright).reshape(len(self.radii), -1)
        counts = [np.bincount(row, minlength=200) for row in codes]
        return normalised(np.concatenate(counts).astype(np.float32), 1)
