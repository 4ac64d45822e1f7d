"""Histograms of oriented gradients (Dalal, Triggs 2005), for whole images and for grids of any size."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from mklseg.features import mirror
from mklseg.features.filters import blur, orientation_planes, pool, triangle
from mklseg.features.picture import Picture, normalised
from mklseg.support.stored import stored


def hog_cells(
    grey: np.ndarray, rows: np.ndarray, columns: np.ndarray, size: int, bins: int, smoothing: float, floor: float
) -> np.ndarray:
    """Rooted orientations in cells of `size` pixels around `rows` × `columns`: (rows, columns, 3·bins/2).

    The `bins` signed orientations come first, then the unsigned ones. Each cell is divided by the energy around it,
    blurred over `smoothing` cells, plus `floor`.
    """
    signed = pool(orientation_planes(grey, bins, 1), rows, columns, triangle(size))
    unsigned = signed[..., : bins // 2] + signed[..., bins // 2 :]
    squares = np.einsum("ijk,ijk->ij", unsigned, unsigned)
    energy = np.sqrt(blur(squares, smoothing) + np.float32(floor))
    return np.sqrt(np.concatenate([signed, unsigned], axis=2) / energy[..., None])


def hog_mirror(bins: int) -> np.ndarray:
    """The mirror of one cell of `hog_cells`."""
    return mirror.joined(mirror.angles(bins), mirror.angles(bins // 2, 180))


@stored("features.hog", "cells")
@dataclass(frozen=True)
class Hog:
    """Contrast-normalised orientations in `cells`² cells of 8 pixels, of the image squeezed to a square."""

    kernel: ClassVar[str] = "rbf"

    cells: int = 12

    def mirror(self) -> np.ndarray:
        """How the vector changes when the image is mirrored."""
        return mirror.nested(mirror.cells(self.cells, self.cells), hog_mirror(16))

    def describe(self, picture: Picture) -> np.ndarray:
        """A vector of unit length: (cells²·24,)."""
        side = 8 * self.cells + 1
        centres = 4 + 8 * np.arange(self.cells)
        cells = hog_cells(picture.squeezed(side, side), centres, centres, size=8, bins=16, smoothing=0.7, floor=1e-5)
        return normalised(cells.ravel())
