"""Newton steps on the weights of a sum of kernels (Chapelle, Rakotomamonjy 2008)."""

import numpy as np

from mklseg.learning.penalties import Quadratic
from mklseg.learning.svm.dual import Dual, Solution

_MOST_FREE = 3000  # variables in one Cholesky factor
_LOOPED = range(100, 1000)  # variables on which our own loop is clearly faster than LAPACK in double precision
_BLOCK = 64
_JITTER = 1e-6  # as a share of the diagonal


def _forward_solved(factor: np.ndarray, right: np.ndarray) -> np.ndarray:
    """right·L⁻ᵀ for a lower triangular `factor` L. NumPy has no such solver, and SciPy's is slow to load."""
    solved = right.T.copy()
    for start in range(0, len(factor), _BLOCK):
        block = slice(start, start + _BLOCK)
        solved[block] = np.linalg.solve(factor[block, block], solved[block] - factor[block, :start] @ solved[:start])
    return solved.T


def _whitened(dual: Dual, free: np.ndarray, kernel: np.ndarray, right: np.ndarray) -> np.ndarray | None:
    """right·L⁻ᵀ, where LLᵀ is Q on the `free` variables; None if that is indefinite."""
    if len(free) in _LOOPED and dual.functions == 1 and dual.minus is None:
        from mklseg.learning.elimination import whitened  # Numba loads only for training

        found = whitened(kernel, dual.rows[free], right)
        if found is not None:
            return found
    matrix = dual.take(free).matrix(kernel).astype(float)
    matrix.flat[:: len(matrix) + 1] += _JITTER * matrix.trace() / len(matrix) + 1e-30
    try:
        return _forward_solved(np.linalg.cholesky(matrix), right)
    except np.linalg.LinAlgError:
        return None


def hessian_root(dual: Dual, solution: Solution, kernel: np.ndarray, products: np.ndarray) -> np.ndarray | None:
    """R, (kernels, free variables), such that RRᵀ is the Hessian of the dual's optimum; None if that is too dear.

    `products` holds coefficients @ Kₘ. Only variables strictly inside their box respond to a change of weights.
    """
    (free,) = ((solution.beta > dual.lower) & (solution.beta < dual.upper)).nonzero()
    if not len(free):
        return np.zeros((len(products), 0))
    sums = dual.sums(free)
    if len(free) > _MOST_FREE or sums.size > 100 * _MOST_FREE:
        return None
    right = _whitened(dual, free, kernel, np.concatenate([dual.at_variables(products, free), sums]))
    if right is None:
        return None
    root = right[: len(products)]
    kept = right[len(products) :]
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
