"""The outer loop on the weights.

Sums of kernels take Newton steps. All else takes spectral projected gradient steps (Jain, Vishwanathan, Varma 2012).
"""

from dataclasses import dataclass

import numpy as np

from mklseg.learning.iterates import Iterate
from mklseg.learning.svm.dual import Solution

ROUGH = 0.01  # the duals' first tolerance
_MEMORY = 10  # a spectral step must improve on the worst of this many earlier objectives


@dataclass(frozen=True)
class Fit:
    """`gap` is the relative duality gap if `convex`, and otherwise a measure of stationarity."""

    weights: np.ndarray
    solutions: list[Solution]
    objective: float
    gap: float
    convex: bool
    converged: bool
    history: list[float]


def _line_search(
    point: Iterate, direction: np.ndarray, reference: float, tolerance: float
) -> tuple[Iterate | None, float]:
    """Back off along `direction` until the objective is enough below `reference`; also give the share taken."""
    slope = float(point.gradient @ direction)
    share = 1.0
    while share * slope < -1e-13 * point.scale and share > 1e-6:
        trial = point.moved(point.method.penalty.project(point.weights + share * direction), tolerance)
        if trial.objective <= reference + 1e-4 * share * slope:
            return trial, share
        excess = trial.objective - point.objective - share * slope
        share *= min(max(-share * slope / (2 * excess), 0.1), 0.5)
    return None, share


def _next_step(before: Iterate, after: Iterate, grown: float) -> float:
    """Barzilai and Borwein's step, or just a longer one."""
    moved = after.weights - before.weights
    bend = moved @ (after.gradient - before.gradient)
    step = moved @ moved / bend if bend > 0 and after.method.accelerate else grown
    return float(np.clip(step, 1e-10 * after.unit_step, 1e3 * after.unit_step))


class _Steps:
    """Takes one step after another, and remembers how long the last gradient step was."""

    def __init__(self) -> None:
        self.length: float | None = None

    def _along_gradient(self, point: Iterate, reference: float, tolerance: float) -> Iterate | None:
        length = self.length or point.unit_step / 2
        trial, share = _line_search(point, point.towards(length), reference, tolerance)
        self.length = _next_step(point, trial, 2 * share * length) if trial else None
        return trial

    def take(self, point: Iterate, history: list[float]) -> Iterate | None:
        """A better iterate, if one is found. The duals are solved more exactly as the gap closes."""
        method = point.method
        tolerance = min(point.tolerance, max(method.tolerance, point.gap**2 / 10, point.gap / 100))
        if not method.accelerate:
            return self._along_gradient(point, point.objective, tolerance)
        direction = point.newton()
        if direction is None:
            return self._along_gradient(point, max(history[-_MEMORY:]), tolerance)
        trial, _ = _line_search(point, direction, point.objective, tolerance)
        if trial is None and point.tolerance < method.tolerance:
            return self._along_gradient(point, point.objective, tolerance)
        return trial


def descend(point: Iterate) -> Fit:
    """Minimise the objective from `point`, until the gap is closed or the iterations are spent."""
    method = point.method
    history = [point.objective]
    steps = _Steps()
    while len(history) <= method.iterations:
        closed = point.gap <= method.gap
        if closed and point.tolerance <= method.tolerance:
            break
        trial = None if closed else steps.take(point, history)
        if trial is None:  # inexact duals may be what misleads the search
            if point.tolerance < 1e-9:
                break
            finer = method.tolerance if point.tolerance > method.tolerance else point.tolerance / 30
            trial = point.moved(point.weights, finer)
        point = trial
        history.append(point.objective)
    converged = bool(point.gap <= method.gap) and all(solution.converged for solution in point.solutions)
    convex = point.duality_gap is not None
    return Fit(point.weights, point.solutions, point.objective, point.gap, convex, converged, history)
