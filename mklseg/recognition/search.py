"""Exact search for the best boxes on a grid of cells, each time by the fastest route that is exact.

A box is x0, y0, x1, y1 in cells, half-open.
"""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from mklseg.recognition import branching
from mklseg.recognition.sums import best_sum
from mklseg.recognition.suppression import non_maximum_suppression
from mklseg.recognition.sweeping import sweep
from mklseg.support.lazy import cached_property

NO_BOXES = np.empty((0, 4))
_SWEPT = 400  # shapes up to which scoring every box is faster than branching


@dataclass(frozen=True)
class Limits:
    """A box's least and most area, in cells, and width over height. Boxes may `overlap` by this IoU."""

    area: tuple[float, float] = (1, 1e12)
    aspect: tuple[float, float] = (0, 1e6)
    overlap: float = 0.5

    def allow(self, widths: np.ndarray | int, heights: np.ndarray | int) -> np.ndarray | bool:
        """Whether boxes of these sizes, which broadcast, are within the limits."""
        area = widths * heights
        right_area = (area >= self.area[0]) & (area <= self.area[1])
        right_aspect = (widths >= self.aspect[0] * heights) & (widths <= self.aspect[1] * heights)
        return right_area & right_aspect

    def shapes(self, width: int, height: int) -> np.ndarray:
        """Every allowed width and height up to these, (n, 2)."""
        widest = int((self.area[1] * self.aspect[1]) ** 0.5) + 1
        widths = np.arange(1, min(width, widest) + 1)
        heights = np.arange(1, min(height, int(self.area[1])) + 1)
        return np.ascontiguousarray(np.argwhere(self.allow(widths[:, None], heights)) + 1)


def cell_edges(start: np.ndarray | int, stop: np.ndarray | int, grid: int) -> np.ndarray:
    """Where a pyramid's level divides a side of a box, (grid + 1,). With (n, 1) each, the result is (n, grid + 1)."""
    return start + ((stop - start) * np.arange(grid + 1) + grid // 2) // grid


def _integral(values: np.ndarray, axes: tuple[int, ...]) -> np.ndarray:
    """Running sums along these axes, each with a zero in front."""
    out = np.pad(values, [(int(axis in axes), 0) for axis in range(values.ndim)])
    for axis in axes:
        np.cumsum(out, axis, out=out)
    return out


class BoundTables(NamedTuple):
    """A score as `branching.bound` reads it: a pyramid has the first two, and a score of histograms the last two."""

    sums: np.ndarray | None = None  # integral images: (planes, height + 1, width + 1, positive or negative)
    grids: np.ndarray = np.ones(1, int)
    counts: np.ndarray | None = None  # integral images: (height + 1, width + 1, words)
    tables: np.ndarray = np.zeros((1, 1, 1))


@dataclass(frozen=True)
class Pyramid:
    """A box's score is a sum over its cells on each of the `grids`; its cell k sums `planes[:, :, k]`.

    For a bag of words, a plane holds the weight of the word at each place.
    """

    planes: np.ndarray
    grids: tuple[int, ...] = (1,)

    @property
    def shape(self) -> tuple[int, ...]:
        """The height and width of the grid that is searched."""
        return self.planes.shape[:2]

    @cached_property
    def bound_tables(self) -> BoundTables:
        """The integral images of the positive and the negative weights."""
        planes = np.moveaxis(self.planes, 2, 0).astype(float, order="C")
        signed = np.stack([np.maximum(planes, 0), np.minimum(planes, 0)], 3)
        return BoundTables(sums=_integral(signed, (1, 2)), grids=np.array(self.grids))


@dataclass(frozen=True)
class Histograms:
    """A score of the normalised histogram of the `words`, (height, width), in a box.

    `tables` comes from `chi2_to` or `intersection_svm`.
    """

    words: np.ndarray
    tables: np.ndarray = field(repr=False)

    @property
    def shape(self) -> tuple[int, ...]:
        """The height and width of the grid that is searched."""
        return self.words.shape

    @cached_property
    def bound_tables(self) -> BoundTables:
        """The integral image of each word."""
        is_word = self.words[..., None] == np.arange(len(self.tables))
        return BoundTables(counts=_integral(is_word.astype(np.int32), (0, 1)), tables=self.tables)


Score = Pyramid | Histograms


def chi2_to(query: np.ndarray) -> np.ndarray:
    """Tables for minus the χ² distance to a histogram, (words,), that sums to 1."""
    return query.astype(float).reshape(-1, 1, 1)


def intersection_svm(support: np.ndarray, coefficients: np.ndarray) -> np.ndarray:
    """Tables for Σ coefficient·Σ min(histogram, support vector), which is piecewise linear in a bin (Maji et al. 2008).

    `support` is (n, words), and the result (words, 5, n + 1): the knots, then the intercepts and slopes of the positive
    coefficients, then those of the negative ones.
    """
    order = np.argsort(support.T, 1)
    knots = np.take_along_axis(support.T, order, 1).astype(float)
    rows = [np.pad(knots, ((0, 0), (0, 1)), constant_values=2)]  # no share reaches the last knot
    for signed in (np.maximum(coefficients[order], 0), np.minimum(coefficients[order], 0)):
        intercepts = _integral(signed * knots, (1,))
        slopes = signed.sum(1, keepdims=True) - _integral(signed, (1,))
        rows += [intercepts, slopes]
    return np.stack(rows, 1)


def _as_floats(boxes: np.ndarray) -> np.ndarray:
    """Boxes in the one type that the loops are compiled for."""
    return np.array(boxes, float, order="C").reshape(-1, 4)


def _bound_arguments(score: Score, limits: Limits, truths: np.ndarray, taken: np.ndarray) -> Any:
    flat_limits = np.array([*limits.area, *limits.aspect, limits.overlap], float)
    edges = np.empty((4, score.bound_tables.grids.max() + 1), np.uint32)
    return *score.bound_tables, flat_limits, _as_floats(truths), _as_floats(taken), edges


def upper_bound(score: Score, least: np.ndarray, most: np.ndarray, truths: np.ndarray = NO_BOXES) -> float:
    """At least the score of every box whose corners lie between `least` and `most`, both (4,)."""
    return branching.bound(np.append(least, most), *_bound_arguments(score, Limits(), truths, NO_BOXES))


def _no_boxes() -> tuple[np.ndarray, np.ndarray]:
    return np.empty((0, 4), int), np.empty(0)


def _branched(
    score: Score, limits: Limits, count: int, truths: np.ndarray, floor: float
) -> tuple[np.ndarray, np.ndarray]:
    """One search for each box, which keeps clear of those before it."""
    height, width = score.shape
    boxes = np.empty((0, 4), int)
    values = []
    for _ in range(count):
        arguments: Any = [*_bound_arguments(score, limits, truths, boxes), np.empty(8, int)]
        value, box = branching.branch_and_bound(width, height, float(floor), *arguments)
        if not any(box):
            break
        boxes = np.vstack([boxes, box])
        values.append(value)
    return boxes, np.array(values)


def best_boxes(
    score: Score, limits: Limits | None = None, count: int = 1, truths: np.ndarray = NO_BOXES, floor: float = -np.inf
) -> tuple[np.ndarray, np.ndarray]:
    """Up to `count` boxes that score above `floor`, (n, 4), and their scores, (n,). The first is the best there is.

    With `truths`, (m, 4), each box loses its best IoU with them: that is the loss-augmented score, less 1.
    """
    limits = limits or Limits()
    height, width = score.shape
    if max(height, width) >= 2**15:
        raise ValueError("a grid has fewer than 32,768 cells a side")
    if not height * width:
        return _no_boxes()
    if isinstance(score, Histograms):
        return _branched(score, limits, count, truths, floor)

    if score.grids == (1,) and count == 1 and not len(truths):
        best = best_sum(score.planes[..., 0], floor)
        if best is None:
            return _no_boxes()
        value, (x0, y0, x1, y1) = best
        if limits.allow(x1 - x0, y1 - y0):
            return np.array([[x0, y0, x1, y1]]), np.array([value])

    shapes = limits.shapes(width, height)
    if not 0 < len(shapes) <= _SWEPT:
        return _branched(score, limits, count, truths, floor)
    planes = score.planes.reshape(height * width, -1)
    boxes, values, _ = sweep(planes, np.array([score.shape]), score.grids, shapes, _as_floats(truths)[None], floor)
    kept = non_maximum_suppression(boxes, values, limits.overlap, count)
    return boxes[kept], values[kept]
