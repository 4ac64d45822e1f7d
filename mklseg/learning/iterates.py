"""The objective of generalised MKL, T(d) = Σ duals' optima at K(d) + l(d), and its derivatives at one point."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from mklseg.learning.combinations import Combination, Sum
from mklseg.learning.newton import hessian_root, newton_target
from mklseg.learning.penalties import Penalty, Simplex
from mklseg.learning.spreading import each_on
from mklseg.learning.svm.dual import Dual, Solution, solve
from mklseg.support.lazy import cached_property

DualSolver = Callable[[Dual, np.ndarray, float, np.ndarray | None], Solution]
_KEPT_PRODUCTS = 3e7  # values; beyond them, a Newton step computes its products again
_NEWTON_WEIGHTS = 200  # a curved penalty keeps every weight active, and the step's cost is cubic in them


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
    solver: DualSolver = solve

    @property
    def linear(self) -> bool:
        """Whether T depends on the kernels only through the duals, and linearly inside them."""
        return type(self.combination) is Sum and not self.log_det

    @property
    def tolerance(self) -> float:
        """How exactly the duals of a finished fit are solved."""
        return min(self.gap, 1e-3)


class Iterate:
    """The objective, and on demand its derivatives, at one choice of `weights`.

    The duals are solved to `tolerance`, from `starts`. Where K(d) must be definite and is not, there are no
    `solutions` and the objective is infinite.
    """

    def __init__(
        self,
        method: Method,
        duals: Sequence[Dual],
        data: Any,
        weights: np.ndarray,
        tolerance: float,
        starts: Sequence[np.ndarray | None],
    ) -> None:
        self.method = method
        self.duals = duals
        self.data = data
        self.weights = weights
        self.tolerance = tolerance
        self.kernel = np.ascontiguousarray(method.combination.kernel(weights, data))
        self._size = len(duals[0].rows)
        self.objective = np.inf
        self.solutions: list[Solution] = []
        extra = method.penalty.value(weights)
        if method.log_det or (method.definite and weights.min() < 0):
            jitter = 1e-6 * np.eye(len(self.kernel))  # repeated rows make every K(d) singular
            try:
                self._factor = np.linalg.cholesky(self.kernel + jitter)
            except np.linalg.LinAlgError:
                return
            extra -= method.log_det * 2 * np.log(self._factor.diagonal()).sum()

        def solved(k: int) -> Solution:
            return method.solver(duals[k], self.kernel, tolerance, starts[k])

        self.solutions = each_on(self._size, solved, range(len(duals)))
        self.objective = sum(solution.objective for solution in self.solutions) + extra

    def moved(self, weights: np.ndarray, tolerance: float) -> "Iterate":
        """The iterate at other weights, started from this one."""
        starts = [solution.beta for solution in self.solutions]
        return Iterate(self.method, self.duals, self.data, weights, tolerance, starts)

    def _products(self, solution: Solution) -> np.ndarray:
        from mklseg.learning.stacks import products  # Numba loads only for training

        return products(self.data, solution.coefficients)

    @cached_property
    def _linear_parts(self) -> list[tuple[np.ndarray, np.ndarray | None]]:
        """For each dual: its gains and, if there is room, coefficients @ Kₘ."""

        def part(solution: Solution) -> tuple[np.ndarray, np.ndarray | None]:
            products = self._products(solution)
            gains = products.reshape(len(products), -1) @ solution.coefficients.ravel() / 2
            return gains, products if len(self.duals) * products.size < _KEPT_PRODUCTS else None

        return each_on(self._size, part, self.solutions)

    @cached_property
    def gains(self) -> np.ndarray:
        """How fast the duals' optima, and the log-determinant term, fall with each weight."""
        if self.method.linear:
            return np.sum([gains for gains, _ in self._linear_parts], 0)
        coefficients = np.vstack([solution.coefficients for solution in self.solutions])
        sensitivity = coefficients.T @ coefficients / 2
        if self.method.log_det:
            inverse = np.linalg.inv(self._factor)
            sensitivity += self.method.log_det * inverse.T @ inverse
        return self.method.combination.gradient(self.weights, self.data, self.kernel, sensitivity)

    @cached_property
    def gradient(self) -> np.ndarray:
        """∂T/∂d."""
        return self.method.penalty.gradient(self.weights) - self.gains

    @cached_property
    def scale(self) -> float:
        """The size of the objective, which gaps are relative to."""
        return max(abs(self.objective), 1e-3 * float(np.abs(self.gains) @ np.abs(self.weights)), 1e-12)

    @cached_property
    def duality_gap(self) -> float | None:
        """The relative duality gap, if the problem is convex and the penalty gives a bound."""
        bound = self.method.penalty.bound(self.gains) if self.method.linear else None
        if bound is None:
            return None
        shrinkage, least = bound
        rewards = sum(dual.targets @ solution.beta for dual, solution in zip(self.duals, self.solutions, strict=True))
        # Shrinking the gains by t is shrinking β by √t, which stays feasible.
        return max(self.objective - shrinkage**0.5 * rewards - least, 0) / self.scale

    @cached_property
    def unit_step(self) -> float:
        """The multiple of the gradient that is as long as the weights, judged by the gains."""
        slope = max(math.hypot(*self.gains), math.hypot(*self.gradient), 1e-30)
        return max(math.hypot(*self.weights), 1e-3) / slope

    @cached_property
    def gap(self) -> float:
        """The duality gap, or else the relative fall that the gradient promises for a step as long as the weights."""
        if self.duality_gap is not None:
            return self.duality_gap
        return max(-float(self.gradient @ self.towards(self.unit_step)), 0) / self.scale

    def towards(self, step: float) -> np.ndarray:
        """The move that a projected gradient step makes."""
        return self.method.penalty.project(self.weights - step * self.gradient) - self.weights

    def newton(self) -> np.ndarray | None:
        """The Newton direction, where there is one."""
        quadratic = self.method.penalty.quadratic(self.weights, self.gains) if self.method.linear else None
        if quadratic is None or (quadratic.curvature.any() and len(self.weights) > _NEWTON_WEIGHTS):
            return None

        def root(k: int) -> np.ndarray | None:
            _, products = self._linear_parts[k]
            if products is None:
                products = self._products(self.solutions[k])
            return hessian_root(self.duals[k], self.solutions[k], self.kernel, products)

        roots = [part for part in each_on(self._size, root, range(len(self.duals))) if part is not None]
        if len(roots) < len(self.duals):
            return None
        return newton_target(self.weights, self.gradient, np.hstack(roots), quadratic) - self.weights
