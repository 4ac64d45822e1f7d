"""Clustering of points: k-means, agglomerative, divisive, and mean shift (Comaniciu, Meer 2002)."""

import heapq
import warnings
from collections.abc import Callable

import numpy as np

from mklseg.grouping.tokens import Tokens
from mklseg.grouping.trees import RegionTree, renumbered
from mklseg.kernels.pairwise import squared_distances

Splitter = Callable[[np.ndarray], tuple[float, np.ndarray] | None]  # members → the split's cost and one side's mask
_SAMPLE = 20_000


def _sampled(count: int, most: int, seed: int) -> np.ndarray:
    return np.sort(np.random.default_rng(seed).permutation(count)[:most])


def nearest(points: np.ndarray, centres: np.ndarray) -> np.ndarray:
    blocks = np.array_split(points, len(points) * len(centres) // 2**22 + 1)
    return np.concatenate([squared_distances(block, centres).argmin(1) for block in blocks])


def kmeans(points: np.ndarray, count: int, sizes: np.ndarray | None = None, seed: int = 0) -> np.ndarray:
    """Labels from 0. There are fewer than `count` where there are fewer different points."""
    from sklearn.cluster import KMeans
    from sklearn.exceptions import ConvergenceWarning

    rows = _sampled(len(points), max(_SAMPLE, 10 * count), seed)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        model = KMeans(min(count, len(rows)), n_init=3 if count < 100 else 1, random_state=seed)
        model.fit(points[rows], sample_weight=None if sizes is None else sizes[rows])
    return renumbered(nearest(points, model.cluster_centers_))


def _tree(owners: np.ndarray, merges: np.ndarray, distances: np.ndarray) -> RegionTree:
    heights = np.maximum.accumulate(distances)
    return RegionTree(owners, merges.astype(np.int64).reshape(-1, 2), heights / max(heights.max(initial=0), 1e-30))


def agglomerative(tokens: Tokens, linkage: str) -> RegionTree:
    """Merge the closest two clusters until one is left. In an image, only clusters that touch can merge."""
    if len(tokens) == 1:
        return _tree(tokens.owners, np.empty(0), np.empty(0))
    if tokens.adjacent is None:
        from scipy.cluster import hierarchy

        steps = hierarchy.linkage(tokens.points(), linkage)
        return _tree(tokens.owners, steps[:, :2], steps[:, 2])
    from sklearn.cluster import AgglomerativeClustering

    options = {"connectivity": tokens.adjacent(), "compute_full_tree": True, "compute_distances": True}
    model = AgglomerativeClustering(1, linkage=linkage, **options).fit(tokens.points())
    return _tree(tokens.owners, model.children_, model.distances_)


def divided(tokens: Tokens, count: int, split: Splitter) -> RegionTree:
    """Make the cheapest split among the clusters until there are `count`. Heights only give the splits' order."""
    members: list[np.ndarray] = []
    queue: list[tuple[float, int, np.ndarray]] = []
    steps: list[tuple[int, int]] = []

    def add(rows: np.ndarray) -> None:
        if len(steps) + 1 < count and len(rows) > 1 and (found := split(rows)) and 0 < found[1].sum() < len(rows):
            heapq.heappush(queue, (found[0], len(members), found[1]))
        members.append(rows)

    add(np.arange(len(tokens)))
    while queue and len(steps) + 1 < count:
        _, parent, side = heapq.heappop(queue)
        steps.append((parent, len(members)))
        add(members[parent][side])
        add(members[parent][~side])
    parents = [parent for parent, _ in reversed(steps)]
    leaves, labels = sorted(set(range(len(members))) - set(parents)), np.empty(len(tokens), np.int32)
    for number, leaf in enumerate(leaves):
        labels[members[leaf]] = number
    numbers = np.argsort(leaves + parents)
    merges = np.array([numbers[child : child + 2] for _, child in reversed(steps)])
    return _tree(labels[tokens.owners], merges, 1 / np.arange(len(steps), 0, -1))


def divisive(tokens: Tokens, count: int, seed: int = 0) -> RegionTree:
    """Split by 2-means wherever that lowers the squared error most."""
    points, sizes = tokens.points(), tokens.sizes

    def split(rows: np.ndarray) -> tuple[float, np.ndarray] | None:
        side = kmeans(points[rows], 2, sizes[rows], seed) == 1
        if not side.any():
            return None
        (a, first), (b, second) = (
            np.average(points[part], 0, sizes[part], returned=True) for part in (rows[side], rows[~side])
        )
        return -((a - b) ** 2).sum() / (1 / first[0] + 1 / second[0]), side

    return divided(tokens, count, split)


def mean_shift(points: np.ndarray, bandwidth: float, sizes: np.ndarray | None = None, seed: int = 0) -> np.ndarray:
    """Label each point by the mode that it climbs to under a flat window. At most 2,000 climb for all."""
    rows = _sampled(len(points), 2000, seed)
    sample = ((points[rows] - points.mean(0)) / bandwidth).astype(np.float32)
    weighted = np.column_stack([sample, np.ones(len(rows), np.float32)])
    weighted *= 1 if sizes is None else sizes[rows, None].astype(np.float32)
    modes, masses, moving = sample.copy(), np.zeros(len(rows)), np.arange(len(rows))
    for _ in range(100):
        sums = (squared_distances(modes[moving], sample) <= 1).astype(np.float32) @ weighted
        moved = np.divide(sums[:, :-1], sums[:, -1:], out=modes[moving], where=sums[:, -1:] > 0)
        steps, modes[moving], masses[moving] = np.abs(moved - modes[moving]).max(1), moved, sums[:, -1]
        if not len(moving := moving[steps > 0.003]):
            break
    labels, near = np.full(len(rows), -1), squared_distances(modes, modes) <= 1
    for mode in np.argsort(-masses, kind="stable"):
        if labels[mode] < 0:
            labels[mode] = mode
            labels[near[mode] & (labels < 0)] = mode
    return renumbered(labels if len(rows) == len(points) else labels[nearest(points, points[rows])])
