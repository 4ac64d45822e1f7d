"""Loops over a stack of kernel matrices, (kernels, rows, columns), that skip what zero weights make needless."""

import numpy as np

from mklseg.support.compiled import vectorised

_RUN = 4096  # values that stay in the cache while every kernel is added to them


@vectorised
def weighted_sum(stack: np.ndarray, weights: np.ndarray, out: np.ndarray) -> None:
    """Add Σ weights[m]·stack[m] to `out`. All are of one type; `stack` is (kernels, values) and `out` (values,)."""
    for start in range(0, len(out), _RUN):
        target = out[start : start + _RUN]
        for m in range(len(stack)):
            weight = weights[m]
            if weight != 0:
                source = stack[m, start:]
                for k in range(len(target)):
                    target[k] += weight * source[k]


@vectorised
def add_products(stack: np.ndarray, coefficients: np.ndarray, support: np.ndarray, out: np.ndarray) -> None:
    """Add coefficients @ stack[m] to out[m], for coefficients, (rows,), that are 0 outside `support`."""
    for m in range(len(stack)):
        target = out[m]
        for s in range(0, len(support), 2):  # two rows at a time halve the traffic to `target`
            i = support[s]
            j = support[min(s + 1, len(support) - 1)]
            first = stack[m, i]
            second = stack[m, j]
            p = coefficients[i]
            q = coefficients[j] if i != j else 0.0
            for k in range(len(target)):
                target[k] += p * first[k] + q * second[k]


def products(stack: np.ndarray, coefficients: np.ndarray) -> np.ndarray:
    """coefficients @ stack[m] for every m: (kernels, functions, columns)."""
    out = np.zeros((len(coefficients), len(stack), stack.shape[2]))
    for function, target in zip(coefficients, out, strict=True):
        add_products(stack, function, np.flatnonzero(function), target)
    return out.swapaxes(0, 1)


@vectorised
def forward_solve(factor: np.ndarray, right: np.ndarray) -> None:
    """Replace each row x of `right` by L⁻¹x, for a lower triangular `factor` L."""
    for m in range(len(right)):
        x = right[m]
        for i in range(len(factor)):
            row = factor[i]
            total = 0.0
            for j in range(i):
                total += row[j] * x[j]
            x[i] = (x[i] - total) / row[i]
