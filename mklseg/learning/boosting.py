"""LP-β (Gehler, Nowozin 2009): one weight for each kernel's own classifier, from out-of-fold scores."""

from dataclasses import replace

import numpy as np
from scipy import sparse
from scipy.optimize import linprog

from mklseg.learning.combinations import Sum, restricted
from mklseg.learning.descent import Fit
from mklseg.learning.fitting import Solver, Trained, fit_fixed, settled
from mklseg.learning.losses import Loss
from mklseg.learning.predictor import Predictor
from mklseg.learning.preparing import TrainingSet
from mklseg.learning.selection.folds import Fold, held_rows
from mklseg.learning.spreading import each_on
from mklseg.learning.targets import Target

_SHARES = (0.95, 0.8, 0.6, 0.4, 0.2)


def _solved(margins: np.ndarray, rows: np.ndarray, size: int, nu: float) -> tuple[np.ndarray, np.ndarray]:
    """The weights, and each of `size` rows' ρ − ξ, for the `margins`, (kernels, constraints), of some `rows`.

    It solves the dual: spread a unit of mass over the constraints, at most 1/(νn) a row, so that no kernel does well.
    """
    count, constraints = margins.shape
    by_row = sparse.csr_array((np.ones(constraints), (rows, np.arange(constraints))), (size, constraints))
    upper = sparse.bmat([[sparse.csr_array(margins), sparse.csr_array(-np.ones((count, 1)))], [by_row, None]])
    limits = np.append(np.zeros(count), np.full(size, 1 / (nu * size)))
    mass = np.append(np.ones(constraints), 0)
    bounds = [(0, None)] * constraints + [(None, None)]
    answer = linprog(1 - mass, upper, limits, mass[None], [1], bounds)
    weights = np.maximum(-answer.ineqlin.marginals[:count], 0)
    return weights, answer.eqlin.marginals[0] + answer.ineqlin.marginals[count:]


def lp_beta(scores: np.ndarray, classes: np.ndarray, nu: float) -> np.ndarray:
    """Maximise ρ − Σξ/(νn) over weights on the simplex, where each row's class beats every other by ρ − ξ.

    `scores` is (kernels, rows, classes). Only the rivals that some earlier answer made strongest enter the programme.
    """
    count, size, _ = scores.shape
    everyone = np.arange(size)
    weights = np.full(count, 1 / count)
    entered = np.zeros(scores.shape[1:], bool)
    promised = np.full(size, np.inf)
    while True:
        mixed = np.tensordot(weights, scores, 1)
        own = mixed[everyone, classes]
        mixed[everyone, classes] = -np.inf
        rivals = mixed.argmax(1)
        new = (own - mixed.max(1) < promised - 1e-7) & ~entered[everyone, rivals]
        if not new.any():
            return weights
        entered[everyone[new], rivals[new]] = True
        rows, rivals = np.nonzero(entered)
        margins = scores[:, rows, classes[rows]] - scores[:, rows, rivals]
        weights, promised = _solved(margins, rows, size, nu)


def boosted_weights(scores: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """LP-β at the ν that gets most out-of-fold rows right; the larger ν wins a tie."""

    def right(weights: np.ndarray) -> int:
        return int((np.tensordot(weights, scores, 1).argmax(1) == classes).sum())

    return max((lp_beta(scores, classes, nu) for nu in _SHARES), key=right)


def _fit_one(kernel: np.ndarray, target: Target, loss: Loss, solver: Solver) -> Trained:
    return fit_fixed(Sum(), np.ones(1), kernel, target, loss, solver)


def _held_out_scores(kernel: np.ndarray, target: Target, folds: list[Fold], loss: Loss, solver: Solver) -> np.ndarray:
    def scores(fold: Fold) -> np.ndarray:
        trained = _fit_one(restricted(kernel[None], fold.train)[0], target.take(fold.train), loss, solver)
        return trained.scores(restricted(kernel[None], fold.held, fold.train))

    return np.vstack(each_on(len(kernel), scores, folds))


def fit_boosted(rows: TrainingSet, folds: list[Fold], loss: Loss, solver: Solver) -> Trained:
    """The weighted sum of the kernels' own classifiers. Without `folds`, the weights are even."""
    stack = rows.data()
    weights = np.full(len(stack), 1 / len(stack))
    if folds:
        scores = np.array([_held_out_scores(kernel, rows.target, folds, loss, solver) for kernel in stack])
        weights = boosted_weights(scores, rows.target.values[held_rows(folds)])
    machines = []
    fits: list[Fit] = []
    for k in np.flatnonzero(weights).tolist():
        part = _fit_one(stack[k], rows.target, loss, solver)
        fits += part.fits.values()
        for machine in part.predictor.machines():
            machines.append(replace(machine, bias=weights[k] * machine.bias, kernel=k))
    whole = settled(weights, sum(fit.objective for fit in fits), all(fit.converged for fit in fits))
    return Trained(Predictor.of(Sum(), np.diag(weights), machines), part.decoder, {"boost": whole})
