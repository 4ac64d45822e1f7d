"""Compares every row of one feature matrix with every row of another, tile by tile, over threads."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import pairwise as neighbours
from itertools import product

import numpy as np

from mklseg.features.mirror import reflect
from mklseg.support.blas import single_blas
from mklseg.support.resources import bands, zeros
from mklseg.support.threads import each, imap


@dataclass(frozen=True)
class Measure:
    """`compare` takes tiles of `tile` rows. Unless `chunk` is None, it is a sum over columns, `chunk` at a time."""

    compare: Callable[[np.ndarray, np.ndarray], np.ndarray]
    distance: bool = False
    histograms: bool = False  # defined only for values of at least 0
    tile: int = 1024
    chunk: int | None = 8192


def _dot(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    return x @ y.T


def _root_dot(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    return np.sqrt(x) @ np.sqrt(y).T


def squared_distances(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Squared Euclidean distances between rows: (len(x), len(y))."""
    centre = y.mean(0)  # a large offset would otherwise cancel the digits that matter
    x = x - centre
    y = y - centre
    with np.errstate(invalid="ignore"):  # BLAS can set the flag on finite input
        out = (-2 * x) @ y.T
    out += np.einsum("ij,ij->i", x, x)[:, None]
    out += np.einsum("ij,ij->i", y, y)
    return np.maximum(out, 0, out=out)


def _chi2(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    from mklseg.kernels.additive import chi2  # Numba loads only for the measures that use it

    return chi2(np.ascontiguousarray(x, np.float32), np.ascontiguousarray(y, np.float32))


def _intersection(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    from mklseg.kernels.additive import intersection

    return intersection(np.ascontiguousarray(x, np.float32), np.ascontiguousarray(y, np.float32))


DOT = Measure(_dot)
ROOT_DOT = Measure(_root_dot, histograms=True)
SQUARED = Measure(squared_distances, distance=True, tile=512)
CHI2 = Measure(_chi2, distance=True, histograms=True, tile=256, chunk=16384)
INTERSECTION = Measure(_intersection, histograms=True, tile=256, chunk=16384)


def parts(length: int, most: int) -> list[slice]:
    """Runs of about equal length, none longer than `most`, that cover `length` places."""
    edges = np.linspace(0, length, math.ceil(length / most) + 1).astype(int)
    return [slice(start, stop) for start, stop in neighbours(edges)]


def tiles_of(height: int, width: int, side: int, symmetric: bool) -> list[tuple[slice, slice]]:
    """The rows and columns of a matrix's tiles. A symmetric one has those above the diagonal, then those on it."""
    tiles = list(product(parts(height, side), parts(width, side)))
    if not symmetric:
        return tiles
    above = [(rows, columns) for rows, columns in tiles if rows.start < columns.start]
    return above + [(rows, columns) for rows, columns in tiles if rows == columns]


def pairwise(
    measure: Measure, x: np.ndarray, y: np.ndarray | None = None, flip: np.ndarray | None = None
) -> np.ndarray:
    """The matrix (len(x), len(y)), in single precision unless `x` is double. Without `y`, x against itself.

    With the mirror `flip`, each row is compared with the others' mirror images.
    """
    symmetric = y is None
    other = x if y is None else y
    dtype = np.promote_types(x.dtype, np.float32)
    tiles = tiles_of(len(x), len(other), measure.tile, symmetric)
    chunks = parts(x.shape[1], measure.chunk or x.shape[1])
    out = zeros((len(x), len(other)), dtype)

    def compare(rows: slice, columns: slice, chunk: slice) -> np.ndarray:
        left = np.asarray(x[rows, chunk], dtype)
        if flip is not None:
            return measure.compare(left, reflect(other[columns], flip[chunk], dtype))
        if symmetric and rows == columns:
            return measure.compare(left, left)
        return measure.compare(left, np.asarray(other[columns, chunk], dtype))

    def fill(tile: tuple[slice, slice]) -> None:
        rows, columns = tile
        total = out[rows, columns]
        for part in imap(partial(compare, rows, columns), chunks):
            total += part
        if symmetric:
            out[columns, rows] = (total + total.T) / 2 if rows == columns else total.T

    with single_blas:
        if len(tiles) >= len(chunks):
            each(fill, tiles)
        else:  # the threads share each tile's chunks instead
            for tile in tiles:
                fill(tile)
    if symmetric and measure.distance and flip is None:
        np.fill_diagonal(out, 0)
    return out


def self_values(measure: Measure, x: np.ndarray) -> np.ndarray:
    """Each row of `x` compared with itself: (rows,)."""
    if measure.distance:
        return np.zeros(len(x), np.float32)
    dtype = np.promote_types(x.dtype, np.float32)
    values = np.empty(len(x), dtype)

    def fill(rows: slice) -> None:
        band = np.asarray(x[rows], dtype)
        values[rows] = band.sum(1) if measure.histograms else np.einsum("ij,ij->i", band, band)

    each(fill, bands(x))
    return values
