"""Features on a grid that may be coarser than the image, and their bilinear interpolation at its pixels."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from mklseg.support.compiled import vectorised


@vectorised
def _add_interpolated(values: np.ndarray, rows: np.ndarray, columns: np.ndarray, out: np.ndarray) -> None:
    """Add the values at the fractional `rows` × `columns` to `out`."""
    height, width, depth = values.shape
    flat = values.reshape(height, width * depth)
    line = np.zeros((width + 1) * depth, np.float32)
    for y in range(len(rows)):
        top = int(rows[y])
        down = np.float32(rows[y] - top)
        upper = flat[top]
        lower = flat[min(top + 1, height - 1)]
        for k in range(width * depth):
            line[k] = upper[k] + down * (lower[k] - upper[k])
        target = out[y].reshape(-1)
        for x in range(len(columns)):
            left = int(columns[x])
            across = np.float32(columns[x] - left)
            start = np.uint64(left * depth)
            place = np.uint64(x * depth)
            step = np.uint64(depth)
            for j in range(step):
                near = line[start + j]
                target[place + j] += near + across * (line[start + step + j] - near)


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

    def at(self, y: np.ndarray, x: np.ndarray) -> np.ndarray:
        """The features at these pixels, (pixels, depth)."""
        down, top = np.modf(_cells(self.values.shape[0], self.step[0], self.origin, y))
        across, left = np.modf(_cells(self.values.shape[1], self.step[1], self.origin, x))
        top = top.astype(int)
        left = left.astype(int)
        if not (down.any() or across.any()):
            return self.values[top, left].astype(np.float32)
        bottom = np.minimum(top + 1, self.values.shape[0] - 1)
        right = np.minimum(left + 1, self.values.shape[1] - 1)
        across = across[:, None]
        upper = self.values[top, left] * (1 - across) + self.values[top, right] * across
        lower = self.values[bottom, left] * (1 - across) + self.values[bottom, right] * across
        return upper + down[:, None] * (lower - upper)

    def projected(self, matrix: np.ndarray) -> "Map":
        """Each cell times a matrix, (depth, new depth). This commutes with interpolation, so it is done first."""
        rows, columns, depth = self.values.shape
        return replace(self, values=(self.values.reshape(-1, depth) @ matrix).reshape(rows, columns, -1))

    def add_to(self, band: np.ndarray, top: int) -> None:
        """Add the float32 features to a band, (rows, width, depth), that starts at this row of the image."""
        rows = _all_cells(self.values.shape[0], self.step[0], self.origin, top, band.shape[0])
        columns = _all_cells(self.values.shape[1], self.step[1], self.origin, 0, band.shape[1])
        _add_interpolated(self.values, rows, columns, band)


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
        by_grid.setdefault(part.grid, []).append((part, matrix))
    joined = []
    for members in by_grid.values():
        values = np.concatenate([part.values for part, _ in members], 2)
        joined.append((replace(members[0][0], values=values), np.vstack([matrix for _, matrix in members])))
    return joined


def stacked(planes: list[np.ndarray], step: float) -> Map:
    """The map of some planes, (rows, columns). Each stays contiguous in memory."""
    return Map(np.moveaxis(np.array(planes, np.float32), 0, 2), (step, step))


def halved(values: np.ndarray) -> np.ndarray:
    """The mean of each 2×2 block of (rows, columns, …). An odd last row or column counts twice."""
    if values.shape[0] % 2 or values.shape[1] % 2:
        pads = [(0, length % 2) for length in values.shape[:2]] + [(0, 0)] * (values.ndim - 2)
        values = np.pad(values, pads, mode="edge")
    rows = values[::2] + values[1::2]
    return (rows[:, ::2] + rows[:, 1::2]) * np.float32(0.25)
