"""One fit at settled options: from kernels and a target to a predictor."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np

from mklseg.learning import mkl
from mklseg.learning.combinations import Combination, Sum
from mklseg.learning.descent import Fit
from mklseg.learning.iterates import Method
from mklseg.learning.losses import Loss, Problems
from mklseg.learning.predictor import Machine, Predictor
from mklseg.learning.preparing import TrainingSet
from mklseg.learning.spreading import each_on
from mklseg.learning.targets import Decoder, Target
from mklseg.support.compatibility import option
from mklseg.support.errors import OptionError


@dataclass(frozen=True)
class Solver:
    """How the problems are solved. `shard`, (I, N), keeps only part I of N of them."""

    solver: Literal["fast", "libsvm"] = "fast"
    gap: float = 1e-3
    iterations: int = 1000
    landmarks: int | None = None
    shard: tuple[int, ...] | None = None

    def __post_init__(self) -> None:
        if not self.gap > 0:
            raise OptionError(f"{option('gap')} must be above 0")

    def method(self, combination: Combination) -> Method:
        """The outer loop's settings, but for the penalty."""
        method = Method(combination, gap=self.gap, iterations=self.iterations)
        if self.solver == "fast":
            return method
        from mklseg.learning.svm.libsvm_solver import solve_with_libsvm

        return replace(method, solver=solve_with_libsvm, accelerate=False)

    def problems(self, loss: Loss, target: Target) -> Problems:
        """The loss's problems, or this shard's run of them."""
        problems = loss.problems(target)
        if not self.shard:
            return problems
        index, count = self.shard
        named = list(problems.duals.items())
        if len(named) < count:
            raise OptionError(f"{len(named)} binary problems cannot fill {count} shards; use fewer")
        run = slice((index - 1) * len(named) // count, index * len(named) // count)
        return replace(problems, duals=dict(named[run]))


@dataclass(frozen=True)
class Trained:
    """`fits` has one entry for each set of weights. Unless `bounded`, a larger C would change nothing."""

    predictor: Predictor
    decoder: Decoder
    fits: dict[str, Fit] = field(default_factory=dict)
    bounded: bool = False

    def scores(self, data: Any) -> np.ndarray:
        """The scores, (rows, classes or 1), for data between new rows and the training rows."""
        return self.decoder.scores(self.predictor(data))


def settled(weights: np.ndarray, objective: float = 0.0, converged: bool = True) -> Fit:
    """The record of weights that no outer loop learned."""
    return Fit(weights, [], objective, gap=0.0, convex=True, converged=converged, history=[objective])


def _trained(combination: Combination, problems: Problems, fits: dict[str, Fit], rows: int) -> Trained:
    machines: list[Machine] = []
    decoder = problems.decoder
    bounded = False
    solved = [(kernel, solution) for kernel, fit in enumerate(fits.values()) for solution in fit.solutions]
    for dual, (kernel, solution) in zip(problems.duals.values(), solved, strict=True):
        bounded |= bool((np.abs(solution.beta) >= dual.upper - dual.lower).any())
        bias = solution.offsets[0] if problems.biased else 0.0
        for coefficients in dual.coefficients(solution.beta, rows):
            support = np.flatnonzero(coefficients)
            machines.append(Machine(support, coefficients[support], bias, kernel, len(machines)))
        if decoder.scheme == "grades":
            decoder = replace(decoder, thresholds=np.sort(-solution.offsets))
    weights = np.array([fit.weights for fit in fits.values()])
    return Trained(Predictor.of(combination, weights, machines), decoder, fits, bounded)


def fit_fixed(
    combination: Combination, weights: np.ndarray, kernel: np.ndarray, target: Target, loss: Loss, solver: Solver
) -> Trained:
    """Train on the `kernel`, (rows, rows), that these weights give."""
    problems = solver.problems(loss, target)
    method = solver.method(combination)
    duals = list(problems.duals.values())
    solutions = each_on(len(duals[0].rows), lambda dual: method.solver(dual, kernel, method.tolerance, None), duals)
    objective = sum(solution.objective for solution in solutions)
    fit = replace(settled(weights, objective, all(solution.converged for solution in solutions)), solutions=solutions)
    alone = len(problems.duals) == 1 and not solver.shard
    name = next(iter(problems.duals)) if alone else "shared"
    return _trained(combination, problems, {name: fit}, len(target))


def fit_path(methods: Sequence[Method], problems: Problems, rows: TrainingSet, per_class: bool) -> list[Trained]:
    """Learn the weights by each of `methods`, which differ in their penalty, each fit starting from the one before."""
    duals = list(problems.duals.values())
    data = rows.weighing_data()
    count = len(methods[0].combination.names(rows.prepared.names))
    per_class = per_class or len(duals) == 1
    names = list(problems.duals) if per_class else ["shared"]
    runs = [[dual] for dual in duals] if per_class else [duals]
    found = []
    earlier: list[Fit] = []
    for method in methods:
        weights = mkl.first_weights(method, duals, data, count)
        if per_class:
            fits = mkl.learn_each(method, duals, data, weights, earlier)
        else:
            fits = [mkl.learn(method, duals, data, weights, earlier[0] if earlier else None)]
        earlier = fits
        if rows.prepared.repaired is not None:
            shifted = rows.data()
            fits = [mkl.solved_again(method, run, shifted, fit) for run, fit in zip(runs, fits, strict=True)]
        found.append(_trained(method.combination, problems, dict(zip(names, fits, strict=True)), len(rows.target)))
    return found


def fit_nearest(weights: np.ndarray, kernel: np.ndarray, target: Target) -> Trained:
    """The nearest neighbour under a sum of kernels is the row y with the largest k(x, y) − k(y, y)/2."""
    own = kernel.diagonal()
    machines = [Machine(np.array([row]), np.ones(1), -own[row] / 2, 0, row) for row in range(len(target))]
    decoder = Decoder("nearest", target.classes, target.values)
    return Trained(Predictor.of(Sum(), weights, machines), decoder, {"nearest": settled(weights)})
