"""Scores every box of a few shapes at once, which beats branch and bound where the limits are narrow."""

import numpy as np

from mklseg.support.compiled import vectorised


@vectorised
def corner_sums(planes: np.ndarray, grids: np.ndarray) -> np.ndarray:
    """For each crossing of a pyramid's lines, one flat integral image that serves the four cells around it."""
    height, width, depth = planes.shape
    out = np.zeros((((grids + 1) ** 2).sum(), (height + 1) * (width + 1)), np.float32)
    line, run = np.zeros((depth, width + 1), np.float32), np.empty(depth, np.float32)
    for y in range(height):
        run[:] = 0
        for x in range(width):
            for k in range(depth):
                run[k] += planes[y, x, k]
            for k in range(depth):
                line[k, x + 1] += run[k]
        plane = corner = 0
        for grid in grids:
            for row in range(grid):
                for column in range(grid):
                    for step, sign in ((0, 1), (1, -1), (grid + 1, -1), (grid + 2, 1)):
                        target = out[corner + row * (grid + 1) + column + step, (y + 1) * (width + 1) :]
                        for x in range(width + 1):
                            target[x] += np.float32(sign) * line[plane, x]
                    plane += 1
            corner += (grid + 1) ** 2
    return out


@vectorised
def _lose(scores: np.ndarray, y: int, width: int, height: int, truths: np.ndarray, most: np.ndarray) -> None:
    """Take each box's best IoU off one row of scores."""
    for x in range(len(scores)):
        most[x] = 0
    for k in range(len(truths)):
        x0, y0, x1, y1 = truths[k, 0], truths[k, 1], truths[k, 2], truths[k, 3]
        tall, both = min(y + height, y1) - max(y, y0), width * height + (x1 - x0) * (y1 - y0)
        for x in range(max(int(x0) - width, 0), min(int(x1) + 1, len(scores)) if tall > 0 else 0):
            shared = max(min(x + width, x1) - max(x, x0), 0) * tall
            most[x] = max(most[x], shared / (both - shared))
    for x in range(len(scores)):
        scores[x] -= most[x]


@vectorised
def sweep(
    corners: np.ndarray, width: int, height: int, grids: np.ndarray, shapes: np.ndarray, truths: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """For each upper left corner, the best score among the `shapes`, and that shape's row."""
    stride, rows = width + 1, max(1024 // width, 1)
    best, chosen = np.full((height, width), -1e30, np.float32), np.zeros((height, width), np.int32)
    band, most = np.empty(rows * stride, np.float32), np.empty(width, np.float32)
    for top in range(0, height, rows):
        for shape in range(len(shapes)):
            wide, tall = shapes[shape, 0], shapes[shape, 1]
            count, corner = min(rows, height - tall + 1 - top), 0
            if count <= 0:
                continue
            total = band[: count * stride - wide]
            total[:] = 0
            for grid in grids:
                for row in range(grid + 1):
                    start = (top + (tall * row + grid // 2) // grid) * stride
                    for column in range(grid + 1):
                        source = corners[corner, start + (wide * column + grid // 2) // grid :]
                        for k in range(len(total)):
                            total[k] += source[k]
                        corner += 1
            for y in range(top, top + count):
                scores, kept, which = total[(y - top) * stride :][: stride - wide], best[y], chosen[y]
                if len(truths):
                    _lose(scores, y, wide, tall, truths, most)
                for x in range(len(scores)):
                    which[x] = shape if scores[x] > kept[x] else which[x]
                    kept[x] = max(kept[x], scores[x])
    return best, chosen
