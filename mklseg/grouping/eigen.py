"""The smoothest eigenvectors of a graph, (D − W)x = λDx (Shi, Malik 2000), by multigrid where the graph is large."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import linalg, sparse

from mklseg.support.compiled import compiled, vectorised
from mklseg.support.resources import bands

_DENSE = 300  # nodes that a dense solver takes
_DIRECT = 6000  # nodes that a sparse factorisation takes
_SHIFT = 1e-7


@compiled
def _pairs(starts: np.ndarray, others: np.ndarray, weights: np.ndarray, masses: np.ndarray) -> np.ndarray:
    """Join each node with the free neighbour that binds it most tightly, unless a taken one binds far more."""
    groups, count = np.full(len(masses), -1, np.int32), 0
    for node in range(len(masses)):
        if groups[node] >= 0:
            continue
        free, tightest, best, most = -1, -1, 0.0, 0.0
        for link in range(starts[node], starts[node + 1]):
            other = others[link]
            bond = weights[link] * (1 / masses[node] + 1 / masses[other])
            if bond > most:
                tightest, most = other, bond
            if bond > best and groups[other] < 0:
                free, best = other, bond
        if tightest >= 0 and best < 0.3 * most:
            groups[node] = groups[tightest]
            continue
        groups[node], count = count, count + 1
        if free >= 0:
            groups[free] = groups[node]
    return groups


@vectorised
def _four(others: np.ndarray, weights: np.ndarray, link: int, last: int) -> Any:
    """Four links, which share the cost of one short loop. Those past the `last` have no weight."""
    b, c, d = min(link + 1, last), min(link + 2, last), min(link + 3, last)
    return (
        (np.uint32(others[link]), weights[link]),
        (np.uint32(others[b]), weights[b] * np.float32(b > link)),
        (np.uint32(others[c]), weights[c] * np.float32(c > b)),
        (np.uint32(others[d]), weights[d] * np.float32(d > c)),
    )


@vectorised
def _flow(starts: np.ndarray, others: np.ndarray, weights: np.ndarray, x: np.ndarray) -> np.ndarray:
    """(D − W)x from differences, which keeps its digits in single precision."""
    out = np.zeros_like(x)
    for node in range(len(x)):
        for link in range(starts[node], starts[node + 1], 4):
            (a, p), (b, q), (c, r), (d, s) = _four(others, weights, link, starts[node + 1] - 1)
            for k in range(x.shape[1]):
                own = x[node, k]
                out[node, k] += p * (own - x[a, k]) + q * (own - x[b, k]) + r * (own - x[c, k]) + s * (own - x[d, k])
    return out


@vectorised
def _relax(
    starts: np.ndarray,
    others: np.ndarray,
    weights: np.ndarray,
    masses: np.ndarray,
    right: np.ndarray,
    x: np.ndarray,
    back: bool,
) -> None:
    """One Gauss–Seidel sweep towards (D − W)x = right."""
    total = np.empty(x.shape[1], np.float32)
    for step in range(len(x)):
        node = len(x) - 1 - step if back else step
        degree = np.float32(1e-5 * masses[node])
        for k in range(len(total)):
            total[k] = right[node, k]
        for link in range(starts[node], starts[node + 1], 4):
            (a, p), (b, q), (c, r), (d, s) = _four(others, weights, link, starts[node + 1] - 1)
            degree += p + q + r + s
            for k in range(len(total)):
                total[k] += p * x[a, k] + q * x[b, k] + r * x[c, k] + s * x[d, k]
        for k in range(len(total)):
            x[node, k] = total[k] / degree


@dataclass(frozen=True)
class _Level:
    """A graph without loops. `gather` sums its nodes into those of the next, coarser level."""

    links: Any
    masses: np.ndarray
    gather: Any = None

    @property
    def arrays(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        return self.links.indptr, self.links.indices, self.links.data


def _without_loops(affinity: Any) -> Any:
    links = sparse.csr_array(affinity, dtype=np.float32, copy=True)
    links.data[links.indices == np.repeat(np.arange(links.shape[0]), np.diff(links.indptr))] = 0
    links.eliminate_zeros()
    return links


def _levels(level: _Level) -> list[_Level]:
    links, masses, gather = level.links, level.masses, None
    for _ in range(2):
        groups = _pairs(links.indptr, links.indices, links.data, masses)
        spread = sparse.csr_array(
            (np.ones(len(groups), np.float32), groups, np.arange(len(groups) + 1, dtype=np.int32))
        )
        step = spread.T.tocsr()
        links, masses, gather = (
            _without_loops(step @ (links @ spread)),
            step @ masses,
            step if gather is None else step @ gather,
        )
    coarse = _Level(links, masses)
    last = len(masses) <= _DIRECT // 2 or len(masses) > 0.7 * len(level.masses)
    return [_Level(level.links, level.masses, gather), *([coarse] if last else _levels(coarse))]


def _direct(links: Any, masses: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray, Any]:
    """Eigenvalues, eigenvectors, and a solver for the slightly shifted Laplacian."""
    from scipy.sparse.linalg import LinearOperator, eigsh, splu

    links, roots = links.astype(float), np.sqrt(masses)
    shifted = sparse.diags_array(links.sum(1) + _SHIFT * masses) - links
    factor = splu(sparse.csc_array(shifted), "MMD_AT_PLUS_A", 0, options={"SymmetricMode": True})
    if len(masses) <= max(_DENSE, 3 * count):
        values, vectors = linalg.eigh(shifted.toarray() / np.outer(roots, roots), subset_by_index=[0, count - 1])
        return values - _SHIFT, vectors / roots[:, None], factor.solve
    inverse = LinearOperator(links.shape, lambda x: roots * factor.solve(roots * x.ravel()), dtype=float)
    values, vectors = eigsh(inverse, count, v0=np.random.default_rng(0).random(len(masses)), tol=1e-6)
    return 1 / values[::-1] - _SHIFT, vectors[:, ::-1] / roots[:, None], factor.solve


def _cycle(levels: list[_Level], solve: Any, right: np.ndarray) -> np.ndarray:
    """Roughly (D − W)⁻¹·right."""
    level = levels[0]
    if level.gather is None:
        return solve((right - np.outer(level.masses, right.sum(0) / level.masses.sum())).astype(float)).astype(
            np.float32
        )
    x = np.zeros_like(right)
    _relax(*level.arrays, level.masses, right, x, False)
    # Constant pieces overstate a smooth vector's energy, so the correction is stretched.
    x += level.gather.T @ (1.3 * _cycle(levels[1:], solve, level.gather @ (right - _flow(*level.arrays, x))))
    _relax(*level.arrays, level.masses, right, x, True)
    return x


def _ritz(level: _Level, basis: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The best eigenvalues, vectors and residuals that a basis holds."""
    masses, flows = level.masses.astype(np.float32)[:, None], _flow(*level.arrays, basis)
    parts = [(basis[band].T @ (masses[band] * basis[band]), basis[band].T @ flows[band]) for band in bands(basis)]
    gram, energy = np.sum(parts, 0, float)
    scale = 1 / np.sqrt(gram.diagonal() + 1e-30)
    spread, axes = np.linalg.eigh(gram * np.outer(scale, scale))
    white = scale[:, None] * axes[:, spread > 1e-5] / np.sqrt(spread[spread > 1e-5])
    values, turn = np.linalg.eigh(white.T @ (energy + energy.T) @ white / 2)
    mix = (white @ turn[:, :count]).astype(np.float32)
    vectors, residuals = np.empty((2, len(basis), mix.shape[1]), np.float32)
    for band in bands(basis):
        np.matmul(basis[band], mix, out=vectors[band])
        residuals[band] = flows[band] @ mix - masses[band] * vectors[band] * values[:count].astype(np.float32)
    return values[:count], vectors, residuals


def smoothest(affinity: Any, count: int, tolerance: float = 0.03) -> tuple[np.ndarray, np.ndarray]:
    """The least `count` eigenvalues, and their vectors as columns, of a symmetric affinity, dense or sparse.

    A large graph is solved at a coarse level and refined, until a step lowers the eigenvalues by less than `tolerance`.
    """
    masses = np.asarray(affinity.sum(1), float).ravel()
    masses, count = np.maximum(masses, 1e-12 * masses.max() + 1e-30), min(count, len(masses))
    if not sparse.issparse(affinity):
        values, vectors = leading(affinity / np.sqrt(np.outer(masses, masses)), count)
        return 1 - values, vectors / np.sqrt(masses)[:, None]
    finest = _Level(_without_loops(affinity), masses)
    if len(masses) <= max(_DIRECT, 60 * count) or len((levels := _levels(finest))[-1].masses) < 2 * count + 16:
        return _direct(finest.links, masses, count)[:2]
    width = 8 * (count // 8 + 1)  # spare vectors speed up the last wanted ones
    values, vectors, solve = _direct(levels[-1].links, levels[-1].masses, width)
    for depth in range(len(levels) - 2, -1, -1):
        level = levels[depth]
        vectors = np.ascontiguousarray(level.gather.T @ vectors, np.float32)
        for back in (False, True):
            pulled = (level.masses[:, None] * values).astype(np.float32) * vectors
            _relax(*level.arrays, level.masses, pulled, vectors, back)
        values, vectors, residuals = _ritz(level, vectors, width)
        for _ in range(2 if depth else 30):
            before = values[:count].sum()
            steps = _cycle(levels[depth:], solve, residuals)
            values, vectors, residuals = _ritz(level, np.hstack([vectors, steps]), width)
            if before - values[:count].sum() <= tolerance * before + 1e-9:
                break
    return values[:count], vectors[:, :count].astype(float)


def leading(matrix: Any, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The largest eigenvalues of a symmetric matrix, falling, and their vectors."""
    from scipy.sparse.linalg import ArpackError, eigsh

    size = matrix.shape[0]
    count = min(count, size)
    if size > max(4 * _DENSE, 3 * count):
        try:
            values, vectors = eigsh(matrix, count, which="LA", v0=np.random.default_rng(0).random(size), tol=1e-4)
            return values[::-1], vectors[:, ::-1]
        except ArpackError:  # a zero matrix
            return np.zeros(count), np.eye(size, count)
    values, vectors = linalg.eigh(
        matrix.toarray() if sparse.issparse(matrix) else matrix, subset_by_index=[size - count, size - 1]
    )
    return values[::-1], vectors[:, ::-1]
