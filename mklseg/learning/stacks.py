"""Loops over a stack of kernel matrices, (kernels, rows, columns), that read no more of it than they must.

Memory is what they wait for, so each reads four rows at a time. They multiply in the stack's own precision.
"""

import numpy as np

from mklseg.support.compiled import vectorised
from mklseg.support.resources import empty

_SMALL = 2**15  # values that NumPy multiplies as fast, with nothing to compile


def _in_fours(values: np.ndarray, dtype: np.dtype) -> tuple[np.ndarray, np.ndarray]:
    """The places of the values that are not 0, and those values, padded to a multiple of four."""
    (places,) = values.nonzero()
    factors = np.zeros(len(places) + -len(places) % 4, dtype)
    factors[: len(places)] = values[places]
    return places.take(np.arange(len(factors)), mode="clip"), factors


@vectorised
def _add_products(
    stack: np.ndarray, kernels: np.ndarray, rows: np.ndarray, factors: np.ndarray, out: np.ndarray
) -> None:
    for m in kernels:
        target = out[m]
        for s in range(0, len(rows), 4):
            a = stack[m, rows[s]]
            b = stack[m, rows[s + 1]]
            c = stack[m, rows[s + 2]]
            d = stack[m, rows[s + 3]]
            for k in range(len(target)):
                target[k] += factors[s] * a[k] + factors[s + 1] * b[k] + factors[s + 2] * c[k] + factors[s + 3] * d[k]


def products(stack: np.ndarray, coefficients: np.ndarray, kernels: np.ndarray | None = None) -> np.ndarray:
    """coefficients @ stack[m] for every m: (kernels, functions, columns). If `kernels` are listed, the rest get 0."""
    if kernels is None and stack.size <= _SMALL:
        return coefficients @ stack
    if kernels is None:
        kernels = np.arange(len(stack))
    out = np.zeros((len(coefficients), len(stack), stack.shape[2]))
    for k in range(len(coefficients)):
        _add_products(stack, kernels, *_in_fours(coefficients[k], stack.dtype), out[k])
    return out.swapaxes(0, 1)


@vectorised
def _mix(
    stack: np.ndarray, kernels: np.ndarray, factors: np.ndarray, rows: np.ndarray, mixed: np.ndarray, out: np.ndarray
) -> None:
    for i in range(len(rows)):
        row = rows[i]
        for k in range(row + 1):
            mixed[k] = 0
        for m in range(0, len(kernels), 4):
            a = stack[kernels[m], row]
            b = stack[kernels[m + 1], row]
            c = stack[kernels[m + 2], row]
            d = stack[kernels[m + 3], row]
            for k in range(row + 1):
                mixed[k] += factors[m] * a[k] + factors[m + 1] * b[k] + factors[m + 2] * c[k] + factors[m + 3] * d[k]
        for j in range(i + 1):
            out[i, j] = out[j, i] = mixed[rows[j]]


def mix_block(stack: np.ndarray, weights: np.ndarray, rows: np.ndarray, out: np.ndarray) -> None:
    """Write Σ weights[m]·stack[m] on these `rows`, which must ascend, and the same columns. It must be symmetric."""
    scratch = np.empty(stack.shape[2], stack.dtype)
    _mix(stack, *_in_fours(weights, stack.dtype), rows.astype(np.uint32), scratch, out)


def blocks(stack: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """A symmetric stack on these `rows`, which must ascend, and the same columns."""
    out = empty((len(stack), len(rows), len(rows)), stack.dtype)
    for m, block in enumerate(out):
        mix_block(stack[m : m + 1], np.ones(1), rows, block)
    return out
