"""Proposes pairs of images that may be copies: nearest neighbours among coarse sketches, in every orientation.

A large set is searched in a forest of random projection trees (Dasgupta, Freund 2008), which takes n log n steps.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from mklseg.rows.thumbnails import ORIENTATIONS, Thumbnails, blurred, oriented, pixel_grid

_SIDE = 8
_NEIGHBOURS = 3
_LEAST_SIMILARITY = 0.6
_LEAF = 8192  # sketches
_TREES = 4
_BLOCK = 2**19  # similarities held at a time
_PROBES = 256  # images that stand for a set
_SAME_SCENE = 0.985  # a similarity


@dataclass(frozen=True)
class Pairs:
    """Image `first` may be a copy of image `second` in this orientation. Each array is (pairs,)."""

    first: np.ndarray
    second: np.ndarray
    orientations: np.ndarray

    def take(self, rows: np.ndarray | slice) -> "Pairs":
        """These pairs."""
        return Pairs(self.first[rows], self.second[rows], self.orientations[rows])


def _sketches(pixels: np.ndarray) -> np.ndarray:
    x, y, _ = pixel_grid(_SIDE).reshape(3, _SIDE, _SIDE)
    window = np.clip(3 * (1.05 - np.hypot(x, y)), 0, 1)  # round, since a turn cuts the corners
    values = blurred(pixels, 2.5, _SIDE) - blurred(pixels, 6.25, _SIDE) / 2
    values -= (values * window).sum((1, 2), keepdims=True) / window.sum()
    values *= window
    return values / np.maximum(np.linalg.norm(values, axis=(1, 2), keepdims=True), 0.1)


def sketches(thumbnails: Thumbnails) -> np.ndarray:
    """Each image's coarse layout, of unit length, or shorter if the image is blank: (images, 8, 8)."""
    starts = range(0, len(thumbnails), 256)
    return np.concatenate([_sketches(thumbnails.pixels[start : start + 256]) for start in starts])


def _flat(pictures: np.ndarray) -> np.ndarray:
    return pictures.reshape(len(pictures), _SIDE * _SIDE)


def shows_usual_scene(queries: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Whether each sketch is all but the same as those of many known images, as from a fixed camera: (queries,)."""
    probes = known[np.linspace(0, len(known) - 1, min(len(known), _PROBES)).round().astype(int)]
    hits = (_flat(queries) @ _flat(probes).T > _SAME_SCENE).sum(1)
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


def _nearest(similarities: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The columns and the values of each row's few largest entries. Those are overwritten."""
    rows = np.arange(len(similarities))
    columns, values = [], []
    for _ in range(_NEIGHBOURS):
        best = similarities.argmax(1)
        columns.append(best)
        values.append(similarities[rows, best])
        similarities[rows, best] = -1
    return np.column_stack(columns), np.column_stack(values)


def likely_pairs(queries: np.ndarray, known: np.ndarray, query_groups: np.ndarray, known_groups: np.ndarray) -> Pairs:
    """For each sketch in `queries`, the few likeliest in `known` that belong to another group."""
    points = np.concatenate([_flat(oriented(known, orientation)) for orientation in range(ORIENTATIONS)])
    point_groups = np.tile(known_groups, ORIENTATIONS)
    queries = _flat(queries)
    rng = np.random.default_rng(0)
    if len(points) <= _TREES * _LEAF:
        leaves = [(np.arange(len(queries)), np.arange(len(points)))]
    else:
        leaves = [leaf for _ in range(_TREES) for leaf in _leaves(queries, points, rng)]

    places = np.zeros((len(queries), _NEIGHBOURS), int)
    similarities = np.full(places.shape, -1, np.float32)
    for asking, held in leaves:
        columns = points[held].T.copy()
        groups = point_groups[held].astype(np.int32)
        for rows in np.array_split(asking, len(asking) * len(held) // _BLOCK + 1):
            block = queries[rows] @ columns
            np.copyto(block, -1, where=query_groups[rows, None].astype(np.int32) == groups)
            found, values = _nearest(block)
            found = held[found]
            values[(found[:, :, None] == places[rows, None]).any(2) & (similarities[rows, :1] > -1)] = -1  # again
            best, similarities[rows] = _nearest(np.hstack([similarities[rows], values]))
            places[rows] = np.take_along_axis(np.hstack([places[rows], found]), best, 1)
    first, rank = np.nonzero(similarities > _LEAST_SIMILARITY)
    orientations, second = np.divmod(places[first, rank], len(known))
    return Pairs(first, second, orientations)
