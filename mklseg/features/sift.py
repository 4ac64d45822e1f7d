"""Dense multi-scale SIFT (Lowe 2004) with flat windows, in grey or colour (Bosch, Zisserman, Muñoz 2007)."""

from dataclasses import dataclass
from functools import lru_cache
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
    return _Axis(centres, pixels, cells.reshape(-1, 4).astype(np.uint32))


@vectorised
def _gather(pooled: np.ndarray, rows: np.ndarray, columns: np.ndarray, out: np.ndarray, start: int) -> None:
    """Copy each descriptor's 4×4 cells of 8 values into `out`, from column `start` on."""
    for r in range(len(rows)):
        for c in range(len(columns)):
            target = out[r * len(columns) + c, start:]
            for i in range(4):
                for j in range(4):
                    y = rows[r, i]
                    x = columns[c, j]
                    for k in range(8):
                        target[32 * i + 8 * j + k] = pooled[y, x, k]


@vectorised
def _normalise(values: np.ndarray, window: np.ndarray, contrast: float, clip: float, root: bool) -> None:
    """Window, scale to unit length, clip and scale again. Descriptors fainter than `contrast` become zero."""
    largest_share = np.float32(clip * np.sqrt(128 / len(window)))
    for n in range(len(values)):
        row = values[n]
        mass = np.float32(0)
        square = np.float32(0)
        for k in range(len(row)):
            row[k] *= window[k]
            mass += row[k]
            square += row[k] * row[k]
        limit = largest_share * np.sqrt(square) if mass > 9 * contrast else np.float32(0)
        mass = np.float32(1e-30)
        square = np.float32(1e-30)
        for k in range(len(row)):
            row[k] = min(row[k], limit)
            mass += row[k]
            square += row[k] * row[k]
        if root:
            scale = np.float32(1) / mass
            for k in range(len(row)):
                row[k] = np.sqrt(row[k] * scale)
        else:
            scale = np.float32(1) / np.sqrt(square)
            for k in range(len(row)):
                row[k] *= scale


def _window() -> np.ndarray:
    """The mean, over each cell, of a Gaussian 1.5 cells wide."""
    places = np.arange(4)[:, None] - 1.5 + np.linspace(-1, 1, 17)[1:-1]
    side = np.exp(-0.5 * (places / 1.5) ** 2).mean(1)
    return np.repeat(np.outer(side, side), 8).astype(np.float32)


_WINDOW = _window()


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
        values = np.empty((sum(map(len, positions)), 128 * len(planes)), np.float32)
        parts = np.split(values, np.cumsum([len(p) for p in positions[:-1]], dtype=int))
        for size, (rows, columns), part in zip(self.sizes, grids, parts, strict=True):
            for index, plane in enumerate(planes):
                oriented = orientation_planes(blur(plane, size / 6), 8, 1)
                pooled = pool(oriented, rows.pixels, columns.pixels, triangle(size))
                _gather(pooled, rows.cells, columns.cells, part, 128 * index)
            _normalise(part, np.tile(_WINDOW, len(planes)), self.contrast, self.clip, self.root)
        return Points(values, np.concatenate(positions))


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
        planes = np.stack([*picture.opponent, *picture.opponent**2], axis=-1)
        grids = patch_grid(planes.shape, self.sizes, self.step, spread=False)
        values = []
        for size, (rows, columns) in zip(self.sizes, grids, strict=True):
            pooled = pool(planes, rows.pixels, columns.pixels, triangle(size))
            pooled[..., 3:] = 2 * np.sqrt(np.maximum(pooled[..., 3:] - pooled[..., :3] ** 2, 0))
            values.append(pooled[rows.cells[:, None, :, None], columns.cells[None, :, None, :]].reshape(-1, 96))
        positions = [grid_positions(rows.centres, columns.centres, planes.shape) for rows, columns in grids]
        return Points(np.concatenate(values), np.concatenate(positions))
