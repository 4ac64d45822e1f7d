"""Cuts of a graph: the minimum cut, and the four spectral methods that Weiss (1999) and Ng et al. (2001) compare.

An affinity is a symmetric matrix, (nodes, nodes), dense or sparse.
"""

from typing import Any, NamedTuple

import numpy as np
import scipy  # its subpackages load on first use

from mklseg.features.picture import normalised
from mklseg.grouping.eigen import dense, leading, smoothest
from mklseg.grouping.graphs import membership
from mklseg.grouping.trees import renumbered
from mklseg.support.compiled import compiled

_PIVOT_SAMPLE = 10_000
_ROTATIONS = 20


class Split(NamedTuple):
    """What it costs to part some nodes in two, and which of them lie on one side, (nodes,)."""

    cost: float
    side: np.ndarray


def subgraph(affinity: Any, rows: np.ndarray) -> Any:
    """The affinity among these nodes."""
    return affinity[rows][:, rows]


@compiled
def _stoer_wagner(weights: np.ndarray) -> tuple[float, np.ndarray]:
    groups = np.arange(len(weights))
    least = np.inf
    side = np.zeros(len(weights), np.bool_)
    for size in range(len(weights), 1, -1):
        # Add the most tightly bound node until none is left. The last one's bond is a cut.
        bonds = np.zeros(size)
        previous = last = 0
        for _ in range(size - 1):
            bonds[last] = -np.inf
            row = weights[last]
            for node in range(size):
                bonds[node] += row[node]
            previous = last
            last = int(bonds.argmax())
        if bonds[last] < least:
            least = bonds[last]
            side = groups == last
        weights[previous] += weights[last]
        weights[:, previous] += weights[:, last]
        groups[groups == last] = previous
        weights[last] = weights[size - 1]  # the highest node takes the free place
        weights[:, last] = weights[:, size - 1]
        groups[groups == size - 1] = last
    return least, side


def minimum_cut(affinity: Any) -> Split:
    """The split that cuts the least total weight (Stoer, Wagner 1997)."""
    return Split(*_stoer_wagner(np.array(dense(affinity), float, order="C")))


def cut_value(affinity: Any, labels: np.ndarray) -> float:
    """The normalised cut of `labels`, (nodes,): the sum of what leaves each part, as a share of all its links."""
    members = membership(labels, labels.max() + 1)
    between = members.T @ (affinity @ members)
    staying = between.diagonal() / np.maximum(between.sum(1), 1e-30)
    return float((1 - staying).sum())


def best_threshold(affinity: Any, vector: np.ndarray) -> Split:
    """The split with the least normalised cut among all thresholds on a vector, (nodes,)."""
    ranks = np.argsort(np.argsort(vector, kind="stable"))
    links = scipy.sparse.coo_array(affinity)
    starts = ranks[links.row]
    # As the threshold passes a node, its links to higher nodes begin to cross and those to lower ones cease.
    changes = np.bincount(starts, links.data * np.sign(ranks[links.col] - starts), len(ranks))
    cuts = np.maximum(np.cumsum(changes)[:-1], 0)
    volumes = np.cumsum(np.bincount(starts, links.data, len(ranks))) + 1e-30
    below = volumes[:-1]
    above = volumes[-1] - below + 1e-30
    values = cuts * (1 / below + 1 / above)
    return Split(float(values.min()), ranks <= values.argmin())


def shi_malik(affinity: Any) -> Split:
    """One normalised cut, by the second eigenvector; in a graph of several pieces, the first may serve better."""
    _, vectors = smoothest(affinity, 2)
    splits = [best_threshold(affinity, vector) for vector in vectors.T]
    return min(splits, key=lambda split: split.cost)


def perona_freeman(affinity: Any) -> Split:
    """The dominant group: where the affinity's first eigenvector is large. Larger graphs cost less, and go first."""
    _, vectors = leading(affinity, 1)
    return Split(-affinity.shape[0], best_threshold(affinity, np.abs(vectors[:, 0])).side)


def discretised(vectors: np.ndarray) -> np.ndarray:
    """The labels, (nodes,), nearest to a rotation of the eigenvectors, (nodes, count), after Yu and Shi (2003).

    The first rotation comes from pivots (Damle, Minden, Ying 2019).
    """
    from scipy.linalg import qr

    count = vectors.shape[1]
    rows = normalised(vectors)
    sample = vectors[:: len(vectors) // _PIVOT_SAMPLE + 1]
    _, pivots = qr(sample.T, mode="r", pivoting=True)
    targets = sample[pivots[:count]]
    labels = np.zeros(len(rows), int)
    for _ in range(_ROTATIONS):
        left, _, right = np.linalg.svd(targets)
        previous = labels
        labels = (rows @ (left @ right).T).argmax(1)
        if (previous == labels).all():
            break
        targets = membership(labels, count).T @ rows
    return renumbered(labels)
