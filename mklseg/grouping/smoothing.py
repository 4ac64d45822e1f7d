"""Smoothing that stops at an image's edges, by the domain transform's recursive filter (Gastal, Oliveira 2011)."""

from collections.abc import Sequence

import numpy as np

from mklseg.support.compiled import vectorised

_PASSES = (0.894, 0.447)  # shares of the reach, whose squares add up to 1


@vectorised
def _sweep(values: np.ndarray, bonds: np.ndarray) -> None:
    """Down and then up (rows, columns): each row moves towards the one before, by the bonds between them."""
    for row in range(1, len(values)):
        for k in range(values.shape[1]):
            values[row, k] += bonds[row - 1, k] * (values[row - 1, k] - values[row, k])
    for row in range(len(values) - 2, -1, -1):
        for k in range(values.shape[1]):
            values[row, k] += bonds[row, k] * (values[row + 1, k] - values[row, k])


def smooth_within_edges(values: np.ndarray, guide: Sequence[np.ndarray], reach: float, contrast: float) -> np.ndarray:
    """Smooth `values`, (height, width, depth), over about `reach` pixels.

    A change of `contrast` in the planes of the `guide`, each (height, width), counts as that distance.
    """
    down = 1 / reach + sum(np.abs(np.diff(plane, axis=0)) for plane in guide) / contrast
    across = 1 / reach + sum(np.abs(np.diff(plane.T, axis=0)) for plane in guide) / contrast
    bonds = [
        np.exp(np.maximum(-(2**0.5) / share * distances, -20), dtype=np.float32, order="C")
        for share in _PASSES
        for distances in (down, across)
    ]
    smooth = np.empty(values.shape, np.float32)
    for depth in range(values.shape[2]):
        plane = np.array(values[..., depth], np.float32)
        for between_rows in bonds:
            _sweep(plane, between_rows)
            plane = plane.T.copy()
        smooth[..., depth] = plane
    return smooth
