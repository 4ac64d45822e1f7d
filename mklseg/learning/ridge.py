"""Kernel ridge regression with a free bias, and its leave-one-out predictions in closed form (Cawley, Talbot 2007)."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.linalg import get_lapack_funcs


@dataclass(frozen=True)
class Ridge:
    """New rows are predicted as `kernel @ coefficients + bias`, with the kernel (new rows, training rows).

    `left_out`, (rows, outputs), predicts each training row without it, or without its block. `inverse` is the inverse
    G of the bordered kernel matrix, and `block_inverses` holds the inverse of G on each block.
    """

    coefficients: np.ndarray
    bias: np.ndarray
    left_out: np.ndarray
    inverse: np.ndarray
    block_inverses: list[np.ndarray]


def kernel_variance(kernel: np.ndarray) -> float:
    """The rows' variance under a square kernel matrix, kept above 0. It is the natural unit of a ridge."""
    diagonal = kernel.diagonal()
    variance = float(diagonal.mean() - kernel.mean())
    return max(variance, 1e-6 * float(np.abs(diagonal).mean()), 1e-30)


def group_blocks(groups: np.ndarray | None) -> list[np.ndarray]:
    """The rows of each group of several. A group is left out whole, or its rows would predict each other."""
    if groups is None:
        return []
    order = np.argsort(groups, kind="stable")
    blocks = np.split(order, np.flatnonzero(groups[order][1:] != groups[order][:-1]) + 1)
    if len(blocks) == 1:
        return []
    return [rows for rows in blocks if len(rows) > 1]


def _bordered_inverse(kernel: np.ndarray, means: np.ndarray, ridge: float) -> np.ndarray:
    """Centring stands for the bias. The constant vector, which it leaves no eigenvalue, is lifted and taken out."""
    count = len(kernel)
    lift = kernel_variance(kernel)
    matrix = kernel - means
    matrix -= (means - means.mean() - lift / count)[:, None]
    matrix.flat[:: count + 1] += ridge
    factorise, invert = get_lapack_funcs(("potrf", "potri"), [matrix])
    factor, failed = factorise(matrix.T, overwrite_a=True)
    if failed:
        raise np.linalg.LinAlgError("the kernel is not positive definite")
    half = invert(factor, overwrite_c=True)[0]
    half.flat[:: count + 1] /= 2
    inverse = np.add(half.T, half, order="C")
    inverse -= 1 / (count * (ridge + lift))
    return inverse


def fit_ridge(kernel: np.ndarray, targets: np.ndarray, ridge: float, blocks: Sequence[np.ndarray] = ()) -> Ridge:
    """Fit `targets`, (rows, outputs), with `ridge` added to the diagonal of `kernel`, (rows, rows).

    The rows of each of `blocks` are left out together. An indefinite kernel raises `LinAlgError`.
    """
    means = kernel.mean(0)
    inverse = _bordered_inverse(kernel, means, ridge)
    coefficients = inverse @ targets
    left_out = targets - coefficients / inverse.diagonal()[:, None]
    block_inverses = [np.linalg.inv(inverse[np.ix_(rows, rows)]) for rows in blocks]
    for rows, block_inverse in zip(blocks, block_inverses, strict=True):
        left_out[rows] = targets[rows] - block_inverse @ coefficients[rows]
    return Ridge(coefficients, targets.mean(0) - means @ coefficients, left_out, inverse, block_inverses)
