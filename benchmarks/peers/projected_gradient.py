"""MKL as the lecture gives it: projected gradient with a line search, around scikit-learn's SVC."""

import numpy as np
from sklearn.svm import SVC

from mklseg.learning.penalties import Simplex


def _solve(stack: np.ndarray, weights: np.ndarray, y: np.ndarray, cost: float) -> tuple[float, np.ndarray]:
    machine = SVC(C=cost, kernel="precomputed").fit(np.tensordot(weights, stack, 1), y)
    beta, support = machine.dual_coef_[0], machine.support_
    gains = np.array([beta @ kernel[np.ix_(support, support)] @ beta / 2 for kernel in stack])
    return np.abs(beta).sum() - weights @ gains, gains


def objective(stack: np.ndarray, y: np.ndarray, cost: float, gap: float = 1e-3, iterations: int = 200) -> float:
    """The least dual value over weights on the simplex, to within a relative duality gap."""
    weights = np.full(len(stack), 1 / len(stack))
    value, gains = _solve(stack, weights, y, cost)
    step = 0.5 / np.linalg.norm(gains)
    for _ in range(iterations):
        if gains.max() - weights @ gains <= gap * value or step * np.linalg.norm(gains) < 1e-5:
            break
        moved = Simplex().project(weights + step * gains)
        trial = _solve(stack, moved, y, cost)
        if trial[0] <= value - 1e-4 * gains @ (moved - weights):
            weights, (value, gains), step = moved, trial, 1.5 * step
        else:
            step /= 2
    return value
