"""Scores every box of a few shapes at once, which beats branch and bound where the limits are narrow."""

import numpy as np

from mklseg.support.compiled import vectorised

NO_SCORE = -1e30  # stands for −∞, which vectorised loops must not meet
_BAND = 1024  # the corners whose scores stay in the cache together


@vectorised
def corner_sums(planes: np.ndarray, grids: np.ndarray) -> np.ndarray:
    """For each crossing of a pyramid's lines, one flat integral image that serves the four cells around it.

    `planes` is (height, width, cells), and the result (crossings, (height + 1)·(width + 1)).
    """
    height, width, depth = planes.shape
    crossings = ((grids + 1) ** 2).sum()
    out = np.zeros((crossings, (height + 1) * (width + 1)), np.float32)
    integrals = np.zeros((depth, width + 1), np.float32)  # the current row of each plane's integral image
    row_sums = np.empty(depth, np.float32)
    for y in range(height):
        row_sums[:] = 0
        for x in range(width):
            for k in range(depth):
                row_sums[k] += planes[y, x, k]
            for k in range(depth):
                integrals[k, x + 1] += row_sums[k]

        plane = 0
        first_crossing = 0
        for grid in grids:
            for row in range(grid):
                for column in range(grid):
                    upper_left = first_crossing + row * (grid + 1) + column
                    for step, sign in ((0, 1), (1, -1), (grid + 1, -1), (grid + 2, 1)):
                        target = out[upper_left + step, (y + 1) * (width + 1) :]
                        for x in range(width + 1):
                            target[x] += np.float32(sign) * integrals[plane, x]
                    plane += 1
            first_crossing += (grid + 1) ** 2
    return out


@vectorised
def _subtract_iou(scores: np.ndarray, y: int, width: int, height: int, truths: np.ndarray, best: np.ndarray) -> None:
    """Take each box's best IoU with `truths` off one row of scores. `best` is room to work in."""
    for x in range(len(scores)):
        best[x] = 0
    for k in range(len(truths)):
        x0 = truths[k, 0]
        y0 = truths[k, 1]
        x1 = truths[k, 2]
        y1 = truths[k, 3]
        shared_height = min(y + height, y1) - max(y, y0)
        if shared_height <= 0:
            continue
        both_areas = width * height + (x1 - x0) * (y1 - y0)
        for x in range(max(int(x0) - width, 0), min(int(x1) + 1, len(scores))):
            shared = max(min(x + width, x1) - max(x, x0), 0) * shared_height
            best[x] = max(best[x], shared / (both_areas - shared))
    for x in range(len(scores)):
        scores[x] -= best[x]


@vectorised
def sweep(
    corners: np.ndarray, width: int, height: int, grids: np.ndarray, shapes: np.ndarray, truths: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """For each upper left corner, the best score among the `shapes`, and that shape's row: both (height, width).

    `corners` comes from `corner_sums`, and `shapes` is (n, 2) widths and heights. A box loses its best IoU with
    `truths`, (m, 4).
    """
    stride = width + 1
    band_rows = max(_BAND // width, 1)
    best = np.full((height, width), NO_SCORE, np.float32)
    chosen = np.zeros((height, width), np.int32)
    band = np.empty(band_rows * stride, np.float32)
    ious = np.empty(width, np.float32)
    for top in range(0, height, band_rows):
        for shape in range(len(shapes)):
            box_width = shapes[shape, 0]
            box_height = shapes[shape, 1]
            rows = min(band_rows, height - box_height + 1 - top)
            if rows <= 0:
                continue

            totals = band[: rows * stride - box_width]
            totals[:] = 0
            crossing = 0
            for grid in grids:
                for row in range(grid + 1):
                    down = top + (box_height * row + grid // 2) // grid
                    for column in range(grid + 1):
                        across = (box_width * column + grid // 2) // grid
                        source = corners[crossing, down * stride + across :]
                        for k in range(len(totals)):
                            totals[k] += source[k]
                        crossing += 1

            for y in range(top, top + rows):
                scores = totals[(y - top) * stride :][: stride - box_width]
                if len(truths):
                    _subtract_iou(scores, y, box_width, box_height, truths, ious)
                row_best = best[y]
                row_chosen = chosen[y]
                for x in range(len(scores)):
                    row_chosen[x] = shape if scores[x] > row_best[x] else row_chosen[x]
                    row_best[x] = max(row_best[x], scores[x])
    return best, chosen
