"""Kernel weights that minimise the leave-one-out loss of kernel ridge regression, which has a closed form.

The SVM's own objective rewards kernels that separate the training rows; this rewards kernels that predict unseen
ones (after Cawley, Talbot 2007; Chapelle et al. 2002).
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.linalg import get_lapack_funcs
from scipy.optimize import minimize, minimize_scalar
from scipy.special import log_softmax

from mklseg.learning.combinations import Combination, Sum, restricted
from mklseg.learning.targets import Target

MOST_ROWS = 2000  # the cost is cubic, and a few weights need no more
_EVALUATIONS = 14
_RIDGE = 0.03  # as a share of the rows' variance under the kernel


@dataclass(frozen=True)
class _LeftOut:
    """G is the inverse of the bordered kernel matrix, and A = G·Y. Row i, left out, is predicted as Yᵢ − Aᵢ/Gᵢᵢ."""

    inverse: np.ndarray
    coefficients: np.ndarray
    predictions: np.ndarray


def _variance(kernel: np.ndarray) -> float:
    return max(float(kernel.diagonal().mean() - kernel.mean()), 1e-6 * float(np.abs(kernel.diagonal()).mean()), 1e-30)


def _left_out(kernel: np.ndarray, table: np.ndarray, ridge: float) -> _LeftOut | None:
    count, means, lift = len(kernel), kernel.mean(0), _variance(kernel)
    # Centring stands for a free bias. The constant vector, which it leaves with no eigenvalue, is lifted and taken out.
    matrix = kernel - means
    matrix -= (means - means.mean() - lift / count)[:, None]
    matrix.flat[:: count + 1] += ridge
    factorise, invert = get_lapack_funcs(("potrf", "potri"), [matrix])
    factor, failed = factorise(matrix.T, overwrite_a=True)
    if failed:
        return None
    half = invert(factor, overwrite_c=True)[0]
    half.flat[:: count + 1] /= 2
    inverse = np.add(half.T, half, order="C")
    inverse -= 1 / (count * (ridge + lift))
    coefficients = inverse @ table
    return _LeftOut(inverse, coefficients, table - coefficients / inverse.diagonal()[:, None])


def _loss(predictions: np.ndarray, table: np.ndarray) -> tuple[float, np.ndarray]:
    """The loss and its gradient: the cross-entropy at its best temperature, or the log of a smooth absolute error."""
    if table.shape[1] == 1:
        errors = np.hypot(predictions - table, 0.05)
        return float(np.log(errors.mean())), (predictions - table) / errors / errors.sum()
    smooth = 1 / (len(table) + 2)  # keeps the temperature finite when no row is wrong
    wanted = table * (1 - smooth) + smooth / table.shape[1]

    def entropy(heat: float) -> float:
        return -float(np.vdot(wanted, log_softmax(float(np.exp(heat)) * predictions, 1))) / len(table)

    best = minimize_scalar(entropy, bounds=(0, 5), method="bounded", options={"xatol": 0.02})
    sharpness = float(np.exp(best.x))
    return best.fun, sharpness * (np.exp(log_softmax(sharpness * predictions, 1)) - wanted) / len(table)


def _blocks(target: Target) -> list[np.ndarray]:
    """The rows of each group of several. A group is left out whole, or its rows would predict each other."""
    if target.groups is None:
        return []
    order = np.argsort(target.groups, kind="stable")
    blocks = np.split(order, np.flatnonzero(np.diff(target.groups[order])) + 1)
    return [rows for rows in blocks if len(rows) > 1] if len(blocks) > 1 else []


def evaluate(kernel: np.ndarray, target: Target, ridge: float | None = None) -> tuple[float, Callable[[], np.ndarray]]:
    """The loss, and a function that gives its gradient with respect to the kernel matrix."""
    table = target.table().astype(kernel.dtype)
    fit = _left_out(kernel, table, _RIDGE * _variance(kernel) if ridge is None else ridge)
    if fit is None:
        return 1e3, lambda: np.zeros_like(kernel)
    inverse, predictions = fit.inverse, fit.predictions
    blocks = [(rows, np.linalg.inv(inverse[np.ix_(rows, rows)])) for rows in _blocks(target)]
    for rows, undo in blocks:
        predictions[rows] = table[rows] - undo @ fit.coefficients[rows]
    value, slope = _loss(predictions, table)

    def gradient() -> np.ndarray:
        pulled, residuals = slope / inverse.diagonal()[:, None], table - predictions
        scaled = (pulled * residuals).sum(1)[:, None] * inverse
        for rows, undo in blocks:
            pulled[rows] = undo @ slope[rows]
            scaled[rows] = pulled[rows] @ (residuals[rows].T @ inverse[rows])
        scaled -= pulled @ fit.coefficients.T
        return -inverse @ scaled

    return value, gradient


def tuned_weights(combination: Combination, stack: np.ndarray, target: Target, seed: int = 0) -> np.ndarray:
    """Weights for a sum, which add up to 1, or for a product. A weak prior holds them near even ones."""
    if len(rows := target.sample(MOST_ROWS, seed)) < len(target):
        stack, target = restricted(stack, rows), target.take(rows)
    count, additive = len(stack), isinstance(combination, Sum)
    spreads = np.array([_variance(matrix) for matrix in stack]) if additive else np.ones(count)
    even = 1 / (count * np.maximum(spreads, 0.05 * np.median(spreads)))
    ridge, prior = _RIDGE * _variance(combination.kernel(even, stack)), 1 / len(target)

    def objective(logs: np.ndarray) -> tuple[float, np.ndarray]:
        weights, shrinkage = even * np.exp(logs[:-1]), ridge * float(np.exp(logs[-1]))
        kernel = combination.kernel(weights, stack)
        value, gradient = evaluate(kernel, target, shrinkage)
        sensitivity = gradient()
        slopes = np.append(
            weights * combination.gradient(weights, stack, kernel, sensitivity), shrinkage * sensitivity.trace()
        )
        return 30 * (value + prior * logs @ logs / 4), 30 * (
            slopes + prior * logs / 2
        )  # 30: first steps of a useful size

    limits = [(-8, 6)] * count + [(-3, 6)]
    logs = minimize(
        objective,
        np.zeros(count + 1),
        jac=True,
        method="L-BFGS-B",
        bounds=limits,
        options={"maxfun": _EVALUATIONS, "ftol": 2e-4},
    ).x
    weights = even * np.exp(logs[:-1])
    return weights / weights.sum() if additive else weights


def single_losses(stack: np.ndarray, target: Target, seed: int = 0) -> np.ndarray:
    """Each kernel's loss on its own."""
    rows = target.sample(MOST_ROWS, seed)
    return np.array(
        [evaluate(restricted(matrix[None], rows)[0], target.take(rows), 0.1 * _variance(matrix))[0] for matrix in stack]
    )
