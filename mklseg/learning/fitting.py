"""One fit at settled options: from kernels and a target to a predictor."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from mklseg.learning import mkl
from mklseg.learning.combinations import Combination, Sum, row_count
from mklseg.learning.losses import Problems, problems_of
from mklseg.learning.mkl import Fit, Method
from mklseg.learning.options import Options
from mklseg.learning.penalties import Fixed
from mklseg.learning.predictor import Machine, Predictor
from mklseg.learning.svm.dual import solve
from mklseg.learning.targets import Decoder, Target


@dataclass(frozen=True)
class Trained:
    """`fits` has one entry for each set of weights. Unless `bounded`, a larger C would change nothing."""

    predictor: Predictor
    decoder: Decoder
    fits: dict[str, Fit] = field(default_factory=dict)
    bounded: bool = False

    def scores(self, data: Any) -> np.ndarray:
        return self.decoder.scores(self.predictor(data))


def _trained(combination: Combination, problems: Problems, fits: dict[str, Fit], count: int) -> Trained:
    machines: list[Machine] = []
    solved = [(k, solution) for k, fit in enumerate(fits.values()) for solution in fit.solutions]
    decoder, bounded = problems.decoder, False
    for dual, (kernel, solution) in zip(problems.duals.values(), solved, strict=True):
        bounded |= bool((np.abs(solution.beta) >= dual.upper - dual.lower).any())
        for coefficients in dual.coefficients(solution.beta, count):
            rows, bias = np.flatnonzero(coefficients), solution.offsets[0] if problems.biased else 0.0
            machines.append(Machine(rows, coefficients[rows], bias, kernel, len(machines)))
        if decoder.scheme == "grades":
            decoder = replace(decoder, thresholds=np.sort(-solution.offsets))
    return Trained(
        Predictor.of(combination, np.array([fit.weights for fit in fits.values()]), machines), decoder, fits, bounded
    )


def _method(options: Options) -> Method:
    solver = solve
    if options.solver == "libsvm":
        from mklseg.learning.svm.libsvm_solver import solve_with_libsvm as solver
    extras = {"log_det": (options.log_det or 0) / 2, "definite": options.negative, "accelerate": solver is solve}
    return Method(options.combination, gap=options.gap, iterations=options.iterations, solver=solver, **extras)  # type: ignore[arg-type]


def fit_fixed(options: Options, data: Any, target: Target, weights: np.ndarray) -> Trained:
    """Train at given weights."""
    problems, method = problems_of(target, options), replace(_method(options), penalty=Fixed(weights))
    fit = mkl.learn(method, list(problems.duals.values()), data, weights)
    name = next(iter(problems.duals)) if len(problems.duals) == 1 and not options.shard else "shared"
    return _trained(method.combination, problems, {name: fit}, row_count(data))


def fit_path(
    options: Options, data: Any, names: list[str], target: Target, strengths: Sequence[float | None]
) -> list[Trained]:
    """Learn the weights at each strength of the penalty, each fit starting from the one before."""
    problems, found, earlier = problems_of(target, options), [], None
    duals = list(problems.duals.values())
    for strength in strengths:
        method = replace(_method(options), penalty=options.penalty_on(names, strength))
        weights = mkl.first_weights(method, duals, data, len(names))
        if options.weights == "per-class" or len(duals) == 1:
            fits = dict(zip(problems.duals, mkl.learn_each(method, duals, data, weights, earlier), strict=True))
        else:
            fits = {"shared": mkl.learn(method, duals, data, weights, earlier[0] if earlier else None)}
        earlier = list(fits.values())
        found.append(_trained(method.combination, problems, fits, row_count(data)))
    return found


def fit_nearest(stack: np.ndarray, target: Target) -> Trained:
    """The nearest neighbour under the average kernel is the row y with the largest k(x, y) − k(y, y)/2."""
    weights, own = np.full(len(stack), 1 / len(stack)), stack.diagonal(axis1=1, axis2=2).mean(0)
    machines = [Machine(np.array([row]), np.ones(1), -own[row] / 2, 0, row) for row in range(len(target))]
    decoder = Decoder("nearest", target.classes, target.values)
    return Trained(
        Predictor.of(Sum(), weights, machines), decoder, {"nearest": Fit(weights, [], 0.0, 0.0, True, True, [])}
    )


def mixture(parts: dict[int, Trained], weights: np.ndarray) -> Trained:
    """The weighted sum of classifiers, each of which was trained on the one kernel that it is keyed by."""
    machines = []
    for kernel, part in parts.items():
        one = part.predictor
        for output, (start, stop) in enumerate(zip(one.starts, one.starts[1:], strict=False)):
            machines.append(
                Machine(
                    one.rows[start:stop],
                    one.coefficients[start:stop],
                    weights[kernel] * one.biases[output],
                    kernel,
                    output,
                )
            )
    fits = [fit for part in parts.values() for fit in part.fits.values()]
    whole = Fit(weights, [], sum(fit.objective for fit in fits), 0.0, True, all(fit.converged for fit in fits), [])
    return Trained(
        Predictor.of(Sum(), np.diag(weights), machines), next(iter(parts.values())).decoder, {"boost": whole}
    )
