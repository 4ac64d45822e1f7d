"""Dense multi-scale SIFT (Lowe 2004) with flat windows, in grey or colour (Bosch, Zisserman, Muñoz 2007)."""

import math
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Literal

import numpy as np

from mklseg.features import mirror
from mklseg.features.constants import constant
from mklseg.features.filters import blur, orientation_planes, pool, triangle
from mklseg.features.picture import Picture, Points, centred_grid, grid_positions
from mklseg.support.compiled import vectorised
from mklseg.support.stored import stored


@dataclass(frozen=True)
class _Axis:
    """Descriptor `centres` along one side, the pixels that their cells sit on, and each centre's four cells."""

    centres: np.ndarray
    pixels: np.ndarray
    cells: np.ndarray


@lru_cache(maxsize=4096)
def _axis(length: int, size: int, step: int) -> _Axis:
    centres = centred_grid(length, 1.5 * size, step)
    pixels, cells = np.unique(centres[:, None] - 3 * size // 2 + size * np.arange(4), return_inverse=True)
    return _Axis(centres, pixels, cells.reshape(-1, 4))


def _cell_places(rows: _Axis, columns: _Axis) -> np.ndarray:
    """Each patch's 4×4 cells, as places in the flattened grid of the axes' `pixels`: (patches, 16)."""
    row_starts = rows.cells.repeat(4, axis=1) * len(columns.pixels)
    across = columns.cells.take(np.arange(16) % 4, axis=1)
    return (row_starts[:, None] + across).reshape(-1, 16)


@vectorised
def _normalise(values: np.ndarray, window: np.ndarray, contrast: float, clip: float, root: bool) -> None:
    """Window, scale to unit length, clip and scale again. Descriptors fainter than `contrast` become zero."""
    largest_share = np.float32(clip * math.sqrt(128 / len(window)))
    for n in range(len(values)):
        mass = np.float32(0)
        square = np.float32(0)
        for k in range(len(window)):
            value = values[n, k] * window[k]
            mass += value
            square += value * value
        limit = largest_share * math.sqrt(square) if mass > 9 * contrast else np.float32(0)
        total = np.float32(1e-30)
        for k in range(len(window)):
            value = min(values[n, k] * window[k], limit)
            values[n, k] = value if root else value * value
            total += values[n, k]
        scale = np.float32(1) / total
        for k in range(len(window)):
            values[n, k] = math.sqrt(values[n, k] * scale)


@cache
def _window(planes: int) -> np.ndarray:
    """The mean, over each cell, of a Gaussian 1.5 cells wide: (planes·128,)."""
    places = np.arange(4)[:, None] - 1.5 + np.linspace(-1, 1, 17)[1:-1]
    side = np.exp(-0.5 * (places / 1.5) ** 2).mean(1)
    return np.tile(np.repeat(np.outer(side, side), 8), planes).astype(np.float32)


def patch_grid(shape: tuple[int, ...], sizes: tuple[int, ...], step: int, spread: bool) -> list[tuple[_Axis, _Axis]]:
    """The rows and columns of 4×4-cell patches at each size. With `spread`, larger patches lie further apart."""
    grids = []
    for size in sizes:
        own_step = 2 * max(round(step * (size / sizes[0]) ** 0.5 / 2), 1) if spread else step
        grids.append((_axis(shape[0], size, own_step), _axis(shape[1], size, own_step)))
    return grids


@stored("features.sift", "sizes step spread root contrast colour clip")
@dataclass(frozen=True)
class Sift:
    """Descriptors of 4×4 cells, each `size` pixels wide, every `step` pixels.

    `root` takes square roots of the l1-normalised values (Arandjelović, Zisserman 2012). `colour` joins the
    descriptors of three planes and normalises them together. No value may exceed `clip` of a descriptor's length.
    """

    sizes: tuple[int, ...] = (4, 6, 8, 10)
    step: int = 4
    spread: bool = False
    root: bool = True
    contrast: float = 0.005
    colour: Literal["grey", "opponent", "hsv"] = "grey"
    clip: float = constant(0.2)

    def mirror(self) -> np.ndarray:
        """How a descriptor changes when the image is mirrored."""
        one = mirror.nested(mirror.cells(4, 4), mirror.angles(8))
        return one if self.colour == "grey" else mirror.joined(one, one, one)

    def points(self, picture: Picture) -> Points:
        """Descriptors of all sizes: (points, 128), or (points, 384) in colour."""
        return self.of_planes(picture.grey[None] if self.colour == "grey" else getattr(picture, self.colour))

    def of_planes(self, planes: np.ndarray) -> Points:
        """Describe float32 planes, (count, height, width)."""
        grids = patch_grid(planes.shape[1:], self.sizes, self.step, self.spread)
        positions = [grid_positions(rows.centres, columns.centres, planes.shape[1:]) for rows, columns in grids]
        values = np.empty((sum(map(len, positions)), len(planes), 16, 8), np.float32)
        window = _window(len(planes))
        start = 0
        for size, (rows, columns) in zip(self.sizes, grids, strict=True):
            oriented = (orientation_planes(blur(plane, size / 6), 8, 1) for plane in planes)
            pooled = np.array([pool(plane, rows.pixels, columns.pixels, triangle(size)) for plane in oriented])
            plane_starts = np.arange(len(planes))[:, None] * (len(rows.pixels) * len(columns.pixels))
            places = _cell_places(rows, columns)[:, None] + plane_starts
            part = values[start : start + len(places)]
            pooled.reshape(-1, 8).take(places, axis=0, out=part, mode="clip")  # the other modes copy `out`
            _normalise(part.reshape(len(part), -1), window, float(self.contrast), float(self.clip), self.root)
            start += len(part)
        return Points(values.reshape(len(values), -1), np.concatenate(positions))


@stored("features.colour-patches", "sizes step")
@dataclass(frozen=True)
class ColourPatches:
    """The mean and deviation of opponent colours in 4×4 cells (local colour statistics; Clinchant et al. 2007)."""

    sizes: tuple[int, ...] = (6,)
    step: int = 6

    def mirror(self) -> np.ndarray:
        """How a descriptor changes when the image is mirrored."""
        return mirror.nested(mirror.cells(4, 4), mirror.identity(6))

    def points(self, picture: Picture) -> Points:
        """Descriptors of all sizes: (points, 96)."""
        planes = picture.opponent
        grids = patch_grid(planes.shape[1:], self.sizes, self.step, spread=False)
        values = []
        for size, (rows, columns) in zip(self.sizes, grids, strict=True):
            moments = [pool(p[..., None], rows.pixels, columns.pixels, triangle(size)) for p in (*planes, *planes**2)]
            means, squares = np.array(moments).reshape(2, 3, -1)
            deviations = 2 * np.sqrt(np.maximum(squares - means**2, 0))
            cells = np.concatenate([means, deviations]).T
            values.append(cells.take(_cell_places(rows, columns), axis=0).reshape(-1, 96))
        positions = [grid_positions(rows.centres, columns.centres, planes.shape[1:]) for rows, columns in grids]
        return Points(np.concatenate(values), np.concatenate(positions))
