"""Scores every box of a few shapes at once, which beats branch and bound where the limits are narrow.

A crossing is where two lines of a pyramid's grid meet. A box's score is a sum over its crossings, each of which has
one integral image that serves the cells around it.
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
def _integrate(planes: np.ndarray, corners: np.ndarray, lines: np.ndarray, sums: np.ndarray) -> None:
    """Add up each crossing's integral image in `sums`, (crossings, height + 1, width + 1).

    `lines`, (planes, width + 1), holds the current row of each plane's integral image. Both start at 0.
    """
    height, width, depth = planes.shape
    for y in range(height):
        for plane in range(depth):
            total = np.float32(0)
            for x in range(width):
                total += planes[y, x, plane]
                lines[plane, x + 1] += total
        for corner in range(len(corners)):
            plane = corners[corner, 0]
            crossing = corners[corner, 1]
            sign = np.float32(corners[corner, 2])
            for x in range(width + 1):
                sums[crossing, y + 1, x] += sign * lines[plane, x]


@subroutine
def _raise_ious(ious: np.ndarray, y: float, width: float, height: float, truths: np.ndarray) -> None:
    """Raise `ious` to the best IoU with `truths` of each box in one row."""
    for k in range(len(truths)):
        x0 = truths[k, 0]
        y0 = truths[k, 1]
        x1 = truths[k, 2]
        y1 = truths[k, 3]
        shared_height = min(y + height, y1) - max(y, y0)
        if shared_height <= 0:
            continue
        both_areas = width * height + (x1 - x0) * (y1 - y0)
        for x in range(np.int64(max(x0 - width, 0.0)), np.int64(min(x1 + 1, np.float64(len(ious))))):
            shared = max(min(x + width, x1) - max(np.float64(x), x0), 0.0) * shared_height
            ious[x] = max(np.float64(ious[x]), shared / (both_areas - shared))


@vectorised
def _sweep(
    sums: np.ndarray,
    crossings: np.ndarray,
    shapes: np.ndarray,
    truths: np.ndarray,
    band: np.ndarray,
    ious: np.ndarray,
    best: np.ndarray,
    chosen: np.ndarray,
) -> None:
    """Raise `best`, (height, width), to the best score at each upper left corner, and note its shape in `chosen`.

    `sums` holds flat integral images. `band` is room for a whole number of their rows, and `ious`, (width,), is 0.
    """
    height, width = best.shape
    stride = width + 1
    band_rows = len(band) // stride
    for top in range(0, height, band_rows):
        for shape in range(len(shapes)):
            box_width = shapes[shape, 0]
            box_height = shapes[shape, 1]
            rows = min(band_rows, height - box_height + 1 - top)
            if rows <= 0:
                continue

            for k in range(rows * stride):
                band[k] = 0
            for crossing in range(len(crossings)):
                grid = crossings[crossing, 0]
                down = top + (box_height * crossings[crossing, 1] + grid // 2) // grid
                across = (box_width * crossings[crossing, 2] + grid // 2) // grid
                source = sums[crossing, down * stride + across :]
                for k in range(rows * stride - box_width):
                    band[k] += source[k]

            for row in range(rows):
                y = top + row
                _raise_ious(
                    ious[: stride - box_width], np.float64(y), np.float64(box_width), np.float64(box_height), truths
                )
                scores = band[row * stride :]
                for x in range(stride - box_width):
                    score = scores[x] - ious[x]
                    ious[x] = 0
                    is_better = score > best[y, x]
                    chosen[y, x] = shape if is_better else chosen[y, x]
                    best[y, x] = score if is_better else best[y, x]


@vectorised
def _peaks(
    best: np.ndarray, chosen: np.ndarray, shapes: np.ndarray, floor: float, boxes: np.ndarray, scores: np.ndarray
) -> int:
    """List the boxes that score above `floor` and no less than their four neighbours, and count them."""
    height, width = best.shape
    count = 0
    for y in range(height):
        for x in range(width):
            score = best[y, x]
            if score <= floor:
                continue
            if (y > 0 and score < best[y - 1, x]) or (y + 1 < height and score < best[y + 1, x]):
                continue
            if (x > 0 and score < best[y, x - 1]) or (x + 1 < width and score < best[y, x + 1]):
                continue
            shape = chosen[y, x]
            boxes[count, 0] = x
            boxes[count, 1] = y
            boxes[count, 2] = x + shapes[shape, 0]
            boxes[count, 3] = y + shapes[shape, 1]
            scores[count] = score
            count += 1
    return count


def sweep(
    planes: np.ndarray, grids: tuple[int, ...], shapes: np.ndarray, truths: np.ndarray, floor: float
) -> tuple[np.ndarray, np.ndarray]:
    """The boxes that beat `floor` and their neighbours, (n, 4), and their scores, (n,).

    `planes` and `grids` are a `search.Pyramid`, and `shapes` holds widths and heights, (shapes, 2). A box loses its
    best IoU with `truths`, (m, 4).
    """
    height, width, depth = planes.shape
    crossings, corners = _layout(tuple(grids))
    sums = np.zeros((len(crossings), height + 1, width + 1), np.float32)
    _integrate(np.ascontiguousarray(planes, np.float32), corners, np.zeros((depth, width + 1), np.float32), sums)

    band = np.empty(max(_BAND // width, 1) * (width + 1), np.float32)
    best = np.full((height, width), _NO_SCORE, np.float32)
    chosen = np.zeros((height, width), np.int32)
    _sweep(sums.reshape(len(sums), -1), crossings, shapes, truths, band, np.zeros(width, np.float32), best, chosen)

    boxes = np.empty((best.size, 4), int)
    scores = np.empty(best.size)
    count = _peaks(best, chosen, shapes, max(float(floor), _NO_SCORE / 10), boxes, scores)
    return boxes[:count], scores[:count]
