"""Generalised multiple kernel learning (Varma, Babu 2009): weights for any loss, combination and penalty."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from mklseg.learning.combinations import restricted, row_count
from mklseg.learning.descent import ROUGH, Fit, descend
from mklseg.learning.iterates import Iterate, Method
from mklseg.learning.penalties import Sphere
from mklseg.learning.spreading import each_on
from mklseg.learning.svm.dual import Dual
from mklseg.support.errors import OptionError

_BFGS_WEIGHTS = 3000  # it holds their square
_WORKING_SET_ROWS = 300  # smaller problems are solved whole


def _with_barrier(first: Iterate) -> Fit:
    """Reach an optimum on the edge of the definite kernels, behind a barrier −c·log|K| that costs at most c a row."""
    method = first.method
    weights = first.weights
    objective = first.objective
    solutions = first.solutions
    history = []
    for share in np.geomspace(1, method.gap / 2, 2 - int(np.log10(method.gap)) * 2):
        barred = replace(method, log_det=share * abs(objective) / len(first.kernel), gap=method.gap / 2)
        starts = [solution.beta for solution in solutions]
        fit = descend(Iterate(barred, first.duals, first.data, weights, method.gap / 10, starts))
        weights = fit.weights
        solutions = fit.solutions
        objective = sum(solution.objective for solution in solutions) + method.penalty.value(weights)
        history += [objective] * len(fit.history)
    return replace(fit, objective=objective, gap=fit.gap + method.gap / 2, history=history)


def first_weights(method: Method, duals: Sequence[Dual], data: Any, count: int) -> np.ndarray:
    """The `count` weights that learning starts from."""
    return method.penalty.project(method.combination.start(method.penalty.start(count), data, duals))


def learn(method: Method, duals: Sequence[Dual], data: Any, weights: np.ndarray, start: Fit | None = None) -> Fit:
    """Learn one set of weights for all of `duals`, from `weights` or from an earlier fit of the same duals."""
    starts: Sequence[np.ndarray | None] = [None] * len(duals)
    if start:
        weights = start.weights
        starts = [solution.beta for solution in start.solutions]
    point = Iterate(method, duals, data, weights, ROUGH if method.accelerate else method.tolerance, starts)
    if not point.solutions:
        raise OptionError("the kernel is not positive definite at the first weights, which this penalty needs")
    if isinstance(method.penalty, Sphere) and len(weights) <= _BFGS_WEIGHTS:
        from mklseg.learning.kinks import descend_over_kinks

        return descend_over_kinks(point)
    fit = descend(point)
    if method.definite and not method.log_det and not fit.converged:
        return _with_barrier(point)
    return fit


def _slimmed(fit: Fit) -> Fit:
    """Thousands of pairs of classes would each hold all rows; `Dual.coefficients` rebuilds them."""
    nothing = np.empty(0)
    return replace(fit, solutions=[replace(fit.solutions[0], coefficients=nothing, fitted=nothing)])


def learn_each(
    method: Method, duals: Sequence[Dual], data: Any, weights: np.ndarray, starts: Sequence[Fit] | None = None
) -> list[Fit]:
    """Learn weights for each dual on its own."""
    shared = np.ascontiguousarray(method.combination.kernel(weights, data))
    by_working_set = method.linear and method.accelerate and not method.definite and not starts

    def learn_one(k: int) -> Fit:
        dual = duals[k]
        start = starts[k] if starts else None
        part, rows = dual.compact()
        if len(rows) < len(shared):
            return _slimmed(learn(method, [part], restricted(data, rows), weights, start))
        one_sum = len(dual.edges) == 2 and dual.minus is None
        if by_working_set and one_sum and len(rows) > _WORKING_SET_ROWS:
            from mklseg.learning.working_set import learn_on_few_rows  # Numba loads only for training

            if fit := learn_on_few_rows(method, dual, data, weights, shared):
                return fit
        return learn(method, [dual], data, weights, start)

    return each_on(len(duals[0].rows), learn_one, range(len(duals)))


def solved_again(method: Method, duals: Sequence[Dual], data: Any, fit: Fit) -> Fit:
    """A fit of `duals` with its weights kept, and its machines trained on other `data`."""
    if len(duals) == 1:
        part, rows = duals[0].compact()
        if len(rows) < row_count(data):
            return _slimmed(solved_again(method, [part], restricted(data, rows), fit))
    starts = [solution.beta for solution in fit.solutions]
    point = Iterate(replace(method, log_det=0, definite=False), duals, data, fit.weights, method.tolerance, starts)
    return replace(fit, solutions=point.solutions)
