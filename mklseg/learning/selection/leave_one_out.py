"""Kernel weights that minimise the leave-one-out loss of kernel ridge regression, which has a closed form.

The SVM's own objective rewards kernels that separate the training rows; this rewards kernels that predict unseen
ones (after Cawley, Talbot 2007; Chapelle et al. 2002).
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize, minimize_scalar
from scipy.special import expit, log_softmax

from mklseg.learning.combinations import Combination, Mirrored, Sum, restricted
from mklseg.learning.ridge import fit_ridge, group_blocks, kernel_variance
from mklseg.learning.targets import Target

MOST_ROWS = 2000  # the cost is cubic, and a few weights need no more
_EVALUATIONS = 14
_RIDGE = 0.03  # as a share of the rows' variance under the kernel
_STRETCH = 30  # multiplies the objective, to give the first steps a useful size
_INDEFINITE = 1e3  # the loss of a kernel that has none


@dataclass(frozen=True)
class LeftOutLoss:
    """The loss, and a function that gives its gradient with respect to the kernel matrix."""

    value: float
    gradient: Callable[[], np.ndarray]


def _absolute_error(predictions: np.ndarray, table: np.ndarray, shares: np.ndarray) -> tuple[float, np.ndarray]:
    """The logarithm of a smooth mean absolute error."""
    errors = np.hypot(predictions - table, 0.05)
    mean = float(np.vdot(shares, errors))
    return float(np.log(mean)), shares * (predictions - table) / errors / mean


def _sharpest(entropy: Callable[[float], float]) -> tuple[float, float]:
    """The least entropy over the inverse temperature, and that inverse."""
    best = minimize_scalar(
        lambda log: entropy(float(np.exp(log))), bounds=(0, 5), method="bounded", options={"xatol": 0.02}
    )
    return best.fun, float(np.exp(best.x))


def _class_entropy(predictions: np.ndarray, table: np.ndarray, shares: np.ndarray) -> tuple[float, np.ndarray]:
    """The cross-entropy at its best temperature."""
    smooth = 1 / (len(table) + 2)  # keeps the temperature finite when no row is wrong
    wanted = shares * (table * (1 - smooth) + smooth / table.shape[1])
    value, sharpness = _sharpest(lambda factor: -float(np.vdot(wanted, log_softmax(factor * predictions, 1))))
    return value, sharpness * (shares * np.exp(log_softmax(sharpness * predictions, 1)) - wanted)


def _label_entropy(predictions: np.ndarray, table: np.ndarray, shares: np.ndarray) -> tuple[float, np.ndarray]:
    """The labels' summed cross-entropies at their best temperature. A label's usual score gives its usual odds."""
    smooth = 1 / (len(table) + 2)
    wanted = table * (1 - smooth) + smooth / 2
    usual = wanted.mean(0)
    apart = predictions - usual
    odds = np.log(usual / (1 - usual))

    def entropy(factor: float) -> float:
        logits = factor * apart + odds
        return float((shares * (np.logaddexp(0, logits) - wanted * logits)).sum())

    value, sharpness = _sharpest(entropy)
    return value, sharpness * shares * (expit(sharpness * apart + odds) - wanted)


def _loss(predictions: np.ndarray, table: np.ndarray, target: Target) -> tuple[float, np.ndarray]:
    """The loss of `predictions` for `table`, both (rows, outputs), and its gradient."""
    shares = (target.row_weights / target.row_weights.sum()).astype(table.dtype)[:, None]
    if target.multilabel:
        return _label_entropy(predictions, table, shares)
    if target.classes:
        return _class_entropy(predictions, table, shares)
    return _absolute_error(predictions, table, shares)


def evaluate(kernel: np.ndarray, target: Target, ridge: float | None = None) -> LeftOutLoss:
    """The leave-one-out loss of a `kernel`, (rows, rows). Groups are left out whole."""
    table = target.table().astype(kernel.dtype)
    blocks = group_blocks(target.groups)
    try:
        fit = fit_ridge(kernel, table, _RIDGE * kernel_variance(kernel) if ridge is None else ridge, blocks)
    except np.linalg.LinAlgError:
        return LeftOutLoss(_INDEFINITE, lambda: np.zeros_like(kernel))
    value, slope = _loss(fit.left_out, table, target)

    def gradient() -> np.ndarray:
        inverse = fit.inverse
        residuals = table - fit.left_out
        pulled = slope / inverse.diagonal()[:, None]
        scaled = (pulled * residuals).sum(1)[:, None] * inverse
        for rows, block_inverse in zip(blocks, fit.block_inverses, strict=True):
            pulled[rows] = block_inverse @ slope[rows]
            scaled[rows] = pulled[rows] @ (residuals[rows].T @ inverse[rows])
        scaled -= pulled @ fit.coefficients.T
        return -inverse @ scaled

    return LeftOutLoss(value, gradient)


def sampled(stack: np.ndarray, target: Target, seed: int) -> tuple[np.ndarray, Target]:
    """A stack and its target on at most MOST_ROWS rows."""
    if len(target) <= MOST_ROWS:
        return stack, target
    rows = target.sample(MOST_ROWS, seed)
    return restricted(stack, rows), target.take(rows)


def tuned_weights(combination: Combination, stack: np.ndarray, target: Target, seed: int = 0) -> np.ndarray:
    """Weights for a sum, which add up to 1, or for a product. A weak prior holds them near even ones."""
    stack, target = sampled(stack, target, seed)
    count = len(stack) // 2 if isinstance(combination, Mirrored) else len(stack)
    additive = isinstance(combination, Sum)
    spreads = np.array([kernel_variance(matrix) for matrix in stack]) if additive else np.ones(count)
    even = 1 / (count * np.maximum(spreads, 0.05 * np.median(spreads)))
    usual_ridge = _RIDGE * kernel_variance(combination.kernel(even, stack))
    prior = 1 / len(target)

    def objective(logs: np.ndarray) -> tuple[float, np.ndarray]:
        weights = even * np.exp(logs[:-1])
        ridge = usual_ridge * float(np.exp(logs[-1]))
        kernel = combination.kernel(weights, stack)
        loss = evaluate(kernel, target, ridge)
        sensitivity = loss.gradient()
        by_weight = weights * combination.gradient(weights, stack, kernel, sensitivity)
        slopes = np.append(by_weight, ridge * sensitivity.trace())
        return _STRETCH * (loss.value + prior * logs @ logs / 4), _STRETCH * (slopes + prior * logs / 2)

    bounds = [(-8, 6)] * count + [(-3, 6)]
    limits = {"maxfun": _EVALUATIONS, "ftol": 2e-4}
    logs = minimize(objective, np.zeros(count + 1), jac=True, method="L-BFGS-B", bounds=bounds, options=limits).x
    weights = even * np.exp(logs[:-1])
    return weights / weights.sum() if additive else weights


def single_losses(stack: np.ndarray, target: Target, seed: int = 0) -> np.ndarray:
    """Each kernel's loss on its own: (kernels,)."""
    stack, target = sampled(stack, target, seed)
    return np.array([evaluate(kernel, target, 0.1 * kernel_variance(kernel)).value for kernel in stack])
