"""Kernel weights that minimise the leave-one-out loss of kernel ridge regression, which has a closed form.

The SVM's own objective rewards kernels that separate the training rows; this rewards kernels that predict unseen
ones (after Cawley, Talbot 2007; Chapelle et al. 2002).
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from mklseg.kernels.definite import centred
from mklseg.learning.combinations import Combination, Sum
from mklseg.learning.preparing import TrainingSet
from mklseg.learning.ridge import fit_ridge, group_blocks, kernel_variance
from mklseg.learning.spreading import each_on
from mklseg.learning.targets import Target

_MOST_ROWS = 2000  # a few weights need no more
_USUAL_ROWS = 400  # of a problem that holds some of the classes
_LEAST_CLASSES = 10
_LARGEST_PROBLEM = 1000
_PRIOR = 0.5  # the precision of each weight's logarithm, against the loss summed over rows
_ISOTROPY = 6  # the power of the alignment
_EVALUATIONS = 14
_RIDGE = 0.03  # as a share of the rows' variance under the kernel
_STRETCH = 30  # multiplies the objective, to give the first steps a useful size
_SHARPEST = 5  # the largest logarithm of an inverse temperature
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


def _sharpest(entropies: Callable[[np.ndarray], np.ndarray], dtype: np.dtype) -> float:
    """The inverse temperature of least entropy, from a function that takes several, (n, 1, 1), at once.

    Threads gain nothing on a search by many small steps, so this takes a coarse grid, a fine one and a parabola.
    """

    def at(logs: np.ndarray) -> np.ndarray:
        return entropies(np.exp(logs, dtype=dtype)[:, None, None]).astype(float)

    coarse = np.arange(0.5, _SHARPEST)
    fine = coarse[at(coarse).argmin()] + np.arange(-3, 4) / 4
    values = at(fine)
    k = min(max(int(values.argmin()), 1), len(fine) - 2)
    before, middle, after = values[k - 1 : k + 2].tolist()
    shift = (before - after) / 2 / max(before - 2 * middle + after, abs(before - after) / 4, 1e-30)
    return math.exp(min(max(fine[k] + shift / 4, 0), _SHARPEST))


def _class_entropy(predictions: np.ndarray, table: np.ndarray, shares: np.ndarray) -> tuple[float, np.ndarray]:
    """The cross-entropy at its best temperature."""
    smooth = 1 / (len(table) + 2)  # keeps the temperature finite when no row is wrong
    wanted = shares * (table * (1 - smooth) + smooth / table.shape[1])
    below = predictions - predictions.max(1, keepdims=True)
    ones = np.ones((table.shape[1], 1), table.dtype)  # a product sums short rows faster than `sum`
    agreement = float(np.vdot(wanted, below))

    def entropies(factors: np.ndarray) -> np.ndarray:
        return np.log(np.exp(factors * below) @ ones)[..., 0] @ shares[:, 0] - factors.ravel() * agreement

    sharpness = _sharpest(entropies, table.dtype)
    odds = np.exp(sharpness * below)
    totals = odds @ ones
    value = float(np.vdot(shares, np.log(totals))) - sharpness * agreement
    return value, sharpness * (odds * (shares / totals) - wanted)


def _label_entropy(predictions: np.ndarray, table: np.ndarray, shares: np.ndarray) -> tuple[float, np.ndarray]:
    """The labels' summed cross-entropies at their best temperature. A label's usual score gives its usual odds."""
    smooth = 1 / (len(table) + 2)
    wanted = table * (1 - smooth) + smooth / 2
    usual = wanted.mean(0)
    apart = predictions - usual
    odds = np.log(usual / (1 - usual))

    def entropies(factors: np.ndarray) -> np.ndarray:
        logits = factors * apart + odds
        return (shares * (np.logaddexp(0, logits) - wanted * logits)).sum((1, 2))

    sharpness = _sharpest(entropies, table.dtype)
    value = float(entropies(np.full((1, 1, 1), sharpness, table.dtype))[0])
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


def separate_problems(target: Target, seed: int) -> list[np.ndarray]:
    """The rows of a few smaller problems that stand for the whole, whose cost is cubic.

    Many classes are dealt out whole, so that each keeps its number of rows.
    """
    rng = np.random.default_rng(seed)
    rows = target.sample(_MOST_ROWS, seed)
    parts = [rows]
    count = min(round(len(rows) / _USUAL_ROWS), len(target.classes) // _LEAST_CLASSES)
    if count > 1 and not target.multilabel:
        part_of_class = rng.permutation(len(target.classes)) % count
        parts = [rows[part_of_class[target.values[rows]] == k] for k in range(count)]
    strata = target.strata()
    problems = []
    for part in parts:
        pieces = math.ceil(len(part) / _LARGEST_PROBLEM)
        ordered = part[np.argsort(strata[part], kind="stable")]
        problems += [np.sort(ordered[k::pieces]) for k in range(pieces)]
    return problems


class _Problems:
    """The separate problems of a training set, each with its own stack."""

    def __init__(self, rows: TrainingSet, seed: int) -> None:
        parts = [rows.take(part) for part in separate_problems(rows.target, seed)]
        self.sizes = np.array([len(part.target) for part in parts])
        self.targets = [part.target.among_own_classes() for part in parts]
        self.stacks = each_on(self.sizes.min(), TrainingSet.weighing_data, parts)

    def mean(self, function: Callable[[np.ndarray, Target], Any]) -> np.ndarray:
        """The mean of a function of stack and target, with each problem counting by its rows."""
        values = each_on(self.sizes.min(), lambda k: function(self.stacks[k], self.targets[k]), range(len(self.sizes)))
        return np.average(values, 0, self.sizes)


def _isotropic_weights(stack: np.ndarray) -> np.ndarray:
    """With one row a class, nothing can be left out. Kernels that set all rows about equally far apart do best."""
    alignments = np.array([matrix.trace() / (np.linalg.norm(matrix) + 1e-30) for matrix in map(centred, stack)])
    weights = (np.maximum(alignments, 0) / len(stack[0]) ** 0.5) ** _ISOTROPY + 1e-30
    return weights / weights.sum()


def tuned_weights(combination: Combination, rows: TrainingSet, seed: int = 0) -> np.ndarray:
    """Weights for a sum, which add up to 1, or for a product. A weak prior holds them near even ones."""
    count = len(rows.prepared.names)
    additive = isinstance(combination, Sum)
    if (additive and count == 1) or not rows.target.can_leave_out:
        return _isotropic_weights(rows.weighing_data()) if additive else np.full(count, 1 / count)
    problems = _Problems(rows, seed)
    spreads = problems.mean(lambda stack, _: list(map(kernel_variance, stack))) if additive else np.ones(count)
    even = 1 / (count * np.maximum(spreads, 0.05 * np.median(spreads)))
    usual_ridge = _RIDGE * float(problems.mean(lambda stack, _: kernel_variance(combination.kernel(even, stack))))
    prior = _PRIOR / problems.sizes.sum()

    def objective(logs: np.ndarray) -> tuple[float, np.ndarray]:
        weights = even * np.exp(logs[:-1])
        ridge = usual_ridge * float(np.exp(logs[-1]))

        def loss_and_slopes(stack: np.ndarray, target: Target) -> np.ndarray:
            kernel = combination.kernel(weights, stack)
            loss = evaluate(kernel, target, ridge)
            sensitivity = loss.gradient()
            by_weight = weights * combination.gradient(weights, stack, kernel, sensitivity)
            return np.hstack([loss.value, by_weight, ridge * sensitivity.trace()])

        found = problems.mean(loss_and_slopes)
        return _STRETCH * (found[0] + prior * logs @ logs / 2), _STRETCH * (found[1:] + prior * logs)

    bounds = [(-8, 6)] * count + [(-3, 6)]
    limits = {"maxfun": _EVALUATIONS, "ftol": 2e-4}
    logs = minimize(objective, np.zeros(count + 1), jac=True, method="L-BFGS-B", bounds=bounds, options=limits).x
    weights = even * np.exp(logs[:-1])
    return weights / weights.sum() if additive else weights


def single_losses(rows: TrainingSet, seed: int = 0) -> np.ndarray:
    """Each kernel's loss on its own: (kernels,)."""

    def losses(stack: np.ndarray, target: Target) -> list[float]:
        return [evaluate(kernel, target, 0.1 * kernel_variance(kernel)).value for kernel in stack]

    return _Problems(rows, seed).mean(losses)


def mean_kernel_loss(rows: TrainingSet, seed: int = 0) -> float:
    """The loss of the mean of the kernels."""
    return float(_Problems(rows, seed).mean(lambda stack, target: evaluate(stack.mean(0), target).value))
