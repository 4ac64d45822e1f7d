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
# Along each axis, a transformed input is its first input plus its sign times its second.
_FIRST = np.array([0, 1, 2, 1])
_SIGN = np.array([-1, 1, -1, -1], np.float32)
_SECOND = np.array([2, 2, 1, 3])


@vectorised
def _transform_inputs(rows: np.ndarray, top: int, line: np.ndarray, out: np.ndarray) -> None:
    """Fill `out`, (4, 4, block rows, block columns, depth), from the padded `rows`, (height, width × depth).

    `line` is room for one row.
    """
    depth = np.uint64(out.shape[4])
    for y in range(out.shape[2]):
        for i in range(4):
            first_row = top + 2 * y + _FIRST[i]
            second_row = top + 2 * y + _SECOND[i]
            for k in range(len(line)):
                line[k] = rows[first_row, k] + _SIGN[i] * rows[second_row, k]
            for j in range(4):
                for x in range(out.shape[3]):
                    first = np.uint64(2 * x + _FIRST[j]) * depth
                    second = np.uint64(2 * x + _SECOND[j]) * depth
                    for c in range(depth):
                        out[i, j, y, x, c] = line[first + c] + _SIGN[j] * line[second + c]


@vectorised
def _transform_outputs(
    products: np.ndarray, bias: np.ndarray, floor: np.float32, lines: np.ndarray, out: np.ndarray
) -> None:
    """From `products`, (4, 4, block rows, block columns × depth), to `out`, (rows, columns, depth).

    Along each axis, the two outputs are p₀ + (p₁ + p₂) and p₁ − (p₂ + p₃). Nothing falls below the `floor`.
    `lines`, (4, block columns × depth), is room to work in.
    """
    depth = np.uint64(len(bias))
    for row in range(2 * products.shape[2]):
        y = row >> 1
        i = row & 1
        sign = np.float32(1 - 2 * i)
        for j in range(4):
            for k in range(products.shape[3]):
                lines[j, k] = products[i, j, y, k] + sign * (products[i + 1, j, y, k] + products[i + 2, j, y, k])
        for j in range(2):
            sign = np.float32(1 - 2 * j)
            for x in range(out.shape[1] // 2):
                left = np.uint64(x) * depth
                for c in range(depth):
                    total = lines[j, left + c] + sign * (lines[j + 1, left + c] + lines[j + 2, left + c])
                    out[row, 2 * x + j, c] = max(total + bias[c], floor)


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
        input_line = np.empty(padded.shape[1], np.float32)
        output_lines = np.empty((4, columns * outputs), np.float32)
        for top in range(start, min(start + task, rows), band):
            count = min(band, rows - top)
            blocks = np.empty((4, 4, count, columns, inputs), np.float32)
            _transform_inputs(padded, 2 * top, input_line, blocks)
            products = blocks.reshape(4, 4, -1, inputs) @ filters
            _transform_outputs(products.reshape(4, 4, count, -1), bias, floor, output_lines, out[2 * top :])

    each(fill, range(0, rows, task))
    return out[:height, :width]
