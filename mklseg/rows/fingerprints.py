"""Fingerprints: what features, kernels and models hold of an image, so that its near copies can be told.

A picture is in the phases of its Fourier transform (Oppenheim and Lim 1981), and a fingerprint drops them. It keeps how
far each magnitude lies above or below its neighbours, in three bits. That speckle is peculiar to the picture, stays
put when the picture shifts, and turns and stretches with it, so two fingerprints can be aligned without any pixels.
"""

import hashlib
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING

import numpy as np

from mklseg.rows.thumbnails import ORIENTATIONS, SIDE, Thumbnails, blurred, oriented, pixel_grid, thumbnail, unit_rows
from mklseg.rows.traits import Traits, traits_of

if TYPE_CHECKING:
    from PIL import Image

HIGHEST = 16  # cycles a side
_LOWEST = 2.5
CYCLES = np.arange(-HIGHEST - 1, HIGHEST + 2)  # along either axis of a spectrum
_BITS = 3
_STEP = 0.586  # between levels: the best for eight levels of a normal value (Max 1960)
_NOISE = 3.0  # a magnitude that rounding and compression alone may cause
_SIGNAL = 6.0  # a magnitude that they leave recognisable
_PEAK = 5.5  # times its neighbours; in photographs the strongest frequency has two or three
_PATTERNS = 3


def _kept_frequencies() -> np.ndarray:
    """Cycles across and down, (2, frequencies), the lowest first. Opposite ones are equal, so half are left out."""
    down, across = np.reshape(np.meshgrid(CYCLES, CYCLES, indexing="ij"), (2, -1))
    squares = across**2 + down**2
    kept = (squares >= _LOWEST**2) & (squares <= HIGHEST**2) & (np.where(down == 0, across, down) > 0)
    order = np.argsort(squares[kept], kind="stable")
    return np.stack([across[kept], down[kept]])[:, order]


FREQUENCIES = _kept_frequencies()
_SPECKLE_BYTES = (FREQUENCIES.shape[1] + 7) // 8  # for each bit
_SUM_BYTES = _PATTERNS * ORIENTATIONS
_TRAIT_BYTES = 7
FINGERPRINT_BYTES = _BITS * _SPECKLE_BYTES + _SUM_BYTES + _TRAIT_BYTES


@cache
def _window() -> np.ndarray:
    """Round and soft, (SIDE, SIDE), so that a crop or a turn changes little of what it shows."""
    x, y, _ = pixel_grid(SIDE).reshape(3, SIDE, SIDE)
    return np.cos(np.minimum(np.hypot(x, y) / 1.1, 1) * (np.pi / 2)) ** 2


@cache
def _waves() -> np.ndarray:
    """The Fourier transform of a line: (cycles, SIDE)."""
    return np.exp(-2j * np.pi * np.outer(CYCLES, np.arange(SIDE)) / SIDE).astype(np.complex64)


@cache
def _neighbours() -> np.ndarray:
    """The matrix that blurs a line of a spectrum: (cycles, cycles)."""
    weights = np.exp(-0.5 * ((CYCLES[:, None] - CYCLES) / 2) ** 2).round(6)
    return (weights / weights.sum(1, keepdims=True)).astype(np.float32)


@cache
def patterns() -> np.ndarray:
    """A few fixed pictures of random signs, each in every orientation: (_SUM_BYTES, SIDE, SIDE)."""
    stream = hashlib.shake_128(b"mklseg").digest(_PATTERNS * SIDE * SIDE)  # NumPy's streams may change
    signs = np.where(np.frombuffer(stream, np.uint8) % 2, 1, -1).reshape(_PATTERNS, SIDE, SIDE)
    smooth = blurred(signs, 1)
    return np.concatenate([oriented(smooth, orientation) for orientation in range(ORIENTATIONS)])


def _details(pixels: np.ndarray) -> np.ndarray:
    """A thumbnail without its shading, and with its faint places about as strong as the rest."""
    details = pixels - blurred(pixels, 2.5)
    return details / np.sqrt(blurred(details**2, 3) + 25)


@dataclass(frozen=True)
class _Speckle:
    """The level of each of `FREQUENCIES`, from 0. The rest is as in `Fingerprints`."""

    levels: np.ndarray
    finest: float
    periodic: bool


def _speckle(details: np.ndarray) -> _Speckle:
    magnitudes = np.abs(_waves() @ (details * _window()) @ _waves().T)
    usual = _neighbours() @ magnitudes @ _neighbours().T
    peak = magnitudes.argmax()
    across, down = FREQUENCIES - CYCLES[0]
    excess = ((magnitudes - usual) / np.hypot(usual, _NOISE))[down, across]
    deviation = np.sqrt(excess @ excess / len(excess)) + 1e-6
    levels = (excess / (deviation * _STEP) + 2 ** (_BITS - 1)).clip(0, 2**_BITS - 1)
    return _Speckle(
        levels.astype(np.uint8),
        finest=HIGHEST * np.sqrt(np.count_nonzero(usual[down, across] > _SIGNAL) / len(levels)),
        periodic=magnitudes.flat[peak] > _PEAK * usual.flat[peak],
    )


def fingerprint_of(small: np.ndarray) -> np.ndarray:
    """The fingerprint, (FINGERPRINT_BYTES,) bytes, of what `thumbnail` gave."""
    thumbnails = Thumbnails.unpacked(small[None])
    details = _details(thumbnails.pixels[0].astype(np.float32))
    speckle = _speckle(details)
    bit_planes = np.unpackbits(speckle.levels[None], axis=0, count=_BITS, bitorder="little")
    sums = unit_rows(np.einsum("pyx,yx->p", patterns(), details), least=1)  # BLAS would wake its threads
    traits = traits_of(thumbnails)
    parts = [
        np.packbits(bit_planes, axis=1).ravel(),
        np.rint(127 * sums) % 256,
        [thumbnails.sizes.min(), speckle.finest],
        128 + traits.tints[0],
        traits.brightness,
        traits.contrast,
        traits.plain + 2 * traits.striped + 4 * traits.two_toned + 8 * speckle.periodic,
    ]
    return np.concatenate(parts).round().astype(np.uint8)


def fingerprint(*views: "Image.Image") -> np.ndarray:
    """The fingerprint of an image, from its views."""
    return fingerprint_of(thumbnail(*views))


def speckles_in(rows: np.ndarray, count: int = FREQUENCIES.shape[1]) -> np.ndarray:
    """The speckle of fingerprints at the lowest `count` frequencies, (rows, count), in deviations."""
    packed = rows[:, : _BITS * _SPECKLE_BYTES].reshape(len(rows), _BITS, _SPECKLE_BYTES)
    bit_planes = np.unpackbits(packed, axis=2, count=count)
    levels = sum(bit_planes[:, bit] * 2**bit for bit in range(_BITS))
    return (np.asarray(levels, np.float32) - (2**_BITS - 1) / 2) * _STEP


def sums_in(rows: np.ndarray) -> np.ndarray:
    """The pictures' products with `patterns`, of unit length. Unlike the speckle, they change if anything moves."""
    return unit_rows(rows[:, -_SUM_BYTES - _TRAIT_BYTES : -_TRAIT_BYTES].astype(np.int8).astype(np.float32))


@dataclass(frozen=True)
class Fingerprints:
    """Each array has a row an image. `side` is its shorter one, up to 255, and `finest` the most cycles in it.

    A `periodic` picture repeats itself, like a grating or a chessboard.
    """

    speckles: np.ndarray
    sums: np.ndarray
    side: np.ndarray
    finest: np.ndarray
    periodic: np.ndarray
    traits: Traits

    @classmethod
    def unpacked(cls, rows: np.ndarray) -> "Fingerprints":
        """From what `fingerprint` gave: (images, FINGERPRINT_BYTES)."""
        side, finest, blue, red, brightness, contrast = rows[:, -_TRAIT_BYTES:-1].T.astype(np.float32)
        plain, striped, two_toned, periodic = (rows[:, -1] & flag > 0 for flag in (1, 2, 4, 8))
        traits = Traits(brightness, contrast, np.column_stack([blue, red]) - 128, plain, striped, two_toned)
        return cls(speckles_in(rows), sums_in(rows), side, np.minimum(finest, 0.4 * side), periodic | striped, traits)
