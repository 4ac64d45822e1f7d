"""Kernel ridge regression with a free bias, and its leave-one-out predictions in closed form (Cawley, Talbot 2007)."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mklseg.learning.cholesky import definite_inverse, definite_solve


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
    names, sizes = np.unique(groups, return_counts=True)
    if len(sizes) == 1:
        return []
    return [np.flatnonzero(groups == name) for name in names[sizes > 1]]


def _regularised(kernel: np.ndarray, means: np.ndarray, lift: float, ridge: np.ndarray | float) -> np.ndarray:
    """The centred kernel plus the ridge. Centring leaves the constant vector no eigenvalue, so that gets `lift`."""
    matrix = kernel - means
    matrix -= (means - means.mean() - lift / len(kernel))[:, None]
    matrix.flat[:: len(kernel) + 1] += ridge
    return matrix


def solve_ridge(kernel: np.ndarray, targets: np.ndarray, ridges: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The coefficients, (rows, outputs), and the biases, where each row has its own ridge. No row is left out."""
    means = kernel.mean(0)
    matrix = _regularised(kernel, means, kernel_variance(kernel), ridges)
    solved = definite_solve(matrix, np.column_stack([np.ones(len(kernel)), targets]))
    constant, coefficients = np.hsplit(solved, [1])
    coefficients = coefficients - constant * (coefficients.sum(0) / constant.sum())  # they must sum to 0
    fitted = targets - ridges[:, None] * coefficients
    return coefficients, fitted.mean(0) - means.astype(float) @ coefficients


def fit_ridge(kernel: np.ndarray, targets: np.ndarray, ridge: float, blocks: Sequence[np.ndarray] = ()) -> Ridge:
    """Fit `targets`, (rows, outputs), with `ridge` added to the diagonal of `kernel`, (rows, rows).

    The rows of each of `blocks` are left out together. An indefinite kernel raises `LinAlgError`.
    """
    means = kernel.mean(0)
    lift = kernel_variance(kernel)
    inverse = definite_inverse(_regularised(kernel, means, lift, ridge))
    inverse -= 1 / (len(kernel) * (ridge + lift))  # takes the constant vector out again
    coefficients = inverse @ targets
    left_out = targets - coefficients / inverse.diagonal()[:, None]
    block_inverses = [np.linalg.inv(inverse[np.ix_(rows, rows)]) for rows in blocks]
    for rows, block_inverse in zip(blocks, block_inverses, strict=True):
        left_out[rows] = targets[rows] - block_inverse @ coefficients[rows]
    return Ridge(coefficients, targets.mean(0) - means @ coefficients, left_out, inverse, block_inverses)
