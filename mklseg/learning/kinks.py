"""The outer loop for a projection, whose objective has kinks.

A kernel on few dimensions has low rank, so the duals have many optima, and the objective's minimum usually lies where
its gradient jumps. BFGS with a weak Wolfe search follows such creases (Lewis, Overton 2013). The gradient never
vanishes there, but a mixture of the gradients around the point does. With many weights, that takes too many
gradients to show, so the loop also ends once a run of steps has gained next to nothing.
"""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.optimize import nnls

from mklseg.learning.descent import Fit
from mklseg.learning.iterates import Iterate

_RADIUS = 0.03  # of the neighbourhood that the test looks at, for weights of length 1
_TRIALS = 20  # in one line search
_CHECK_EVERY = 5
_RUN = 25  # steps over which the objective's fall is measured
_FINEST = 1e-6  # tolerance of the duals, which are slow to solve on a kernel of low rank


@dataclass(frozen=True)
class _Cut:
    """The objective's tangent plane at some weights."""

    weights: np.ndarray
    objective: float
    gradient: np.ndarray


def _stationarity(point: Iterate, cuts: Sequence[_Cut]) -> float:
    """A bound on the relative fall that the tangent planes nearby allow for a step as long as the radius."""
    near = [cut for cut in cuts if np.linalg.norm(cut.weights - point.weights) <= _RADIUS]
    near.append(_Cut(point.weights, point.objective, point.gradient))
    slopes = _RADIUS * np.array([cut.gradient for cut in near]).T / point.scale
    heights = np.array([cut.objective + cut.gradient @ (point.weights - cut.weights) for cut in near])
    errors = np.abs(point.objective - heights) / point.scale
    system = np.vstack([slopes, errors, np.ones(len(near))])
    mixture, _ = nnls(system, np.append(np.zeros(len(system) - 1), 1), maxiter=30 * len(near))
    mixture /= mixture.sum()
    return float(np.linalg.norm(slopes @ mixture) + errors @ mixture)


def _gap(point: Iterate, cuts: Sequence[_Cut], history: list[float]) -> float:
    """The stationarity or, if it is less, the relative fall over the last run of steps."""
    fall = np.ptp(history[-_RUN:]) / point.scale if len(history) > _RUN else np.inf
    return min(_stationarity(point, cuts), float(fall))


def _wolfe_step(point: Iterate, direction: np.ndarray, cuts: deque[_Cut]) -> Iterate | None:
    """An iterate along `direction` that is lower and, if one is found, flatter. Every trial adds to `cuts`."""
    slope = point.gradient @ direction
    low = 0.0
    high = np.inf
    share = min(1.0, 0.5 / np.linalg.norm(direction))
    best = None
    for _ in range(_TRIALS):
        trial = point.moved(point.method.penalty.project(point.weights + share * direction), point.tolerance)
        cuts.append(_Cut(trial.weights, trial.objective, trial.gradient))
        if trial.objective >= point.objective + 1e-4 * share * slope:
            high = share
        elif trial.gradient @ direction < 0.9 * slope:
            low = share
            best = trial
        else:
            return trial
        share = 2 * share if high == np.inf else (low + high) / 2
    return best


def _update(inverse: np.ndarray, before: Iterate, after: Iterate) -> None:
    """BFGS's change to the inverse Hessian."""
    moved = after.weights - before.weights
    turned = after.gradient - before.gradient
    bend = moved @ turned
    if bend > 0:
        mapped = inverse @ turned
        half = np.outer(moved, (1 + turned @ mapped / bend) * moved / 2 - mapped) / bend
        inverse += half + half.T


def descend_over_kinks(point: Iterate) -> Fit:
    """Minimise the objective from `point`, over weights of length 1."""
    method = point.method
    history = [point.objective]
    cuts: deque[_Cut] = deque(maxlen=min(4 * len(point.weights) + 40, 400))
    point = point.moved(point.weights, method.tolerance)
    inverse = np.eye(len(point.weights)) * point.unit_step / 10
    while len(history) <= method.iterations:
        trial = _wolfe_step(point, -inverse @ point.gradient, cuts) if point.gradient.any() else None
        if trial:
            _update(inverse, point, trial)
            point = trial
        history.append(point.objective)
        if (not trial or len(history) % _CHECK_EVERY == 0) and _gap(point, cuts, history) <= method.gap:
            break
        if not trial:  # inexact duals may be what misleads the search
            if point.tolerance <= min(_FINEST, method.gap**2):
                break
            point = point.moved(point.weights, point.tolerance / 10)
            inverse = np.eye(len(point.weights)) * point.unit_step / 100
    gap = _gap(point, cuts, history)
    converged = gap <= method.gap and all(solution.converged for solution in point.solutions)
    return Fit(point.weights, point.solutions, point.objective, gap, False, converged, history)
