"""Clustering of points: k-means, agglomerative, divisive, and mean shift (Comaniciu, Meer 2002)."""

import heapq
import warnings
from collections.abc import Callable

import numpy as np

from mklseg.grouping.spectral import Split
from mklseg.grouping.tokens import Tokens
from mklseg.grouping.trees import RegionTree, renumbered
from mklseg.kernels.pairwise import squared_distances

Splitter = Callable[[np.ndarray], Split | None]  # from a cluster's members
_KMEANS_SAMPLE = 20_000
_CLIMBERS = 2000  # points that climb for all in mean shift
_CLIMBS = 100
_SETTLED = 0.003  # a step below this share of the bandwidth ends a climb
_BLOCK = 2**22  # distances that are held at a time


def _sample(count: int, most: int, seed: int) -> np.ndarray:
    return np.sort(np.random.default_rng(seed).permutation(count)[:most])


def nearest(points: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """The row of `centres`, (k, depth), that is nearest to each of the `points`, (n, depth): (n,)."""
    blocks = np.array_split(points, len(points) * len(centres) // _BLOCK + 1)
    return np.concatenate([squared_distances(block, centres).argmin(1) for block in blocks])


def kmeans(points: np.ndarray, count: int, sizes: np.ndarray | None = None, seed: int = 0) -> np.ndarray:
    """Labels from 0 for points, (n, depth), that weigh `sizes`. Too few different points give fewer than `count`."""
    from sklearn.cluster import KMeans
    from sklearn.exceptions import ConvergenceWarning

    rows = _sample(len(points), max(_KMEANS_SAMPLE, 10 * count), seed)
    model = KMeans(min(count, len(rows)), n_init=3 if count < 100 else 1, random_state=seed)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        model.fit(points[rows], sample_weight=None if sizes is None else sizes[rows])
    return renumbered(nearest(points, model.cluster_centers_))


def _tree(owners: np.ndarray, merges: np.ndarray, distances: np.ndarray) -> RegionTree:
    heights = np.maximum.accumulate(distances)
    highest = max(heights.max(initial=0), 1e-30)
    return RegionTree(owners, merges.astype(np.int64).reshape(-1, 2), heights / highest)


def agglomerative(tokens: Tokens, linkage: str) -> RegionTree:
    """Merge the closest two clusters until one is left. In an image, only clusters that touch can merge."""
    if len(tokens) == 1:
        return _tree(tokens.owners, np.empty(0), np.empty(0))
    if tokens.adjacent is None:
        from scipy.cluster import hierarchy

        steps = hierarchy.linkage(tokens.points(), linkage)
        return _tree(tokens.owners, steps[:, :2], steps[:, 2])
    from sklearn.cluster import AgglomerativeClustering

    model = AgglomerativeClustering(
        1, linkage=linkage, connectivity=tokens.adjacent(), compute_full_tree=True, compute_distances=True
    )
    model.fit(tokens.points())
    return _tree(tokens.owners, model.children_, model.distances_)


def _tree_of_splits(owners: np.ndarray, clusters: list[np.ndarray], parents: list[int]) -> RegionTree:
    """Split k parted cluster `parents[k]` into the clusters 2k + 1 and 2k + 2. Undone, last first, they are merges."""
    leaves = sorted(set(range(len(clusters))) - set(parents))
    labels = np.empty(len(clusters[0]), np.int32)
    for number, leaf in enumerate(leaves):
        labels[clusters[leaf]] = number
    nodes = np.argsort(leaves + parents[::-1])
    merges = nodes[1:].reshape(-1, 2)[::-1]
    return _tree(labels[owners], merges, 1 / np.arange(len(parents), 0, -1))


def split_recursively(tokens: Tokens, count: int, splitter: Splitter) -> RegionTree:
    """Make the cheapest split among the clusters until there are `count`. Heights only give the splits' order."""
    clusters: list[np.ndarray] = []
    parents: list[int] = []
    queue: list[tuple[float, int, np.ndarray]] = []

    def more_wanted() -> bool:
        return len(parents) + 1 < count

    def add(members: np.ndarray) -> None:
        split = splitter(members) if more_wanted() and len(members) > 1 else None
        if split and 0 < split.side.sum() < len(members):
            heapq.heappush(queue, (split.cost, len(clusters), split.side))
        clusters.append(members)

    add(np.arange(len(tokens)))
    while queue and more_wanted():
        _, parent, side = heapq.heappop(queue)
        parents.append(parent)
        add(clusters[parent][side])
        add(clusters[parent][~side])
    return _tree_of_splits(tokens.owners, clusters, parents)


def divisive(tokens: Tokens, count: int, seed: int = 0) -> RegionTree:
    """Split by 2-means wherever that lowers the squared error most."""
    points = tokens.points()
    sizes = tokens.sizes

    def two_means(members: np.ndarray) -> Split | None:
        side = kmeans(points[members], 2, sizes[members], seed) == 1
        if not side.any():
            return None
        first = members[side]
        second = members[~side]
        gap = np.average(points[first], 0, sizes[first]) - np.average(points[second], 0, sizes[second])
        gain = (gap**2).sum() / (1 / sizes[first].sum() + 1 / sizes[second].sum())
        return Split(-gain, side)

    return split_recursively(tokens, count, two_means)


def _climb(points: np.ndarray, sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mode that each point reaches under a flat window of radius 1, and the mass in that window."""
    weighted = np.column_stack([points * sizes[:, None], sizes])
    modes = points.copy()
    masses = np.zeros(len(points))
    moving = np.arange(len(points))
    for _ in range(_CLIMBS):
        inside = squared_distances(modes[moving], points) <= 1
        sums = inside.astype(np.float32) @ weighted
        moved = np.divide(sums[:, :-1], sums[:, -1:], out=modes[moving], where=sums[:, -1:] > 0)
        steps = np.abs(moved - modes[moving]).max(1)
        modes[moving] = moved
        masses[moving] = sums[:, -1]
        moving = moving[steps > _SETTLED]
        if not len(moving):
            break
    return modes, masses


def mean_shift(points: np.ndarray, bandwidth: float, sizes: np.ndarray | None = None, seed: int = 0) -> np.ndarray:
    """Label points, (n, depth), by the modes that they climb to. Modes within a bandwidth join the heaviest."""
    rows = _sample(len(points), _CLIMBERS, seed)
    climbers = ((points[rows] - points.mean(0)) / bandwidth).astype(np.float32)
    weights = np.ones(len(rows)) if sizes is None else sizes[rows]
    modes, masses = _climb(climbers, weights.astype(np.float32))
    near = squared_distances(modes, modes) <= 1
    labels = np.full(len(rows), -1)
    for mode in np.argsort(-masses, kind="stable"):
        if labels[mode] < 0:
            labels[mode] = mode
            labels[near[mode] & (labels < 0)] = mode
    if len(rows) < len(points):
        labels = labels[nearest(points, points[rows])]
    return renumbered(labels)
