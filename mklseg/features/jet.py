"""Invariants of the local jet (Koenderink, van Doorn 1987; Schmid, Mohr 1997): local structure at any rotation."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from mklseg.features import mirror
from mklseg.features.constants import constant
from mklseg.features.filters import gaussian, pool
from mklseg.features.picture import Picture, Points, centred_grid, grid_positions
from mklseg.support.stored import stored

_COLOUR_GAINS = np.array([1, 2, 2], np.float32)  # opponent colours vary about half as much as intensity
_MEASURES = 7  # at each scale

# Finite differences over a 3×3 neighbourhood, row by row.
_STENCILS = np.array(
    [
        [0, 0, 0, -0.5, 0, 0.5, 0, 0, 0],  # dx
        [0, -0.5, 0, 0, 0, 0, 0, 0.5, 0],  # dy
        [0, -1, 0, 1, 0, 1, 0, -1, 0],  # dxx − dyy
        [0.5, 0, -0.5, 0, 0, 0, -0.5, 0, 0.5],  # 2·dxy
        [0, 1, 0, 1, -4, 1, 0, 1, 0],  # dxx + dyy
    ],
    np.float32,
)


@lru_cache(maxsize=4096)
def _lines(length: int, step: int, scale: int) -> tuple[np.ndarray, np.ndarray]:
    """The rows, or columns, that hold points or their neighbours, and where among them each point's three are."""
    wanted = centred_grid(length, 2, step) + scale * np.arange(-1, 2)[:, None]
    lines, places = np.unique(np.clip(wanted, 0, length - 1), return_inverse=True)
    return lines, places.reshape(3, -1)


def _neighbourhoods(planes: np.ndarray, step: int, scale: int) -> np.ndarray:
    """The blurred planes at each point and at its neighbours `scale` away: (planes, 9, points)."""
    rows, row_places = _lines(planes.shape[0], step, scale)
    columns, column_places = _lines(planes.shape[1], step, scale)
    blurred = pool(planes, rows, columns, gaussian(0.8 * scale))
    places = (row_places * len(columns))[:, None, :, None] + column_places[:, None, :]
    return blurred.reshape(-1, planes.shape[2]).T.take(places.reshape(9, -1), axis=1)


def _invariants(near: np.ndarray) -> np.ndarray:
    """Each plane's gradient magnitude and Laplacian, then how unequal the first plane's two curvatures are.

    `near` is (scales, planes, 9, points), and the result (scales·7, points).
    """
    derivatives = _STENCILS @ near
    squares = derivatives[:, :, :4] ** 2
    magnitudes = np.sqrt(squares[:, :, 0] + squares[:, :, 1])
    anisotropy = np.sqrt(squares[:, :1, 2] + squares[:, :1, 3])
    return np.concatenate([magnitudes, derivatives[:, :, 4], anisotropy], axis=1).reshape(-1, near.shape[-1])


@stored("features.jet", "scales step gain colour")
@dataclass(frozen=True)
class Jet:
    """Derivatives of the opponent colours at these `scales`, in pixels, every `step` pixels, and the colour itself.

    A derivative d counts as ±log(1 + `gain`·|d|), and the colour is weighed by `colour`.
    """

    scales: tuple[int, ...] = (1, 2, 4, 8)
    step: int = 4
    gain: float = constant(100.0)
    colour: float = constant(4.0)

    def mirror(self) -> np.ndarray:
        """A mirror image has the same descriptors."""
        return mirror.identity(_MEASURES * len(self.scales) + 3)

    def points(self, picture: Picture) -> Points:
        """Descriptors, (points, 7·scales + 3)."""
        planes = np.stack([gain * plane for gain, plane in zip(_COLOUR_GAINS, picture.opponent, strict=True)], axis=2)
        rows, columns = (centred_grid(length, 2, self.step) for length in planes.shape[:2])
        near = np.array([_neighbourhoods(planes, self.step, scale) for scale in self.scales])
        derivatives = _invariants(near)
        compressed = np.copysign(np.log1p(self.gain * np.abs(derivatives)), derivatives)
        values = np.concatenate([compressed, self.colour * near[0, :, 4]])
        return Points(values.T, grid_positions(rows, columns, planes.shape))
