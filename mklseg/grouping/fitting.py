"""Segmentation by fitting lines and circles to points: Hough transforms, RANSAC, k-lines and EM."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from PIL import Image

_TRIALS = 2000
_SAMPLE = 4000  # points that vote


def edge_points(image: Image.Image) -> np.ndarray:
    """The x and y of Canny's edges, in the image's own pixels, found at no more than 800 pixels a side."""
    from skimage.feature import canny

    small = image.convert("L")
    small.thumbnail((800, 800))
    grey = np.asarray(small, np.float32)
    edges = canny(grey / max(float(np.ptp(grey)), 1), 2)
    return (np.argwhere(edges)[:, ::-1] + 0.5) * np.divide(image.size, small.size)


class Line:
    """x·cos θ + y·sin θ = ρ, as the parameters θ and ρ."""

    needs = 2
    headings: tuple[str, ...] = ("theta", "rho", "x0", "y0", "x1", "y1")

    def fit(self, points: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Total least squares, for a batch of point sets (…, n, 2)."""
        centre = (weights[..., None] * points).sum(-2) / weights.sum(-1)[..., None]
        x, y = np.moveaxis(points - centre[..., None, :], -1, 0)
        theta = (np.arctan2((2 * weights * x * y).sum(-1), (weights * (x * x - y * y)).sum(-1)) + np.pi) / 2 % np.pi
        return np.stack([theta, centre[..., 0] * np.cos(theta) + centre[..., 1] * np.sin(theta)], -1)

    def distances(self, shapes: np.ndarray, points: np.ndarray) -> np.ndarray:
        """(shapes, points)."""
        return np.abs(np.column_stack([np.cos(shapes[:, 0]), np.sin(shapes[:, 0])]) @ points.T - shapes[:, 1:])

    def votes(self, points: np.ndarray, cell: float) -> np.ndarray:
        """The fullest cell of the Hough array (Duda, Hart 1972)."""
        theta, centre = np.arange(360) * np.pi / 360, points.mean(0)
        normals = np.column_stack([np.cos(theta), np.sin(theta)])
        bins = np.rint(normals @ (points - centre).T / cell).astype(int)
        reach = np.abs(bins).max()
        row, column = divmod(
            np.bincount((bins + reach + (2 * reach + 1) * np.arange(360)[:, None]).ravel()).argmax(), 2 * reach + 1
        )
        return np.array([theta[row], (column - reach) * cell + normals[row] @ centre])

    def columns(self, shape: np.ndarray, points: np.ndarray) -> dict[str, float]:
        normal = np.array([np.cos(shape[0]), np.sin(shape[0])])
        along = np.array([-normal[1], normal[0]])
        ends = shape[1] * normal + np.outer([(points @ along).min(), (points @ along).max()], along)
        return dict(zip(self.headings, (np.degrees(shape[0]), shape[1], *ends.ravel()), strict=True))


class Circle(Line):
    """The parameters are the centre's x and y, and the radius."""

    needs = 3
    headings = ("x", "y", "radius")

    def fit(self, points: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Least squares on x² + y² = 2ax + 2by + c (Kåsa 1976)."""
        origin = points.mean(-2, keepdims=True)
        design = (
            np.concatenate([2 * (points - origin), np.ones_like(points[..., :1])], -1) * np.sqrt(weights)[..., None]
        )
        found = (np.linalg.pinv(design) @ (np.sqrt(weights) * ((points - origin) ** 2).sum(-1))[..., None])[..., 0]
        radius = np.sqrt(np.abs(found[..., 2:] + (found[..., :2] ** 2).sum(-1, keepdims=True)))
        return np.concatenate([found[..., :2] + origin[..., 0, :], radius], -1)

    def distances(self, shapes: np.ndarray, points: np.ndarray) -> np.ndarray:
        return np.abs(np.hypot(points[:, 0] - shapes[:, :1], points[:, 1] - shapes[:, 1:2]) - shapes[:, 2:])

    def votes(self, points: np.ndarray, cell: float) -> np.ndarray:
        """Votes count over the root of the circumference, so that neither tiny nor huge circles win by chance."""
        from skimage.transform import hough_circle

        cell = max(cell, np.ptp(points, axis=0).max() / 200)
        places = np.rint((points - points.min(0)) / cell).astype(int)
        image = np.zeros(places.max(0) + 1, bool)
        image[tuple(places.T)] = True
        radii = np.arange(3, max(max(image.shape) // 2 + 2, 4))
        array = hough_circle(image, radii) * np.sqrt(radii)[:, None, None]
        k, x, y = np.unravel_index(array.argmax(), array.shape)
        return np.append(points.min(0) + cell * np.array([x, y]), cell * radii[k])

    def columns(self, shape: np.ndarray, points: np.ndarray) -> dict[str, float]:
        return dict(zip(self.headings, shape, strict=True))


SHAPES = {"line": Line(), "circle": Circle()}


@dataclass(frozen=True)
class Fitted:
    """`labels` gives each point's row of `shapes`, or −1."""

    shapes: np.ndarray
    labels: np.ndarray


def _assigned(kind: Line, shapes: np.ndarray, points: np.ndarray, tolerance: float) -> Fitted:
    distances = kind.distances(shapes, points)
    return Fitted(shapes, np.where(distances.min(0) <= tolerance, distances.argmin(0), -1))


def _one_by_one(
    kind: Line, points: np.ndarray, count: int, tolerance: float, propose: Callable[[np.ndarray], np.ndarray]
) -> Fitted:
    """Propose a shape, refit it to the points near it, take those out, and repeat."""
    shapes: list[np.ndarray] = []
    left = points
    while len(shapes) < count and len(left) >= kind.needs:
        shape = propose(left[:: len(left) // _SAMPLE + 1])
        for reach in (2, 1.5, 1, 1):
            if (near := kind.distances(shape[None], left)[0] <= reach * tolerance).sum() >= kind.needs:
                shape = kind.fit(left[near], np.ones(near.sum()))
        shapes.append(shape)
        left = left[kind.distances(shape[None], left)[0] > tolerance]
    return (
        _assigned(kind, np.array(shapes), points, tolerance)
        if shapes
        else Fitted(np.empty(0), np.full(len(points), -1))
    )


def hough(kind: Line, points: np.ndarray, count: int, tolerance: float, rng: np.random.Generator) -> Fitted:
    cell = max(tolerance, np.ptp(points, axis=0).max() / 5000) if len(points) else 1
    return _one_by_one(kind, points, count, tolerance, lambda left: kind.votes(left, cell))


def ransac(kind: Line, points: np.ndarray, count: int, tolerance: float, rng: np.random.Generator) -> Fitted:
    """Fischler and Bolles (1981). Half the samples are drawn from one neighbourhood, where shapes are many."""

    def propose(left: np.ndarray) -> np.ndarray:
        drawn = left[rng.integers(len(left), size=(_TRIALS, 40))]
        order = np.argsort(((drawn - drawn[:, :1]) ** 2).sum(2), 1)
        drawn[::2] = np.take_along_axis(drawn, order[..., None], 1)[::2]
        shapes = kind.fit(drawn[:, : kind.needs], np.ones((_TRIALS, kind.needs)))
        return shapes[np.minimum(kind.distances(shapes, left), tolerance).sum(1).argmin()]

    return _one_by_one(kind, points, count, tolerance, propose)


def _iterated(kind: Line, points: np.ndarray, start: Fitted, share: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    shapes = start.shapes
    for _ in range(100):
        before, shapes = (
            shapes,
            kind.fit(
                np.broadcast_to(points, (len(shapes), *points.shape)), share(kind.distances(shapes, points)) + 1e-12
            ),
        )
        if np.allclose(before, shapes, 1e-6, 1e-9):
            break
    return shapes


def k_shapes(kind: Line, points: np.ndarray, count: int, tolerance: float, rng: np.random.Generator) -> Fitted:
    """k-lines: give every point to its nearest shape, refit, and repeat, from RANSAC's shapes."""
    if not len((start := ransac(kind, points, count, tolerance, rng)).shapes):
        return start
    return _assigned(kind, _iterated(kind, points, start, lambda apart: apart == apart.min(0)), points, np.inf)


def em(kind: Line, points: np.ndarray, count: int, tolerance: float, rng: np.random.Generator) -> Fitted:
    """A mixture of shapes with Gaussian noise, and of outliers that spread evenly."""
    if not len((start := ransac(kind, points, count, tolerance, rng)).shapes):
        return start
    priors, sigma = np.full(len(start.shapes) + 1, 1 / (len(start.shapes) + 1)), np.full(1, tolerance / 2)
    even = np.full(len(points), 1 / max(np.ptp(points, axis=0).max(), tolerance))

    def posteriors(apart: np.ndarray) -> np.ndarray:
        joint = priors[:, None] * np.vstack([np.exp(-0.5 * (apart / sigma) ** 2) / (sigma * (2 * np.pi) ** 0.5), even])
        return joint / joint.sum(0)

    def share(apart: np.ndarray) -> np.ndarray:
        shares = posteriors(apart)
        priors[:], sigma[:] = (
            shares.mean(1) + 1e-9,
            np.sqrt((shares[:-1] * apart**2).sum() / (shares[:-1].sum() + 1e-9)),
        )
        sigma[:] = np.clip(sigma, tolerance / 100, 2 * tolerance)
        return shares[:-1]

    shapes = _iterated(kind, points, start, share)
    labels = posteriors(kind.distances(shapes, points)).argmax(0)
    return Fitted(shapes, np.where(labels < len(shapes), labels, -1))


FITTERS = {"hough": hough, "ransac": ransac, "k-lines": k_shapes, "em": em}
