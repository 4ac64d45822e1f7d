"""Exact search for the best boxes on a grid of cells, each time by the fastest route that is exact."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from mklseg.recognition import branching, sweeping
from mklseg.support.boxes import non_maximum_suppression

NO_BOXES = np.empty((0, 4))
_SWEPT = 400  # shapes up to which scoring every box is faster than branching


@dataclass(frozen=True)
class Limits:
    """A box's least and most area, in cells, and width over height. Boxes may `overlap` by this IoU."""

    area: tuple[float, float] = (1, 1e12)
    aspect: tuple[float, float] = (0, 1e6)
    overlap: float = 0.5

    def allow(self, widths: np.ndarray, heights: np.ndarray) -> np.ndarray:
        area = widths * heights
        return (
            (area >= self.area[0])
            & (area <= self.area[1])
            & (widths >= self.aspect[0] * heights)
            & (widths <= self.aspect[1] * heights)
        )

    def shapes(self, width: int, height: int) -> np.ndarray:
        """Every allowed width and height, up to these."""
        width, height = min(width, int((self.area[1] * self.aspect[1]) ** 0.5) + 1), min(height, int(self.area[1]))
        return np.argwhere(self.allow(np.arange(1, width + 1)[:, None], np.arange(1, height + 1))) + 1


def cell_edges(start: int, stop: int, grid: int) -> np.ndarray:
    """Where a pyramid's level divides a side of a box."""
    return start + ((stop - start) * np.arange(grid + 1) + grid // 2) // grid


def _integral(values: np.ndarray, axes: tuple[int, ...]) -> np.ndarray:
    out = np.pad(values, [(int(axis in axes), 0) for axis in range(values.ndim)])
    for axis in axes:
        np.cumsum(out, axis, out=out)
    return out


@dataclass(frozen=True)
class Pyramid:
    """A box's score is a sum over its cells on each of the `grids`; its cell k sums `planes[:, :, k]`.

    For a bag of words, a plane holds the weight of the word at each place.
    """

    planes: np.ndarray
    grids: tuple[int, ...] = (1,)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.planes.shape[:2]

    @cached_property
    def arguments(self) -> tuple[int, np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        planes = np.moveaxis(self.planes, 2, 0).astype(float, order="C")
        sums = _integral(np.stack([np.maximum(planes, 0), np.minimum(planes, 0)], 3), (1, 2))
        return branching.PYRAMID, sums, np.zeros((1, 1, 1), np.int32), np.zeros((1, 1, 1)), np.array(self.grids)


@dataclass(frozen=True)
class Histograms:
    """A score of the normalised histogram of the `words` in a box. See `chi2_to` and `intersection_svm`."""

    words: np.ndarray
    tables: np.ndarray = field(repr=False)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.words.shape

    @cached_property
    def arguments(self) -> tuple[int, np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        counts = _integral((self.words[..., None] == np.arange(len(self.tables))).astype(np.int32), (0, 1))
        kind = branching.CHI2 if self.tables.shape[1] == 1 else branching.INTERSECTION
        return kind, np.zeros((1, 1, 1, 1)), counts, self.tables, np.ones(1, int)


def chi2_to(query: np.ndarray) -> np.ndarray:
    """The score is minus the χ² distance to this histogram, which sums to 1."""
    return query.astype(float).reshape(-1, 1, 1)


def intersection_svm(support: np.ndarray, coefficients: np.ndarray) -> np.ndarray:
    """The score is Σ coefficient·Σ min(histogram, support vector): in each bin, piecewise linear (Maji et al. 2008)."""
    order = np.argsort(support.T, 1)
    knots = np.take_along_axis(support.T, order, 1).astype(float)
    rows = [np.pad(knots, ((0, 0), (0, 1)), constant_values=2)]
    for signed in (np.maximum(coefficients[order], 0), np.minimum(coefficients[order], 0)):
        rows += [_integral(signed * knots, (1,)), signed.sum(1, keepdims=True) - _integral(signed, (1,))]
    return np.stack(rows, 1)


Score = Pyramid | Histograms


def _context(score: Score, limits: Limits, truths: np.ndarray, taken: np.ndarray) -> Any:
    boxes = (np.array(part, float, order="C").reshape(-1, 4) for part in (truths, taken))
    return *score.arguments, np.array([*limits.area, *limits.aspect, limits.overlap], float), *boxes


def upper_bound(score: Score, least: np.ndarray, most: np.ndarray, truths: np.ndarray = NO_BOXES) -> float:
    """At least the score of every box whose corners lie between `least` and `most`."""
    edges = np.empty((4, score.arguments[-1].max() + 1), np.uint32)
    arguments: Any = [*_context(score, Limits(), truths, NO_BOXES), edges]
    return branching.bound(np.append(least, most), *arguments)


def _swept(score: Pyramid, shapes: np.ndarray, truths: np.ndarray, floor: float) -> tuple[np.ndarray, np.ndarray]:
    """The boxes that beat their neighbours."""
    grids, (height, width) = np.array(score.grids), score.shape
    corners = sweeping.corner_sums(np.ascontiguousarray(score.planes, np.float32), grids)
    best, chosen = sweeping.sweep(
        corners, width, height, grids, np.ascontiguousarray(shapes), np.array(truths, float, order="C")
    )
    around = np.pad(best, 1, constant_values=-np.inf)
    peaks = np.maximum(np.maximum(around[2:, 1:-1], around[:-2, 1:-1]), np.maximum(around[1:-1, 2:], around[1:-1, :-2]))
    y, x = np.nonzero((best >= peaks) & (best > max(floor, -1e29)))
    return np.column_stack([x, y, np.column_stack([x, y]) + shapes[chosen[y, x]]]), best[y, x].astype(float)


def best_boxes(
    score: Score, limits: Limits | None = None, count: int = 1, truths: np.ndarray = NO_BOXES, floor: float = -np.inf
) -> tuple[np.ndarray, np.ndarray]:
    """Up to `count` boxes that score above `floor`, best first, and their scores. The first is the best there is.

    With `truths`, each box loses its best IoU with them: that is the loss-augmented score, less 1.
    """
    limits, (height, width) = limits or Limits(), score.shape
    if max(height, width) >= 2**15:
        raise ValueError("a grid has fewer than 32,768 cells a side")
    if isinstance(score, Pyramid) and score.grids == (1,) and count == 1 and not len(truths):
        value, box = branching.best_sum(np.ascontiguousarray(score.planes[..., 0], float), float(floor))
        if not box.any() or limits.allow(box[2] - box[0], box[3] - box[1]):
            return box[None][: int(box.any())], np.array([value])[: int(box.any())]
    if isinstance(score, Pyramid) and 0 < len(shapes := limits.shapes(width, height)) <= _SWEPT:
        boxes, values = _swept(score, shapes, truths, floor)
        kept = non_maximum_suppression(boxes, values, limits.overlap, count)
        return boxes[kept], values[kept]
    boxes, values = np.empty((0, 4), int), np.empty(0)
    while len(boxes) < count:
        value, box = branching.branch_and_bound(width, height, float(floor), *_context(score, limits, truths, boxes))
        if not box.any():
            break
        boxes, values = np.vstack([boxes, box]), np.append(values, value)
    return boxes, values
