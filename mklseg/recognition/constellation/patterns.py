"""The patterns that a constellation's parts are chosen from: learned at interest points, and found by dense SIFT."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from PIL import Image

from mklseg.features.filters import blur
from mklseg.features.picture import unit
from mklseg.features.sift import Sift
from mklseg.grouping.clustering import kmeans
from mklseg.recognition.constellation.hypotheses import Candidates
from mklseg.support.blas import single_blas
from mklseg.support.errors import DataError
from mklseg.support.stored import stored
from mklseg.support.threads import each

_WIDTH = 128  # of a SIFT descriptor
_POINTS = 150  # of interest in an image
_LEAST_POINTS = 200  # in all positive images together
_PATTERNS = 100
_POINTS_A_PATTERN = 12  # on average, at least
_LEAST_CLUSTER = 10
_SHRINKAGE = 0.1  # of the descriptors' covariance, as a share of their mean variance


@dataclass(frozen=True)
class Peaks:
    """Each pattern's best `places`, (patterns, most, 2), and `values`, (patterns, most), in an image of this area."""

    places: np.ndarray
    values: np.ndarray
    area: float


@stored("detection.pattern-finder", "size cell step contrast reach most")
@dataclass(frozen=True)
class PatternFinder:
    """How patterns are looked for."""

    size: int = 150  # the root of the area that images are resized to
    cell: int = 4  # of SIFT, in pixels
    step: int = 2  # between descriptors
    contrast: float = 0.005  # below which a descriptor is flat
    reach: int = 3  # the steps within which a peak is the highest
    most: int = 6  # peaks of a pattern in an image

    @property
    def radius(self) -> int:
        """Half a pattern's side, in pixels."""
        return 2 * self.cell

    def grey(self, image: Image.Image, scale: float = 1) -> np.ndarray:
        """The image at `scale` times the working size, as (height, width) in [0, 1]."""
        factor = self.size * scale / (image.width * image.height) ** 0.5
        width, height = (int(np.clip(round(side * factor), 3 * self.radius, 5 * self.size)) for side in image.size)
        return unit(image.convert("L").resize((width, height), reducing_gap=3))

    def dense(self, grey: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Descriptors, (rows, columns, 128), and their x and y in pixels, (rows, columns, 2)."""
        sift = Sift(sizes=(self.cell,), step=self.step, root=True, contrast=self.contrast)
        points = sift.of_planes(grey[None])
        columns = np.count_nonzero(points.positions[:, 1] == points.positions[0, 1])
        positions = points.positions * grey.shape[::-1]
        return points.values.reshape(-1, columns, _WIDTH), positions.reshape(-1, columns, 2)

    def peaks(self, grey: np.ndarray, filters: np.ndarray) -> Peaks:
        """Where `filters` respond most. They are (patterns, 129): weights on SIFT, and an offset."""
        descriptors, positions = self.dense(grey)
        rows = descriptors.reshape(-1, _WIDTH)
        responses = rows @ filters[:, :-1].T
        responses += filters[:, -1]
        is_flat = rows @ np.ones(_WIDTH, np.float32) == 0  # no entry is negative
        responses[is_flat] = -np.inf
        places, values = _local_maxima(responses.reshape(*descriptors.shape[:2], -1), self.reach, self.most)
        return Peaks(positions.reshape(-1, 2)[places], values, grey.size)


def _highest_nearby(maps: np.ndarray, reach: int) -> np.ndarray:
    """The highest value within `reach` steps along the first axis."""
    highest = maps.copy(order="K")
    for step in range(1, reach + 1):
        np.maximum(highest[step:], maps[:-step], out=highest[step:])
        np.maximum(highest[:-step], maps[step:], out=highest[:-step])
    return highest


def _local_maxima(maps: np.ndarray, reach: int, most: int) -> tuple[np.ndarray, np.ndarray]:
    """For each of (height, width, maps), its highest local maxima: flat places and values, both (maps, most).

    Where a map has fewer, the rest have the value −∞.
    """
    highest = _highest_nearby(_highest_nearby(maps, reach).swapaxes(0, 1), reach).swapaxes(0, 1)
    maxima = np.flatnonzero((maps == highest) & (maps > -np.inf))
    places, owners = np.divmod(maxima, maps.shape[2])
    values = maps.ravel()[maxima]
    order = np.lexsort([-values, owners])
    ranks = np.arange(len(order)) - np.searchsorted(owners[order], owners[order])
    best = order[ranks < most]
    slots = (owners[best], ranks[ranks < most])

    best_places = np.zeros((maps.shape[2], most), int)
    best_places[slots] = places[best]
    best_values = np.full((maps.shape[2], most), -np.inf, maps.dtype)
    best_values[slots] = values[best]
    return best_places, best_values


def candidates_among(peaks: Sequence[Peaks], thresholds: np.ndarray | float = 0) -> Candidates:
    """The peaks of each image that pass their pattern's threshold. A strength is the excess over it."""
    places = np.array([one.places for one in peaks], float)
    values = np.array([one.values for one in peaks], float)
    areas = np.array([one.area for one in peaks], float)
    strengths = np.maximum(values - np.reshape(thresholds, (-1, 1)), 0)
    return Candidates((strengths > 0).sum(2), places, strengths, areas)


def _interest_points(finder: PatternFinder, grey: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The descriptors and patches at Förstner's (1987) points: maxima of det/trace of the structure tensor."""
    dy, dx = np.gradient(blur(grey, 0.8))
    xx, xy, yy = (blur(product, 1.5) for product in (dx * dx, dx * dy, dy * dy))
    cornerness = (xx * yy - xy**2) / (xx + yy + 1e-9)

    descriptors, positions = finder.dense(grey)
    x, y = np.moveaxis(positions.astype(int), 2, 0)
    places, values = _local_maxima(cornerness[y, x, None], 1, _POINTS)
    places = places[values > 1e-6]
    side = 2 * finder.radius + 1
    patches = sliding_window_view(np.pad(grey, finder.radius, mode="edge"), (side, side))
    return descriptors.reshape(-1, _WIDTH)[places], patches[y.ravel()[places], x.ravel()[places]]


def _whitened_filters(centres: np.ndarray, descriptors: np.ndarray) -> np.ndarray:
    """Linear discriminants of each centre against all descriptors, whose responses have mean 0 and variance 1."""
    mean = descriptors.mean(0)
    covariance = np.cov(descriptors.T)
    shrunk = covariance + _SHRINKAGE * covariance.trace() / _WIDTH * np.eye(_WIDTH)
    weights = np.linalg.solve(shrunk, (centres - mean).T).T
    deviations = np.sqrt(np.einsum("ki,ij,kj->k", weights, covariance, weights))
    weights /= deviations[:, None] + 1e-9
    return np.column_stack([weights, -weights @ mean]).astype(np.float32)


def learn_patterns(
    finder: PatternFinder, greys: Sequence[np.ndarray], positive: np.ndarray, seed: int
) -> tuple[np.ndarray, np.ndarray]:
    """Cluster the positive images' interest points: filters, (patterns, 129), and mean patches, one for each."""
    descriptors, patches = zip(*each(lambda grey: _interest_points(finder, grey), greys), strict=True)
    own_descriptors = np.concatenate([descriptors[image] for image in np.flatnonzero(positive)])
    own_patches = np.concatenate([patches[image] for image in np.flatnonzero(positive)])
    count = len(own_descriptors)
    if count < _LEAST_POINTS:
        raise DataError(
            f"the positive images have only {count} interest points; they need more texture, or more images"
        )

    labels = kmeans(own_descriptors, min(_PATTERNS, count // _POINTS_A_PATTERN), seed=seed)
    members = np.bincount(labels)
    kept = np.flatnonzero(members >= min(_LEAST_CLUSTER, members.max()))
    centres = np.array([own_descriptors[labels == cluster].mean(0) for cluster in kept])
    mean_patches = np.array([own_patches[labels == cluster].mean(0) for cluster in kept])
    with single_blas:  # its rounding depends on its threads
        return _whitened_filters(centres, np.concatenate(descriptors)), mean_patches
