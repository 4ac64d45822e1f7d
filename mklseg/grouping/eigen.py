"""The smoothest eigenvectors of a graph, (D − W)x = λDx (Shi, Malik 2000), by multigrid where the graph is large."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy  # its subpackages load on first use

from mklseg.grouping.multigrid import Level, coarsened, v_cycle, without_loops
from mklseg.support.resources import bands

_DENSE = 300  # nodes that a dense solver takes
_DIRECT = 6000  # nodes that a sparse factorisation takes
_SHIFT = 1e-7  # makes the Laplacian definite
_COARSE_STEPS = 2
_FINE_STEPS = 30


@dataclass(frozen=True)
class _Exact:
    """Eigenvalues, eigenvectors, and a solver for the slightly shifted Laplacian."""

    values: np.ndarray
    vectors: np.ndarray
    solve: Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True)
class _Estimate:
    """Eigenvalues and eigenvectors, with what each vector leaves over of its equation."""

    values: np.ndarray
    vectors: np.ndarray
    residuals: np.ndarray


def _exact(level: Level, count: int) -> _Exact:
    from scipy.sparse.linalg import LinearOperator, eigsh, splu

    links = level.links.astype(float)
    roots = np.sqrt(level.masses)
    shifted = scipy.sparse.diags_array(links.sum(1) + _SHIFT * level.masses) - links
    factor = splu(scipy.sparse.csc_array(shifted), "MMD_AT_PLUS_A", 0, options={"SymmetricMode": True})
    if len(roots) <= max(_DENSE, 3 * count):
        values, vectors = scipy.linalg.eigh(shifted.toarray() / np.outer(roots, roots), subset_by_index=[0, count - 1])
        return _Exact(values - _SHIFT, vectors / roots[:, None], factor.solve)
    inverse = LinearOperator(links.shape, lambda x: roots * factor.solve(roots * x.ravel()), dtype=float)
    values, vectors = eigsh(inverse, count, v0=np.random.default_rng(0).random(len(roots)), tol=1e-6)
    return _Exact(1 / values[::-1] - _SHIFT, vectors[:, ::-1] / roots[:, None], factor.solve)


def _rayleigh_ritz(level: Level, basis: np.ndarray, count: int) -> _Estimate:
    """The best `count` eigenvectors that the columns of `basis` span."""
    masses = level.masses.astype(np.float32)[:, None]
    flows = level.laplacian(basis)
    gram = np.sum([basis[band].T @ (masses[band] * basis[band]) for band in bands(basis)], 0, float)
    energy = np.sum([basis[band].T @ flows[band] for band in bands(basis)], 0, float)

    scale = 1 / np.sqrt(gram.diagonal() + 1e-30)
    spread, axes = np.linalg.eigh(gram * np.outer(scale, scale))
    independent = spread > 1e-5
    whitening = scale[:, None] * axes[:, independent] / np.sqrt(spread[independent])
    values, rotation = np.linalg.eigh(whitening.T @ (energy + energy.T) @ whitening / 2)
    values = values[:count]
    mix = (whitening @ rotation[:, :count]).astype(np.float32)

    vectors = np.empty((len(basis), len(values)), np.float32)
    residuals = np.empty_like(vectors)
    for band in bands(basis):
        np.matmul(basis[band], mix, out=vectors[band])
        residuals[band] = flows[band] @ mix - masses[band] * vectors[band] * values.astype(np.float32)
    return _Estimate(values, vectors, residuals)


def _prolonged(level: Level, values: np.ndarray, coarse: np.ndarray, count: int) -> _Estimate:
    """Carry the next coarser level's vectors to this one, and smooth their steps away."""
    vectors = np.ascontiguousarray(level.gather.T @ coarse, np.float32)
    pull = (level.masses[:, None] * values).astype(np.float32)
    for backward in (False, True):
        level.relax(vectors, pull * vectors, backward)
    return _rayleigh_ritz(level, vectors, count)


def _by_multigrid(levels: list[Level], count: int, tolerance: float) -> tuple[np.ndarray, np.ndarray]:
    width = 8 * (count // 8 + 1)  # spare vectors speed up the last wanted ones
    coarsest = _exact(levels[-1], width)
    found: _Exact | _Estimate = coarsest
    for depth in reversed(range(len(levels) - 1)):
        found = _prolonged(levels[depth], found.values, found.vectors, width)
        for _ in range(_COARSE_STEPS if depth else _FINE_STEPS):
            before = found.values[:count].sum()
            corrections = v_cycle(levels[depth:], coarsest.solve, found.residuals)
            found = _rayleigh_ritz(levels[depth], np.hstack([found.vectors, corrections]), width)
            if before - found.values[:count].sum() <= tolerance * before + 1e-9:
                break
    return found.values[:count], found.vectors[:, :count].astype(float)


def smoothest(affinity: Any, count: int, tolerance: float = 0.03) -> tuple[np.ndarray, np.ndarray]:
    """The least eigenvalues, (count,), and their vectors, (nodes, count), of a symmetric affinity, dense or sparse.

    A large graph is solved at a coarse level and refined, until a step lowers the eigenvalues by less than `tolerance`.
    """
    masses = np.asarray(affinity.sum(1), float).ravel()
    masses = np.maximum(masses, 1e-12 * masses.max() + 1e-30)
    count = min(count, len(masses))
    if not scipy.sparse.issparse(affinity):
        values, vectors = leading(affinity / np.sqrt(np.outer(masses, masses)), count)
        return 1 - values, vectors / np.sqrt(masses)[:, None]
    finest = Level(without_loops(affinity), masses)
    if len(masses) > max(_DIRECT, 60 * count):
        levels = coarsened(finest, _DIRECT // 2)
        if len(levels[-1].masses) >= 2 * count + 16:
            return _by_multigrid(levels, count, tolerance)
    exact = _exact(finest, count)
    return exact.values, exact.vectors


def leading(matrix: Any, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The largest eigenvalues of a symmetric matrix, (count,) and falling, and their vectors, (nodes, count)."""
    from scipy.sparse.linalg import ArpackError, eigsh

    size = matrix.shape[0]
    count = min(count, size)
    if size > max(4 * _DENSE, 3 * count):
        try:
            values, vectors = eigsh(matrix, count, which="LA", v0=np.random.default_rng(0).random(size), tol=1e-4)
        except ArpackError:  # a zero matrix
            return np.zeros(count), np.eye(size, count)
    else:
        values, vectors = scipy.linalg.eigh(dense(matrix), subset_by_index=[size - count, size - 1])
    return values[::-1], vectors[:, ::-1]


def dense(matrix: Any) -> np.ndarray:
    """A sparse or dense matrix as an array."""
    return matrix.toarray() if scipy.sparse.issparse(matrix) else matrix
