"""Descriptors of a whole image: PHOG, colour and texture histograms, GIST and thumbnails."""

from dataclasses import dataclass
from functools import cache
from typing import ClassVar, Literal

import numpy as np

from mklseg.features import mirror
from mklseg.features.filters import blur, orientation_planes
from mklseg.features.picture import Picture, normalised
from mklseg.features.pyramid import axis_shares, pyramid_mirror
from mklseg.support.compiled import compiled
from mklseg.support.errors import OptionError
from mklseg.support.stored import stored


def _sum_cells(planes: np.ndarray, grid: int) -> np.ndarray:
    """Sum (height, width, depth) planes over soft grid cells: (grid, grid, depth)."""
    height, width, depth = planes.shape
    rows = axis_shares(height, grid) @ planes.reshape(height, -1)
    return axis_shares(width, grid) @ rows.reshape(grid, width, depth)


def _histogram(planes: np.ndarray, grids: tuple[int, ...]) -> np.ndarray:
    """A pyramid that sums to 1, with equal mass on every level."""
    return normalised(np.concatenate([_sum_cells(planes, grid).ravel() for grid in grids]), 1)


@compiled
def _count(codes: np.ndarray, bins: int, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Count a map of codes in small blocks; `rows` and `columns` give each pixel's block."""
    counts = np.zeros((rows[-1] + 1, columns[-1] + 1, bins), np.float32)
    for y in range(codes.shape[0]):
        for x in range(codes.shape[1]):
            counts[rows[y], columns[x], codes[y, x]] += 1
    return counts


def _code_planes(codes: np.ndarray, bins: int) -> np.ndarray:
    return _count(codes, bins, *(((np.arange(n) + 0.5) * 25 / n).astype(np.int64) for n in codes.shape))


@stored("features.phog", "degrees bins grids")
@dataclass(frozen=True)
class Phog:
    """A pyramid of edge orientations (Bosch, Zisserman, Muñoz 2007), over 180 or 360 degrees."""

    kernel: ClassVar[str] = "chi2"

    degrees: Literal[180, 360] = 180
    bins: int = 12
    grids: tuple[int, ...] = (1, 2, 4, 8)

    def __post_init__(self) -> None:
        if self.bins % 2:
            raise OptionError("bins must be even")

    def mirror(self) -> np.ndarray:
        return mirror.nested(pyramid_mirror(self.grids), mirror.angles(self.bins, self.degrees))

    def describe(self, picture: Picture) -> np.ndarray:
        return _histogram(orientation_planes(blur(picture.grey, 1), self.bins, 360 // self.degrees), self.grids)


@stored("features.colour", "grids")
@dataclass(frozen=True)
class Colour:
    """A pyramid of joint HSV histograms: 12 hues × 3 saturations × 3 values, and 8 greys."""

    kernel: ClassVar[str] = "chi2"

    grids: tuple[int, ...] = (1, 2, 4)

    def mirror(self) -> np.ndarray:
        return mirror.nested(pyramid_mirror(self.grids), mirror.identity(116))

    def describe(self, picture: Picture) -> np.ndarray:
        hue, saturation, value = picture.hsv[:, ::2, ::2] * np.float32(0.999)
        coloured = 8 + 9 * ((12 * hue + 0.5).astype(np.uint8) % 12)
        coloured += 3 * (3 * saturation).astype(np.uint8) + (3 * value).astype(np.uint8)
        codes = np.where(saturation * value < 0.06, (8 * value).astype(np.uint8), coloured)
        return _histogram(_code_planes(codes, 116), self.grids)


@cache
def _uniform_patterns() -> tuple[np.ndarray, np.ndarray]:
    """Each byte's bin (58 patterns with at most two changes, then all others), and the bins' mirror."""
    bits = (np.arange(256)[:, None] >> np.arange(8)) & 1
    uniform = (bits != np.roll(bits, 1, axis=1)).sum(1) <= 2
    bins = np.where(uniform, np.cumsum(uniform) - 1, 58).astype(np.uint8)
    flipped = mirror.reflect(bits, mirror.angles(8)) @ (1 << np.arange(8))
    return bins, np.append(bins[flipped[uniform]], 58).astype(np.int32) + 1


@stored("features.texture", "radii grids")
@dataclass(frozen=True)
class Texture:
    """A pyramid of uniform local binary patterns (Ojala, Pietikäinen, Mäenpää 2002) at several radii."""

    kernel: ClassVar[str] = "chi2"

    radii: tuple[int, ...] = (1, 2, 4)
    grids: tuple[int, ...] = (1, 2, 4)

    def mirror(self) -> np.ndarray:
        bins = mirror.joined(*[_uniform_patterns()[1]] * len(self.radii))
        return mirror.nested(pyramid_mirror(self.grids), bins)

    def describe(self, picture: Picture) -> np.ndarray:
        height, width = picture.grey.shape
        planes = []
        for radius in self.radii:
            smooth = blur(picture.grey, radius / 2)
            padded, threshold = np.pad(smooth, radius, mode="edge"), smooth + np.float32(0.004)
            codes = np.zeros(smooth.shape, np.uint8)
            for bit, angle in enumerate(np.arange(8) * np.pi / 4):
                y, x = (radius + round(radius * part) for part in (np.sin(angle), np.cos(angle)))
                codes += (padded[y : y + height, x : x + width] > threshold).view(np.uint8) * np.uint8(1 << bit)
            planes.append(_code_planes(_uniform_patterns()[0].take(codes), 59))
        return _histogram(np.concatenate(planes, axis=2), self.grids)


@cache
def _gabor_bank(side: int) -> np.ndarray:
    """Four octaves × eight orientations of one-sided filters, in the frequency domain."""
    fy, fx = np.meshgrid(np.fft.fftfreq(side), np.fft.fftfreq(side), indexing="ij")
    radial = np.exp(-3.5 * (np.hypot(fy, fx) / (0.3 / 1.85 ** np.arange(4))[:, None, None] - 1) ** 2)
    radial[:, 0, 0] = 0
    apart = np.angle(np.exp(1j * (np.arctan2(fy, fx) - np.arange(8)[:, None, None] * np.pi / 8)))
    return (radial[:, None] * np.exp(-2 * np.pi * apart**2)).reshape(32, side, side).astype(np.float32)


@stored("features.gist", "grid")
@dataclass(frozen=True)
class Gist:
    """Gabor energy on a grid, after local contrast normalisation (Oliva, Torralba 2001)."""

    grid: int = 6

    def mirror(self) -> np.ndarray:
        return mirror.nested(
            mirror.cells(self.grid, self.grid), mirror.nested(mirror.identity(4), mirror.angles(8, 180))
        )

    def describe(self, picture: Picture) -> np.ndarray:
        from scipy import fft

        image = np.log1p(255 * picture.squeezed(112, 112))
        image -= blur(image, 6)
        image /= np.float32(0.2) + np.sqrt(blur(image**2, 6))
        spectrum = fft.fft2(np.pad(image, 8, mode="symmetric"))
        energy = np.abs(fft.ifft2(_gabor_bank(128) * spectrum, overwrite_x=True))[:, 8:-8, 8:-8]
        shares = axis_shares(112, self.grid)
        return normalised(np.sqrt((shares @ energy @ shares.T).transpose(1, 2, 0).ravel()))


@stored("features.thumbnail", "height width colour standardise")
@dataclass(frozen=True)
class Thumbnail:
    """Raw pixels. `standardise` removes each image's brightness and contrast."""

    height: int = 21
    width: int = 12
    colour: bool = False
    standardise: bool = True

    def mirror(self) -> np.ndarray:
        return mirror.nested(mirror.cells(self.height, self.width), mirror.identity(3 if self.colour else 1))

    def describe(self, picture: Picture) -> np.ndarray:
        pixels = picture.squeezed(self.height, self.width, "RGB" if self.colour else "L").ravel()
        return (pixels - pixels.mean()) / (pixels.std() + np.float32(1e-3)) if self.standardise else pixels
