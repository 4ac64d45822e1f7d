"""An image as a bag of the nodes of its region tree, each described on a 4×4 grid (Gu, Lim, Arbeláez, Malik 2009).

Descriptors are roots of histograms, so that their squared distance, Hellinger's, is a matrix product. It lies between
half of χ² and χ².
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from mklseg.features import mirror
from mklseg.features.filters import blur, orientation_planes
from mklseg.features.picture import normalised, unit
from mklseg.grouping.scene import Scene
from mklseg.grouping.trees import RegionTree
from mklseg.support.compiled import vectorised
from mklseg.support.stored import stored

GRID = 4


def _contour(scene: Scene) -> np.ndarray:
    """The contours' strength, in eight directions."""
    contours = np.pad(scene.hierarchy.contours, 2, mode="edge")
    around = ndimage.uniform_filter(orientation_planes(blur(contours, 1), 8, 2)[2:-2, 2:-2], (5, 5, 1))[::2, ::2]
    return normalised(np.maximum(around, 0), 1) * scene.hierarchy.contours[::2, ::2, None] ** 1.5


def _edge(scene: Scene) -> np.ndarray:
    return orientation_planes(blur(np.pad(unit(scene.image.convert("L")), 1, mode="edge"), 1), 8, 2)[1:-1:2, 1:-1:2]


def _soft_bins(values: np.ndarray, centres: Sequence[float]) -> np.ndarray:
    return np.stack([np.interp(values, centres, row) for row in np.eye(len(centres))], -1, dtype=np.float32)


def _colour(scene: Scene) -> np.ndarray:
    lightness, a, b = np.moveaxis(scene.colour[::2, ::2], 2, 0)
    return np.dstack([_soft_bins(lightness, (10, 37, 63, 90)), *(_soft_bins(c, (-25, -6, 6, 30)) for c in (a, b))])


def _texture(scene: Scene) -> np.ndarray:
    """Fixed textons: the strongest of eight filters, at low or high contrast."""
    energy = scene.texture[::2, ::2]
    return (
        np.eye(8, dtype=np.float32)[energy.argmax(2)][..., None] * _soft_bins(energy.max(2), (0.04, 0.16))[..., None, :]
    ).reshape(*energy.shape[:2], 16)


# Each cue's planes at every second pixel, and their mirror.
CUES: dict[str, tuple[Callable[[Scene], np.ndarray], np.ndarray]] = {
    "contour": (_contour, mirror.angles(8, 180)),
    "edge": (_edge, mirror.angles(8, 180)),
    "colour": (_colour, mirror.identity(12)),
    "texture": (_texture, mirror.nested(mirror.nested(mirror.identity(2), mirror.angles(4, 180)), mirror.identity(2))),
}


def cue_mirror(cues: Sequence[str]) -> np.ndarray:
    return mirror.joined(*(mirror.nested(mirror.cells(GRID, GRID), CUES[cue][1]) for cue in cues))


@vectorised
def _on_grids(planes: np.ndarray, leaves: np.ndarray, members: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    """Each region's own pixels, shared linearly among the cells of a grid on its box."""
    out, line = (
        np.zeros((len(boxes), GRID + 1, GRID + 1, planes.shape[2]), np.float32),
        np.empty((GRID + 1, planes.shape[2]), np.float32),
    )
    for r in range(len(boxes)):
        x0, y0, x1, y1 = boxes[r, 0], boxes[r, 1], boxes[r, 2], boxes[r, 3]
        for y in range((y0 + 1) // 2, (y1 + 1) // 2):
            line[:] = 0
            for x in range((x0 + 1) // 2, (x1 + 1) // 2):
                if members[r, leaves[y, x]]:
                    place = min(max((2 * x + 0.5 - x0) * GRID / (x1 - x0) - 0.5, 0), GRID - 1)
                    column, share = int(place), np.float32(place - int(place))
                    for k in range(planes.shape[2]):
                        line[column, k] += planes[y, x, k] * (1 - share)
                        line[column + 1, k] += planes[y, x, k] * share
            place = min(max((2 * y + 0.5 - y0) * GRID / (y1 - y0) - 0.5, 0), GRID - 1)
            out[r, int(place)] += line * np.float32(1 - place + int(place))
            out[r, int(place) + 1] += line * np.float32(place - int(place))
    return out[:, :GRID, :GRID]


@stored("detection.bag", "boxes descriptors")
@dataclass(frozen=True)
class Bag:
    """Each region's box, in pixels of the scene, and its descriptor of length 1. The root comes first."""

    boxes: np.ndarray
    descriptors: np.ndarray


def _nodes(tree: RegionTree) -> tuple[np.ndarray, np.ndarray]:
    members = tree.totals(np.eye(tree.count, dtype=np.float32))[::-1] > 0
    own = np.array([(x.start, y.start, -x.stop, -y.stop) for y, x in ndimage.find_objects(tree.leaves + 1)])
    return members, np.abs(np.where(members[..., None], own, 2**30).min(1))


def bag_of(scene: Scene, cues: Sequence[str], count: int) -> Bag:
    """The root and up to `count` − 1 other nodes. A node that is nearly its parent, or tiny, gives way to others."""
    tree = scene.hierarchy.tree.pruned(2 * count)
    (members, boxes), areas = _nodes(tree), tree.totals(np.bincount(tree.leaves.ravel())[:, None])[:, 0]
    kept, above = [], np.full(len(areas), np.inf)  # the area of the nearest ancestor that is kept
    for node in np.append(len(areas) - 1, tree.merges[::-1].ravel()):
        above[node] = above[tree.parents[node]]
        if areas[node] < 0.93 * above[node] and areas[node] >= 5e-4 * tree.leaves.size:
            above[node] = areas[node]
            kept.append(len(areas) - 1 - node)
    members, boxes, leaves = members[kept[:count]], boxes[kept[:count]], np.ascontiguousarray(tree.leaves[::2, ::2])
    grids = (_on_grids(np.ascontiguousarray(CUES[cue][0](scene), np.float32), leaves, members, boxes) for cue in cues)
    return Bag(
        boxes.astype(float),
        normalised(np.hstack([normalised(np.sqrt(g.reshape(len(boxes), -1) + 1e-9)) for g in grids])),
    )
