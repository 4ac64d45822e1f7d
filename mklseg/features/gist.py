"""GIST (Oliva, Torralba 2001): the energy of Gabor filters, averaged on a grid."""

from dataclasses import dataclass
from functools import cache
from typing import ClassVar

import numpy as np

from mklseg.features import mirror
from mklseg.features.constants import constant
from mklseg.features.filters import blur
from mklseg.features.picture import Picture, normalised
from mklseg.features.pyramid import axis_shares
from mklseg.support.stored import stored

_ORIENTATIONS = 8
_BORDER = 8  # mirrored pixels, which keep the transform from wrapping one edge onto the other


@cache
def _gabor_bank(side: int, scales: int) -> np.ndarray:
    """One-sided filters in the frequency domain, finest first: (scales·orientations, side, side)."""
    down, across = np.meshgrid(np.fft.fftfreq(side), np.fft.fftfreq(side), indexing="ij")
    peaks = 0.3 / 1.85 ** np.arange(scales)
    radial = np.exp(-3.5 * (np.hypot(down, across) / peaks[:, None, None] - 1) ** 2)
    radial[:, 0, 0] = 0
    directions = np.arange(_ORIENTATIONS) * np.pi / _ORIENTATIONS
    apart = np.angle(np.exp(1j * (np.arctan2(down, across) - directions[:, None, None])))
    angular = np.exp(-2 * np.pi * apart**2)
    return (radial[:, None] * angular).reshape(-1, side, side).astype(np.float32)


@stored("features.gist", "grid side scales")
@dataclass(frozen=True)
class Gist:
    """The image is squeezed to `side` pixels a side, and its contrast is normalised locally."""

    kernel: ClassVar[str] = "rbf"

    grid: int = 6
    side: int = constant(112)
    scales: int = constant(4)

    def mirror(self) -> np.ndarray:
        """How the vector changes when the image is mirrored."""
        filters = mirror.nested(mirror.identity(self.scales), mirror.angles(_ORIENTATIONS, 180))
        return mirror.nested(mirror.cells(self.grid, self.grid), filters)

    def describe(self, picture: Picture) -> np.ndarray:
        """Rooted energies of unit length, by cell, scale and orientation: (grid²·scales·8,)."""
        from scipy import fft

        image = np.log1p(255 * picture.squeezed(self.side, self.side))
        image -= blur(image, 6)
        image /= np.float32(0.2) + np.sqrt(blur(image**2, 6))
        spectrum = fft.fft2(np.pad(image, _BORDER, mode="symmetric"))
        responses = fft.ifft2(_gabor_bank(len(spectrum), self.scales) * spectrum, overwrite_x=True)
        energy = np.abs(responses)[:, _BORDER:-_BORDER, _BORDER:-_BORDER]
        shares = axis_shares(self.side, self.grid)
        cells = shares @ energy @ shares.T
        return normalised(np.sqrt(cells.transpose(1, 2, 0).ravel()))
