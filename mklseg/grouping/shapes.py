"""The shapes that can be fitted to points: lines and circles. Points are x and y, (n, 2)."""

from typing import Protocol

import numpy as np

_ANGLES = np.arange(360) * np.pi / 360
_MOST_LINE_CELLS = 2000  # along the side of the raster that votes
_MOST_CIRCLE_CELLS = 200


class Shape(Protocol):
    """A kind of shape. `needs` points fix one, and `headings` name what `columns` tells of it."""

    needs: int
    headings: tuple[str, ...]

    def fit(self, points: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """The parameters, (…, parameters), for a batch of point sets, (…, n, 2), with weights, (…, n)."""

    def distances(self, shapes: np.ndarray, points: np.ndarray) -> np.ndarray:
        """From each of the shapes, (k, parameters), to each point: (k, n)."""

    def hough(self, points: np.ndarray, cell: float) -> np.ndarray:
        """The parameters that most points vote for (Duda, Hart 1972), in cells of at least this size."""

    def columns(self, shape: np.ndarray, points: np.ndarray) -> dict[str, float]:
        """What a table says of a shape with these members."""


def _raster(points: np.ndarray, cell: float) -> np.ndarray:
    """Which cells hold a point, (rows, columns). The first cell's centre is the least x and y."""
    columns, rows = np.rint((points - points.min(0)) / cell).astype(int).T
    raster = np.zeros((rows.max() + 1, columns.max() + 1), bool)
    raster[rows, columns] = True
    return raster


def _normals(theta: np.ndarray) -> np.ndarray:
    return np.stack([np.cos(theta), np.sin(theta)], -1)


class Line(Shape):
    """x·cos θ + y·sin θ = ρ, as the parameters θ and ρ."""

    needs = 2
    headings = ("theta", "rho", "x0", "y0", "x1", "y1")

    def fit(self, points: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Total least squares."""
        centre = (weights[..., None] * points).sum(-2) / weights.sum(-1)[..., None]
        x, y = np.moveaxis(points - centre[..., None, :], -1, 0)
        doubled = np.arctan2((2 * weights * x * y).sum(-1), (weights * (x * x - y * y)).sum(-1))
        theta = (doubled + np.pi) / 2 % np.pi
        return np.stack([theta, (centre * _normals(theta)).sum(-1)], -1)

    def distances(self, shapes: np.ndarray, points: np.ndarray) -> np.ndarray:
        """Along each line's normal."""
        return np.abs(_normals(shapes[:, 0]) @ points.T - shapes[:, 1:])

    def hough(self, points: np.ndarray, cell: float) -> np.ndarray:
        """Over half degrees."""
        from skimage.transform import hough_line

        cell = max(cell / 2, np.ptp(points, axis=0).max() / _MOST_LINE_CELLS)
        votes, _, offsets = hough_line(_raster(points, cell), _ANGLES)
        pairs = votes[:-1] + votes[1:]  # two half cells, so that a line between cells loses no votes
        row, column = np.unravel_index(pairs.argmax(), pairs.shape)
        theta = _ANGLES[column]
        return np.array([theta, cell * (offsets[row] + 0.5) + _normals(theta) @ points.min(0)])

    def columns(self, shape: np.ndarray, points: np.ndarray) -> dict[str, float]:
        """θ in degrees, ρ, and the two ends of the stretch that the members cover."""
        theta, rho = shape
        direction = _normals(theta + np.pi / 2)
        along = points @ direction
        ends = rho * _normals(theta) + np.outer([along.min(), along.max()], direction)
        return dict(zip(self.headings, (np.degrees(theta), rho, *ends.ravel()), strict=True))


class Circle(Shape):
    """The parameters are the centre's x and y, and the radius."""

    needs = 3
    headings = ("x", "y", "radius")

    def fit(self, points: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Least squares on x² + y² = 2ax + 2by + c (Kåsa 1976)."""
        origin = points.mean(-2, keepdims=True)
        centred = points - origin
        roots = np.sqrt(weights)[..., None]
        design = roots * np.concatenate([2 * centred, np.ones_like(points[..., :1])], -1)
        squares = roots * (centred**2).sum(-1, keepdims=True)
        solution = (np.linalg.pinv(design) @ squares)[..., 0]
        centre = solution[..., :2]
        radius = np.sqrt(np.abs(solution[..., 2:] + (centre**2).sum(-1, keepdims=True)))
        return np.concatenate([centre + origin[..., 0, :], radius], -1)

    def distances(self, shapes: np.ndarray, points: np.ndarray) -> np.ndarray:
        """Along each circle's radius."""
        x, y, radius = shapes.T[..., None]
        return np.abs(np.hypot(points[:, 0] - x, points[:, 1] - y) - radius)

    def hough(self, points: np.ndarray, cell: float) -> np.ndarray:
        """Votes count over the root of the circumference, so that neither tiny nor huge circles win by chance."""
        from skimage.transform import hough_circle

        cell = max(cell, np.ptp(points, axis=0).max() / _MOST_CIRCLE_CELLS)
        raster = np.ascontiguousarray(_raster(points, cell).T)
        radii = np.arange(3, max(max(raster.shape) // 2 + 2, 4))
        votes = hough_circle(raster, radii) * np.sqrt(radii)[:, None, None]
        k, x, y = np.unravel_index(votes.argmax(), votes.shape)
        return np.append(points.min(0) + cell * np.array([x, y]), cell * radii[k])

    def columns(self, shape: np.ndarray, points: np.ndarray) -> dict[str, float]:
        """The parameters themselves."""
        return dict(zip(self.headings, shape, strict=True))


SHAPES: dict[str, Shape] = {"line": Line(), "circle": Circle()}
