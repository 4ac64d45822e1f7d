"""Learns a sum's weights on the rows that are or nearly are support vectors, then checks the others, and repeats."""

from dataclasses import replace

import numpy as np

from mklseg.learning.descent import ROUGH, Fit, descend
from mklseg.learning.iterates import Iterate, Method
from mklseg.learning.penalties import Simplex
from mklseg.learning.simplex import learn_on_simplex
from mklseg.learning.stacks import blocks, products
from mklseg.learning.svm.dual import Dual, Solution, solve

_FIRST_TOLERANCE = 0.05
_MOST_KERNELS = 50  # among more, many are alike, and whole Newton steps seldom settle
_MOST_SUPPORT = 0.6  # as a share of the rows; beyond it, nothing is saved


def _pulls(dual: Dual, solution: Solution) -> np.ndarray:
    """How hard each variable is pulled away from 0."""
    residuals = dual.targets - solution.fitted[0, dual.rows] - solution.offsets[0]
    return residuals * np.sign(dual.upper + dual.lower)


def _on_all_rows(dual: Dual, stack: np.ndarray, chosen: np.ndarray, fit: Fit) -> Solution:
    """The solution of the whole dual that a fit on its `chosen` variables stands for."""
    beta = np.zeros(len(chosen))
    beta[chosen] = fit.solutions[0].beta
    coefficients = dual.coefficients(beta, stack.shape[1])
    fitted = np.tensordot(fit.weights, products(stack, coefficients, np.flatnonzero(fit.weights)), 1)
    return replace(fit.solutions[0], beta=beta, coefficients=coefficients, fitted=fitted)


def _on_likely_rows(method: Method, dual: Dual, stack: np.ndarray, weights: np.ndarray, solution: Solution) -> Fit:
    chosen = np.zeros(len(dual.rows), bool)
    pulls = _pulls(dual, solution)
    history: list[float] = []
    while True:
        chosen |= solution.beta != 0
        others = np.flatnonzero(~chosen)
        size = np.count_nonzero(chosen)
        added = min(np.count_nonzero(pulls[others] > 0) + size // 6, size) + 5
        chosen[others[np.argsort(-pulls[others])[:added]]] = True
        part, rows = dual.take(np.flatnonzero(chosen)).compact()
        fit = descend(Iterate(method, [part], blocks(stack, rows), weights, ROUGH, [solution.beta[chosen]]))
        weights = fit.weights
        history += fit.history
        solution = _on_all_rows(dual, stack, chosen, fit)
        pulls = _pulls(dual, solution)
        if not (pulls[~chosen] > method.tolerance * dual.unit).any():
            return replace(fit, solutions=[solution], history=history)


def learn_on_few_rows(
    method: Method, dual: Dual, stack: np.ndarray, weights: np.ndarray, kernel: np.ndarray
) -> Fit | None:
    """Fit a dual with one sum, from `weights` and their mixed `kernel`; None if most rows are support vectors."""
    is_binary_svm = dual.in_order and (np.abs(dual.targets) == 1).all()
    takes_short_way = is_binary_svm and type(method.penalty) is Simplex and len(stack) <= _MOST_KERNELS
    if takes_short_way and (fit := learn_on_simplex(method, dual, stack, weights, kernel)):
        return fit
    first = solve(dual, kernel, _FIRST_TOLERANCE)
    if np.count_nonzero(first.beta) >= _MOST_SUPPORT * len(kernel):
        return None
    return _on_likely_rows(method, dual, stack, weights, first)
