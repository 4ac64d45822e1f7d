"""From contours to nested regions, after gPb-owt-ucm (Arbeláez, Maire, Fowlkes, Malik 2011)."""

from dataclasses import dataclass

import numpy as np

from mklseg.features.filters import blur
from mklseg.grouping.eigen import smoothest
from mklseg.grouping.graphs import Borders, border_affinity, borders_of, with_loops
from mklseg.grouping.merging import merge_regions
from mklseg.grouping.trees import RegionTree, renumbered
from mklseg.support.compiled import compiled
from mklseg.support.stored import stored


@stored("pixels.hierarchy", "leaves vectors sigma spectral small speck smoothing crossing")
@dataclass(frozen=True)
class HierarchySettings:
    """The constants that turn contours into a tree. A model that works on regions stores them."""

    leaves: int = 1000
    vectors: int = 16
    sigma: float = 0.05  # the contour strength that weakens a link by a factor of e
    spectral: float = 0.2  # the eigenvectors' share in a border's strength
    small: float = 0.001  # the share of the image at which a region's borders count half
    speck: float = 5.0  # the same in the local tree, in pixels
    smoothing: float = 0.7  # σ of the blur before the watershed
    crossing: float = 0.3  # how much a contour loses where it runs across a border


USUAL_HIERARCHY = HierarchySettings()


@compiled
def _drain(relief: np.ndarray, width: int, drains: np.ndarray) -> None:
    """Point each place of a flat `relief` to its minimum. On a plateau, the earlier place counts as lower."""
    for start in range(0, len(relief), width):
        for place in range(start, start + width):
            lowest = place
            if place > start and relief[place - 1] <= relief[lowest]:
                lowest = place - 1
            if place >= width and relief[place - width] <= relief[lowest]:
                lowest = place - width
            if place + 1 < start + width and relief[place + 1] < relief[lowest]:
                lowest = place + 1
            if place + width < len(relief) and relief[place + width] < relief[lowest]:
                lowest = place + width
            drains[place] = lowest
    for place in range(len(drains)):
        minimum = drains[place]
        while drains[minimum] != minimum:
            minimum = drains[minimum]
        while drains[place] != minimum:
            following = drains[place]
            drains[place] = minimum
            place = following


def watershed(relief: np.ndarray) -> np.ndarray:
    """By steepest descent: each pixel of (height, width) gets the flat place of the minimum that it drains to."""
    drains = np.empty(relief.size, np.int32)
    _drain(relief.ravel(), relief.shape[1], drains)
    return drains.reshape(relief.shape)


def _ridge_directions(contours: np.ndarray, places: np.ndarray) -> np.ndarray:
    """The direction of the contours at these flat places, as a doubled angle's cosine and sine: (2, places)."""
    smooth = np.pad(blur(contours, 2), 1, mode="edge")
    xx = smooth[1:-1, 2:] + smooth[1:-1, :-2] - 2 * smooth[1:-1, 1:-1]
    yy = smooth[2:, 1:-1] + smooth[:-2, 1:-1] - 2 * smooth[1:-1, 1:-1]
    xy = (smooth[2:, 2:] + smooth[:-2, :-2] - smooth[2:, :-2] - smooth[:-2, 2:]) / 2
    return np.array([(xx - yy).ravel()[places], xy.ravel()[places]])


def _border_directions(borders: Borders, width: int) -> np.ndarray:
    """Each border's direction as a doubled angle, (2, borders). Its length tells how straight the border is."""
    y, x = np.mean(np.divmod(borders.pixels, width), 1)
    y = y - borders.means(y)[borders.owners]
    x = x - borders.means(x)[borders.owners]
    moments = np.array([borders.means(x * x - y * y), borders.means(2 * x * y)])
    return moments / (borders.means(x * x + y * y) + 1)


def _oriented_strengths(contours: np.ndarray, borders: Borders, crossing: float) -> np.ndarray:
    """Each border's mean contour strength, less what belongs to contours that run across it."""
    courses = _border_directions(borders, contours.shape[1])[:, borders.owners]
    ridges = _ridge_directions(contours, borders.pixels[0])
    agreement = (courses * ridges).sum(0) / (np.hypot(*ridges) + 1e-9)
    strengths = contours.ravel()[borders.pixels].max(0)
    return borders.means(strengths * (1 + crossing * np.minimum(agreement, 0)))


def local_tree(contours: np.ndarray, settings: HierarchySettings = USUAL_HIERARCHY) -> RegionTree:
    """The oriented watershed of a contour map, (height, width), merged by local evidence alone."""
    leaves = renumbered(watershed(blur(contours, settings.smoothing)))
    borders = borders_of(leaves)
    return merge_regions(leaves, borders, _oriented_strengths(contours, borders, settings.crossing), settings.speck)


@dataclass(frozen=True)
class Hierarchy:
    """A tree, the contours behind it, (height, width), and the eigenvectors on its leaves, (leaves, vectors)."""

    tree: RegionTree
    contours: np.ndarray
    vectors: np.ndarray


def hierarchy_of(contours: np.ndarray, settings: HierarchySettings = USUAL_HIERARCHY) -> Hierarchy:
    """Globalise contours, (height, width), by the eigenvectors of a graph whose links they cut, and build the tree."""
    leaves = local_tree(contours, settings).cut(settings.leaves)
    borders = borders_of(leaves)
    areas = np.bincount(leaves.ravel())
    local = _oriented_strengths(contours, borders, settings.crossing)
    links = border_affinity(borders, local / settings.sigma, len(areas))
    values, vectors = smoothest(with_loops(links, areas), settings.vectors + 1)
    embedding = vectors[:, 1:] / np.sqrt(np.maximum(values[1:], 1e-9))
    apart = np.linalg.norm(embedding[borders.pairs[:, 0]] - embedding[borders.pairs[:, 1]], axis=1)
    strengths = (1 - settings.spectral) * local + settings.spectral * apart / (apart + 0.5)
    tree = merge_regions(leaves, borders, strengths, settings.small * leaves.size)
    return Hierarchy(tree, contours, vectors)
