"""Averages maps over a grid of bins in any box, through integral images."""

import numpy as np

from mklseg.recognition.dense.maps import Maps
from mklseg.support.boxes import areas, with_margin
from mklseg.support.compiled import vectorised

_ONE = np.float32(1)


@vectorised
def _integral(cells: np.ndarray) -> np.ndarray:
    rows, columns, depth = cells.shape
    table = np.zeros((rows + 1, columns + 1, depth), np.float32)
    running = np.empty(depth, np.float32)
    for y in range(rows):
        running[:] = 0
        for x in range(columns):
            for k in range(depth):
                running[k] += np.float32(cells[y, x, k])
                table[y + 1, x + 1, k] = table[y, x + 1, k] + running[k]
    return table


@vectorised
def _pool(table: np.ndarray, windows: np.ndarray, rows: np.ndarray, grid: int, out: np.ndarray) -> None:
    """Fill these `rows` of `out` with the means in the bins of `windows`, which are in cells. Outside is zero."""
    height, width, depth = table.shape
    sums = np.empty((grid + 1, (grid + 1) * depth), np.float32)  # up to each corner of a bin
    lefts = np.empty(grid + 1, np.int64)
    across = np.empty(grid + 1, np.float32)
    for n in range(len(rows)):
        x0, y0, x1, y1 = windows[n]
        for j in range(grid + 1):
            x = min(max(x0 + (x1 - x0) * j / grid, 0.0), width - 1.0)
            lefts[j] = min(int(x), width - 2)
            across[j] = x - lefts[j]
        for i in range(grid + 1):
            y = min(max(y0 + (y1 - y0) * i / grid, 0.0), height - 1.0)
            top = min(int(y), height - 2)
            down = np.float32(y - top)
            for j in range(grid + 1):
                upper_left = table[top, lefts[j]]
                upper_right = table[top, lefts[j] + 1]
                lower_left = table[top + 1, lefts[j]]
                lower_right = table[top + 1, lefts[j] + 1]
                target = sums[i, j * depth :]
                right = across[j]
                for k in range(depth):
                    upper = (_ONE - right) * upper_left[k] + right * upper_right[k]
                    lower = (_ONE - right) * lower_left[k] + right * lower_right[k]
                    target[k] = (_ONE - down) * upper + down * lower
        gain = np.float32(grid * grid / ((x1 - x0) * (y1 - y0)))
        for i in range(grid):
            target = out[rows[n], i * grid * depth :]
            upper_left = sums[i]
            upper_right = sums[i, depth:]
            lower_left = sums[i + 1]
            lower_right = sums[i + 1, depth:]
            for k in range(grid * depth):
                target[k] = gain * ((lower_right[k] - lower_left[k]) - (upper_right[k] - upper_left[k]))


class Pooler:
    """Pools from one image's maps. It keeps the integral images that it makes, so let it go after use."""

    def __init__(self, maps: Maps) -> None:
        self.maps = maps
        self._tables: dict[tuple[str, int], np.ndarray] = {}

    def __call__(self, name: str, boxes: np.ndarray, grid: int, margin: float, cells: float) -> np.ndarray:
        """The means in `grid`² bins of boxes grown by `margin`, (boxes, grid, grid, depth).

        Each box is read from the level at which the root of its area is nearest to so many `cells`.
        """
        levels = self.maps.levels[name]
        densities = np.array([level.shape[1::-1] for level in levels]) / self.maps.size  # cells a pixel, x and y
        misfits = np.abs(np.log(areas(boxes)[:, None] * densities.prod(1) / cells**2))
        chosen = misfits.argmin(1)
        windows = with_margin(boxes, margin) * np.tile(densities, 2)[chosen]
        depth = levels[0].shape[2]
        pooled = np.empty((len(boxes), grid * grid * depth), np.float32)
        for level in np.unique(chosen).tolist():
            if (name, level) not in self._tables:
                self._tables[name, level] = _integral(levels[level])
            rows = np.flatnonzero(chosen == level)
            _pool(self._tables[name, level], windows[rows], rows, grid, pooled)
        return pooled.reshape(len(boxes), grid, grid, depth)


@vectorised
def affinities(pooled: np.ndarray, noise: float, weight: float) -> np.ndarray:
    """Figure and ground, whatever they look like: (boxes, grid, grid, depth) to (boxes, grid, grid, 2).

    First comes each bin's likeness to the middle of the window, then how much nearer it is to that than to the rim,
    times `weight`. Squared differences below `noise`, for each entry of a cell, count for little.
    """
    count, grid, _, depth = pooled.shape
    out = np.empty((count, grid, grid, 2), np.float32)
    middle = np.empty(depth, np.float32)
    rim = np.empty(depth, np.float32)
    middle_share = np.float32(1 / (grid - 2 * (grid // 3)) ** 2)
    rim_share = np.float32(1 / (grid**2 - (grid - 2 * (grid // 6)) ** 2))
    floor = np.float32(noise * depth)
    for n in range(count):
        middle[:] = 0
        rim[:] = 0
        for i in range(grid):
            for j in range(grid):
                inward = min(i, j, grid - 1 - i, grid - 1 - j)
                if inward >= grid // 3:
                    for k in range(depth):
                        middle[k] += middle_share * pooled[n, i, j, k]
                elif inward < grid // 6:
                    for k in range(depth):
                        rim[k] += rim_share * pooled[n, i, j, k]
        total = np.float32(0)
        for i in range(grid):
            for j in range(grid):
                to_middle = np.float32(0)
                to_rim = np.float32(0)
                for k in range(depth):
                    to_middle += (pooled[n, i, j, k] - middle[k]) ** 2
                    to_rim += (pooled[n, i, j, k] - rim[k]) ** 2
                out[n, i, j, 0] = to_middle
                out[n, i, j, 1] = np.float32(weight) * (to_rim - to_middle) / (to_rim + to_middle + floor)
                total += to_middle + to_rim
        typical = total / np.float32(2 * grid**2) + np.float32(2) * floor
        for i in range(grid):
            for j in range(grid):
                out[n, i, j, 0] = _ONE / (_ONE + out[n, i, j, 0] / (typical + typical)) ** 2
    return out


@vectorised
def profiles(pooled: np.ndarray, border: int, weight: float) -> np.ndarray:
    """The mean, and the peak times `weight`, of each column and row of bins, without `border` bins at its ends.

    A side of a box lies where the object's last bit is, anywhere along that side; the peak finds it.
    (boxes, grid, grid, depth) to (boxes, 4, grid × depth).
    """
    count, grid, _, depth = pooled.shape
    out = np.zeros((count, 4, grid * depth), np.float32)
    lines = pooled.reshape(count, grid, grid * depth)
    turned = np.empty(grid * depth, np.float32)
    share = np.float32(1 / (grid - 2 * border))
    for n in range(count):
        out[n, 2:] = -1e9
        for i in range(border, grid - border):
            for j in range(grid):
                for k in range(depth):
                    turned[j * depth + k] = pooled[n, j, i, k]
            for k in range(grid * depth):
                out[n, 0, k] += share * lines[n, i, k]
                out[n, 1, k] += share * turned[k]
                out[n, 2, k] = max(out[n, 2, k], np.float32(weight) * lines[n, i, k])
                out[n, 3, k] = max(out[n, 3, k], np.float32(weight) * turned[k])
    return out
