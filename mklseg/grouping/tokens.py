"""What is grouped: pixels, superpixels, points or the rows of a kernel, with their features and affinities."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from mklseg.grouping.eigen import leading
from mklseg.grouping.graphs import borders_of, region_means
from mklseg.grouping.hierarchy import border_affinity
from mklseg.grouping.scene import Scene
from mklseg.kernels.pairwise import squared_distances
from mklseg.support.errors import DataError

# Each cue's usual σ: a difference of σ multiplies an affinity by exp(−½), and a contour of σ by exp(−1).
CUES = {"intensity": 15.0, "colour": 15.0, "position": 0.2, "texture": 0.15, "contours": 0.06}
_FLOOR = 1e-6  # keeps an image's graph in one piece
_NEIGHBOURS = 7


@dataclass(frozen=True)
class Tokens:
    """`owners` gives each pixel's or row's token. `points` are in units of σ. `adjacent` says which tokens touch."""

    owners: np.ndarray
    points: Callable[[], np.ndarray]
    affinity: Callable[[], Any]
    adjacent: Callable[[], Any] | None = None

    @property
    def sizes(self) -> np.ndarray:
        return np.bincount(self.owners.ravel()).astype(float)

    def __len__(self) -> int:
        return int(self.owners.max()) + 1


def _planes(scene: Scene, cues: Mapping[str, float]) -> np.ndarray:
    parts = [getattr(scene, cue) / np.float32(sigma) for cue, sigma in cues.items() if cue != "contours"]
    return np.concatenate([np.empty((*scene.image.size[::-1], 0), np.float32), *parts], 2)


def pixel_affinity(scene: Scene, cues: Mapping[str, float], radius: int = 2) -> sparse.csr_array:
    """Links between pixels up to `radius` apart, weakened by the strongest contour between them (Leung, Malik 1998)."""
    planes = _planes(scene, cues)
    height, width = planes.shape[:2]
    places, links = np.arange(height * width, dtype=np.int32).reshape(height, width), []
    for dy, dx in np.ndindex(radius + 1, 2 * radius + 1):
        dx -= radius
        if (dy, dx) <= (0, 0) or dy**2 + dx**2 > radius**2 or dy >= height or abs(dx) >= width:
            continue
        steps = np.rint(np.linspace(0, 1, max(dy, abs(dx)) + 1)[:, None] * (dy, dx)).astype(int) + np.array(
            [0, max(-dx, 0)]
        )
        line = [np.s_[y : y + height - dy, x : x + width - abs(dx)] for y, x in steps]
        energy = ((planes[line[0]] - planes[line[-1]]) ** 2).sum(2) / 2
        if "contours" in cues:
            energy += np.max([scene.contours[window] for window in line], 0) / cues["contours"]
        links.append([part.ravel() for part in (np.exp(-energy) + _FLOOR, places[line[0]], places[line[-1]])])
    weights, rows, columns = map(np.concatenate, zip(*links or [[np.zeros(1, np.int32)] * 3], strict=True))
    half = sparse.csr_array((weights, (rows, columns)), (places.size, places.size))
    return half + half.T + sparse.eye_array(places.size, dtype=np.float32)


def image_tokens(scene: Scene, cues: Mapping[str, float], superpixels: int) -> Tokens:
    """Superpixels that follow the contours, or pixels if `superpixels` is 0."""
    width, height = scene.image.size
    owners = scene.local_tree.cut(superpixels) if superpixels else np.arange(width * height).reshape(height, width)

    def points() -> np.ndarray:
        return region_means(owners, _planes(scene, cues))

    def linked(weighted: bool) -> sparse.csr_array:
        borders, areas = borders_of(owners), np.bincount(owners.ravel())
        energy = np.zeros(len(borders.pairs))
        if weighted and cues.keys() - {"contours"}:
            energy += (np.diff(points()[borders.pairs], axis=1) ** 2).sum((1, 2)) / 2
        if weighted and "contours" in cues:
            energy += borders.along(scene.contours) / cues["contours"]
        return border_affinity(borders, np.exp(-energy) + _FLOOR, len(areas)) + sparse.diags_array(4.0 * areas)

    affinity = partial(linked, True) if superpixels else partial(pixel_affinity, scene, cues)
    return Tokens(owners, points, affinity, partial(linked, False))


def point_tokens(points: np.ndarray, sigma: float | None = None) -> Tokens:
    """Gaussian affinities. Without `sigma`, each point's own is the distance to its seventh neighbour."""

    def affinity() -> Any:
        from scipy.spatial import KDTree

        distances, near = KDTree(points).query(points, np.arange(min(len(points), 50)) + 1)
        own = np.full(len(points), 2**0.5 * sigma) if sigma else distances[:, : _NEIGHBOURS + 1][:, -1]
        own = np.maximum(own, 1e-6 * distances.max() + 1e-30)  # Zelnik-Manor and Perona (2004)
        if len(points) <= 3000:
            return np.exp(-squared_distances(points, points) / np.outer(own, own))
        weights = np.exp(-(distances**2) / (own[:, None] * own[near]))
        links = sparse.csr_array(
            (weights.ravel(), near.ravel(), np.arange(len(points) + 1) * near.shape[1]), (len(points),) * 2
        )
        return links.maximum(links.T)

    return Tokens(np.arange(len(points)), lambda: points, affinity)


def kernel_tokens(gram: np.ndarray) -> Tokens:
    """The kernel is the affinity, with negative values taken as 0; points are its first principal components."""
    if not np.isfinite(gram).all():
        raise DataError("holds NaN or infinity")

    def points() -> np.ndarray:
        values, vectors = leading(gram - gram.mean(0) - gram.mean(1)[:, None] + gram.mean(), 100)
        return vectors * np.sqrt(np.maximum(values, 0))

    return Tokens(np.arange(len(gram)), points, lambda: np.maximum(gram, 0).astype(float))
