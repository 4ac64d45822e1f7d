"""The Gram matrix of a working set, whose rows come and go."""

import numpy as np

from mklseg.support.blas import single_blas
from mklseg.support.threads import each

_TILE = 256  # a fixed size, so that the rounding does not depend on the number of threads


def extended_gram(gram: np.ndarray, kept: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    """The inner products of `vectors`, (n, width), whose first rows were the rows `kept` of an earlier `gram`."""
    old = len(kept)
    extended = np.empty((len(vectors), len(vectors)), vectors.dtype)
    old_blocks = [slice(start, min(start + _TILE, old)) for start in range(0, old, _TILE)]
    new_blocks = [slice(start, start + _TILE) for start in range(old, len(vectors), _TILE)]

    def fill_rows(rows: slice) -> None:
        extended[rows, :old] = gram[kept[rows]].take(kept, 1)

    def fill_tile(tile: tuple[slice, slice]) -> None:
        rows, columns = tile
        products = vectors[rows] @ vectors[columns].T
        extended[rows, columns] = products
        extended[columns, rows] = products.T

    tiles = [(rows, columns) for k, rows in enumerate(new_blocks) for columns in old_blocks + new_blocks[: k + 1]]
    with single_blas:
        each(fill_rows, old_blocks)
        each(fill_tile, tiles)
    return extended
