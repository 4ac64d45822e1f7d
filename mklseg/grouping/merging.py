"""Builds a tree of regions by merging, again and again, across the border of least mean strength."""

import heapq

import numpy as np

from mklseg.grouping.graphs import Borders
from mklseg.grouping.trees import RegionTree
from mklseg.support.compiled import compiled


@compiled
def _no_borders() -> list[np.int64]:
    """An empty list whose type Numba knows."""
    return [np.int64(0) for _ in range(0)]


@compiled
def _merge_weakest(
    pairs: np.ndarray, strengths: np.ndarray, lengths: np.ndarray, areas: np.ndarray, small: float
) -> tuple[np.ndarray, np.ndarray]:
    """The merges and their heights. A border that is gone has the length 0."""
    count = len(areas)
    ends = pairs.copy()
    totals = strengths * lengths
    lengths = lengths.copy()
    areas = areas.copy()
    around = [_no_borders() for _ in range(count)]
    for border in range(len(pairs)):
        around[pairs[border, 0]].append(border)
        around[pairs[border, 1]].append(border)

    def strength(border: int) -> float:
        smaller = min(areas[ends[border, 0]], areas[ends[border, 1]])
        return totals[border] / lengths[border] * smaller / (smaller + small)

    queue = [(strength(border), border) for border in range(len(pairs))]
    heapq.heapify(queue)
    nodes = np.arange(count)
    border_with = np.full(count, -1)  # the merged region's border with each neighbour
    merges = np.empty((count - 1, 2), np.int64)
    heights = np.empty(count - 1)
    done = 0
    while done < count - 1:
        height, border = heapq.heappop(queue)
        if lengths[border] == 0:
            continue
        if strength(border) > height:  # a region has grown since; strengths that fall are queued at once
            heapq.heappush(queue, (strength(border), border))
            continue
        kept, gone = ends[border]
        merges[done, 0] = nodes[kept]
        merges[done, 1] = nodes[gone]
        heights[done] = height
        nodes[kept] = count + done
        areas[kept] += areas[gone]
        lengths[border] = 0
        done += 1

        outline = _no_borders()
        for link in around[kept] + around[gone]:
            if lengths[link] == 0:
                continue
            neighbour = ends[link, 1] if ends[link, 0] in (kept, gone) else ends[link, 0]
            ends[link, 0] = kept
            ends[link, 1] = neighbour
            twin = border_with[neighbour]
            if twin < 0:
                border_with[neighbour] = link
                outline.append(link)
            else:
                totals[twin] += totals[link]
                lengths[twin] += lengths[link]
                lengths[link] = 0
                heapq.heappush(queue, (strength(twin), twin))
        for link in outline:
            border_with[ends[link, 1]] = -1
        around[kept] = outline
    return merges, heights


def merge_regions(leaves: np.ndarray, borders: Borders, strengths: np.ndarray, small: float = 0.0) -> RegionTree:
    """The tree over `leaves`, (height, width), whose borders have these strengths, (borders,).

    The borders of a region of `small` pixels count half, so that specks merge early.
    """
    areas = np.bincount(leaves.ravel()).astype(float)
    merges, heights = _merge_weakest(borders.pairs, strengths, borders.lengths, areas, small)
    rising = np.maximum.accumulate(heights)
    return RegionTree(leaves, merges, np.clip(rising, 0, 1).astype(np.float32))
