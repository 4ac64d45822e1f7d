"""Spatial pyramids (Lazebnik, Schmid, Ponce 2006) whose cells share each point linearly."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from mklseg.features import mirror
from mklseg.support.compiled import compiled


@lru_cache(maxsize=4096)
def axis_shares(length: int, grid: int) -> np.ndarray:
    """The share of each of `length` pixels that goes to each of `grid` cells: (grid, length)."""
    places = np.clip((np.arange(length) + 0.5) / length * grid - 0.5, 0, grid - 1)
    return np.maximum(1 - np.abs(places - np.arange(grid)[:, None]), 0).astype(np.float32)


@dataclass(frozen=True)
class Cells:
    """Which of `count` cells each point feeds. `index` and `share` are (points, most); a share of 0 ends a row."""

    count: int
    index: np.ndarray
    share: np.ndarray


@compiled
def _place(positions: np.ndarray, grids: np.ndarray, index: np.ndarray, share: np.ndarray) -> None:
    for n in range(len(positions)):
        start = 0
        used = 0
        for level in range(len(grids)):
            grid = grids[level]
            x = min(max(positions[n, 0] * grid - 0.5, 0.0), grid - 1.0)
            y = min(max(positions[n, 1] * grid - 0.5, 0.0), grid - 1.0)
            for corner in range(4):
                row = int(y) + corner // 2
                column = int(x) + corner % 2
                weight = (1 - abs(y - row)) * (1 - abs(x - column))
                if weight > 1e-4:
                    index[n, used] = start + row * grid + column
                    share[n, used] = weight
                    used += 1
            start += grid * grid


def pyramid_cells(positions: np.ndarray, grids: tuple[int, ...]) -> Cells:
    """Place points in the cells of square grids, numbered level by level and row by row."""
    index = np.zeros((len(positions), 4 * len(grids)), np.uint32)
    share = np.zeros(index.shape, np.float32)
    _place(positions, np.array(grids), index, share)
    return Cells(sum(grid * grid for grid in grids), index, share)


def pyramid_mirror(grids: tuple[int, ...]) -> np.ndarray:
    """The mirror of a pyramid's cells."""
    return mirror.joined(*(mirror.cells(grid, grid) for grid in grids))
