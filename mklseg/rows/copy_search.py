"""Proposes pairs of images that may be copies: nearest neighbours among coarse sketches, in several poses.

A large set is searched in a forest of random projection trees (Dasgupta, Freund 2008), which takes n log n steps.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from mklseg.support.threads import each

_NEIGHBOURS = 3
_LEAF = 8192  # sketches
_TREES = 4
_BLOCK = 2**19  # similarities held at a time
_PROBES = 256  # images that stand for a set


@dataclass(frozen=True)
class Matcher:
    """A way to find copies among images that are each a row of bytes.

    `sketches` turns rows into unit vectors, (rows, width), and `posed_sketches` into those of the images mirrored or
    turned, (poses, rows, width). `inverses` lists the pose that undoes each. Sketches of copies have at least
    `least_similarity`, and those of frames from a fixed camera `same_scene`. `judge` takes the two rows and the pose of
    some pairs, and gives the places of those that are copies.
    """

    sketches: Callable[[np.ndarray], np.ndarray]
    posed_sketches: Callable[[np.ndarray], np.ndarray]
    inverses: tuple[int, ...]
    least_similarity: float
    same_scene: float
    judge: Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]


@dataclass(frozen=True)
class Pairs:
    """Image `first` may be a copy of image `second` in this pose. Each array is (pairs,)."""

    first: np.ndarray
    second: np.ndarray
    poses: np.ndarray

    def take(self, rows: np.ndarray | slice) -> "Pairs":
        """These pairs."""
        return Pairs(self.first[rows], self.second[rows], self.poses[rows])


def shows_usual_scene(queries: np.ndarray, known: np.ndarray, similarity: float) -> np.ndarray:
    """Whether each sketch is this similar to those of many known images, as from a fixed camera: (queries,)."""
    probes = known[np.linspace(0, len(known) - 1, min(len(known), _PROBES)).round().astype(int)]
    hits = (queries @ probes.T > similarity).sum(1)
    share = hits / len(probes)
    return (hits > 10) & ((share > 1 / 4) | (share * len(known) > 100))


def _leaves(
    queries: np.ndarray, points: np.ndarray, rng: np.random.Generator
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The places of the queries and of the points in each leaf of one tree."""
    nodes = [(np.arange(len(queries)), np.arange(len(points)))]
    while nodes:
        asking, held = nodes.pop()
        if len(held) <= _LEAF:
            yield asking, held
        elif len(asking):
            direction = np.subtract(*points[rng.choice(held, 2, replace=False)])
            heights = points[held] @ direction
            half = len(held) // 2
            order = np.argpartition(heights, half)
            below = queries[asking] @ direction < heights[order[half]]
            nodes += [(asking[below], held[order[:half]]), (asking[~below], held[order[half:]])]


def _nearest(similarities: np.ndarray, least: float) -> tuple[np.ndarray, np.ndarray]:
    """The columns and the values of each row's few largest entries, which are overwritten.

    Those up to `least` may be left out, with the value -1.
    """
    rows = np.arange(len(similarities))
    columns = np.zeros((len(rows), _NEIGHBOURS), int)
    values = np.full(columns.shape, -1, np.float32)
    for rank in range(_NEIGHBOURS):
        best = similarities.argmax(1)
        columns[:, rank] = best
        values[:, rank] = similarities[rows, best]
        if not (values[:, rank] > least).any():
            break
        similarities[rows, best] = -1
    return columns, values


def _nearest_in_leaf(
    queries: np.ndarray, points: np.ndarray, query_groups: np.ndarray, point_groups: np.ndarray, least: float
) -> tuple[np.ndarray, np.ndarray]:
    """The places and similarities, (queries, _NEIGHBOURS), of each query's nearest points outside its group."""
    columns = points.T.copy()
    by_group = np.argsort(point_groups, kind="stable")
    starts = np.searchsorted(point_groups[by_group], query_groups, "left")
    ends = np.searchsorted(point_groups[by_group], query_groups, "right")

    def search(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        block = queries[rows] @ columns
        for line, start, end in zip(block, starts[rows].tolist(), ends[rows].tolist(), strict=True):
            if start < end:
                line[by_group[start:end]] = -1
        return _nearest(block, least)

    blocks = np.array_split(np.arange(len(queries)), len(queries) * len(points) // _BLOCK + 1)
    places, similarities = zip(*each(search, blocks), strict=True)
    return np.vstack(places), np.vstack(similarities)


def likely_pairs(
    queries: np.ndarray, posed: np.ndarray, query_groups: np.ndarray, known_groups: np.ndarray, least: float
) -> Pairs:
    """For each sketch in `queries`, the few likeliest in `posed`, (poses, known, width), of another group.

    Their similarity exceeds `least`.
    """
    pose_count, known_count, width = posed.shape
    points = posed.reshape(-1, width)
    point_groups = np.tile(known_groups, pose_count)
    rng = np.random.default_rng(0)
    if len(points) <= _TREES * _LEAF:
        leaves = [(np.arange(len(queries)), np.arange(len(points)))]
    else:
        leaves = [leaf for _ in range(_TREES) for leaf in _leaves(queries, points, rng)]

    def search(leaf: tuple[np.ndarray, np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        asking, held = leaf
        found, values = _nearest_in_leaf(queries[asking], points[held], query_groups[asking], point_groups[held], least)
        return held[found], values

    places = np.zeros((len(queries), _NEIGHBOURS), int)
    similarities = np.full(places.shape, -1, np.float32)
    for (asking, _), (found, values) in zip(leaves, each(search, leaves), strict=True):
        found_before = (found[:, :, None] == places[asking, None]).any(2) & (similarities[asking, :1] > -1)
        values[found_before] = -1
        best, similarities[asking] = _nearest(np.hstack([similarities[asking], values]), least)
        places[asking] = np.take_along_axis(np.hstack([places[asking], found]), best, 1)
    first, rank = np.nonzero(similarities > least)
    poses, second = np.divmod(places[first, rank], known_count)
    return Pairs(first, second, poses)
