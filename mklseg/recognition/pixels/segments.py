"""Many segmentations of one image (Pantofaru, Schmid, Hebert 2008).

Every region is a set of the same superpixels, so its sums are one matrix product, and superpixels that share every
region form the paper's intersections.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import scipy.sparse.linalg  # noqa: F401  # now, as its BLAS can be limited only once it is loaded
from scipy import sparse

from mklseg.features.pyramid import axis_shares
from mklseg.grouping import clustering, spectral
from mklseg.grouping.eigen import smoothest
from mklseg.grouping.graphs import border_affinity, borders_of, region_means, with_loops
from mklseg.grouping.scene import Scene
from mklseg.grouping.trees import RegionTree, renumbered
from mklseg.support.lazy import cached_property
from mklseg.support.stored import stored

_CUTS = (("hierarchy", 8), ("hierarchy", 16), ("hierarchy", 32), ("hierarchy", 80))
_OTHERS = (("ncut", 21), ("ncut", 33), ("mean-shift", 0.9), ("felzenszwalb", 100))


@stored("pixels.segmenting", "superpixels segmentations globalised contour_sigma colour_sigma position_sigma reduction")
@dataclass(frozen=True)
class Segmenting:
    """How an image is divided. Each of `segmentations` is a key of `SEGMENTERS` and its parameter."""

    superpixels: int = 200
    segmentations: tuple[tuple[str, float], ...] = _CUTS + _OTHERS
    globalised: bool = True  # else the quicker local tree gives the superpixels
    contour_sigma: float = 0.07
    colour_sigma: float = 15.0
    position_sigma: float = 0.2
    reduction: int = 3  # Felzenszwalb's method sees the image this many times smaller


def cross_table(rows: np.ndarray, columns: np.ndarray, width: int) -> np.ndarray:
    """How often each pair of numbers stands at the same place in two arrays: (rows.max() + 1, width)."""
    pairs = rows.astype(np.int64) * width + columns
    return np.bincount(pairs.ravel(), minlength=(rows.max() + 1) * width).reshape(-1, width)


@dataclass(frozen=True)
class Regions:
    """The distinct regions of all segmentations.

    `members`, (regions, superpixels), is 1 where a region holds a superpixel. `holding`, (segmentations, superpixels),
    is each superpixel's region in each segmentation.
    """

    members: np.ndarray
    holding: np.ndarray


class Segments:
    """A scene's superpixels, `leaves`, (height, width), and its segmentations as a label for each of them."""

    def __init__(self, scene: Scene, settings: Segmenting) -> None:
        self.scene = scene
        self.settings = settings
        whole: RegionTree = scene.hierarchy.tree if settings.globalised else scene.local_tree
        self.tree = whole.pruned(settings.superpixels)
        self.leaves = self.tree.leaves
        self.areas = np.bincount(self.leaves.ravel())

    @cached_property
    def links(self) -> sparse.csr_array:
        """How tightly neighbouring superpixels bind, (superpixels, superpixels)."""
        contours = self.scene.hierarchy.contours if self.settings.globalised else self.scene.contours
        borders = borders_of(self.leaves)
        return border_affinity(borders, borders.along(contours) / self.settings.contour_sigma, len(self.areas))

    @cached_property
    def centres(self) -> np.ndarray:
        """x and y as shares of the longer side, (superpixels, 2)."""
        return region_means(self.leaves, self.scene.position)

    @cached_property
    def colours(self) -> np.ndarray:
        """Mean CIE Lab, (superpixels, 3)."""
        return region_means(self.leaves, self.scene.colour)

    @cached_property
    def vectors(self) -> np.ndarray:
        """As many eigenvectors as the finest normalised cut needs, (superpixels, vectors)."""
        count = max(int(parameter) for name, parameter in self.settings.segmentations if name == "ncut")
        return smoothest(with_loops(self.links, self.areas).toarray(), count)[1]

    @cached_property
    def regions(self) -> Regions:
        """The regions of every segmentation, each kept once."""
        labels = np.array([SEGMENTERS[name](self, parameter) for name, parameter in self.settings.segmentations])
        counts = labels.max(1) + 1
        members = np.vstack([np.arange(count)[:, None] == part for count, part in zip(counts, labels, strict=True)])
        hashes = members @ np.random.default_rng(0).integers(2**54, size=len(self.areas))
        _, distinct, places = np.unique(hashes, return_index=True, return_inverse=True)
        starts = np.cumsum(counts) - counts
        return Regions(members[distinct].astype(np.float32), places[labels + starts[:, None]])

    def class_areas(self, mask: np.ndarray, count: int) -> np.ndarray:
        """The pixels of each class, (superpixels, count), from a mask at the scene's size in which −1 is void."""
        return cross_table(self.leaves, mask + 1, count + 1)[:, 1:]

    def cell_areas(self, grid: tuple[int, ...]) -> np.ndarray:
        """The pixels in each cell of a grid of rows and columns over the image, (superpixels, cells)."""
        height, width = self.leaves.shape
        count = len(self.areas)
        down = axis_shares(height, grid[0])
        across = axis_shares(width, grid[1])
        # A row of `lines` marks one superpixel's pixels on one line of the image.
        rows = (self.leaves * height + np.arange(height)[:, None]).ravel()
        columns = np.tile(np.arange(width), height)
        lines = sparse.csr_array((np.ones(rows.size, np.float32), (rows, columns)), (count * height, width))
        by_line = (lines @ across.T).reshape(count, height, -1)
        return (down @ by_line).reshape(count, -1)

    def smoothed(self, values: np.ndarray, strength: float) -> np.ndarray:
        """Values, (superpixels, depth), spread across weak borders."""
        links = strength * self.leaves.size**0.5 * self.links.toarray()
        masses = self.areas.astype(float)
        return np.linalg.solve(np.diag(masses + links.sum(1)) - links, masses[:, None] * values)


def _hierarchy(segments: Segments, count: float) -> np.ndarray:
    return renumbered(segments.tree.nodes_at(int(count)))


def _ncut(segments: Segments, count: float) -> np.ndarray:
    return spectral.discretised(segments.vectors[:, : int(count)])


def _mean_shift(segments: Segments, bandwidth: float) -> np.ndarray:
    settings = segments.settings
    points = np.hstack([segments.colours / settings.colour_sigma, segments.centres / settings.position_sigma])
    return clustering.mean_shift(points, bandwidth, segments.areas)


def _felzenszwalb(segments: Segments, scale: float) -> np.ndarray:
    """Each superpixel goes to the region that holds most of it."""
    from skimage.segmentation import felzenszwalb

    factor = segments.settings.reduction
    height, width = segments.leaves.shape
    small = felzenszwalb(np.asarray(segments.scene.image.reduce(factor)), scale, sigma=0.5, min_size=30)
    regions = small.repeat(factor, 0).repeat(factor, 1)[:height, :width]
    return renumbered(cross_table(segments.leaves, regions, small.max() + 1).argmax(1))


# Each gives a label for every superpixel.
SEGMENTERS: dict[str, Callable[[Segments, float], np.ndarray]] = {
    "hierarchy": _hierarchy,
    "ncut": _ncut,
    "mean-shift": _mean_shift,
    "felzenszwalb": _felzenszwalb,
}
