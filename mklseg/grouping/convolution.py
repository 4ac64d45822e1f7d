"""3×3 convolution by Winograd's minimal filtering, F(2×2, 3×3) (Lavin, Gray 2016).

A block of 2×2 outputs reads 4×4 inputs. After sums and differences of those, it takes 16 products where the plain
way takes 36. An even patch gives exactly even outputs, so rounding draws no contours on a plain ground.
"""

import numpy as np

from mklseg.support.compiled import vectorised
from mklseg.support.threads import each

_BAND = 512  # blocks whose transforms stay in the cache together
_TASK = 4096  # blocks that one thread takes at a time
_ALONG_ONE_AXIS = np.array([[1, 0, 0], [0.5, 0.5, 0.5], [0.5, -0.5, 0.5], [0, 0, 1]], np.float32)
_TAP_TRANSFORM = np.kron(_ALONG_ONE_AXIS, _ALONG_ONE_AXIS)


@vectorised
def _transform_inputs(rows: np.ndarray, top: int, lines: np.ndarray, out: np.ndarray) -> None:
    """Fill `out`, (4, 4, block rows, block columns, depth), from the padded `rows`, (height, width × depth).

    `lines`, (4, width × depth), is room to work in.
    """
    depth = np.uint64(out.shape[4])
    for y in range(out.shape[2]):
        first = top + 2 * y
        for k in range(rows.shape[1]):
            lines[0, k] = rows[first, k] - rows[first + 2, k]
            lines[1, k] = rows[first + 1, k] + rows[first + 2, k]
            lines[2, k] = rows[first + 2, k] - rows[first + 1, k]
            lines[3, k] = rows[first + 1, k] - rows[first + 3, k]
        for i in range(4):
            for x in range(out.shape[3]):
                left = np.uint64(2 * x) * depth
                for j in range(depth):
                    one = lines[i, left + j]
                    two = lines[i, left + depth + j]
                    three = lines[i, left + depth + depth + j]
                    four = lines[i, left + depth + depth + depth + j]
                    out[i, 0, y, x, j] = one - three
                    out[i, 1, y, x, j] = two + three
                    out[i, 2, y, x, j] = three - two
                    out[i, 3, y, x, j] = two - four


@vectorised
def _transform_outputs(
    products: np.ndarray, bias: np.ndarray, floor: np.float32, lines: np.ndarray, out: np.ndarray
) -> None:
    """From `products`, (4, 4, block rows, block columns × depth), to `out`, (rows, columns, depth).

    Nothing falls below the `floor`. `lines`, (2, 4, block columns × depth), is room to work in.
    """
    depth = np.uint64(len(bias))
    for y in range(products.shape[2]):
        for j in range(4):
            for k in range(products.shape[3]):
                lines[0, j, k] = products[0, j, y, k] + products[1, j, y, k] + products[2, j, y, k]
                lines[1, j, k] = products[1, j, y, k] - products[2, j, y, k] - products[3, j, y, k]
        for i in range(2):
            for x in range(out.shape[1] // 2):
                left = np.uint64(x) * depth
                for c in range(depth):
                    two = lines[i, 1, left + c] + bias[c]
                    three = lines[i, 2, left + c]
                    out[2 * y + i, 2 * x, c] = max(two + three + lines[i, 0, left + c], floor)
                    out[2 * y + i, 2 * x + 1, c] = max(two - three - lines[i, 3, left + c], floor)


def convolve(x: np.ndarray, taps: np.ndarray, bias: np.ndarray, rectify: bool) -> np.ndarray:
    """Float32 (height, width, inputs), with zeros around it, to (height, width, outputs).

    `taps` is (3, 3 × inputs, outputs). With `rectify`, negative outputs become 0.
    """
    height, width, inputs = x.shape
    outputs = len(bias)
    rows = -(-height // 2)
    columns = -(-width // 2)
    padded = np.zeros((2 * rows + 2, 2 * columns + 2, inputs), np.float32)
    padded[1 : height + 1, 1 : width + 1] = x
    padded = padded.reshape(len(padded), -1)
    filters = (_TAP_TRANSFORM @ taps.reshape(9, -1)).reshape(4, 4, inputs, outputs)
    floor = np.float32(0 if rectify else -1e30)
    out = np.empty((2 * rows, 2 * columns, outputs), np.float32)
    band = max(_BAND // columns, 1)
    task = band * max(_TASK // (band * columns), 1)

    def fill(start: int) -> None:
        input_lines = np.empty((4, padded.shape[1]), np.float32)
        output_lines = np.empty((2, 4, columns * outputs), np.float32)
        for top in range(start, min(start + task, rows), band):
            count = min(band, rows - top)
            blocks = np.empty((4, 4, count, columns, inputs), np.float32)
            _transform_inputs(padded, 2 * top, input_lines, blocks)
            products = blocks.reshape(4, 4, -1, inputs) @ filters
            _transform_outputs(products.reshape(4, 4, count, -1), bias, floor, output_lines, out[2 * top :])

    each(fill, range(0, rows, task))
    return out[:height, :width]
