"""Spatial pyramids (Lazebnik, Schmid, Ponce 2006) whose cells share each point linearly."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from mklseg.features import mirror
from mklseg.support.compiled import compiled


@compiled
def _between(position: float, grid: int) -> tuple[int, int, float]:
    """The two cells around a position in [0, 1], and the second one's share."""
    place = min(max(position * grid - 0.5, 0.0), grid - 1.0)
    first = int(place)
    return first, min(first + 1, grid - 1), place - first


@compiled
def _axis_shares(length: int, grid: int) -> np.ndarray:
    shares = np.zeros((grid, length), np.float32)
    for i in range(length):
        first, second, share = _between((i + 0.5) / length, grid)
        shares[first, i] += 1 - share
        shares[second, i] += share
    return shares


@lru_cache(maxsize=4096)
def axis_shares(length: int, grid: int) -> np.ndarray:
    """The share of each of `length` pixels that goes to each of `grid` cells: (grid, length)."""
    return _axis_shares(length, grid)


@dataclass(frozen=True)
class Cells:
    """Which of `count` cells each point feeds. `index` and `share` are (points, most); a share of 0 ends a row."""

    count: int
    index: np.ndarray
    share: np.ndarray


@compiled
def _cells(positions: np.ndarray, grids: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    index = np.zeros((len(positions), 4 * len(grids)), np.uint32)
    share = np.zeros(index.shape, np.float32)
    for n in range(len(positions)):
        start = 0
        used = 0
        for grid in grids:
            left, right, across = _between(positions[n, 0], grid)
            top, bottom, down = _between(positions[n, 1], grid)
            for row, tall in ((top, 1 - down), (bottom, down)):
                for column, wide in ((left, 1 - across), (right, across)):
                    if tall * wide > 1e-4:
                        index[n, used] = start + row * grid + column
                        share[n, used] = tall * wide
                        used += 1
            start += grid * grid
    return index, share


def pyramid_cells(positions: np.ndarray, grids: tuple[int, ...]) -> Cells:
    """Place points in the cells of square grids, numbered level by level and row by row."""
    index, share = _cells(positions, np.array(grids))
    return Cells(sum(grid * grid for grid in grids), index, share)


def pyramid_mirror(grids: tuple[int, ...]) -> np.ndarray:
    """The mirror of a pyramid's cells."""
    return mirror.joined(*(mirror.cells(grid, grid) for grid in grids))
