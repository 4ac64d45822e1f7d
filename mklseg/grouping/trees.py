"""Trees of nested regions, their cuts, and their ultrametric contour maps (Arbeláez 2006)."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mklseg.support.compiled import compiled


def renumbered(labels: np.ndarray) -> np.ndarray:
    """Labels of at least 0, numbered from 0 without gaps, in their order."""
    return (np.cumsum(np.bincount(labels.ravel()) > 0, dtype=np.int32) - 1)[labels]


def _nearest(length: int, wanted: int) -> np.ndarray:
    return (2 * np.arange(wanted) + 1) * length // (2 * wanted)


def resized(labels: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """A map of labels at another width and height."""
    return labels.take(_nearest(labels.shape[1], size[0]), 1).take(_nearest(len(labels), size[1]), 0)


@compiled
def _roots(merges: np.ndarray, done: int) -> np.ndarray:
    count = len(merges) + 1
    roots = np.arange(count + done)
    for k in range(done - 1, -1, -1):
        roots[merges[k, 0]] = roots[merges[k, 1]] = roots[count + k]
    return roots[:count]


@compiled
def _sum_up(merges: np.ndarray, values: np.ndarray) -> None:
    for k in range(len(merges)):
        for j in range(values.shape[1]):
            values[len(merges) + 1 + k, j] = values[merges[k, 0], j] + values[merges[k, 1], j]


@compiled
def _joining(parents: np.ndarray, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Each pair's lowest common ancestor. A parent's number is above its children's."""
    out = np.empty(len(first), np.int64)
    for n in range(len(first)):
        a, b = first[n], second[n]
        while a != b:
            a, b = (parents[a], b) if a < b else (a, parents[b])
        out[n] = a
    return out


@dataclass(frozen=True)
class RegionTree:
    """`leaves` numbers each pixel's or point's finest region, from 0 to n − 1.

    Merge k joins the two nodes `merges[k]` into node n + k, at `heights[k]`. Heights never fall, and lie in [0, 1].
    """

    leaves: np.ndarray
    merges: np.ndarray
    heights: np.ndarray

    @property
    def count(self) -> int:
        """The number of leaves."""
        return len(self.merges) + 1

    @cached_property
    def parents(self) -> np.ndarray:
        """Each node's parent; the root is its own."""
        parents = np.full(2 * self.count - 1, 2 * self.count - 2)
        parents[self.merges] = self.count + np.arange(self.count - 1)[:, None]
        return parents

    def count_at(self, threshold: float) -> int:
        """How many regions remain once all contours up to this strength are gone."""
        return self.count - int(np.searchsorted(self.heights, threshold, side="right"))

    def nodes_at(self, regions: int) -> np.ndarray:
        """Each leaf's node in the cut with this many regions, or with all that there are."""
        return _roots(self.merges, max(self.count - regions, 0))

    def cut(self, regions: int) -> np.ndarray:
        """The segmentation with this many regions, numbered from 0."""
        return renumbered(self.nodes_at(regions))[self.leaves]

    def pruned(self, regions: int) -> "RegionTree":
        """The top of the tree, whose leaves are the cut with this many regions."""
        done, nodes = max(self.count - regions, 0), self.nodes_at(regions)
        numbers = np.searchsorted(
            np.append(np.unique(nodes), self.count + np.arange(done, self.count - 1)), np.arange(2 * self.count - 1)
        )
        return RegionTree(
            numbers[nodes].astype(np.int32)[self.leaves], numbers[self.merges[done:]], self.heights[done:]
        )

    def totals(self, values: np.ndarray) -> np.ndarray:
        """Sum the leaves' rows of values for every node."""
        out = np.vstack([values, np.empty((len(self.merges), values.shape[1]), values.dtype)])
        _sum_up(self.merges, out)
        return out

    def levels(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """The height at which each pair of leaves joins."""
        heights, out = np.append(np.zeros(self.count), self.heights), np.zeros(first.shape, np.float32)
        apart = first != second
        out[apart] = heights[_joining(self.parents, first[apart].astype(np.int64), second[apart].astype(np.int64))]
        return out

    def ucm_bands(self, size: tuple[int, int]) -> Iterator[np.ndarray]:
        """The rows of `ucm` at this width and height, a few hundred at a time."""
        rows, columns = _nearest(len(self.leaves), size[1]), _nearest(self.leaves.shape[1], size[0])
        rows, columns = np.pad(rows, 1, mode="edge"), np.pad(columns, 1, mode="edge")
        for top in range(0, size[1] + 1, 256):
            labels = self.leaves[rows[top : top + 257]].take(columns, 1)
            across, down = self.levels(labels[:, :-1], labels[:, 1:]), self.levels(labels[:-1], labels[1:])
            band = np.zeros((2 * len(down), 2 * size[0] + 1), np.float32)
            band[1::2, ::2], band[::2, 1::2] = across[1:], down[:, 1:-1]
            band[::2, ::2] = np.maximum(np.maximum(across[:-1], across[1:]), np.maximum(down[:, :-1], down[:, 1:]))
            yield band[: 2 * (size[1] - top) + 1]

    def ucm(self) -> np.ndarray:
        """The contour map, (2h + 1, 2w + 1): pixels lie at odd places, and contours between them."""
        return np.vstack(list(self.ucm_bands((self.leaves.shape[1], len(self.leaves)))))
