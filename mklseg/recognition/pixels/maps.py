"""Features on a grid that may be coarser than the image, and their bilinear interpolation at its pixels."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from mklseg.support.compiled import vectorised


@vectorised
def _add_interpolated(
    values: np.ndarray, rows: np.ndarray, columns: np.ndarray, line: np.ndarray, out: np.ndarray
) -> None:
    """Add `values`, (height, width × depth), at the fractional `rows` × `columns` to `out`, (rows, columns, depth).

    `line` is room for one row and one more cell, which must be finite.
    """
    depth = np.uint64(out.shape[2])
    for y in range(len(rows)):
        top = int(rows[y])
        down = np.float32(rows[y] - top)
        bottom = top + 1 if down else top
        for k in range(values.shape[1]):
            line[k] = values[top, k] + down * (values[bottom, k] - values[top, k])
        for x in range(len(columns)):
            left = np.uint64(columns[x])
            across = columns[x] - np.float32(left)
            start = left * depth
            for j in range(depth):
                near = line[start + j]
                out[y, x, j] += near + across * (line[start + depth + j] - near)


@vectorised
def _interpolate(values: np.ndarray, strides: tuple[int, int, int], places: np.ndarray, out: np.ndarray) -> None:
    """Fill `out`, (points, depth), with flat `values` at fractional rows and columns, `places`, (2, points)."""
    for n in range(len(out)):
        top = int(places[0, n])
        left = int(places[1, n])
        down = np.float32(places[0, n] - top)
        across = np.float32(places[1, n] - left)
        below = strides[0] if down else 0
        beside = strides[1] if across else 0
        for k in range(out.shape[1]):
            own = top * strides[0] + left * strides[1] + k * strides[2]
            upper = values[own] + across * (values[own + beside] - values[own])
            lower = values[own + below] + across * (values[own + below + beside] - values[own + below])
            out[n, k] = upper + down * (lower - upper)


def _cells(count: int, step: float, origin: float, pixels: np.ndarray) -> np.ndarray:
    """Where pixels lie along an axis of `count` cells, in fractions of cells."""
    return np.clip((pixels + 0.5 - origin) / step - 0.5, 0, count - 1).astype(np.float32)


@lru_cache(4096)
def _all_cells(count: int, step: float, origin: float, first: int, length: int) -> np.ndarray:
    """The same for a run of pixels. Every band of every tile asks again."""
    return _cells(count, step, origin, first + np.arange(length))


@dataclass(frozen=True)
class Map:
    """`values` is (rows, columns, depth). A cell spans `step` pixels down and across, from `origin` on both axes."""

    values: np.ndarray
    step: tuple[float, float] = (1, 1)
    origin: float = 0

    @classmethod
    def covering(cls, values: np.ndarray, shape: tuple[int, ...]) -> "Map":
        """The map whose grid covers an image of this height and width exactly."""
        return cls(values, (shape[0] / values.shape[0], shape[1] / values.shape[1]))

    @property
    def grid(self) -> tuple[object, ...]:
        """Equal for maps whose cells coincide."""
        return self.values.shape[:2], self.step, self.origin

    @property
    def is_planar(self) -> bool:
        """Whether the values lie in memory plane after plane."""
        return self.values.strides[2] > self.values.strides[0]

    def at(self, y: np.ndarray, x: np.ndarray) -> np.ndarray:
        """The features at these pixels, (pixels, depth)."""
        rows, columns, depth = self.values.shape
        places = np.array([_cells(rows, self.step[0], self.origin, y), _cells(columns, self.step[1], self.origin, x)])
        if self.is_planar:
            flat = np.moveaxis(self.values, 2, 0).ravel()
            strides = (columns, 1, rows * columns)
        else:
            flat = self.values.ravel()
            strides = (columns * depth, depth, 1)
        features = np.empty((len(y), depth), np.float32)
        _interpolate(flat.astype(np.float32, copy=False), strides, places, features)
        return features

    def projected(self, matrix: np.ndarray) -> "Map":
        """Each cell times a matrix, (depth, new depth). This commutes with interpolation, so it is done first."""
        rows, columns, depth = self.values.shape
        return replace(self, values=(self.values.reshape(-1, depth) @ matrix).reshape(rows, columns, -1))

    def add_to(self, band: np.ndarray, top: int) -> None:
        """Add the float32 features to a band, (rows, width, depth), that starts at this row of the image."""
        rows = _all_cells(self.values.shape[0], self.step[0], self.origin, top, band.shape[0])
        columns = _all_cells(self.values.shape[1], self.step[1], self.origin, 0, band.shape[1])
        values = self.values.reshape(len(self.values), -1)
        _add_interpolated(values, rows, columns, np.zeros(values.shape[1] + band.shape[2], np.float32), band)


def summed(maps: Iterable[Map]) -> list[Map]:
    """Maps of one depth, with those on one grid added up. Their values are overwritten."""
    totals: dict[object, Map] = {}
    for part in maps:
        total = totals.setdefault(part.grid, part)
        if total is not part:
            np.add(total.values, part.values, out=total.values)
    return list(totals.values())


def side_by_side(pairs: Iterable[tuple[Map, np.ndarray]]) -> list[tuple[Map, np.ndarray]]:
    """Maps with their projections, (depth, rank). Those on one grid are joined, so that one product serves them."""
    by_grid: dict[object, list[tuple[Map, np.ndarray]]] = {}
    for part, matrix in pairs:
        by_grid.setdefault((part.grid, part.is_planar), []).append((part, matrix))
    joined = []
    for members in by_grid.values():
        first = members[0][0]
        values = np.concatenate([part.values for part, _ in members], 2) if len(members) > 1 else first.values
        joined.append((replace(first, values=values), np.vstack([matrix for _, matrix in members])))
    return joined


def stacked(planes: list[np.ndarray], step: float) -> Map:
    """The map of some planes, (rows, columns). Each stays contiguous in memory."""
    return Map(np.moveaxis(np.array(planes, np.float32), 0, 2), (step, step))


@vectorised
def _take_roots(values: np.ndarray, out: np.ndarray) -> None:
    for k in range(len(values)):
        root = np.sqrt(abs(values[k]))
        out[k] = -root if values[k] < 0 else root


def stacked_roots(planes: Sequence[np.ndarray], step: float) -> Map:
    """Like `stacked`, with the square root of each float32 value's size, and its sign."""
    roots = np.empty((len(planes), *planes[0].shape), np.float32)
    for plane, target in zip(planes, roots, strict=True):
        _take_roots(plane.ravel(), target.ravel())
    return Map(roots.transpose(1, 2, 0), (step, step))


def halved(values: np.ndarray) -> np.ndarray:
    """The mean of each 2×2 block of (rows, columns, …). An odd last row or column counts twice."""
    if values.shape[0] % 2 or values.shape[1] % 2:
        pads = [(0, length % 2) for length in values.shape[:2]] + [(0, 0)] * (values.ndim - 2)
        values = np.pad(values, pads, mode="edge")
    rows = values[::2] + values[1::2]
    return (rows[:, ::2] + rows[:, 1::2]) * np.float32(0.25)
