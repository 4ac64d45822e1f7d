"""Generalised multiple kernel learning (Varma, Babu 2009): one outer loop over any loss, combination and penalty.

It minimises T(d) = Σ duals' optima at K(d) + l(d). Sums of kernels take Newton steps. All else takes spectral
projected gradient steps (Jain, Vishwanathan, Varma 2012).
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from mklseg.learning import stacks
from mklseg.learning.combinations import Combination, Sum, restricted
from mklseg.learning.newton import hessian_root, newton_target
from mklseg.learning.penalties import Fixed, Penalty, Simplex
from mklseg.learning.svm.dual import Dual, Solution, solve
from mklseg.support.errors import OptionError
from mklseg.support.threads import each

_MEMORY = 10  # a spectral step must improve on the worst of this many earlier objectives


@dataclass(frozen=True)
class Method:
    """How to learn the weights.

    `log_det` is the factor c of a further term −c·log|K(d)|. `definite` keeps K(d) positive definite where weights
    may be negative. Without `accelerate`, the steps are the plain projected gradient of Varma and Ray (2007).
    """

    combination: Combination = field(default_factory=Sum)
    penalty: Penalty = field(default_factory=Simplex)
    gap: float = 1e-3
    iterations: int = 500
    log_det: float = 0.0
    definite: bool = False
    accelerate: bool = True
    solver: Callable[[Dual, np.ndarray, float, np.ndarray | None], Solution] = solve

    @property
    def linear(self) -> bool:
        """Whether T depends on the kernels only through the duals, and linearly inside them."""
        return type(self.combination) is Sum and not self.log_det


@dataclass(frozen=True)
class Fit:
    """`gap` is the relative duality gap if `convex`. Otherwise it is a stationarity measure: the relative fall in T
    that the gradient promises for a projected step as long as the weights.
    """

    weights: np.ndarray
    solutions: list[Solution]
    objective: float
    gap: float
    convex: bool
    converged: bool
    history: list[float]


class Iterate:
    """The objective, and on demand its derivatives, at one choice of weights."""

    def __init__(
        self,
        method: Method,
        duals: Sequence[Dual],
        data: Any,
        weights: np.ndarray,
        tolerance: float,
        starts: Sequence[np.ndarray | None],
    ) -> None:
        self.method, self.duals, self.data, self.weights, self.tolerance = method, duals, data, weights, tolerance
        self.kernel = np.ascontiguousarray(method.combination.kernel(weights, data))
        self.objective, self.solutions = np.inf, []
        extra = method.penalty.value(weights)
        if method.log_det or (method.definite and weights.min() < 0):
            jitter = 1e-6 * np.eye(len(self.kernel))  # repeated rows make every K(d) singular
            try:
                self.factor = np.linalg.cholesky(self.kernel + jitter)
            except np.linalg.LinAlgError:
                return
            extra -= method.log_det * 2 * np.log(self.factor.diagonal()).sum()
        self.solutions = each(lambda k: method.solver(duals[k], self.kernel, tolerance, starts[k]), range(len(duals)))
        self.objective = sum(solution.objective for solution in self.solutions) + extra

    def moved(self, weights: np.ndarray, tolerance: float) -> "Iterate":
        return Iterate(self.method, self.duals, self.data, weights, tolerance, [s.beta for s in self.solutions])

    @cached_property
    def _linear_parts(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """For each dual: its gains, and coefficients @ Kₘ. The products are dropped where there are many duals."""

        def part(solution: Solution) -> tuple[np.ndarray, np.ndarray]:
            products = stacks.products(self.data, solution.coefficients)
            gains = products.reshape(len(products), -1) @ solution.coefficients.ravel() / 2
            return gains, products if len(self.duals) * products.size < 3e7 else products[:0].copy()

        return each(part, self.solutions)

    @cached_property
    def gains(self) -> np.ndarray:
        """How fast the duals' optima, and the log-determinant term, fall with each weight."""
        if self.method.linear:
            return np.sum([gains for gains, _ in self._linear_parts], 0)
        coefficients = np.vstack([solution.coefficients for solution in self.solutions])
        sensitivity = coefficients.T @ coefficients / 2
        if self.method.log_det:
            inverse = np.linalg.inv(self.factor)
            sensitivity += self.method.log_det * inverse.T @ inverse
        return self.method.combination.gradient(self.weights, self.data, self.kernel, sensitivity)

    @cached_property
    def gradient(self) -> np.ndarray:
        return self.method.penalty.gradient(self.weights) - self.gains

    @cached_property
    def scale(self) -> float:
        return max(abs(self.objective), 1e-3 * float(np.abs(self.gains) @ np.abs(self.weights)), 1e-12)

    @cached_property
    def duality_gap(self) -> float | None:
        bound = self.method.penalty.bound(self.gains) if self.method.linear else None
        if bound is None:
            return None
        rewards = sum(dual.targets @ s.beta for dual, s in zip(self.duals, self.solutions, strict=True))
        # Shrinking the gains by t is shrinking β by √t, which stays feasible.
        return max(self.objective - bound[0] ** 0.5 * rewards - bound[1], 0) / self.scale

    @cached_property
    def unit_step(self) -> float:
        """The multiple of the gradient that is as long as the weights, judged by the gains."""
        weights, *slopes = (float(np.linalg.norm(part)) for part in (self.weights, self.gains, self.gradient))
        return max(weights, 1e-3) / max(*slopes, 1e-30)

    @cached_property
    def gap(self) -> float:
        if self.duality_gap is not None:
            return self.duality_gap
        return max(-float(self.gradient @ self.towards(self.unit_step)), 0) / self.scale

    def towards(self, step: float) -> np.ndarray:
        return self.method.penalty.project(self.weights - step * self.gradient) - self.weights

    def newton(self) -> np.ndarray | None:
        """The Newton direction, where there is one."""
        quadratic = self.method.penalty.quadratic(self.weights, self.gains) if self.method.linear else None
        if quadratic is None or (quadratic.curvature.any() and len(self.weights) > 200):
            return None

        def root(k: int) -> np.ndarray | None:
            kept, solution = self._linear_parts[k][1], self.solutions[k]
            products = kept if len(kept) else stacks.products(self.data, solution.coefficients)
            return hessian_root(self.duals[k], solution, self.kernel, products)

        roots = [part for part in each(root, range(len(self.duals))) if part is not None]
        if len(roots) < len(self.duals):
            return None
        return newton_target(self.weights, self.gradient, np.hstack(roots), quadratic) - self.weights


def _search(point: Iterate, direction: np.ndarray, reference: float, tolerance: float) -> tuple[Iterate | None, float]:
    """Back off along `direction` until the objective is enough below `reference`; also give the share taken."""
    slope, share = float(point.gradient @ direction), 1.0
    while share * slope < -1e-13 * point.scale and share > 1e-6:
        trial = point.moved(point.method.penalty.project(point.weights + share * direction), tolerance)
        if trial.objective <= reference + 1e-4 * share * slope:
            return trial, share
        excess = trial.objective - point.objective - share * slope
        share *= min(max(-share * slope / (2 * excess), 0.1), 0.5)
    return None, share


def _fit(point: Iterate, history: list[float]) -> Fit:
    solved = all(solution.converged for solution in point.solutions)
    if isinstance(point.method.penalty, Fixed):
        return Fit(point.weights, point.solutions, point.objective, 0.0, True, solved, history)
    converged = bool(solved and point.gap <= point.method.gap)
    return Fit(
        point.weights, point.solutions, point.objective, point.gap, point.duality_gap is not None, converged, history
    )


def _descend(point: Iterate) -> Fit:
    """The outer loop. The duals are solved roughly at first, and more exactly as the gap closes."""
    method, history, step = point.method, [point.objective], None
    finest = min(method.gap, 1e-3)
    while len(history) <= method.iterations:
        if point.gap <= method.gap and point.tolerance <= finest:
            break
        tolerance = min(point.tolerance, max(finest, point.gap**2 / 10, point.gap / 100))
        trial = None
        if point.gap > method.gap:
            direction = point.newton() if method.accelerate else None
            if direction is not None:
                trial, _ = _search(point, direction, point.objective, tolerance)
            if trial is None and (direction is None or point.tolerance < finest):
                step = step or point.unit_step / 2
                reference = max(history[-_MEMORY:]) if method.accelerate and direction is None else point.objective
                trial, share = _search(point, point.towards(step), reference, tolerance)
                step = _next_step(point, trial, 2 * share * step) if trial else None
        if trial is None:  # inexact duals may be what misleads the search
            if point.tolerance < 1e-9:
                break
            trial = point.moved(point.weights, finest if point.tolerance > finest else point.tolerance / 30)
        point = trial
        history.append(point.objective)
    return _fit(point, history)


def _next_step(before: Iterate, after: Iterate, grown: float) -> float:
    """Barzilai and Borwein's step, or just a longer one."""
    moved = after.weights - before.weights
    bend = moved @ (after.gradient - before.gradient)
    step = moved @ moved / bend if bend > 0 and after.method.accelerate else grown
    return float(np.clip(step, 1e-10 * after.unit_step, 1e3 * after.unit_step))


def _on_likely_rows(method: Method, dual: Dual, stack: np.ndarray, weights: np.ndarray, first: Solution) -> Fit:
    """Learn on the rows that are or nearly are support vectors, then check the others, and repeat if any objects."""
    solution, chosen, history = first, np.zeros(len(dual.rows), bool), []
    fit = None
    while True:
        pull = (dual.targets - dual.at_variables(solution.fitted) - solution.offsets[0]) * np.sign(
            dual.upper + dual.lower
        )
        if fit and not (pull[~chosen] > min(method.gap, 1e-3) * dual.unit).any():
            return replace(fit, solutions=[solution], history=history)
        chosen |= solution.beta != 0
        others = np.flatnonzero(~chosen)
        chosen[others[np.argsort(-pull[others])[: np.count_nonzero(pull[others] > 0) + chosen.sum() // 6 + 5]]] = True
        part, rows = dual.take(np.flatnonzero(chosen)).compact()
        fit = _descend(Iterate(method, [part], restricted(stack, rows), weights, 0.01, [solution.beta[chosen]]))
        weights, inner, beta = fit.weights, fit.solutions[0], np.zeros(len(chosen))
        beta[chosen] = inner.beta
        history += fit.history
        coefficients = dual.coefficients(beta, stack.shape[1])
        fitted = sum(weights[m] * stacks.products(stack[m : m + 1], coefficients)[0] for m in np.flatnonzero(weights))
        solution = replace(inner, beta=beta, coefficients=coefficients, fitted=fitted + np.zeros(coefficients.shape))


def _with_barrier(first: Iterate) -> Fit:
    """Reach an optimum on the edge of the definite kernels, behind a barrier −c·log|K| that costs at most c a row."""
    method, count = first.method, len(first.kernel)
    weights, objective, starts = first.weights, first.objective, [solution.beta for solution in first.solutions]
    history = []
    for share in np.geomspace(1, method.gap / 2, 2 - int(np.log10(method.gap)) * 2):
        barred = replace(method, log_det=share * abs(objective) / count, gap=method.gap / 2)
        fit = _descend(Iterate(barred, first.duals, first.data, weights, method.gap / 10, starts))
        weights, starts = fit.weights, [solution.beta for solution in fit.solutions]
        objective = sum(solution.objective for solution in fit.solutions) + method.penalty.value(weights)
        history += [objective] * len(fit.history)
    return replace(fit, objective=objective, gap=fit.gap + method.gap / 2, history=history)


def first_weights(method: Method, duals: Sequence[Dual], data: Any, count: int) -> np.ndarray:
    return method.penalty.project(method.combination.start(method.penalty.start(count), data, duals))


def learn(method: Method, duals: Sequence[Dual], data: Any, weights: np.ndarray, start: Fit | None = None) -> Fit:
    """Learn one set of weights for all of `duals`, from `weights` or from an earlier fit of the same duals."""
    starts = [solution.beta for solution in start.solutions] if start else [None] * len(duals)
    fixed = isinstance(method.penalty, Fixed)
    tolerance = 0.01 if method.accelerate and not fixed else min(method.gap, 1e-3)
    point = Iterate(method, duals, data, start.weights if start else weights, tolerance, starts)
    if not point.solutions:
        raise OptionError("the kernel is not positive definite at the first weights, which this penalty needs")
    fit = _fit(point, [point.objective]) if fixed else _descend(point)
    return _with_barrier(point) if method.definite and not method.log_det and not fit.converged else fit


def learn_each(
    method: Method, duals: Sequence[Dual], data: Any, weights: np.ndarray, starts: Sequence[Fit] | None = None
) -> list[Fit]:
    """Learn weights for each dual on its own."""
    shared = np.ascontiguousarray(method.combination.kernel(weights, data))

    def one(k: int) -> Fit:
        dual, start = duals[k], starts[k] if starts else None
        part, rows = dual.compact()
        if len(rows) < len(shared):
            fit = learn(method, [part], restricted(data, rows), weights, start)
            solution = fit.solutions[0]
            # Thousands of pairs of classes would each hold all rows; `Dual.coefficients` rebuilds them.
            return replace(fit, solutions=[replace(solution, coefficients=np.empty(0), fitted=np.empty(0))])
        simple = len(dual.edges) == 2 and dual.minus is None and not method.definite
        if simple and method.linear and method.accelerate and not start and len(rows) > 300:
            first = solve(dual, shared, 0.05)
            if np.count_nonzero(first.beta) < 0.6 * len(rows):
                return _on_likely_rows(method, dual, data, weights, first)
        return learn(method, [dual], data, weights, start)

    return each(one, range(len(duals)))
