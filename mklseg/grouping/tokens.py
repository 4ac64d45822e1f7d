"""What is grouped: pixels, superpixels, points or the rows of a kernel, with their features and affinities."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import scipy  # its subpackages load on first use

from mklseg.grouping.eigen import leading
from mklseg.grouping.graphs import LEAST_BOND, border_affinity, borders_of, region_means, with_loops
from mklseg.grouping.scene import Scene
from mklseg.kernels.pairwise import squared_distances
from mklseg.support.errors import DataError

# Each cue's usual σ: a difference of σ multiplies an affinity by exp(−½), and a contour of σ by exp(−1).
CUES = {"intensity": 15.0, "colour": 15.0, "position": 0.2, "texture": 0.15, "contours": 0.06}
_SCALE_NEIGHBOUR = 7  # the neighbour whose distance is a point's own σ
_LINKED_NEIGHBOURS = 50
_DENSE_POINTS = 3000
_COMPONENTS = 100


@dataclass(frozen=True)
class Tokens:
    """`owners` gives each pixel's or row's token. The rest is computed only if a method asks.

    `points()` is (tokens, depth), in units of σ. `affinity()` and `adjacent()`, which says what touches, are square.
    """

    owners: np.ndarray
    points: Callable[[], np.ndarray]
    affinity: Callable[[], Any]
    adjacent: Callable[[], Any] | None = None

    @property
    def sizes(self) -> np.ndarray:
        """Each token's number of pixels or rows."""
        return np.bincount(self.owners.ravel()).astype(float)

    def __len__(self) -> int:
        return int(self.owners.max()) + 1


def _planes(scene: Scene, cues: Mapping[str, float]) -> np.ndarray:
    """All cues but the contours, in units of their σ: (height, width, depth)."""
    planes = [getattr(scene, cue) / np.float32(sigma) for cue, sigma in cues.items() if cue != "contours"]
    return np.concatenate([np.empty((*scene.shape, 0), np.float32), *planes], 2)


def _lines(shape: tuple[int, int], radius: int) -> Iterator[list[tuple[slice, slice]]]:
    """For each forward offset within the radius, a window on the image for each pixel along the way."""
    height, width = shape
    for dy in range(min(radius + 1, height)):
        for dx in range(-radius, radius + 1):
            if (dy, dx) <= (0, 0) or dy**2 + dx**2 > radius**2 or abs(dx) >= width:
                continue
            shares = np.linspace(0, 1, max(dy, abs(dx)) + 1)
            tops = np.rint(shares * dy).astype(int)
            lefts = np.rint(shares * dx).astype(int) + max(-dx, 0)
            yield [np.s_[y : y + height - dy, x : x + width - abs(dx)] for y, x in zip(tops, lefts, strict=True)]


def pixel_affinity(scene: Scene, cues: Mapping[str, float], radius: int = 2) -> "scipy.sparse.csr_array":
    """Links between pixels up to `radius` apart, weakened by the strongest contour between them (Leung, Malik 1998)."""
    planes = _planes(scene, cues)
    places = np.arange(np.prod(scene.shape), dtype=np.int32).reshape(scene.shape)
    loops = scipy.sparse.eye_array(places.size, dtype=np.float32, format="csr")
    weights = []
    starts = []
    ends = []
    for line in _lines(scene.shape, radius):
        energy = ((planes[line[0]] - planes[line[-1]]) ** 2).sum(2) / 2
        if "contours" in cues:
            energy += np.max([scene.contours[window] for window in line], 0) / cues["contours"]
        weights.append(np.exp(-energy).ravel() + LEAST_BOND)
        starts.append(places[line[0]].ravel())
        ends.append(places[line[-1]].ravel())
    if not weights:
        return loops
    half = scipy.sparse.csr_array(
        (np.concatenate(weights), (np.concatenate(starts), np.concatenate(ends))), loops.shape
    )
    return half + half.T + loops


def _region_points(scene: Scene, cues: Mapping[str, float], owners: np.ndarray) -> np.ndarray:
    return region_means(owners, _planes(scene, cues))


def _region_affinity(scene: Scene, cues: Mapping[str, float], owners: np.ndarray) -> "scipy.sparse.csr_array":
    borders = borders_of(owners)
    areas = np.bincount(owners.ravel())
    energy = np.zeros(len(borders.pairs))
    if cues.keys() - {"contours"}:
        first, second = _region_points(scene, cues, owners)[borders.pairs.T]
        energy += ((second - first) ** 2).sum(1) / 2
    if "contours" in cues:
        energy += borders.along(scene.contours) / cues["contours"]
    return with_loops(border_affinity(borders, energy, len(areas)), areas)


def image_tokens(scene: Scene, cues: Mapping[str, float], superpixels: int) -> Tokens:
    """Superpixels that follow the contours, or pixels if `superpixels` is 0."""
    if superpixels:
        owners = scene.local_tree.cut(superpixels)
        affinity = partial(_region_affinity, scene, cues, owners)
    else:
        owners = np.arange(np.prod(scene.shape)).reshape(scene.shape)
        affinity = partial(pixel_affinity, scene, cues)
    points = partial(_region_points, scene, cues, owners)
    return Tokens(owners, points, affinity, adjacent=partial(_region_affinity, scene, {}, owners))


def _gaussian_affinity(points: np.ndarray, sigma: float | None) -> Any:
    from scipy.spatial import KDTree

    count = len(points)
    distances, neighbours = KDTree(points).query(points, np.arange(min(count, _LINKED_NEIGHBOURS)) + 1)
    own_scales = distances[:, min(_SCALE_NEIGHBOUR, count - 1)]
    scales = np.full(count, 2**0.5 * sigma) if sigma else own_scales
    scales = np.maximum(scales, 1e-6 * distances.max() + 1e-30)
    if count <= _DENSE_POINTS:
        return np.exp(-squared_distances(points, points) / np.outer(scales, scales))
    weights = np.exp(-(distances**2) / (scales[:, None] * scales[neighbours]))
    starts = np.arange(count + 1) * neighbours.shape[1]
    links = scipy.sparse.csr_array((weights.ravel(), neighbours.ravel(), starts), (count, count))
    return links.maximum(links.T)


def point_tokens(points: np.ndarray, sigma: float | None = None) -> Tokens:
    """Points, (n, depth), with Gaussian affinities.

    Without `sigma`, each point's own is the distance to its seventh neighbour (Zelnik-Manor, Perona 2004).
    """
    return Tokens(np.arange(len(points)), lambda: points, partial(_gaussian_affinity, points, sigma))


def kernel_tokens(gram: np.ndarray) -> Tokens:
    """A kernel, (n, n), as the affinity, with negative values taken as 0. Points are its principal components."""
    if not np.isfinite(gram).all():
        raise DataError("holds NaN or infinity")

    def points() -> np.ndarray:
        centred = gram - gram.mean(0) - gram.mean(1)[:, None] + gram.mean()
        values, vectors = leading(centred, _COMPONENTS)
        return vectors * np.sqrt(np.maximum(values, 0))

    return Tokens(np.arange(len(gram)), points, lambda: np.maximum(gram, 0).astype(float))
