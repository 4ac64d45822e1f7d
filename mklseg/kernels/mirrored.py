"""Dot products with rows and with their mirror images, for the cost of one.

A row is an even part, which mirroring keeps, plus an odd part, which mirroring negates. Each has half the columns, and
x·y = even + odd while x·mirrored(y) = even − odd, where even and odd are the products of those parts.
"""

from dataclasses import dataclass
from itertools import product

import numpy as np

from mklseg.kernels.pairwise import parts, tiles_of
from mklseg.support.resources import empty, zeros
from mklseg.support.threads import each

_TILE = 512  # rows
_CHUNK = 2048  # pairs of columns that are held in full precision at a time
_BAND = 128  # rows that one task splits


@dataclass(frozen=True)
class _Twins:
    """Pairs of columns that mirroring swaps. A pair's parts are `weights`·first ± `signs`·`weights`·second."""

    first: np.ndarray
    second: np.ndarray
    signs: np.ndarray
    weights: np.ndarray


def _twins(flip: np.ndarray, dtype: np.dtype) -> list[_Twins]:
    """All pairs, a chunk at a time. A column that stays in its place is paired with itself."""
    partners = np.abs(flip).astype(np.intp) - 1
    first = np.flatnonzero(partners >= np.arange(len(flip)))
    second = partners[first]
    signs = np.sign(flip[first]).astype(dtype)
    weights = np.where(first == second, 0.5, 0.5**0.5).astype(dtype)
    return [_Twins(first[chunk], second[chunk], signs[chunk], weights[chunk]) for chunk in parts(len(first), _CHUNK)]


def _split(values: np.ndarray, twins: _Twins, room: np.ndarray) -> np.ndarray:
    """The even and odd parts of these columns, (2, rows, pairs), written into `room`."""
    out = room[..., : len(twins.first)]

    def split_band(rows: slice) -> None:
        first = values[rows].take(twins.first, axis=1) * twins.weights
        second = values[rows].take(twins.second, axis=1) * (twins.signs * twins.weights)
        np.add(first, second, out=out[0, rows])
        np.subtract(first, second, out=out[1, rows])

    each(split_band, parts(len(values), _BAND))
    return out


def _add_products(left: np.ndarray, right: np.ndarray, tiles: list[tuple[slice, slice]], sums: np.ndarray) -> None:
    def add(task: tuple[tuple[slice, slice], int]) -> None:
        (rows, columns), parity = task
        sums[parity, rows, columns] += left[parity, rows] @ right[parity, columns].T

    each(add, product(tiles, range(2)))


def mirrored_products(x: np.ndarray, y: np.ndarray | None, flip: np.ndarray) -> np.ndarray:
    """x·y and x·mirrored(y), as (2, len(x), len(y)). Without `y`, x against itself."""
    dtype = np.promote_types(x.dtype, np.float32)
    count = len(x if y is None else y)
    tiles = tiles_of(len(x), count, _TILE, symmetric=y is None)
    width = min(_CHUNK, len(flip))
    left_room = empty((2, len(x), width), dtype)
    right_room = left_room if y is None else empty((2, count, width), dtype)
    sums = zeros((2, len(x), count), dtype)
    for twins in _twins(flip, dtype):
        left = _split(x, twins, left_room)
        right = left if y is None else _split(y, twins, right_room)
        _add_products(left, right, tiles, sums)

    def combine(tile: tuple[slice, slice]) -> None:
        rows, columns = tile
        even, odd = sums[:, rows, columns]
        both = np.array([even + odd, even - odd])
        sums[:, rows, columns] = both
        if y is None:
            sums[:, columns, rows] = both.transpose(0, 2, 1)

    each(combine, tiles)
    return sums
