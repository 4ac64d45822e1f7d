"""Newton steps on the weights of a sum of kernels (Chapelle, Rakotomamonjy 2008)."""

import numpy as np

from mklseg.learning.penalties import Quadratic
from mklseg.learning.svm.dual import Dual, Solution

_MOST_FREE = 3000  # variables in one Cholesky factor


def hessian_root(dual: Dual, solution: Solution, kernel: np.ndarray, products: np.ndarray) -> np.ndarray | None:
    """R, (kernels, free variables), such that RRᵀ is the Hessian of the dual's optimum; None if that is too dear.

    `products` holds coefficients @ Kₘ. Only variables strictly inside their box respond to a change of weights.
    """
    from mklseg.learning.stacks import forward_solve  # Numba loads only for training

    free = dual.take(np.flatnonzero((solution.beta > dual.lower) & (solution.beta < dual.upper)))
    if not len(free.rows):
        return np.zeros((len(products), 0))
    if len(free.rows) > _MOST_FREE or len(free.rows) * len(free.edges) > 100 * _MOST_FREE:
        return None
    matrix = free.matrix(kernel).astype(float)
    matrix.flat[:: len(matrix) + 1] += 1e-6 * matrix.trace() / len(matrix) + 1e-30
    try:
        factor = np.linalg.cholesky(matrix)
    except np.linalg.LinAlgError:
        return None
    summed_groups = free.groups[free.edges[:-1]] if dual.minus is None else free.groups[:0]
    sums = free.groups == summed_groups[:, None]
    right = np.ascontiguousarray(np.vstack([free.at_variables(products), sums]))
    forward_solve(factor, right)
    root, kept = np.split(right, [len(products)])
    return root - np.linalg.solve(kept @ kept.T, kept @ root.T).T @ kept


def _on_face(
    root: np.ndarray, curvature: np.ndarray, linear: np.ndarray, normal: np.ndarray, total: float
) -> tuple[np.ndarray, float]:
    """Minimise ½‖xᵀroot‖² + ½Σ curvature·x² + linearᵀx with normalᵀx = total; return x and the multiplier."""
    size = len(linear)
    system = np.empty((size + 1, size + 1))
    system[:size, :size] = root @ root.T + np.diag(curvature)
    system[size, :size] = normal
    system[:size, size] = normal
    system[size, size] = 0 if normal.any() else 1
    answer = np.linalg.solve(system, np.append(-linear, total))
    return answer[:size], answer[size]


def newton_target(
    weights: np.ndarray, gradient: np.ndarray, root: np.ndarray, penalty: Quadratic, damping: float = 1e-5
) -> np.ndarray:
    """Minimise the quadratic model over weights of at least 0, by active sets (Lawson, Hanson 1974)."""
    ridge = 1e-9 * np.einsum("ij,ij->i", root, root).mean() + damping * np.abs(gradient).max() / (weights.sum() + 1e-12)
    curvature = penalty.curvature + ridge + 1e-30
    linear = gradient - root @ (weights @ root) - curvature * weights
    normal = np.zeros(len(weights)) if penalty.normal is None else penalty.normal
    total = float(normal @ weights)
    x = weights.copy()
    if np.count_nonzero(x) > 40 and not penalty.curvature.any():  # few will stay: build up from one
        x[:] = 0
        x[np.argmin(gradient)] = total
    active = x > 0
    for _ in range(10 * min(len(x), root.shape[1] + 50) + 10):
        face = np.flatnonzero(active)
        multiplier = 0.0
        if len(face):
            best, multiplier = _on_face(root[face], curvature[face], linear[face], normal[face], total)
            if best.min() < 0:
                room = np.divide(x[face], x[face] - best, out=np.full(len(face), np.inf), where=best < 0)
                x[face] += room.min() * (best - x[face])
                blocked = face[room <= room.min()]
                x[blocked] = 0
                active[blocked] = False
                continue
            x[face] = best
        slopes = np.where(active, 0, linear + root @ (x[face] @ root[face]) + multiplier * normal)
        if slopes.min() >= -1e-7 * np.abs(gradient).max():
            break
        active[np.argmin(slopes)] = True
    return np.maximum(x, 0)
