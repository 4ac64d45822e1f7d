"""Trees of nested regions, their cuts, and their ultrametric contour maps (Arbeláez 2006)."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from mklseg.support.compiled import compiled
from mklseg.support.lazy import cached_property
from mklseg.support.threads import imap

_BAND = 2**17  # pixels whose contour map one thread draws at a time


def renumbered(labels: np.ndarray) -> np.ndarray:
    """Labels of at least 0, in any shape, numbered from 0 without gaps and in their order."""
    used = np.bincount(labels.ravel()) > 0
    numbers = np.cumsum(used, dtype=np.int32) - 1
    return numbers[labels]


def nearest_pixels(length: int, wanted: int) -> np.ndarray:
    """For an axis that is resized from `length` to `wanted` pixels, the old pixel under each new one's centre."""
    return (2 * np.arange(wanted) + 1) * length // (2 * wanted)


def resized(labels: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """A map of labels, (height, width), at another width and height. At its own, it is returned as it is."""
    if size == labels.shape[1::-1]:
        return labels
    columns = nearest_pixels(labels.shape[1], size[0])
    rows = nearest_pixels(labels.shape[0], size[1])
    return labels.take(columns, 1).take(rows, 0)


@compiled
def _hand_down(merges: np.ndarray, count: int, roots: np.ndarray) -> None:
    """Give every node its highest ancestor under these `merges` of `count` leaves."""
    for merge in range(len(merges) - 1, -1, -1):
        roots[merges[merge, 0]] = roots[count + merge]
        roots[merges[merge, 1]] = roots[count + merge]


@compiled
def _sum_up(merges: np.ndarray, values: np.ndarray) -> None:
    count = len(merges) + 1
    for merge in range(len(merges)):
        first, second = merges[merge]
        for k in range(values.shape[1]):
            values[count + merge, k] = values[first, k] + values[second, k]


@compiled
def _common_ancestors(parents: np.ndarray, first: np.ndarray, second: np.ndarray) -> None:
    """Replace each pair's `first` node by the lowest common ancestor. A parent's number is above its children's."""
    for pair in range(len(first)):
        one = first[pair]
        other = second[pair]
        while one != other:
            if one < other:
                one = parents[one]
            else:
                other = parents[other]
        first[pair] = one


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
        """Each node's parent, (2n − 1,); the root is its own."""
        root = 2 * self.count - 2
        parents = np.full(root + 1, root)
        parents[self.merges] = self.count + np.arange(self.count - 1)[:, None]
        return parents

    def count_at(self, threshold: float) -> int:
        """How many regions remain once all contours up to this strength are gone."""
        return self.count - int(np.searchsorted(self.heights, threshold, side="right"))

    def nodes_at(self, regions: int) -> np.ndarray:
        """Each leaf's node, (n,), in the cut with this many regions, or with all that there are."""
        done = max(self.count - regions, 0)
        roots = np.arange(self.count + done)
        _hand_down(np.array(self.merges[:done], np.int64), self.count, roots)
        return roots[: self.count]

    def cut(self, regions: int) -> np.ndarray:
        """The segmentation with this many regions, numbered from 0, in the shape of `leaves`."""
        return renumbered(self.nodes_at(regions))[self.leaves]

    def pruned(self, regions: int) -> "RegionTree":
        """The top of the tree, whose leaves are the cut with this many regions."""
        done = max(self.count - regions, 0)
        nodes = self.nodes_at(regions)
        kept = np.append(np.unique(nodes), self.count + np.arange(done, self.count - 1))
        numbers = np.searchsorted(kept, np.arange(2 * self.count - 1))
        leaves = numbers[nodes].astype(np.int32)[self.leaves]
        return RegionTree(leaves, numbers[self.merges[done:]], self.heights[done:])

    def totals(self, values: np.ndarray) -> np.ndarray:
        """Sum the leaves' values, (n, depth), for every node: (2n − 1, depth)."""
        totals = np.vstack([values, np.empty((len(self.merges), values.shape[1]), values.dtype)])
        _sum_up(self.merges, totals)
        return totals

    def levels(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """The height at which each pair of leaves joins. The three arrays have one shape."""
        heights = np.append(np.zeros(self.count), self.heights)
        apart = first != second
        ancestors = first[apart].astype(np.int64)
        _common_ancestors(self.parents, ancestors, second[apart].astype(np.int64))
        levels = np.zeros(first.shape, np.float32)
        levels[apart] = heights[ancestors]
        return levels

    def ucm_bands(self, size: tuple[int, int]) -> Iterator[np.ndarray]:
        """The rows of `ucm` at this width and height, a band at a time."""
        width, height = size
        rows = np.pad(nearest_pixels(self.leaves.shape[0], height), 1, mode="edge")
        columns = np.pad(nearest_pixels(self.leaves.shape[1], width), 1, mode="edge")
        step = max(_BAND // width, 1)

        def band_from(top: int) -> np.ndarray:
            labels = self.leaves[rows[top : top + step + 1]].take(columns, 1)
            across = self.levels(labels[:, :-1], labels[:, 1:])
            down = self.levels(labels[:-1], labels[1:])
            band = np.zeros((2 * len(down), 2 * width + 1), np.float32)
            band[1::2, ::2] = across[1:]
            band[::2, 1::2] = down[:, 1:-1]
            # A corner takes the strongest of the four cracks that meet in it.
            band[::2, ::2] = np.maximum(np.maximum(across[:-1], across[1:]), np.maximum(down[:, :-1], down[:, 1:]))
            return band[: 2 * (height - top) + 1]

        return imap(band_from, range(0, height + 1, step))

    def ucm(self) -> np.ndarray:
        """The contour map, (2h + 1, 2w + 1): pixels lie at odd places, and contours between them."""
        height, width = self.leaves.shape
        return np.vstack(list(self.ucm_bands((width, height))))
