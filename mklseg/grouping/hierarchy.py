"""From contours to nested regions, after gPb-owt-ucm (Arbeláez, Maire, Fowlkes, Malik 2011)."""

import heapq
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from mklseg.features.filters import blur
from mklseg.grouping.eigen import smoothest
from mklseg.grouping.graphs import Borders, borders_of
from mklseg.grouping.trees import RegionTree, renumbered
from mklseg.support.compiled import compiled

_LEAVES = 1000
_VECTORS = 16
_SIGMA = 0.05  # the contour strength that weakens a link by a factor of e
_SPECTRAL = 0.2  # the eigenvectors' share in a border's strength
_SMALL = 0.001  # the share of the image at which a region's borders count half


@compiled
def basins(relief: np.ndarray) -> np.ndarray:
    """The watershed by steepest descent: each pixel gets the flat place of the minimum that it drains to."""
    height, width = relief.shape
    drains = np.empty(height * width, np.int32)
    for y in range(height):
        for x in range(width):
            low, place = relief[y, x], y * width + x
            for v, u in ((y - 1, x), (y, x - 1), (y, x + 1), (y + 1, x)):
                if 0 <= v < height and 0 <= u < width and (relief[v, u], v * width + u) < (low, place):
                    low, place = relief[v, u], v * width + u
            drains[y * width + x] = place
    for start in range(len(drains)):
        end = drains[start]
        while drains[end] != end:
            end = drains[end]
        here = np.int32(start)
        while drains[here] != end:
            drains[here], here = end, drains[here]
    return drains.reshape(height, width)


@compiled
def _merge_weakest(
    pairs: np.ndarray, strengths: np.ndarray, lengths: np.ndarray, areas: np.ndarray, small: float
) -> tuple[np.ndarray, np.ndarray]:
    count = len(areas)
    ends, totals, lengths, areas = pairs.copy(), strengths * lengths, lengths.copy(), areas.copy()
    around = [[np.int64(0) for _ in range(0)] for _ in range(count)]
    for border in range(len(pairs)):
        around[pairs[border, 0]].append(border)
        around[pairs[border, 1]].append(border)

    def key(border: int) -> float:
        least = min(areas[ends[border, 0]], areas[ends[border, 1]])
        return totals[border] / lengths[border] * least / (least + small)

    queue = [(key(border), border) for border in range(len(pairs))]
    heapq.heapify(queue)
    nodes, seen = np.arange(count), np.full(count, -1)
    merges, heights, done = np.empty((count - 1, 2), np.int64), np.empty(count - 1), 0
    while done < count - 1:
        height, border = heapq.heappop(queue)
        if lengths[border] == 0:
            continue
        if key(border) > height:  # a region has grown since; keys that fall are queued at once
            heapq.heappush(queue, (key(border), border))
            continue
        kept, gone = ends[border, 0], ends[border, 1]
        merges[done, 0], merges[done, 1], heights[done] = nodes[kept], nodes[gone], height
        nodes[kept], lengths[border], done = count + done, 0, done + 1
        areas[kept] += areas[gone]
        joined = [np.int64(0) for _ in range(0)]
        for link in around[kept] + around[gone]:
            if lengths[link] > 0:
                other = ends[link, 1] if ends[link, 0] in (kept, gone) else ends[link, 0]
                ends[link, 0], ends[link, 1], twin = kept, other, seen[other]
                if twin < 0:
                    seen[other] = link
                    joined.append(link)
                else:
                    totals[twin], lengths[twin], lengths[link] = (
                        totals[twin] + totals[link],
                        lengths[twin] + lengths[link],
                        0,
                    )
                    heapq.heappush(queue, (key(twin), twin))
        for link in joined:
            seen[ends[link, 1]] = -1
        around[kept] = joined
    return merges, heights


def merged(leaves: np.ndarray, borders: Borders, strengths: np.ndarray, small: float = 0.0) -> RegionTree:
    """Merge again and again across the border of least mean strength. Around `small` pixels, a region's count half."""
    areas = np.bincount(leaves.ravel()).astype(float)
    merges, heights = _merge_weakest(borders.pairs, strengths, borders.lengths, areas, small)
    return RegionTree(leaves, merges, np.clip(np.maximum.accumulate(heights), 0, 1).astype(np.float32))


def _oriented(contours: np.ndarray, borders: Borders) -> np.ndarray:
    """Each border's mean contour strength, less what belongs to contours that run across it."""
    width, smooth = contours.shape[1], np.pad(blur(contours, 2), 1, mode="edge")
    xx = smooth[1:-1, 2:] + smooth[1:-1, :-2] - 2 * smooth[1:-1, 1:-1]
    yy = smooth[2:, 1:-1] + smooth[:-2, 1:-1] - 2 * smooth[1:-1, 1:-1]
    xy = (smooth[2:, 2:] + smooth[:-2, :-2] - smooth[2:, :-2] - smooth[:-2, 2:]) / 2
    y, x = np.mean(np.divmod(borders.pixels, width), 1)
    y, x = (place - borders.means(place)[borders.owners] for place in (y, x))
    # Both directions are kept as doubled angles. A border's length tells how straight it is.
    course = np.array([borders.means(x * x - y * y), borders.means(2 * x * y)]) / (borders.means(x * x + y * y) + 1)
    ridge = np.array([(xx - yy).ravel()[borders.pixels[0]], xy.ravel()[borders.pixels[0]]])
    agreement = (course[:, borders.owners] * ridge).sum(0) / (np.hypot(*ridge) + 1e-9)
    return borders.means(contours.ravel()[borders.pixels].max(0) * (1 + 0.3 * np.minimum(agreement, 0)))


def local_tree(contours: np.ndarray) -> RegionTree:
    """The oriented watershed of a contour map, merged by local evidence alone."""
    leaves = renumbered(basins(blur(contours, 0.7)))
    borders = borders_of(leaves)
    return merged(leaves, borders, _oriented(contours, borders), 5.0)


def border_affinity(borders: Borders, bonds: np.ndarray, count: int) -> sparse.csr_array:
    """The graph of regions that stands for a graph of pixels, whose links across each border have these weights."""
    half = sparse.coo_array((bonds * borders.lengths, borders.pairs.T), (count, count))
    return sparse.csr_array(half + half.T)


@dataclass(frozen=True)
class Hierarchy:
    """`vectors` holds the eigenvectors on the tree's leaves."""

    tree: RegionTree
    contours: np.ndarray
    vectors: np.ndarray


def hierarchy_of(contours: np.ndarray) -> Hierarchy:
    """Globalise the contours by the eigenvectors of a graph whose links they cut, and build the tree."""
    leaves = local_tree(contours).cut(_LEAVES)
    borders, areas = borders_of(leaves), np.bincount(leaves.ravel())
    local = _oriented(contours, borders)
    links = border_affinity(borders, np.exp(-local / _SIGMA) + 1e-6, len(areas))
    values, vectors = smoothest(links + sparse.diags_array(4.0 * areas), _VECTORS + 1)
    scaled = vectors[:, 1:] / np.sqrt(np.maximum(values[1:], 1e-9))
    apart = np.linalg.norm(scaled[borders.pairs[:, 0]] - scaled[borders.pairs[:, 1]], axis=1)
    strengths = (1 - _SPECTRAL) * local + _SPECTRAL * apart / (apart + 0.5)
    return Hierarchy(merged(leaves, borders, strengths, _SMALL * leaves.size), contours, vectors)
