"""Averages maps over a grid of bins in any box, through integral images."""

import math
import threading
from functools import cache
from itertools import accumulate

import numpy as np

from mklseg.recognition.dense.maps import Levels, Maps
from mklseg.recognition.dense.symmetry import bin_places
from mklseg.support.compiled import subroutine, vectorised

_ONE = np.float32(1)


@subroutine
def _integrate(cells: np.ndarray, rows: int, columns: int, depth: int, start: int, tables: np.ndarray, at: int) -> None:
    """Write a level's integral image, (rows + 1, columns + 1, depth), into the flat `tables` from place `at` on."""
    line = np.uint64((columns + 1) * depth)
    step = np.uint64(depth)
    for k in range(line):
        tables[np.uint64(at) + k] = 0
    for y in range(rows):
        source = np.uint64(start + y * columns * depth)
        above = np.uint64(at) + np.uint64(y) * line
        own = above + line
        for k in range(step):
            tables[own + k] = 0
        for k in range(line - step):
            tables[own + step + k] = tables[own + k] + np.float32(cells[source + k])
        for k in range(line):
            tables[own + k] += tables[above + k]


@subroutine
def _nearest_level(layout: np.ndarray, share: float, span: float) -> int:
    """The level at which this `share` of the image covers most nearly `span`² cells."""
    level = 0
    while level + 1 < len(layout):
        finer = share * layout[level, 0] * layout[level, 1]
        coarser = share * layout[level + 1, 0] * layout[level + 1, 1]
        if math.sqrt(finer * coarser) <= span * span:
            break
        level += 1
    return level


@subroutine
def _between(place: float, count: int) -> tuple[int, np.float32]:
    """The line of an integral image of `count` cells that lies before a place, and the way from it to the next."""
    if place >= count:
        return count - 1, _ONE
    if place <= 0:
        return 0, np.float32(0)
    return int(place), np.float32(place - int(place))


@vectorised
def _pool(
    cells: np.ndarray,
    layout: np.ndarray,
    tables: np.ndarray,
    table_starts: np.ndarray,
    ready: np.ndarray,
    shares: np.ndarray,
    margin: float,
    span: float,
    places: np.ndarray,
    sums: np.ndarray,
    out: np.ndarray,
) -> None:
    """Fill `out`, (boxes, bins, depth), with the means in boxes that are given in `shares` of the image.

    Each bin goes to its entry in `places`, (boxes, grid, grid). Outside the image is zero. Levels that are not `ready`
    are integrated first. `sums`, (grid + 1, grid + 1, depth), is room for the sums up to each corner of a bin.
    """
    grid = places.shape[1]
    depth = out.shape[2]
    for n in range(len(shares)):
        width = shares[n, 2] - shares[n, 0]
        height = shares[n, 3] - shares[n, 1]
        level = _nearest_level(layout, width * height, span)
        rows = layout[level, 0]
        columns = layout[level, 1]
        if not ready[level]:
            _integrate(cells, rows, columns, depth, layout[level, 2], tables, table_starts[level])
            ready[level] = True
        left = (shares[n, 0] - margin * width) * columns
        top = (shares[n, 1] - margin * height) * rows
        bin_width = (1 + 2 * margin) * width * columns / grid
        bin_height = (1 + 2 * margin) * height * rows / grid
        step = np.uint64(depth)
        for i in range(grid + 1):
            y, down = _between(top + i * bin_height, rows)
            for j in range(grid + 1):
                x, right = _between(left + j * bin_width, columns)
                upper = np.uint64(table_starts[level] + (y * (columns + 1) + x) * depth)
                lower = upper + np.uint64((columns + 1) * depth)
                for k in range(step):
                    above = (_ONE - right) * tables[upper + k] + right * tables[upper + step + k]
                    below = (_ONE - right) * tables[lower + k] + right * tables[lower + step + k]
                    sums[i, j, k] = (_ONE - down) * above + down * below
        gain = np.float32(1 / (bin_width * bin_height))
        for i in range(grid):
            for j in range(grid):
                place = places[n, i, j]
                for c in range(depth):
                    lower_part = sums[i + 1, j + 1, c] - sums[i + 1, j, c]
                    out[n, place, c] = gain * (lower_part - (sums[i, j + 1, c] - sums[i, j, c]))


class _Integrals(threading.local):
    """Room for a map's integral images, which are made when they are first needed. Each thread has its own."""

    def __init__(self, levels: Levels) -> None:
        sizes = [(rows + 1) * (columns + 1) * levels.depth for rows, columns, _ in levels.layout.tolist()]
        self.starts = np.array([0, *accumulate(sizes)], np.int64)
        self.tables = np.empty(sum(sizes), np.float32)
        self.ready = np.zeros(len(sizes), bool)


class Pooler:
    """Pools from one image's maps. It keeps the integral images that it makes, so let it go after use."""

    def __init__(self, maps: Maps) -> None:
        self.maps = maps
        self._sides = np.array(maps.size * 2, float)
        self._integrals = {name: _Integrals(levels) for name, levels in maps.levels.items()}

    def __call__(
        self, name: str, boxes: np.ndarray, grid: int, margin: float, cells: float, turns: np.ndarray | None = None
    ) -> np.ndarray:
        """The means in `grid`² bins of boxes grown by `margin`, (boxes, grid, grid, depth), arranged by their `turns`.

        Each box is read from the level at which the root of its area is nearest to so many `cells`.
        """
        levels = self.maps.levels[name]
        own = self._integrals[name]
        shares = np.divide(boxes, self._sides, order="C")
        places = bin_places(grid)[np.zeros(len(boxes), int) if turns is None else turns]
        sums = np.empty((grid + 1, grid + 1, levels.depth), np.float32)
        pooled = np.empty((len(boxes), grid * grid, levels.depth), np.float32)
        integrals = (own.tables, own.starts, own.ready)
        _pool(levels.cells, levels.layout, *integrals, shares, float(margin), float(cells), places, sums, pooled)
        return pooled.reshape(len(boxes), grid, grid, levels.depth)


@vectorised
def _compare(pooled: np.ndarray, usual: np.ndarray, floor: np.float32, weight: np.float32, out: np.ndarray) -> None:
    """The `affinities` of bins, (boxes, bins, depth), with the `usual` cell of the middle and of the rim."""
    count, bins, depth = pooled.shape
    for n in range(count):
        total = np.float32(0)
        for place in range(bins):
            to_middle = np.float32(0)
            to_rim = np.float32(0)
            for k in range(depth):
                gap = pooled[n, place, k] - usual[n, 0, k]
                to_middle += gap * gap
                gap = pooled[n, place, k] - usual[n, 1, k]
                to_rim += gap * gap
            out[n, place, 0] = to_middle
            out[n, place, 1] = weight * (to_rim - to_middle) / (to_rim + to_middle + floor)
            total += to_middle + to_rim
        typical = total / np.float32(2 * bins) + floor + floor
        for place in range(bins):
            distance = _ONE + out[n, place, 0] / (typical + typical)
            out[n, place, 0] = _ONE / (distance * distance)


@cache
def _middle_and_rim(grid: int) -> np.ndarray:
    """The weights, (2, bins), that average the middle of a grid, and its rim."""
    from_side = np.minimum(np.arange(grid), np.arange(grid)[::-1])
    inward = np.minimum.outer(from_side, from_side).ravel()
    chosen = np.array([inward >= grid // 3, inward < grid // 6])
    return (chosen / chosen.sum(1, keepdims=True)).astype(np.float32)


def affinities(pooled: np.ndarray, noise: float, weight: float) -> np.ndarray:
    """Figure and ground, whatever they look like: (boxes, grid, grid, depth) to (boxes, grid, grid, 2).

    First comes each bin's likeness to the middle of the window, then how much nearer it is to that than to the rim,
    times `weight`. Squared differences below `noise`, for each entry of a cell, count for little.
    """
    count, grid, _, depth = pooled.shape
    bins = pooled.reshape(count, grid * grid, depth)
    out = np.empty((count, grid * grid, 2), np.float32)
    _compare(bins, _middle_and_rim(grid) @ bins, np.float32(noise * depth), np.float32(weight), out)
    return out.reshape(count, grid, grid, 2)


@vectorised
def _sum_up_lines(lines: np.ndarray, border: int, weight: np.float32, turned: np.ndarray, out: np.ndarray) -> None:
    """Add the `profiles` of `lines`, (boxes, grid, grid × depth), to `out`. `turned` is room for one column."""
    count, grid, length = lines.shape
    depth = np.uint64(length // grid)
    share = np.float32(1 / (grid - 2 * border))
    for n in range(count):
        for i in range(border, grid - border):
            for j in range(grid):
                for c in range(depth):
                    turned[np.uint64(j) * depth + c] = lines[n, j, np.uint64(i) * depth + c]
            for k in range(length):
                out[n, 0, k] += share * lines[n, i, k]
                out[n, 1, k] += share * turned[k]
                out[n, 2, k] = max(out[n, 2, k], weight * lines[n, i, k])
                out[n, 3, k] = max(out[n, 3, k], weight * turned[k])


def profiles(pooled: np.ndarray, border: int, weight: float) -> np.ndarray:
    """The mean, and the peak times `weight`, of each column and row of bins, without `border` bins at its ends.

    A side of a box lies where the object's last bit is, anywhere along that side; the peak finds it.
    (boxes, grid, grid, depth) to (boxes, 4, grid × depth).
    """
    count, grid, _, depth = pooled.shape
    out = np.zeros((count, 4, grid * depth), np.float32)
    out[:, 2:] = -1e9
    turned = np.empty(grid * depth, np.float32)
    _sum_up_lines(pooled.reshape(count, grid, grid * depth), border, np.float32(weight), turned, out)
    return out
