"""Scores every box of a few shapes at once, which beats branch and bound where the limits are narrow.

A crossing is where two lines of a pyramid's grid meet. A box's score is a sum over its crossings, each of which has
one integral image that serves the cells around it.

One call serves several maps of cells. They lie end to end, row after row, and `sizes` has their heights and widths.
A map's integral image has one more row and column.
"""

from functools import cache

import numpy as np

from mklseg.support.compiled import subroutine, vectorised

_NO_SCORE = -1e30  # stands for −∞, which vectorised loops must not meet
_BAND = 1024  # the corners whose scores stay in the cache together


@cache
def _layout(grids: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
    """Each crossing's grid, row and column, (crossings, 3); and each cell's corners as (plane, crossing, sign)."""
    crossings = [(grid, row, column) for grid in grids for row, column in np.ndindex(grid + 1, grid + 1)]
    corners = []
    plane = 0
    for crossing, (grid, row, column) in enumerate(crossings):
        if row < grid and column < grid:  # the upper left corner of a cell
            below = crossing + grid + 1
            corners += [(plane, crossing, 1), (plane, crossing + 1, -1), (plane, below, -1), (plane, below + 1, 1)]
            plane += 1
    return np.array(crossings), np.array(corners)


@vectorised
def _integrate(planes: np.ndarray, sizes: np.ndarray, corners: np.ndarray, lines: np.ndarray, sums: np.ndarray) -> None:
    """Add up each crossing's integral images in its row of `sums`.

    `lines` is room for the current row of each plane's integral image, in every map. Both start at 0.
    """
    cell = 0
    place = 0  # in `sums`
    column = 0  # in `lines`
    for number in range(len(sizes)):
        width = sizes[number, 1]
        for _ in range(sizes[number, 0]):
            place += width + 1
            row = planes[cell:]
            for plane in range(planes.shape[1]):
                line = lines[plane, column + 1 :]
                total = np.float32(0)
                for x in range(width):
                    total += row[x, plane]
                    line[x] += total
            for corner in range(len(corners)):
                line = lines[corners[corner, 0], column:]
                target = sums[corners[corner, 1], place:]
                sign = np.float32(corners[corner, 2])
                for x in range(width + 1):
                    target[x] += sign * line[x]
            cell += width
        place += width + 1
        column += width + 1


@subroutine
def _raise_ious(ious: np.ndarray, y: int, width: int, height: int, truths: np.ndarray) -> None:
    """Raise `ious` to the best IoU with `truths` of each box in one row."""
    for k in range(len(truths)):
        x0 = truths[k, 0]
        y0 = truths[k, 1]
        x1 = truths[k, 2]
        y1 = truths[k, 3]
        shared_height = min(np.float64(y + height), y1) - max(np.float64(y), y0)
        if shared_height <= 0:
            continue
        both_areas = width * height + (x1 - x0) * (y1 - y0)
        for x in range(np.int64(max(x0 - width, 0.0)), np.int64(min(x1 + 1, np.float64(len(ious))))):
            shared = max(min(np.float64(x + width), x1) - max(np.float64(x), x0), 0.0) * shared_height
            ious[x] = max(np.float64(ious[x]), shared / (both_areas - shared))


@vectorised
def _sweep(
    sums: np.ndarray,
    sizes: np.ndarray,
    crossings: np.ndarray,
    shapes: np.ndarray,
    truths: np.ndarray,
    band: np.ndarray,
    ious: np.ndarray,
    best: np.ndarray,
    chosen: np.ndarray,
) -> None:
    """Raise `best`, (cells,), to the best score at each upper left corner, and note its shape in `chosen`.

    `band` is room for a band of scores, and `ious` for a row, of zeros.
    """
    first_cell = 0
    first_sum = 0
    for number in range(len(sizes)):
        height = sizes[number, 0]
        width = sizes[number, 1]
        stride = width + 1
        band_rows = _BAND // stride + 1
        for top in range(0, height, band_rows):
            for shape in range(len(shapes)):
                box_width = shapes[shape, 0]
                box_height = shapes[shape, 1]
                rows = min(band_rows, height - box_height + 1 - top)
                if rows <= 0 or box_width > width:
                    continue

                for k in range(rows * stride):
                    band[k] = 0
                for crossing in range(len(crossings)):
                    grid = crossings[crossing, 0]
                    down = top + (box_height * crossings[crossing, 1] + grid // 2) // grid
                    across = (box_width * crossings[crossing, 2] + grid // 2) // grid
                    source = sums[crossing, first_sum + down * stride + across :]
                    for k in range(rows * stride - box_width):
                        band[k] += source[k]

                for row in range(rows):
                    y = top + row
                    _raise_ious(ious[: stride - box_width], y, box_width, box_height, truths[number])
                    scores = band[row * stride :]
                    row_best = best[first_cell + y * width :]
                    row_chosen = chosen[first_cell + y * width :]
                    for x in range(stride - box_width):
                        score = scores[x] - ious[x]
                        ious[x] = 0
                        is_better = score > row_best[x]
                        row_chosen[x] = shape if is_better else row_chosen[x]
                        row_best[x] = score if is_better else row_best[x]
        first_cell += height * width
        first_sum += (height + 1) * stride


@vectorised
def _peaks(best: np.ndarray, sizes: np.ndarray, floor: float, peaks: np.ndarray) -> int:
    """Count the cells that score above `floor` and no less than their four neighbours.

    The first rows of `peaks` get each one's place in `best`, its map, its x and its y.
    """
    count = 0
    cell = -1
    for number in range(len(sizes)):
        height = sizes[number, 0]
        width = sizes[number, 1]
        for y in range(height):
            for x in range(width):
                cell += 1
                score = best[cell]
                if score <= floor:
                    continue
                if (y > 0 and score < best[cell - width]) or (y + 1 < height and score < best[cell + width]):
                    continue
                if (x > 0 and score < best[cell - 1]) or (x + 1 < width and score < best[cell + 1]):
                    continue
                peaks[count, 0] = cell
                peaks[count, 1] = number
                peaks[count, 2] = x
                peaks[count, 3] = y
                count += 1
    return count


def sweep(
    planes: np.ndarray, sizes: np.ndarray, grids: tuple[int, ...], shapes: np.ndarray, truths: np.ndarray, floor: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The boxes that beat `floor` and their neighbours, (n, 4), with their scores and their maps, both (n,).

    `planes`, (cells, planes), and `grids` are as in a `search.Pyramid`, and `shapes` holds widths and heights,
    (shapes, 2). A box loses its best IoU with its map's `truths`, (maps, m, 4).
    """
    crossings, corners = _layout(tuple(grids))
    heights, widths = sizes.T + 1  # of the integral images
    sums = np.zeros((len(crossings), heights @ widths), np.float32)
    lines = np.zeros((planes.shape[1], widths.sum()), np.float32)
    _integrate(np.ascontiguousarray(planes, np.float32), sizes, corners, lines, sums)

    ious = np.zeros(widths.max(), np.float32)
    band = np.empty(_BAND + len(ious), np.float32)
    best = np.full(len(planes), _NO_SCORE, np.float32)
    chosen = np.empty(len(planes), np.int32)
    _sweep(sums, sizes, crossings, shapes, np.ascontiguousarray(truths), band, ious, best, chosen)

    peaks = np.empty((len(best), 4), int)
    peaks = peaks[: _peaks(best, sizes, max(float(floor), _NO_SCORE / 10), peaks)]
    cells = peaks[:, 0]
    upper_lefts = peaks[:, 2:]
    return np.hstack([upper_lefts, upper_lefts + shapes[chosen[cells]]]), best[cells].astype(float), peaks[:, 1]
