"""A graph at ever coarser levels, and the cycle over them that roughly inverts its Laplacian D − W."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import scipy  # its subpackages load on first use

from mklseg.grouping.graphs import membership
from mklseg.support.compiled import compiled, vectorised

_LOOSE = 0.3  # a free neighbour is passed over if its bond is under this share of the tightest
_STALLED = 0.7  # coarsening stops at a level that keeps more than this share of the nodes
_STRETCH = 1.3  # constant pieces overstate a smooth vector's energy, so corrections are stretched


@compiled
def _pair_up(starts: np.ndarray, others: np.ndarray, weights: np.ndarray, masses: np.ndarray) -> np.ndarray:
    """Join each node with the free neighbour that binds it most tightly, unless a taken one binds far more."""
    groups = np.full(len(masses), -1, np.int32)
    count = 0
    for node in range(len(masses)):
        if groups[node] >= 0:
            continue
        tightest = free = -1
        tightest_bond = free_bond = 0.0
        for link in range(starts[node], starts[node + 1]):
            other = others[link]
            bond = weights[link] * (1 / masses[node] + 1 / masses[other])
            if bond > tightest_bond:
                tightest = other
                tightest_bond = bond
            if bond > free_bond and groups[other] < 0:
                free = other
                free_bond = bond
        if tightest >= 0 and free_bond < _LOOSE * tightest_bond:
            groups[node] = groups[tightest]
            continue
        groups[node] = count
        if free >= 0:
            groups[free] = count
        count += 1
    return groups


@vectorised
def _link(others: np.ndarray, weights: np.ndarray, link: int, last: int) -> tuple[np.uint32, np.float32]:
    """A link's far node and its weight. Links go in fours, which share one short loop; past `last` they weigh 0."""
    place = min(link, last)
    return np.uint32(others[place]), weights[place] * np.float32(link <= last)


@vectorised
def _laplacian(starts: np.ndarray, others: np.ndarray, weights: np.ndarray, x: np.ndarray) -> np.ndarray:
    """(D − W)x from differences, which keeps its digits in single precision."""
    out = np.zeros_like(x)
    for node in range(len(x)):
        last = starts[node + 1] - 1
        for link in range(starts[node], last + 1, 4):
            a, wa = _link(others, weights, link, last)
            b, wb = _link(others, weights, link + 1, last)
            c, wc = _link(others, weights, link + 2, last)
            d, wd = _link(others, weights, link + 3, last)
            for k in range(x.shape[1]):
                own = x[node, k]
                flow = wa * (own - x[a, k]) + wb * (own - x[b, k]) + wc * (own - x[c, k]) + wd * (own - x[d, k])
                out[node, k] += flow
    return out


@vectorised
def _gauss_seidel(
    starts: np.ndarray,
    others: np.ndarray,
    weights: np.ndarray,
    masses: np.ndarray,
    right: np.ndarray,
    x: np.ndarray,
    backward: bool,
) -> None:
    total = np.empty(x.shape[1], np.float32)
    for step in range(len(x)):
        node = len(x) - 1 - step if backward else step
        last = starts[node + 1] - 1
        degree = np.float32(1e-5 * masses[node])
        for k in range(len(total)):
            total[k] = right[node, k]
        for link in range(starts[node], last + 1, 4):
            a, wa = _link(others, weights, link, last)
            b, wb = _link(others, weights, link + 1, last)
            c, wc = _link(others, weights, link + 2, last)
            d, wd = _link(others, weights, link + 3, last)
            degree += wa + wb + wc + wd
            for k in range(len(total)):
                total[k] += wa * x[a, k] + wb * x[b, k] + wc * x[c, k] + wd * x[d, k]
        for k in range(len(total)):
            x[node, k] = total[k] / degree


@dataclass(frozen=True)
class Level:
    """A graph without loops, with each node's mass. `gather` sums its nodes into those of the next, coarser level."""

    links: "scipy.sparse.csr_array"
    masses: np.ndarray
    gather: Any = None

    def laplacian(self, x: np.ndarray) -> np.ndarray:
        """(D − W)x for float32 columns, (nodes, vectors)."""
        return _laplacian(self.links.indptr, self.links.indices, self.links.data, x)

    def relax(self, x: np.ndarray, right: np.ndarray, backward: bool) -> None:
        """Move x, (nodes, vectors), by one Gauss–Seidel sweep towards (D − W)x = right."""
        _gauss_seidel(self.links.indptr, self.links.indices, self.links.data, self.masses, right, x, backward)


def without_loops(affinity: Any) -> "scipy.sparse.csr_array":
    """A float32 copy of a sparse square matrix, less its diagonal."""
    links = scipy.sparse.csr_array(affinity, dtype=np.float32, copy=True)
    rows = np.repeat(np.arange(links.shape[0]), np.diff(links.indptr))
    links.data[links.indices == rows] = 0
    links.eliminate_zeros()
    return links


def _halved(level: Level) -> tuple[Level, "scipy.sparse.csr_array"]:
    """The level of pairs, and the matrix that sums nodes into pairs."""
    groups = _pair_up(level.links.indptr, level.links.indices, level.links.data, level.masses)
    spread = membership(groups, groups.max() + 1, np.float32)
    gather = spread.T.tocsr()
    return Level(without_loops(gather @ (level.links @ spread)), gather @ level.masses), gather


def coarsened(finest: Level, enough: int) -> list[Level]:
    """Levels from `finest` on, each about a quarter of the one before, down to `enough` nodes."""
    half, first = _halved(finest)
    quarter, second = _halved(half)
    finest = replace(finest, gather=second @ first)
    if len(quarter.masses) <= enough or len(quarter.masses) > _STALLED * len(finest.masses):
        return [finest, quarter]
    return [finest, *coarsened(quarter, enough)]


def v_cycle(levels: list[Level], solve: Callable[[np.ndarray], np.ndarray], right: np.ndarray) -> np.ndarray:
    """Roughly (D − W)⁻¹·right, (nodes, vectors). `solve` does it exactly on the coarsest level."""
    level = levels[0]
    if level.gather is None:
        balanced = right - np.outer(level.masses, right.sum(0) / level.masses.sum())
        return solve(balanced.astype(float)).astype(np.float32)
    x = np.zeros_like(right)
    level.relax(x, right, backward=False)
    residual = level.gather @ (right - level.laplacian(x))
    x += level.gather.T @ (_STRETCH * v_cycle(levels[1:], solve, residual))
    level.relax(x, right, backward=True)
    return x
