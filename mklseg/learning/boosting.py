"""LP-β (Gehler, Nowozin 2009): one weight for each kernel's own classifier, from out-of-fold scores."""

import numpy as np
from scipy import sparse
from scipy.optimize import linprog

_SHARES = (0.2, 0.4, 0.6, 0.8, 0.95)


def lp_beta(scores: np.ndarray, classes: np.ndarray, nu: float) -> np.ndarray:
    """Maximise ρ − Σξ/(νn) over weights on the simplex, where each row's class beats every other by ρ − ξ.

    `scores` is (kernels, rows, classes). Only the rivals that some earlier answer made strongest enter the programme.
    """
    count, size, _ = scores.shape
    everyone, weights = np.arange(size), np.full(count, 1 / count)
    entered, least = np.zeros(scores.shape[1:], bool), np.full(size, np.inf)
    while True:
        mixed = np.tensordot(weights, scores, 1)
        own = mixed[everyone, classes]
        mixed[everyone, classes] = -np.inf
        rivals = mixed.argmax(1)
        new = (own - mixed.max(1) < least - 1e-7) & ~entered[everyone, rivals]
        if not new.any():
            return weights
        entered[everyone[new], rivals[new]] = True
        rows, rivals = np.nonzero(entered)
        margins = scores[:, rows, classes[rows]] - scores[:, rows, rivals]
        # The dual: spread a unit of mass over the constraints, at most 1/(νn) a row, so that no kernel does well.
        by_row = sparse.csr_array((np.ones(len(rows)), (rows, np.arange(len(rows)))), (size, len(rows)))
        upper = sparse.bmat([[sparse.csr_array(margins), sparse.csr_array(-np.ones((count, 1)))], [by_row, None]])
        limits, mass = np.append(np.zeros(count), np.full(size, 1 / (nu * size))), np.append(np.ones(len(rows)), 0)
        answer = linprog(1 - mass, upper, limits, mass[None], [1], [(0, None)] * len(rows) + [(None, None)])
        weights = np.maximum(-answer.ineqlin.marginals[:count], 0)
        least = answer.eqlin.marginals[0] + answer.ineqlin.marginals[count:]


def boosted_weights(scores: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """LP-β at the ν that gets most out-of-fold rows right; the larger ν wins a tie."""
    found = [lp_beta(scores, classes, nu) for nu in reversed(_SHARES)]
    return max(found, key=lambda weights: np.count_nonzero(np.tensordot(weights, scores, 1).argmax(1) == classes))
