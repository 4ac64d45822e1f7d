"""An image as a bag of the nodes of its region tree, each described on a grid (Gu, Lim, Arbeláez, Malik 2009).

Descriptors are roots of histograms, so that their squared distance, Hellinger's, is a matrix product. It lies between
half of χ² and χ².
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from mklseg.features import mirror
from mklseg.features.picture import normalised
from mklseg.grouping.scene import Scene
from mklseg.grouping.trees import RegionTree
from mklseg.recognition.regions.cues import CUES, CueSettings
from mklseg.support.compiled import subroutine, vectorised
from mklseg.support.stored import stored


@stored("detection.bag", "boxes descriptors")
@dataclass(frozen=True)
class Bag:
    """Each region's box, (regions, 4), and its descriptor of length 1, (regions, width). The root comes first."""

    boxes: np.ndarray
    descriptors: np.ndarray

    def take(self, rows: np.ndarray) -> "Bag":
        """The bag of these regions."""
        return Bag(self.boxes[rows], self.descriptors[rows])


@stored("detection.bag-settings", "grid most_of_parent least_of_image cues")
@dataclass(frozen=True)
class BagSettings:
    """Which nodes become regions, and how they are described."""

    grid: int = 4  # cells along each side of a region's box
    most_of_parent: float = 0.93  # a node with more of its parent's area adds nothing new
    least_of_image: float = 5e-4
    cues: CueSettings = field(default_factory=CueSettings)

    def mirror(self, cues: Sequence[str]) -> np.ndarray:
        """The mirror of a descriptor by these cues, (width,)."""
        cells = mirror.cells(self.grid, self.grid)
        return mirror.joined(*(mirror.nested(cells, CUES[cue].mirror) for cue in cues))


@subroutine
def _place_on_grid(index: int, start: int, stop: int, grid: int) -> float:
    """Where the pixel 2·`index` lies between the centres of the `grid` cells that span `start` to `stop`."""
    return min(max((2 * index + 0.5 - start) * grid / (stop - start) - 0.5, 0.0), grid - 1.0)


@vectorised
def _add_on_grids(
    planes: np.ndarray, leaves: np.ndarray, members: np.ndarray, boxes: np.ndarray, line: np.ndarray, out: np.ndarray
) -> None:
    """`line`, (grid + 1, depth), is 0 between the rows of pixels whose sums it gathers."""
    depth = planes.shape[2]
    grid = out.shape[1] - 1
    for region in range(len(boxes)):
        x0 = boxes[region, 0]
        y0 = boxes[region, 1]
        x1 = boxes[region, 2]
        y1 = boxes[region, 3]
        for y in range((y0 + 1) // 2, (y1 + 1) // 2):
            for x in range((x0 + 1) // 2, (x1 + 1) // 2):
                if not members[region, leaves[y, x]]:
                    continue
                across = _place_on_grid(x, x0, x1, grid)
                column = int(across)
                share = np.float32(across - column)
                for k in range(depth):
                    line[column, k] += planes[y, x, k] * (1 - share)
                    line[column + 1, k] += planes[y, x, k] * share

            down = _place_on_grid(y, y0, y1, grid)
            row = int(down)
            for column in range(grid + 1):
                for k in range(depth):
                    out[region, row, column, k] += line[column, k] * np.float32(1 - down + row)
                    out[region, row + 1, column, k] += line[column, k] * np.float32(down - row)
                    line[column, k] = 0


def _on_grids(planes: np.ndarray, leaves: np.ndarray, members: np.ndarray, boxes: np.ndarray, grid: int) -> np.ndarray:
    """Each region's own pixels, shared linearly among the cells of a grid on its box: (regions, grid, grid, depth).

    `planes` and `leaves` hold every second pixel. A spare row and column take the last cells' empty shares.
    """
    out = np.zeros((len(boxes), grid + 1, grid + 1, planes.shape[2]), np.float32)
    _add_on_grids(planes, leaves, members, boxes, np.zeros(out.shape[2:], np.float32), out)
    return out[:, :grid, :grid]


def _distinct_nodes(tree: RegionTree, settings: BagSettings) -> list[int]:
    """The nodes that are neither tiny nor nearly their nearest kept ancestor, from the root down."""
    areas = tree.totals(np.bincount(tree.leaves.ravel())[:, None])[:, 0]
    least = settings.least_of_image * tree.leaves.size
    root = len(areas) - 1
    kept = []
    kept_area = np.full(len(areas), np.inf)  # of each node's nearest kept ancestor, or its own if it is kept
    for node in [root, *tree.merges[::-1].ravel()]:
        kept_area[node] = kept_area[tree.parents[node]]
        if least <= areas[node] < settings.most_of_parent * kept_area[node]:
            kept_area[node] = areas[node]
            kept.append(node)
    return kept


def _bounding_boxes(leaves: np.ndarray, members: np.ndarray) -> np.ndarray:
    """The box around each set of leaves: `members` is (sets, leaves), and the result (sets, 4)."""
    from scipy import ndimage  # the other detectors start without SciPy

    slices = ndimage.find_objects(leaves + 1)
    leaf_boxes = np.array([(x.start, y.start, x.stop, y.stop) for y, x in slices])
    sets, own_leaves = np.nonzero(members)
    firsts = np.searchsorted(sets, np.arange(len(members)))
    starts = np.minimum.reduceat(leaf_boxes[own_leaves, :2], firsts)
    stops = np.maximum.reduceat(leaf_boxes[own_leaves, 2:], firsts)
    return np.hstack([starts, stops])


def bag_of(scene: Scene, cues: Sequence[str], count: int, settings: BagSettings | None = None) -> Bag:
    """The root and up to `count` − 1 other nodes, with their boxes in pixels of the scene."""
    settings = settings or BagSettings()
    tree = scene.hierarchy.tree.pruned(2 * count)
    nodes = _distinct_nodes(tree, settings)[:count]
    members = tree.totals(np.eye(tree.count, dtype=np.float32))[nodes] > 0
    boxes = _bounding_boxes(tree.leaves, members)

    leaves = np.ascontiguousarray(tree.leaves[::2, ::2])
    parts = []
    for cue in cues:
        planes = np.ascontiguousarray(CUES[cue].planes(scene, settings.cues), np.float32)
        histograms = _on_grids(planes, leaves, members, boxes, settings.grid).reshape(len(boxes), -1)
        parts.append(normalised(np.sqrt(histograms + 1e-9)))
    return Bag(boxes.astype(float), normalised(np.hstack(parts)))
