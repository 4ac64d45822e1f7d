"""Loops over a stack of kernel matrices, (kernels, rows, columns), that skip what zero weights make needless."""

import numpy as np

from mklseg.support.compiled import vectorised


@vectorised
def weighted_sum(stack: np.ndarray, weights: np.ndarray, out: np.ndarray) -> np.ndarray:
    """Add Σ weights[m]·stack[m] to `out`."""
    factors = weights.astype(stack.dtype)
    flat, size = out.reshape(-1), stack.shape[1] * stack.shape[2]
    for start in range(0, size, 4096):
        target = flat[start : start + 4096]
        for m in range(len(stack)):
            if factors[m] != 0:
                source, factor = stack[m].reshape(-1)[start:], factors[m]
                for k in range(len(target)):
                    target[k] += factor * source[k]
    return out


@vectorised
def products(stack: np.ndarray, coefficients: np.ndarray) -> np.ndarray:
    """coefficients @ stack[m] for every m: (kernels, functions, columns)."""
    out = np.zeros((len(stack), len(coefficients), stack.shape[2]))
    for f in range(len(coefficients)):
        support = np.flatnonzero(coefficients[f])
        for m in range(len(stack)):
            target = out[m, f]
            for s in range(0, len(support), 2):
                i, j = support[s], support[min(s + 1, len(support) - 1)]
                a, b, p, q = stack[m, i], stack[m, j], coefficients[f, i], coefficients[f, j] * (i != j)
                for k in range(len(target)):
                    target[k] += p * a[k] + q * b[k]
    return out


@vectorised
def submatrices(stack: np.ndarray, rows: np.ndarray, out: np.ndarray) -> np.ndarray:
    """The stack on some rows, and the same columns."""
    places = rows.astype(np.uint32)
    for m in range(len(stack)):
        for i in range(len(places)):
            source, target = stack[m, places[i]], out[m, i]
            for j in range(len(places)):
                target[j] = source[places[j]]
    return out


@vectorised
def forward_solve(factor: np.ndarray, right: np.ndarray) -> None:
    """Replace each row x of `right` by L⁻¹x, for a lower triangular `factor` L."""
    for m in range(len(right)):
        x = right[m]
        for i in range(len(factor)):
            row, total = factor[i], 0.0
            for j in range(i):
                total += row[j] * x[j]
            x[i] = (x[i] - total) / row[i]
