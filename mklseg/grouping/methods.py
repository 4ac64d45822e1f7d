"""Every way of grouping, behind one function."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mklseg.features.picture import normalised
from mklseg.grouping import clustering, spectral
from mklseg.grouping.eigen import leading, smoothest
from mklseg.grouping.scene import Scene
from mklseg.grouping.tokens import CUES, Tokens, image_tokens
from mklseg.grouping.trees import RegionTree, renumbered
from mklseg.support.errors import DataError, OptionError, lookup

MOST_REGIONS = 1000  # for methods whose cost grows with the count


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
        return self.regions or 8


@dataclass(frozen=True)
class Grouping:
    """`labels` is None for an uncut tree. `vectors` are eigenvectors, with a row for each number in `owners`."""

    labels: np.ndarray | None
    tree: RegionTree | None = None
    vectors: np.ndarray | None = None
    owners: np.ndarray | None = None


def _flat(tokens: Tokens, labels: np.ndarray, vectors: np.ndarray | None = None) -> Grouping:
    return Grouping(labels[tokens.owners], None, vectors, tokens.owners)


def _cut(tree: RegionTree, choices: Choices) -> Grouping:
    return Grouping(tree.cut(choices.count if choices.threshold is None else tree.count_at(choices.threshold)), tree)


def _hierarchy(scene: Scene, choices: Choices) -> Grouping:
    found = scene.hierarchy
    labels = None if choices.regions is None and choices.threshold is None else _cut(found.tree, choices).labels
    return Grouping(labels, found.tree, found.vectors, found.tree.leaves)


def _felzenszwalb(scene: Scene, choices: Choices) -> Grouping:
    from skimage.segmentation import felzenszwalb

    pixels, logs, found = np.asarray(scene.image), [0.0, 12.0], []
    for _ in range(9 if choices.regions else 1):  # bisect the scale until the count is right
        scale = np.exp(np.mean(logs)) if choices.regions else choices.scale or 400
        found.append(
            felzenszwalb(pixels, scale, 0.8, pixels.size // (3 * 20 * choices.regions if choices.regions else 450))
        )
        if found[-1].max() + 1 == choices.count:
            break
        logs[int(found[-1].max() < choices.count)] = np.log(scale)
    return Grouping(min(found, key=lambda labels: abs(labels.max() + 1 - choices.count)))


def _kmeans(tokens: Tokens, choices: Choices) -> Grouping:
    return _flat(tokens, clustering.kmeans(tokens.points(), choices.count, tokens.sizes, choices.seed))


def _agglomerative(tokens: Tokens, choices: Choices) -> Grouping:
    return _cut(clustering.agglomerative(tokens, choices.linkage), choices)


def _divisive(tokens: Tokens, choices: Choices) -> Grouping:
    return _cut(clustering.divisive(tokens, choices.count, choices.seed), choices)


def _mean_shift(tokens: Tokens, choices: Choices) -> Grouping:
    points = tokens.points()
    usual = 1.5 if tokens.adjacent else 0.5 * float(np.sqrt(points.var(0).sum())) or 1.0
    return _flat(tokens, clustering.mean_shift(points, choices.bandwidth or usual, tokens.sizes, choices.seed))


def _recursively(split: Callable[[Any], tuple[float, np.ndarray]]) -> Callable[[Tokens, Choices], Grouping]:
    def run(tokens: Tokens, choices: Choices) -> Grouping:
        affinity = tokens.affinity()
        return _cut(
            clustering.divided(tokens, choices.count, lambda rows: split(spectral.subgraph(affinity, rows))), choices
        )

    return run


def _ncut(tokens: Tokens, choices: Choices) -> Grouping:
    if choices.recursive:
        return _recursively(spectral.shi_malik)(tokens, choices)
    vectors = smoothest(tokens.affinity(), choices.count)[1]
    return _flat(tokens, spectral.discretised(vectors), vectors)


def _by_rows(solve: Callable[[Any, int], tuple[np.ndarray, np.ndarray]]) -> Callable[[Tokens, Choices], Grouping]:
    """Cluster the eigenvectors' normalised rows, which is to seek the blocks of ones in Q = VVᵀ."""

    def run(tokens: Tokens, choices: Choices) -> Grouping:
        vectors = solve(tokens.affinity(), choices.count)[1]
        return _flat(tokens, clustering.kmeans(normalised(vectors), choices.count, tokens.sizes, choices.seed), vectors)

    return run


@dataclass(frozen=True)
class Method:
    """Without `cues`, `run` takes a scene; else it takes at most `most` tokens. `takes` lists its options."""

    run: Callable[[Any, Choices], Grouping]
    takes: tuple[str, ...]
    cues: tuple[str, ...] = ()
    superpixels: int = 600
    most: float = np.inf
    draws: tuple[str, ...] = ()


_POINTS, _LINKS, _TREE, _VECTORS = ("colour", "position", "texture"), ("contours",), ("dendrogram",), ("eigenvectors",)
METHODS = {
    "hierarchy": Method(_hierarchy, ("regions", "threshold"), draws=_TREE + _VECTORS),
    "kmeans": Method(_kmeans, ("regions",), _POINTS, superpixels=0),
    "agglomerative": Method(_agglomerative, ("regions", "threshold", "linkage"), _POINTS, most=30_000, draws=_TREE),
    "divisive": Method(_divisive, ("regions",), _POINTS, draws=_TREE),
    "mean-shift": Method(_mean_shift, ("bandwidth",), _POINTS),
    "felzenszwalb": Method(_felzenszwalb, ("regions", "scale")),
    "mincut": Method(_recursively(spectral.minimum_cut), ("regions",), _LINKS, 200, most=2500, draws=_TREE),
    "perona-freeman": Method(_recursively(spectral.perona_freeman), ("regions",), _LINKS, draws=_TREE),
    "ncut": Method(_ncut, ("regions", "recursive"), _LINKS, draws=_VECTORS),
    "scott-longuet-higgins": Method(_by_rows(leading), ("regions",), _LINKS, draws=_VECTORS),
    "ng-jordan-weiss": Method(_by_rows(smoothest), ("regions",), _LINKS, draws=_VECTORS),
}


def method_of(choices: Choices) -> Method:
    """The method, once it is sure that the choices go together."""
    method = lookup(METHODS, choices.method, "method")
    allowed = {"method", "seed", *method.takes, *("cues", "superpixels") * bool(method.cues)}
    for name, value in vars(choices).items():
        if name not in allowed and value != getattr(Choices, name):
            raise OptionError(f"--{name} does not go with --method {choices.method}")
    if choices.regions and (choices.threshold is not None or choices.scale):
        raise OptionError("--regions sets the number of regions itself; drop --threshold or --scale")
    for cue, sigma in (choices.cues or {}).items():
        lookup(CUES, cue, "cue")
        if not 0 < sigma < np.inf or (cue == "contours" and cue not in method.cues):
            raise OptionError(
                f"--cues: σ must be above 0, and contours serve cuts of a graph only; not {cue}={sigma:g}"
            )
    return replace(method, draws=_TREE) if choices.recursive else method


def group(tokens: Tokens, choices: Choices) -> Grouping:
    """Group any tokens. Asking for at least as many regions as there are tokens leaves each on its own."""
    method = method_of(choices)
    if len(tokens) > method.most:
        raise DataError(f"{choices.method} takes at most {method.most} points or superpixels, not {len(tokens)}")
    if MOST_REGIONS < choices.count < len(tokens) and choices.method != "agglomerative":
        raise OptionError(f"{choices.method} makes at most {MOST_REGIONS} regions; use hierarchy or agglomerative")
    if choices.count >= len(tokens) > MOST_REGIONS and choices.method != "agglomerative":
        return Grouping(tokens.owners)
    return method.run(tokens, choices)


def segment(scene: Scene, choices: Choices) -> Grouping:
    """Segment an image, at the scene's size."""
    method = method_of(choices)
    if not method.cues:
        return method.run(scene, choices)
    if not np.ptp(np.asarray(scene.image), (0, 1)).any():
        labels = np.zeros(scene.image.size[::-1], np.int32)
        return Grouping(labels, RegionTree(labels, np.empty((0, 2), np.int64), np.empty(0)), np.ones((1, 1)), labels)
    cues = choices.cues or {cue: CUES[cue] for cue in method.cues}
    usual = method.superpixels and max(method.superpixels, 2 * choices.count)
    found = group(image_tokens(scene, cues, usual if choices.superpixels is None else choices.superpixels), choices)
    return replace(found, labels=None if found.labels is None else renumbered(found.labels))
