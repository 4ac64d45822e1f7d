"""Segmentation by fitting shapes to points: Hough transforms, RANSAC, k-lines and EM.

Every fitter seeks `count` shapes of a kind among points, (n, 2). A member lies within `tolerance` of its shape.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from PIL import Image

from mklseg.grouping.shapes import Shape

_EDGE_SIDE = 800
_TRIALS = 2000
_NEIGHBOURHOOD = 40  # a local sample is the nearest few among this many random points
_VOTERS = 4000
_REACHES = (2, 1.5, 1, 1)  # in tolerances: a proposal is refitted to the points this near
_ITERATIONS = 100


def edge_points(image: Image.Image) -> np.ndarray:
    """The x and y of Canny's edges, (n, 2), in the image's own pixels, found at no more than 800 pixels a side."""
    from skimage.feature import canny

    small = image.convert("L")
    small.thumbnail((_EDGE_SIDE, _EDGE_SIDE))
    grey = np.asarray(small, np.float32)
    edges = canny(grey / max(float(np.ptp(grey)), 1), sigma=2)
    centres = np.argwhere(edges)[:, ::-1] + 0.5
    return centres * np.divide(image.size, small.size)


@dataclass(frozen=True)
class Fitted:
    """`labels`, (n,), gives each point's row of `shapes`, (k, parameters), or −1."""

    shapes: np.ndarray
    labels: np.ndarray


def _assigned(kind: Shape, shapes: np.ndarray, points: np.ndarray, tolerance: float) -> Fitted:
    distances = kind.distances(shapes, points)
    return Fitted(shapes, np.where(distances.min(0) <= tolerance, distances.argmin(0), -1))


def _one_by_one(
    kind: Shape, points: np.ndarray, count: int, tolerance: float, propose: Callable[[np.ndarray], np.ndarray]
) -> Fitted:
    """Propose a shape, refit it to the points near it, take those out, and repeat."""
    shapes: list[np.ndarray] = []
    remaining = points
    while len(shapes) < count and len(remaining) >= kind.needs:
        shape = propose(remaining[:: len(remaining) // _VOTERS + 1])
        for reach in _REACHES:
            near = remaining[kind.distances(shape[None], remaining)[0] <= reach * tolerance]
            if len(near) >= kind.needs:
                shape = kind.fit(near, np.ones(len(near)))
        shapes.append(shape)
        remaining = remaining[kind.distances(shape[None], remaining)[0] > tolerance]
    if not shapes:
        return Fitted(np.empty(0), np.full(len(points), -1))
    return _assigned(kind, np.array(shapes), points, tolerance)


def hough(kind: Shape, points: np.ndarray, count: int, tolerance: float, rng: np.random.Generator) -> Fitted:
    """Take the shape with the most votes, again and again."""
    return _one_by_one(kind, points, count, tolerance, lambda remaining: kind.hough(remaining, tolerance))


def ransac(kind: Shape, points: np.ndarray, count: int, tolerance: float, rng: np.random.Generator) -> Fitted:
    """Fischler and Bolles (1981).

    Half the samples come from one neighbourhood. Among many shapes, scikit-image's even draws seldom hit just one.
    """

    def propose(remaining: np.ndarray) -> np.ndarray:
        drawn = remaining[rng.integers(len(remaining), size=(_TRIALS, _NEIGHBOURHOOD))]
        local = drawn[::2]
        nearest_first = np.argsort(((local - local[:, :1]) ** 2).sum(2), 1)
        drawn[::2] = np.take_along_axis(local, nearest_first[..., None], 1)
        shapes = kind.fit(drawn[:, : kind.needs], np.ones((_TRIALS, kind.needs)))
        costs = np.minimum(kind.distances(shapes, remaining), tolerance).sum(1)
        return shapes[costs.argmin()]

    return _one_by_one(kind, points, count, tolerance, propose)


def _refitted(
    kind: Shape, points: np.ndarray, shapes: np.ndarray, share: Callable[[np.ndarray], np.ndarray]
) -> np.ndarray:
    """Share the points out by their distances, (k, n), and refit, until the shapes rest."""
    batch = np.broadcast_to(points, (len(shapes), *points.shape))
    for _ in range(_ITERATIONS):
        previous = shapes
        shapes = kind.fit(batch, share(kind.distances(shapes, points)) + 1e-12)
        if np.allclose(previous, shapes, 1e-6, 1e-9):
            break
    return shapes


def k_shapes(kind: Shape, points: np.ndarray, count: int, tolerance: float, rng: np.random.Generator) -> Fitted:
    """k-lines: give every point to its nearest shape, refit, and repeat, from RANSAC's shapes."""
    start = ransac(kind, points, count, tolerance, rng)
    if not len(start.shapes):
        return start
    shapes = _refitted(kind, points, start.shapes, lambda distances: distances == distances.min(0))
    return _assigned(kind, shapes, points, np.inf)


class _Mixture:
    """Shapes with Gaussian noise, and last of all outliers that spread evenly."""

    def __init__(self, count: int, tolerance: float, extent: float) -> None:
        self.tolerance = tolerance
        self.outlier_density = 1 / max(extent, tolerance)
        self.priors = np.full(count + 1, 1 / (count + 1))
        self.sigma = tolerance / 2

    def posteriors(self, distances: np.ndarray) -> np.ndarray:
        """The E step: from (k, n) to (k + 1, n)."""
        densities = np.exp(-0.5 * (distances / self.sigma) ** 2) / (self.sigma * (2 * np.pi) ** 0.5)
        outliers = np.full(distances.shape[1], self.outlier_density)
        joint = self.priors[:, None] * np.vstack([densities, outliers])
        return joint / joint.sum(0)

    def update(self, distances: np.ndarray) -> np.ndarray:
        """The M step for the priors and the noise. Returns the shapes' shares of the points, (k, n)."""
        posteriors = self.posteriors(distances)
        shares = posteriors[:-1]
        self.priors = posteriors.mean(1) + 1e-9
        deviation = np.sqrt((shares * distances**2).sum() / (shares.sum() + 1e-9))
        self.sigma = np.clip(deviation, self.tolerance / 100, 2 * self.tolerance)
        return shares


def em(kind: Shape, points: np.ndarray, count: int, tolerance: float, rng: np.random.Generator) -> Fitted:
    """Expectation–maximisation on a mixture of shapes and outliers, from RANSAC's shapes."""
    start = ransac(kind, points, count, tolerance, rng)
    if not len(start.shapes):
        return start
    mixture = _Mixture(len(start.shapes), tolerance, np.ptp(points, axis=0).max())
    shapes = _refitted(kind, points, start.shapes, mixture.update)
    labels = mixture.posteriors(kind.distances(shapes, points)).argmax(0)
    return Fitted(shapes, np.where(labels < len(shapes), labels, -1))


FITTERS = {"hough": hough, "ransac": ransac, "k-lines": k_shapes, "em": em}
