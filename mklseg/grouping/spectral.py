"""Cuts of a graph: the minimum cut, and the four spectral methods that Weiss (1999) and Ng et al. (2001) compare."""

from typing import Any

import numpy as np
from scipy import sparse

from mklseg.features.picture import normalised
from mklseg.grouping.eigen import leading, smoothest
from mklseg.grouping.trees import renumbered
from mklseg.support.compiled import compiled


def subgraph(affinity: Any, rows: np.ndarray) -> Any:
    return affinity[rows][:, rows]


@compiled
def _stoer_wagner(weights: np.ndarray) -> tuple[float, np.ndarray]:
    groups, best, side = np.arange(len(weights)), np.inf, np.zeros(len(weights), np.bool_)
    for size in range(len(weights), 1, -1):
        pull, before, last, value = np.zeros(size), 0, 0, 0.0
        for _ in range(size - 1):
            pull[last], row = -np.inf, weights[last]
            for k in range(size):
                pull[k] += row[k]
            before, last = last, int(pull.argmax())
            value = pull[last]
        if value < best:
            best, side = value, groups == last
        weights[before] += weights[last]
        weights[:, before] += weights[:, last]
        groups[groups == last] = before
        weights[last] = weights[size - 1]  # the last node takes the free place
        weights[:, last] = weights[:, size - 1]
        groups[groups == size - 1] = last
    return best, side


def minimum_cut(affinity: Any) -> tuple[float, np.ndarray]:
    """The least total weight that parts the graph, and one side (Stoer, Wagner 1997)."""
    return _stoer_wagner(np.array(affinity.toarray() if sparse.issparse(affinity) else affinity, float, order="C"))


def cut_value(affinity: Any, labels: np.ndarray) -> float:
    """The normalised cut: over the parts, the sum of what leaves each one as a share of all its links."""
    members = sparse.csr_array((np.ones(len(labels)), labels, np.arange(len(labels) + 1)))
    between = members.T @ (affinity @ members)
    return float((1 - between.diagonal() / np.maximum(between.sum(1), 1e-30)).sum())


def best_threshold(affinity: Any, vector: np.ndarray) -> tuple[float, np.ndarray]:
    """The least normalised cut among all thresholds on a vector, and one side."""
    order = np.argsort(vector, kind="stable")
    ranks, links = np.argsort(order), sparse.coo_array(affinity)
    crossing = np.bincount(ranks[links.row], links.data * np.sign(ranks[links.col] - ranks[links.row]), len(order))
    volumes = np.cumsum(np.bincount(ranks[links.row], links.data, len(order))) + 1e-30
    values = np.maximum(np.cumsum(crossing)[:-1], 0) * (1 / volumes[:-1] + 1 / (volumes[-1] - volumes[:-1] + 1e-30))
    return float(values.min()), ranks <= values.argmin()


def shi_malik(affinity: Any) -> tuple[float, np.ndarray]:
    """One normalised cut, by the second eigenvector; in a graph of several pieces, the first may serve better."""
    return min((best_threshold(affinity, vector) for vector in smoothest(affinity, 2)[1].T), key=lambda cut: cut[0])


def perona_freeman(affinity: Any) -> tuple[float, np.ndarray]:
    """The dominant group: where the affinity's first eigenvector is large. Larger graphs go first."""
    return -affinity.shape[0], best_threshold(affinity, np.abs(leading(affinity, 1)[1][:, 0]))[1]


def discretised(vectors: np.ndarray) -> np.ndarray:
    """The partition nearest to a rotation of the eigenvectors (Yu, Shi 2003), from pivots (Damle et al. 2019)."""
    from scipy.linalg import qr

    rows = normalised(vectors)
    sample = vectors[:: len(vectors) // 10_000 + 1]
    targets, labels = sample[qr(sample.T, mode="r", pivoting=True)[1][: vectors.shape[1]]], np.zeros(len(rows), int)
    for _ in range(20):
        left, _, right = np.linalg.svd(targets)
        before, labels = labels, (rows @ (left @ right).T).argmax(1)
        if (before == labels).all():
            break
        members = sparse.csr_array((np.ones(len(rows)), labels, np.arange(len(rows) + 1)), rows.shape)
        targets = members.T @ rows
    return renumbered(labels)
