"""Every way of grouping, behind one function."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from mklseg.features.picture import normalised
from mklseg.grouping import clustering, spectral
from mklseg.grouping.contours import is_blank
from mklseg.grouping.eigen import leading, smoothest
from mklseg.grouping.scene import Scene
from mklseg.grouping.tokens import CUES, Tokens, image_tokens
from mklseg.grouping.trees import RegionTree, renumbered
from mklseg.support.compatibility import changed_fields, option, refuse_others
from mklseg.support.errors import DataError, OptionError, lookup

MOST_REGIONS = 1000  # for methods whose cost grows with the count
USUAL_THRESHOLD = 0.3  # where a photograph's hierarchy is best cut
_USUAL_REGIONS = 8
_USUAL_SCALE = 400.0
_BISECTIONS = 9


@dataclass(frozen=True)
class Choices:
    """Each field is an option of `mklseg segment run`. None stands for what suits the method."""

    method: str = "hierarchy"
    regions: int | None = None
    threshold: float | None = None
    cues: Mapping[str, float] | None = None
    superpixels: int | None = None
    linkage: str = "ward"
    recursive: bool = False
    bandwidth: float | None = None
    scale: float | None = None
    seed: int = 0

    @property
    def count(self) -> int:
        """The number of regions for a method that needs one."""
        return self.regions or _USUAL_REGIONS

    @property
    def whole_tree(self) -> bool:
        """Whether the result is a hierarchy, and no cut of it."""
        return self.method == "hierarchy" and self.regions is None and self.threshold is None

    def given(self) -> list[str]:
        """The names of the options that differ from their defaults, but for the seed."""
        return [name for name in changed_fields(self) if name != "seed"]


@dataclass(frozen=True)
class Grouping:
    """Each pixel's or point's region, and the tree that this is a cut of, if the method makes one.

    `vectors` are eigenvectors, with a row for each number in `owners`.
    """

    labels: np.ndarray
    tree: RegionTree | None = None
    vectors: np.ndarray | None = None
    owners: np.ndarray | None = None


def _flat(tokens: Tokens, labels: np.ndarray, vectors: np.ndarray | None = None) -> Grouping:
    return Grouping(labels[tokens.owners], None, vectors, tokens.owners)


def cut_tree(tree: RegionTree, choices: Choices) -> Grouping:
    """The cut that `choices` ask for; where they ask for the whole tree, the usual one."""
    threshold = USUAL_THRESHOLD if choices.whole_tree else choices.threshold
    count = choices.count if threshold is None else tree.count_at(threshold)
    return Grouping(tree.cut(count), tree)


def _hierarchy(scene: Scene, choices: Choices) -> Grouping:
    hierarchy = scene.hierarchy
    return replace(cut_tree(hierarchy.tree, choices), vectors=hierarchy.vectors, owners=hierarchy.tree.leaves)


def _felzenszwalb(scene: Scene, choices: Choices) -> Grouping:
    """With `regions`, the scale's logarithm is bisected until the count is right."""
    from skimage.segmentation import felzenszwalb

    pixels = np.asarray(scene.image)
    area = scene.image.width * scene.image.height
    if not choices.regions:
        return Grouping(felzenszwalb(pixels, choices.scale or _USUAL_SCALE, sigma=0.8, min_size=area // 150))
    low = 0.0
    high = 12.0
    tried = []
    for _ in range(_BISECTIONS):
        middle = (low + high) / 2
        tried.append(felzenszwalb(pixels, np.exp(middle), sigma=0.8, min_size=area // (20 * choices.regions)))
        count = tried[-1].max() + 1
        if count == choices.regions:
            break
        if count < choices.regions:
            high = middle
        else:
            low = middle
    return Grouping(min(tried, key=lambda labels: abs(labels.max() + 1 - choices.count)))


def _kmeans(tokens: Tokens, choices: Choices) -> Grouping:
    return _flat(tokens, clustering.kmeans(tokens.points(), choices.count, tokens.sizes, choices.seed))


def _agglomerative(tokens: Tokens, choices: Choices) -> Grouping:
    return cut_tree(clustering.agglomerative(tokens, choices.linkage), choices)


def _divisive(tokens: Tokens, choices: Choices) -> Grouping:
    return cut_tree(clustering.divisive(tokens, choices.count, choices.seed), choices)


def _mean_shift(tokens: Tokens, choices: Choices) -> Grouping:
    points = tokens.points()
    deviation = float(np.sqrt(points.var(0).sum()))
    usual = 1.5 if tokens.adjacent else deviation / 2
    bandwidth = choices.bandwidth or usual or 1.0
    return _flat(tokens, clustering.mean_shift(points, bandwidth, tokens.sizes, choices.seed))


def _recursively(split: Callable[[Any], spectral.Split], tokens: Tokens, choices: Choices) -> Grouping:
    affinity = tokens.affinity()
    tree = clustering.split_recursively(tokens, choices.count, lambda rows: split(spectral.subgraph(affinity, rows)))
    return cut_tree(tree, choices)


def _ncut(tokens: Tokens, choices: Choices) -> Grouping:
    if choices.recursive:
        return _recursively(spectral.shi_malik, tokens, choices)
    _, vectors = smoothest(tokens.affinity(), choices.count)
    return _flat(tokens, spectral.discretised(vectors), vectors)


def _by_rows(solve: Callable[[Any, int], tuple[np.ndarray, np.ndarray]], tokens: Tokens, choices: Choices) -> Grouping:
    """Cluster the eigenvectors' normalised rows, which is to seek the blocks of ones in Q = VVᵀ."""
    _, vectors = solve(tokens.affinity(), choices.count)
    labels = clustering.kmeans(normalised(vectors), choices.count, tokens.sizes, choices.seed)
    return _flat(tokens, labels, vectors)


@dataclass(frozen=True)
class Method:
    """Without `cues`, `run` takes a scene; else it takes at most `most` tokens. `takes` lists its options."""

    run: Callable[[Any, Choices], Grouping]
    takes: tuple[str, ...]
    cues: tuple[str, ...] = ()
    superpixels: int = 600
    most: float = np.inf
    draws: tuple[str, ...] = ()


_COUNT = ("regions",)
_POINTS = ("colour", "position", "texture")
_LINKS = ("contours",)
_TREE = ("dendrogram",)
_VECTORS = ("eigenvectors",)
METHODS = {
    "hierarchy": Method(_hierarchy, ("regions", "threshold"), draws=_TREE + _VECTORS),
    "kmeans": Method(_kmeans, _COUNT, _POINTS, superpixels=0),
    "agglomerative": Method(_agglomerative, ("regions", "threshold", "linkage"), _POINTS, most=30_000, draws=_TREE),
    "divisive": Method(_divisive, _COUNT, _POINTS, draws=_TREE),
    "mean-shift": Method(_mean_shift, ("bandwidth",), _POINTS),
    "felzenszwalb": Method(_felzenszwalb, ("regions", "scale")),
    "mincut": Method(partial(_recursively, spectral.minimum_cut), _COUNT, _LINKS, 200, most=2500, draws=_TREE),
    "perona-freeman": Method(partial(_recursively, spectral.perona_freeman), _COUNT, _LINKS, draws=_TREE),
    "ncut": Method(_ncut, ("regions", "recursive"), _LINKS, draws=_VECTORS),
    "scott-longuet-higgins": Method(partial(_by_rows, leading), _COUNT, _LINKS, draws=_VECTORS),
    "ng-jordan-weiss": Method(partial(_by_rows, smoothest), _COUNT, _LINKS, draws=_VECTORS),
}


def method_of(choices: Choices) -> Method:
    """The method, once it is sure that the choices go together."""
    method = lookup(METHODS, choices.method, "method")
    allowed = {"method", *method.takes}
    if method.cues:
        allowed |= {"cues", "superpixels"}
    refuse_others(choices.given(), allowed, option("method", choices.method))
    if choices.regions and (choices.threshold is not None or choices.scale):
        raise OptionError(f"{option('regions')} sets the count itself; drop {option('threshold')} or {option('scale')}")
    for cue, sigma in (choices.cues or {}).items():
        lookup(CUES, cue, "cue")
        if not 0 < sigma < np.inf:
            raise OptionError(f"{option('cues')}: σ must be above 0; not {cue}={sigma:g}")
        if cue == "contours" and cue not in method.cues:
            raise OptionError(f"{option('cues')}: contours serve cuts of a graph only; not {choices.method}")
    return replace(method, draws=_TREE) if choices.recursive else method


def group(tokens: Tokens, choices: Choices) -> Grouping:
    """Group any tokens. Asking for at least as many regions as there are tokens leaves each on its own."""
    method = method_of(choices)
    if len(tokens) > method.most:
        raise DataError(f"{choices.method} takes at most {method.most} points or superpixels, not {len(tokens)}")
    if min(choices.count, len(tokens)) > MOST_REGIONS and choices.method != "agglomerative":
        if choices.count >= len(tokens):
            return Grouping(tokens.owners)
        raise OptionError(f"{choices.method} makes at most {MOST_REGIONS} regions; use hierarchy or agglomerative")
    return method.run(tokens, choices)


def _one_region(scene: Scene) -> Grouping:
    labels = np.zeros(scene.shape, np.int32)
    tree = RegionTree(labels, np.empty((0, 2), np.int64), np.empty(0))
    return Grouping(labels, tree, np.ones((1, 1)), labels)


def segment(scene: Scene, choices: Choices) -> Grouping:
    """Segment an image, at the scene's size."""
    method = method_of(choices)
    if not method.cues:
        return method.run(scene, choices)
    if is_blank(scene.image):
        return _one_region(scene)
    cues = choices.cues or {cue: CUES[cue] for cue in method.cues}
    superpixels = choices.superpixels
    if superpixels is None:
        superpixels = max(method.superpixels, 2 * choices.count) if method.superpixels else 0
    grouping = group(image_tokens(scene, cues, superpixels), choices)
    return replace(grouping, labels=renumbered(grouping.labels))
