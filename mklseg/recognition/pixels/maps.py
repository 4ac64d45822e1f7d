"""Features on a grid that may be coarser than the image, and their bilinear interpolation at its pixels."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from mklseg.support.compiled import vectorised


@vectorised
def _add_interpolated(
    values: np.ndarray, grids: np.ndarray, rows: np.ndarray, columns: np.ndarray, line: np.ndarray, out: np.ndarray
) -> None:
    """Add maps to `out`, (rows, columns, depth), at the fractional `rows` and `columns` of each, (count, maps).

    `grids`, (maps, 2), has each one's start in the flat `values`, and the length of its rows. `line` is room for the
    longest row and one more cell, which must be finite.
    """
    depth = np.uint64(out.shape[2])
    for y in range(len(out)):
        for part in range(len(grids)):
            top = np.uint64(rows[y, part])
            down = rows[y, part] - np.float32(top)
            length = grids[part, 1]
            upper = grids[part, 0] + top * length
            lower = upper + length if down else upper
            for k in range(length):
                line[k] = values[upper + k] + down * (values[lower + k] - values[upper + k])
            for x in range(len(columns)):
                left = np.uint64(columns[x, part])
                across = columns[x, part] - np.float32(left)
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

    def cells(self, axis: int, pixels: np.ndarray) -> np.ndarray:
        """Where pixels lie along an axis, in fractions of cells."""
        places = (pixels + 0.5 - self.origin) / self.step[axis] - 0.5
        return places.clip(0, self.values.shape[axis] - 1).astype(np.float32)

    def at(self, y: np.ndarray, x: np.ndarray) -> np.ndarray:
        """The features at these pixels, (pixels, depth)."""
        rows, columns, depth = self.values.shape
        places = np.array([self.cells(0, y), self.cells(1, x)])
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


class Sum:
    """The sum of some maps of one depth, at the pixels of an image of this height and width.

    Maps on one grid are added up first, in place.
    """

    def __init__(self, maps: Iterable[Map], shape: tuple[int, int]) -> None:
        totals: dict[object, Map] = {}
        for part in maps:
            total = totals.setdefault(part.grid, part)
            if total is not part:
                np.add(total.values, part.values, out=total.values)
        parts = list(totals.values())
        self._values = np.concatenate([np.empty(0), *(part.values for part in parts)], None, dtype=np.float32)
        sizes = [part.values.size for part in parts]
        lengths = [part.values[0].size for part in parts]
        self._grids = np.column_stack([np.cumsum(sizes) - sizes, lengths]).astype(np.uint64)
        self._longest = max(lengths, default=0)
        self._rows, self._columns = (
            np.array([part.cells(axis, np.arange(length)) for part in parts]).T.copy()
            for axis, length in enumerate(shape)
        )

    def add_to(self, band: np.ndarray, top: int) -> None:
        """Add it to a float32 band, (rows, width, depth), that starts at this row of the image."""
        if self._longest:
            line = np.zeros(self._longest + band.shape[2], np.float32)
            _add_interpolated(self._values, self._grids, self._rows[top:], self._columns, line, band)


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
