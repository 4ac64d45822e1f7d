"""Many segmentations of one image, and their regions' features (Pantofaru, Schmid, Hebert 2008).

Every region is a set of the same superpixels, so its sums are one matrix product, and superpixels that share every
region form the paper's intersections.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from PIL import Image
from scipy import sparse

from mklseg.features.encoders import signed_root
from mklseg.features.extractor import Extractor
from mklseg.features.networks.descriptor import Network, run_network
from mklseg.features.picture import Picture, normalised
from mklseg.features.pyramid import Cells, axis_shares
from mklseg.grouping import clustering, spectral
from mklseg.grouping.eigen import smoothest
from mklseg.grouping.graphs import borders_of, region_means
from mklseg.grouping.hierarchy import border_affinity
from mklseg.grouping.scene import Scene
from mklseg.grouping.trees import renumbered
from mklseg.kernels.pairwise import squared_distances

_SUPERPIXELS = 200


def _tally(rows: np.ndarray, columns: np.ndarray, width: int | None = None) -> np.ndarray:
    width = width or int(columns.max()) + 1
    return np.bincount((rows.astype(np.int64) * width + columns).ravel(), minlength=(rows.max() + 1) * width).reshape(
        -1, width
    )


class Segments:
    """A scene's superpixels, and its segmentations as a label for each of them."""

    def __init__(self, scene: Scene) -> None:
        self.scene, self.tree = scene, scene.hierarchy.tree.pruned(_SUPERPIXELS)
        self.leaves, self.areas = self.tree.leaves, np.bincount(self.tree.leaves.ravel())

    @cached_property
    def links(self) -> Any:
        borders = borders_of(self.leaves)
        return border_affinity(
            borders, np.exp(-borders.along(self.scene.hierarchy.contours) / 0.07) + 1e-6, len(self.areas)
        )

    @cached_property
    def centres(self) -> np.ndarray:
        return region_means(self.leaves, self.scene.position)

    @cached_property
    def colours(self) -> np.ndarray:
        return region_means(self.leaves, self.scene.colour)

    @cached_property
    def vectors(self) -> np.ndarray:
        return smoothest(self.links.toarray() + np.diag(4.0 * self.areas), 33)[1]

    def mean_shift(self, bandwidth: float) -> np.ndarray:
        return clustering.mean_shift(np.hstack([self.colours / 15, self.centres / 0.2]), bandwidth, self.areas)

    def felzenszwalb(self, scale: float) -> np.ndarray:
        """At a third of the size; each superpixel goes to the region that holds most of it."""
        from skimage.segmentation import felzenszwalb

        small = felzenszwalb(np.asarray(self.scene.image.reduce(3)), scale, 0.5, 30)
        return renumbered(
            _tally(self.leaves, small.repeat(3, 0).repeat(3, 1)[: len(self.leaves), : self.leaves.shape[1]]).argmax(1)
        )

    @cached_property
    def regions(self) -> tuple[np.ndarray, np.ndarray]:
        """The distinct regions' members, (regions, superpixels), and each superpixel's region in each segmentation."""
        labels = [cut(self) for cut in SEGMENTATIONS.values()]
        members = np.vstack([np.arange(part.max() + 1)[:, None] == part for part in labels])
        keys = members @ np.random.default_rng(0).integers(2**54, size=len(self.areas))
        _, first, places = np.unique(keys, return_index=True, return_inverse=True)
        starts = np.cumsum([0, *(part.max() + 1 for part in labels[:-1])])
        return members[first].astype(np.float32), places[np.array(labels) + starts[:, None]]

    def class_areas(self, mask: np.ndarray, count: int) -> np.ndarray:
        """Each superpixel's pixels of each class, from a mask at the scene's size in which −1 is void."""
        return _tally(self.leaves, mask + 1, count + 1)[:, 1:]

    def shares(self, grid: tuple[int, ...]) -> np.ndarray:
        """How much of each superpixel lies in each cell of a grid over the image."""
        down, across = (axis_shares(length, cells).T for length, cells in zip(self.leaves.shape, grid, strict=True))
        rows = self.leaves * len(down) + np.arange(len(down))[:, None]
        columns = np.broadcast_to(np.arange(len(across)), rows.shape)
        lines = sparse.csr_array(
            (np.ones(rows.size, np.float32), (rows.ravel(), columns.ravel())),
            (len(self.areas) * len(down), len(across)),
        )
        return (down.T @ (lines @ across).reshape(len(self.areas), len(down), -1)).reshape(len(self.areas), -1)

    def smoothed(self, values: np.ndarray, strength: float) -> np.ndarray:
        """Rows for the superpixels, spread across weak borders."""
        links, masses = strength * self.leaves.size**0.5 * self.links.toarray(), self.areas.astype(float)
        return np.linalg.solve(np.diag(masses + links.sum(1)) - links, masses[:, None] * values)


def _cut(count: int) -> Callable[[Segments], np.ndarray]:
    return lambda segments: renumbered(segments.tree.nodes_at(count))


SEGMENTATIONS: dict[str, Callable[[Segments], np.ndarray]] = {
    **{f"hierarchy-{count}": _cut(count) for count in (8, 16, 32, 80)},
    "ncut-21": lambda segments: spectral.discretised(segments.vectors[:, :21]),
    "ncut-33": lambda segments: spectral.discretised(segments.vectors),
    "mean-shift": lambda segments: segments.mean_shift(0.9),
    "felzenszwalb": lambda segments: segments.felzenszwalb(100),
}


def _sums(
    segments: Segments, extractor: Extractor, picture: Picture
) -> tuple[dict[str, np.ndarray], dict[str, np.ndarray]]:
    """Each local channel's sums over the superpixels, and the vector of each channel of the whole image."""
    local, whole, layers, (height, width) = {}, {}, {}, segments.leaves.shape
    for name, recipe in extractor.recipes.items():
        descriptor, encoder = recipe.descriptor, recipe.encoder
        if encoder:
            points, vocabulary = descriptor.points(picture), extractor.vocabularies[name]
            values, (x, y) = vocabulary.project(points), (points.positions * (width, height)).astype(int).T
            cells = Cells(
                len(segments.areas), segments.leaves[y, x, None].astype(np.uint32), np.ones((len(x), 1), np.float32)
            )
            local[name] = encoder.sums(values, encoder.codes(values, vocabulary), cells, vocabulary).reshape(
                cells.count, -1
            )
        elif isinstance(descriptor, Network):
            if (run := (descriptor.model, descriptor.side)) not in layers:
                layers[run] = run_network(*run, [picture])
            if descriptor.output == "token":
                whole[name] = descriptor.pool(layers[run])[0]
            elif all(
                replace(descriptor, grid=1) != replace(extractor.recipes[other].descriptor, grid=1)
                for other in local
                if not extractor.recipes[other].encoder
            ):
                patches = normalised(descriptor.chosen(layers[run]).patches[0])
                local[name] = segments.shares(patches.shape[:2]) @ patches.reshape(-1, patches.shape[2])
        else:
            whole[name] = descriptor.describe(picture)
    return local, whole


def _rooted(values: np.ndarray) -> np.ndarray:
    return normalised(signed_root(values)).astype(np.float16)


@dataclass(frozen=True)
class Described:
    """Features by channel: a row for each region, and one vector for the image."""

    regions: Mapping[str, np.ndarray]
    image: Mapping[str, np.ndarray]


def described(segments: Segments, extractor: Extractor, image: Image.Image) -> Described:
    """Each region by what is in it, by where it lies, and by what is around it."""
    local, whole = _sums(segments, extractor, Picture(image, extractor.sizing.size, extractor.sizing.enlarge))
    members, near = segments.regions[0], np.exp(-squared_distances(segments.centres, segments.centres) / (2 * 0.12**2))
    around = (normalised(members * segments.areas, 1) @ near).astype(np.float32) * (1 - 0.7 * members)
    places = members @ segments.shares((6, 4)) / (members @ segments.areas)[:, None]
    regions = {name: _rooted((members + 1e-3 * around) @ sums) for name, sums in local.items()}
    regions |= {
        f"{name} around": _rooted(around @ sums) for name, sums in local.items() if sums.min() >= 0 or len(local) < 3
    }
    layout = np.column_stack([np.sqrt(places), 0.15 * np.log(members @ segments.areas / segments.leaves.size)])
    colours = normalised(members * segments.areas, 1) @ segments.colours
    regions |= {"layout": layout.astype(np.float16), "mean colour": (colours / (40, 20, 20)).astype(np.float16)}
    return Described(
        regions, {name: _rooted(v) for name, v in (whole | {n: s.sum(0) for n, s in local.items()}).items()}
    )
