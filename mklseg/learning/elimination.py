"""A Cholesky factorisation for a few hundred rows, where a plain loop in single precision is faster than LAPACK."""

import numpy as np

from mklseg.support.compiled import vectorised

_LANES = 32  # a loop over a multiple of this many values has no scalar remainder
_ROUNDING = 1000  # a pivot must be so many times the precision


@vectorised
def _eliminate(matrix: np.ndarray, rows: np.ndarray, table: np.ndarray, inverses: np.ndarray, least: float) -> bool:
    """Gaussian elimination, row by row, on the upper triangle. The last row of `table` is scratch."""
    size = np.uint64(len(rows))
    row = table[-1]
    width = np.uint64(len(row))
    for i in range(len(rows)):
        start = np.uint64(i - i % _LANES)
        source = matrix[rows[i]]
        for j in range(start, width):
            row[j] = source[rows[j]] if j < size else table[i, j]
        for k in range(0, i, 4):  # rows from i on count for nothing, as their inverses are still 0
            p = table[k, i] * inverses[k]
            q = table[k + 1, i] * inverses[k + 1]
            r = table[k + 2, i] * inverses[k + 2]
            s = table[k + 3, i] * inverses[k + 3]
            for j in range(start, width):
                row[j] -= p * table[k, j] + q * table[k + 1, j] + r * table[k + 2, j] + s * table[k + 3, j]
        if row[i] <= least * abs(source[rows[i]]):
            return False
        inverses[i] = 1 / row[i]
        for j in range(start, width):
            table[i, j] = row[j]
    return True


def whitened(matrix: np.ndarray, rows: np.ndarray, right: np.ndarray) -> np.ndarray | None:
    """right·L⁻ᵀ, where LLᵀ is the `matrix` on these `rows` and columns; None if that is too nearly singular."""
    size = len(rows)
    end = size + len(right)
    table = np.zeros((size + 4, end + -end % _LANES), matrix.dtype)
    table[:size, size:end] = right.T
    inverses = np.zeros(len(table), matrix.dtype)
    least = _ROUNDING * float(np.finfo(matrix.dtype).eps)
    if not _eliminate(matrix, rows.astype(np.uint32), table, inverses, least):
        return None
    return table[:size, size:end].T * np.sqrt(inverses[:size], dtype=float)
