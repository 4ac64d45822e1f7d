"""Builds a tree of regions by merging, again and again, across the border of least mean strength."""

import numpy as np

from mklseg.grouping.graphs import Borders
from mklseg.grouping.trees import RegionTree
from mklseg.support.compiled import compiled, subroutine


@subroutine
def _queue(keys: np.ndarray, winners: np.ndarray, border: int, key: float) -> None:
    """Give a border a new key in a knockout tournament, whose match m is between the `winners` of 2m and 2m + 1.

    The least key wins, and among equals the lower number.
    """
    keys[border] = key
    match = (len(keys) + border) // 2
    while match:
        one = winners[2 * match]
        other = winners[2 * match + 1]
        winners[match] = other if keys[other] < keys[one] else one
        match //= 2


@compiled
def _merge_weakest(
    ends: np.ndarray,
    totals: np.ndarray,
    lengths: np.ndarray,
    areas: np.ndarray,
    small: float,
    keys: np.ndarray,
    winners: np.ndarray,
    regions: np.ndarray,
    following: np.ndarray,
    merges: np.ndarray,
    heights: np.ndarray,
) -> None:
    """Fill in the `merges` and their `heights`. All arrays are overwritten.

    Border b has the sides 2b and 2b + 1, in the regions `ends[b]`; once it is gone, its length is 0. Its key is
    never above its strength. The rows of `regions` hold each one's node; its first side, from which `following`
    chains the others; and the last merge that it was a neighbour of, with the border between them. −1 is none.
    """
    nodes = regions[0]
    first_side = regions[1]
    met_at = regions[2]
    border_with = regions[3]
    done = 0
    while done < len(merges):
        border = winners[1]
        kept = ends[border, 0]
        gone = ends[border, 1]
        smaller = areas[kept] if areas[kept] < areas[gone] else areas[gone]
        strength = totals[border] / lengths[border] * smaller / (smaller + small) if lengths[border] else np.inf
        if strength > keys[border]:  # a region has grown since, or the border has changed
            _queue(keys, winners, border, strength)
            continue
        merges[done, 0] = nodes[kept]
        merges[done, 1] = nodes[gone]
        heights[done] = strength
        nodes[kept] = len(nodes) + done
        areas[kept] += areas[gone]
        lengths[border] = 0
        done += 1

        # Chain the sides of both regions anew, and join the borders that lead to one neighbour.
        last = -1
        for region in (kept, gone):
            side = first_side[region]
            while side >= 0:
                link = side // 2
                if lengths[link]:
                    neighbour = ends[link, 1] if ends[link, 0] == region else ends[link, 0]
                    if met_at[neighbour] == done:
                        twin = border_with[neighbour]
                        totals[twin] += totals[link]
                        lengths[twin] += lengths[link]
                        lengths[link] = 0
                        _queue(keys, winners, twin, -np.inf)
                    else:
                        met_at[neighbour] = done
                        border_with[neighbour] = link
                        ends[link, 0] = kept
                        ends[link, 1] = neighbour
                        if last < 0:
                            first_side[kept] = side
                        else:
                            following[last] = side
                        last = side
                side = following[side]
        following[last] = -1


def _chains(pairs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each region's first side, and the side that follows each side in its region, or −1."""
    owners = pairs.ravel()
    sides = np.argsort(owners, kind="stable")
    ends = np.cumsum(np.bincount(owners))
    following = np.empty_like(sides)
    following[sides[:-1]] = sides[1:]
    following[sides[ends - 1]] = -1
    return sides[np.append(0, ends[:-1])], following


def _tournament(count: int) -> tuple[np.ndarray, np.ndarray]:
    """The keys and winners of `_queue`, for `count` borders whose strengths are yet to be found."""
    size = 2 ** (count - 1).bit_length()
    keys = np.where(np.arange(size) < count, -np.inf, np.inf)
    rounds = [np.arange(0, size, size >> level) for level in range(size.bit_length())]
    return keys, np.concatenate([[0], *rounds])


def merge_regions(leaves: np.ndarray, borders: Borders, strengths: np.ndarray, small: float = 0.0) -> RegionTree:
    """The tree over `leaves`, (height, width), whose borders have these strengths, (borders,).

    The borders of a region of `small` pixels count half, so that specks merge early.
    """
    areas = np.bincount(leaves.ravel()).astype(float)
    count = len(areas)
    merges = np.empty((count - 1, 2), np.int64)
    heights = np.empty(count - 1)
    if count > 1:
        ends = borders.pairs.copy()
        lengths = borders.lengths.copy()
        first_sides, following = _chains(ends)
        regions = np.array([np.arange(count), first_sides, np.full(count, -1), np.full(count, -1)])
        keys, winners = _tournament(len(ends))
        totals = strengths * lengths
        _merge_weakest(ends, totals, lengths, areas, float(small), keys, winners, regions, following, merges, heights)
    rising = np.maximum.accumulate(heights)
    return RegionTree(leaves, merges, np.clip(rising, 0, 1).astype(np.float32))
