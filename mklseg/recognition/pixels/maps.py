"""Features on a grid that may be coarser than the image, and their bilinear interpolation at its pixels."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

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

    def _cells(self, pixels: np.ndarray, axis: int) -> np.ndarray:
        cells = (pixels + 0.5 - self.origin) / self.step[axis] - 0.5
        return np.clip(cells, 0, self.values.shape[axis] - 1).astype(np.float32)

    def at(self, y: np.ndarray, x: np.ndarray) -> np.ndarray:
        """The features at these pixels, (pixels, depth)."""
        down, top = np.modf(self._cells(y, 0))
        across, left = np.modf(self._cells(x, 1))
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
        rows = self._cells(top + np.arange(band.shape[0]), 0)
        columns = self._cells(np.arange(band.shape[1]), 1)
        _add_interpolated(self.values, rows, columns, band)


def summed(maps: Iterable[Map]) -> list[Map]:
    """Maps of one depth, with those on one grid added up. Their values are overwritten."""
    totals: dict[object, Map] = {}
    for part in maps:
        total = totals.setdefault(part.grid, part)
        if total is not part:
            np.add(total.values, part.values, out=total.values)
    return list(totals.values())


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
