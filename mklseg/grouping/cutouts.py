"""Cuts an object out of an image, given its box or clicks on it, with no training.

The graph cut alternates with colour models as GrabCut does (Rother, Kolmogorov, Blake 2004), but it cuts between
superpixels along learned contours, and starts from how hard each is to reach from outside the box.
"""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
from PIL import Image
from scipy import ndimage, sparse
from scipy.sparse.csgraph import dijkstra

from mklseg.grouping.contours import Weights, scaled_size
from mklseg.grouping.enlarging import enlarged
from mklseg.grouping.graph_cut import graph_cut
from mklseg.grouping.graphs import borders_of, region_means
from mklseg.grouping.scene import Scene
from mklseg.grouping.trees import RegionTree, resized
from mklseg.support.boxes import centres, sizes, with_margin
from mklseg.support.lazy import cached_property

_MARGIN = 0.2  # of the box, on each side
_SIDES = (96, 256)  # the least and the most that a crop's side is worked at
_ROUNDS = 3
_BINS = 16  # of each of Lab's axes
_LAB_STEPS = np.array([100 / _BINS, 6, 6])
_COLOUR = 1.5  # the weights of the cues in a superpixel's log odds
_BARRIER = 1.0
_DISTANCE = 1.0
_CENTRE = 1.0
_BIAS = -0.8
_BOND = 30.0  # the cost of cutting across no contour, for each pixel of a crop of 256²
_CONTOUR_SIGMA = 0.1
_TOUCH = 0.1  # an object comes this near to each side of its box
_LARGEST_CLICKED = 0.7  # share of the image


def _no_points() -> np.ndarray:
    return np.empty((0, 2))


@dataclass(frozen=True)
class Prompt:
    """One object's `box`, as x0, y0, x1, y1, or else points `inside` it. Points are x and y, (n, 2)."""

    box: np.ndarray | None = None
    inside: np.ndarray = field(default_factory=_no_points)
    outside: np.ndarray = field(default_factory=_no_points)


@dataclass(frozen=True)
class Cutout:
    """An object's `mask` in the `window` of rows and columns of its image."""

    window: tuple[slice, slice]
    mask: np.ndarray


def _leaves_at(leaves: np.ndarray, points: np.ndarray) -> np.ndarray:
    """The leaves under those of the points that lie on the map."""
    x, y = np.floor(points).astype(int).T
    on_map = (x >= 0) & (x < leaves.shape[1]) & (y >= 0) & (y < leaves.shape[0])
    return leaves[y[on_map], x[on_map]]


class _Crop:
    """The superpixels in and around a box, and what is known of them. The prompt is in the scene's pixels."""

    def __init__(self, scene: Scene, prompt: Prompt) -> None:
        assert prompt.box is not None
        self.scene = scene
        self.tree = scene.hierarchy.tree
        self.leaves = self.tree.leaves
        self.areas = np.bincount(self.leaves.ravel())
        self.borders = borders_of(self.leaves)
        self.strengths = self.borders.along(scene.hierarchy.contours)
        self.inside = _leaves_at(self.leaves, prompt.inside)
        self.outside = _leaves_at(self.leaves, prompt.outside)
        pixels = np.dstack(np.meshgrid(*(np.arange(length) + 0.5 for length in scene.image.size)))
        offsets = (pixels - centres(prompt.box)) / (sizes(prompt.box) / 2)
        self.offsets = region_means(self.leaves, offsets)  # from −1 to 1 across the box
        self.boxed = region_means(self.leaves, (np.abs(offsets).max(2) <= 1).astype(float))[:, 0]
        # Where the box leaves no ground, its corners stand in for it.
        corners = np.abs(self.offsets).prod(1)
        self.ground = self.boxed < 0.5
        if self.areas[self.ground].sum() < 0.03 * self.leaves.size:
            self.ground |= corners >= np.quantile(corners, 0.95)
        self.ground[self.outside] = True
        self.ground[self.inside] = False

    def _relative(self, values: np.ndarray) -> np.ndarray:
        """Values as shares of a high one among the pixels in the box."""
        weights = self.areas * ~self.ground + 1e-9
        return values / (np.quantile(values, 0.8, weights=weights, method="inverted_cdf") + 1e-6)

    @cached_property
    def barriers(self) -> np.ndarray:
        """The height at which each superpixel first merges with ground, relative to a high one."""
        tree = self.tree
        grounded = tree.totals(self.ground[:, None].astype(int))[:, 0] > 0
        heights = np.append(np.zeros(tree.count), tree.heights)
        for node in range(len(heights) - 2, -1, -1):
            if not grounded[node]:
                heights[node] = heights[tree.parents[node]]
        return self._relative(heights[: tree.count])

    @cached_property
    def distances(self) -> np.ndarray:
        """The least sum of contours on a way from the ground to each superpixel, relative to a high one."""
        if not self.ground.any():
            return np.ones(len(self.areas))
        graph = sparse.csr_array((self.strengths + 1e-4, self.borders.pairs.T.astype(np.int32)), (len(self.areas),) * 2)
        return self._relative(dijkstra(graph, directed=False, indices=np.flatnonzero(self.ground), min_only=True))

    @cached_property
    def _colour_bins(self) -> np.ndarray:
        colour = self.scene.colour
        steps = (colour - (50, *colour[..., 1:].mean((0, 1)))) / _LAB_STEPS + _BINS / 2
        return np.clip(steps, 0, _BINS - 1).astype(int) @ (_BINS**2, _BINS, 1)

    def colour_odds(self, shares: np.ndarray) -> np.ndarray:
        """Each superpixel's mean log ratio of the object's colours to the ground's, given how far each is object."""
        densities = []
        for side in (shares, 1 - shares):
            counts = np.bincount(self._colour_bins.ravel(), side[self.leaves].ravel(), _BINS**3)
            smooth = ndimage.gaussian_filter(counts.reshape(_BINS, _BINS, _BINS), 0.5).ravel()
            densities.append(smooth / (counts.sum() + 1) + 1e-5)
        odds = np.clip(np.log(densities[0] / densities[1]), -4, 4)
        return region_means(self.leaves, odds[self._colour_bins])[:, 0]

    def fills_box(self, chosen: np.ndarray) -> bool:
        """Whether these superpixels come near all four sides."""
        return bool(chosen.any() and (np.ptp(self.offsets[chosen], axis=0) > 2 - 4 * _TOUCH).all())


def _by_hierarchy(crop: _Crop) -> np.ndarray:
    """The superpixels that the hierarchy keeps apart from the ground for long."""
    return crop.barriers > 0.6


def _by_graph_cut(crop: _Crop) -> np.ndarray:
    prior = _BIAS + _BARRIER * (np.minimum(crop.barriers, 1) - 0.5) + _DISTANCE * (np.minimum(crop.distances, 1) - 0.5)
    prior += _CENTRE * (0.6 - (crop.offsets**2).sum(1))
    bonds = _BOND * crop.leaves.size**0.5 / 256 * crop.borders.lengths * np.exp(-crop.strengths / _CONTOUR_SIGMA)

    def cut(odds: np.ndarray) -> np.ndarray:
        preferences = np.where(crop.ground, -np.inf, odds * crop.areas)
        preferences[crop.inside] = np.inf
        return graph_cut(preferences, crop.borders.pairs, bonds)

    shares = ~crop.ground / (1 + np.exp(-2 * prior))
    for _ in range(_ROUNDS):
        odds = prior + _COLOUR * crop.colour_odds(shares)
        chosen = cut(odds)
        shares = (shares + chosen) / 2
    # A cut tends to shrink; an object that its box fits loosely gets a growing bonus.
    for bonus in (0.3, 0.7, 1.5, 3):
        if not crop.fills_box(chosen):
            chosen = cut(odds + bonus)
    return chosen


METHODS: dict[str, Callable[[_Crop], np.ndarray]] = {"graph-cut": _by_graph_cut, "hierarchy": _by_hierarchy}


def _most_salient(tree: RegionTree, leaf: int, barred: np.ndarray) -> int:
    """Among the nodes above a leaf and not `barred`, the one that lasts longest between two merges."""
    heights = np.append(np.zeros(tree.count), tree.heights)
    nodes = [leaf]
    while tree.parents[nodes[-1]] != nodes[-1] and not barred[tree.parents[nodes[-1]]]:
        nodes.append(tree.parents[nodes[-1]])
    return nodes[int(np.argmax(heights[tree.parents[nodes]] - heights[nodes]))]


class Cutter:
    """Cuts objects out of one RGB image by one of the `METHODS`. `weights` are those of the contour network."""

    def __init__(self, image: Image.Image, weights: Weights, method: str = "graph-cut") -> None:
        self.image = image
        self.weights = weights
        self.method = method

    @cached_property
    def _tree(self) -> RegionTree:
        return Scene(self.image, self.weights).hierarchy.tree

    def _clicked(self, prompt: Prompt) -> np.ndarray:
        """The most salient regions of the whole image under the clicks, as a mask at the hierarchy's size."""
        tree = self._tree
        scale = np.divide(tree.leaves.shape[::-1], self.image.size)
        members = tree.totals(np.eye(tree.count, dtype=np.int16)) > 0
        barred = members @ np.bincount(tree.leaves.ravel()) > _LARGEST_CLICKED * tree.leaves.size
        barred |= members[:, _leaves_at(tree.leaves, prompt.outside * scale)].any(1)
        nodes = [_most_salient(tree, leaf, barred) for leaf in _leaves_at(tree.leaves, prompt.inside * scale)]
        return (members[nodes].sum(0) > 0)[tree.leaves]

    def _box_of(self, mask: np.ndarray) -> np.ndarray:
        rows, columns = ndimage.find_objects(mask.astype(np.uint8))[0]
        scale = np.divide(self.image.size, mask.shape[::-1])
        return np.array([columns.start, rows.start, columns.stop, rows.stop]) * np.tile(scale, 2)

    def _window(self, box: np.ndarray) -> np.ndarray:
        """The whole pixels that a box touches in the image; at least one."""
        start = np.clip(np.floor(box[:2]), 0, np.subtract(self.image.size, 1))
        return np.concatenate([start, np.clip(np.ceil(box[2:]), start + 1, self.image.size)]).astype(int)

    def __call__(self, prompt: Prompt) -> Cutout:
        """The object's mask, which lies within its box."""
        box = prompt.box
        if box is None:
            clicked = self._clicked(prompt)
            if self.method == "hierarchy":
                return Cutout(np.s_[:, :], enlarged(clicked.astype(np.uint8), self.image) > 0)
            box = self._box_of(clicked)
        x0, y0, x1, y1 = self._window(box).tolist()
        left, top, right, bottom = self._window(with_margin(np.array([x0, y0, x1, y1]), _MARGIN)).tolist()
        part = self.image.crop((left, top, right, bottom))
        side = (part.width * part.height) ** 0.5
        working = part.resize(scaled_size(part.size, np.clip(side, *_SIDES) / side), reducing_gap=3)

        def placed(points: np.ndarray) -> np.ndarray:
            return (points - (left, top)) * np.divide(working.size, part.size)

        corners = placed(np.array([[x0, y0], [x1, y1]])).ravel()
        crop = _Crop(Scene(working, self.weights), Prompt(corners, placed(prompt.inside), placed(prompt.outside)))
        chosen = METHODS[self.method](crop)
        if not chosen.any():  # nothing stands out, so the box is all that is known
            chosen = crop.boxed > 0
        mask = chosen.astype(np.uint8)[crop.leaves]
        mask = enlarged(mask, part) if part.width > working.width else resized(mask, part.size)
        return Cutout(np.s_[y0:y1, x0:x1], mask[y0 - top : y1 - top, x0 - left : x1 - left] > 0)
