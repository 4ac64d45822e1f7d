"""Invariants of the local jet (Koenderink, van Doorn 1987; Schmid, Mohr 1997): local structure at any rotation."""

from dataclasses import dataclass

import numpy as np

from mklseg.features import mirror
from mklseg.features.constants import constant
from mklseg.features.filters import gaussian, pool
from mklseg.features.picture import Picture, Points, centred_grid, grid_positions
from mklseg.support.stored import stored

_COLOUR_GAINS = np.array([1, 2, 2], np.float32)  # opponent colours vary about half as much as intensity
_MEASURES = 7  # at each scale


def _neighbourhoods(planes: np.ndarray, rows: np.ndarray, columns: np.ndarray, scale: int) -> np.ndarray:
    """The blurred planes at each point and at its neighbours `scale` away: (3, 3, rows, columns, planes)."""
    offsets = scale * np.arange(-1, 2)[:, None]
    wanted_rows, row_places = np.unique(np.clip(rows + offsets, 0, planes.shape[0] - 1), return_inverse=True)
    wanted_columns, column_places = np.unique(np.clip(columns + offsets, 0, planes.shape[1] - 1), return_inverse=True)
    blurred = pool(planes, wanted_rows, wanted_columns, gaussian(0.8 * scale))
    lines = [blurred.take(places, 0) for places in row_places.reshape(3, -1)]
    return np.array([[line.take(places, 1) for places in column_places.reshape(3, -1)] for line in lines])


def _invariants(near: np.ndarray) -> np.ndarray:
    """Each plane's gradient magnitude and Laplacian, then how unequal the first plane's two curvatures are."""
    dx = (near[1, 2] - near[1, 0]) / 2
    dy = (near[2, 1] - near[0, 1]) / 2
    dxx = near[1, 2] + near[1, 0] - 2 * near[1, 1]
    dyy = near[2, 1] + near[0, 1] - 2 * near[1, 1]
    first = near[..., :1]
    dxy = (first[2, 2] + first[0, 0] - first[2, 0] - first[0, 2]) / 4
    anisotropy = np.sqrt((dxx[..., :1] - dyy[..., :1]) ** 2 + 4 * dxy**2)
    return np.concatenate([np.sqrt(dx**2 + dy**2), dxx + dyy, anisotropy], axis=2)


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
        neighbourhoods = [_neighbourhoods(planes, rows, columns, scale) for scale in self.scales]
        derivatives = np.concatenate([_invariants(near) for near in neighbourhoods], axis=2)
        compressed = np.copysign(np.log1p(self.gain * np.abs(derivatives)), derivatives)
        values = np.concatenate([compressed, self.colour * neighbourhoods[0][1, 1]], axis=2)
        return Points(values.reshape(len(rows) * len(columns), -1), grid_positions(rows, columns, planes.shape))
