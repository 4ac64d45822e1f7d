"""Left-right mirroring of feature vectors, as a signed permutation.

Descriptors and vocabularies are symmetric by construction, so the features of a mirrored image are those of the
image, reordered. A mirror is an integer array whose entry i is ±(j + 1) when output i is ±input j.
"""

import numpy as np


def identity(*shape: int) -> np.ndarray:
    """The mirror that changes nothing, laid out in `shape` so that callers can flip its axes."""
    return np.arange(1, np.prod(shape) + 1, dtype=np.int32).reshape(shape)


def reflect(values: np.ndarray, mirror: np.ndarray, dtype: np.dtype | None = None) -> np.ndarray:
    """Apply `mirror` to the last axis."""
    reflected = np.asarray(np.take(values, np.abs(mirror) - 1, axis=-1), dtype)
    if mirror.min() < 0:
        reflected *= np.sign(mirror).astype(reflected.dtype)
    return reflected


def nested(outer: np.ndarray, inner: np.ndarray) -> np.ndarray:
    """The mirror of a table, flattened, whose rows mirror by `outer` and whose columns by `inner`."""
    outer = outer.reshape(-1, 1)
    inner = inner.ravel()
    places = (np.abs(outer) - 1) * len(inner) + np.abs(inner)
    return (np.sign(outer) * np.sign(inner) * places).ravel()


def joined(*parts: np.ndarray) -> np.ndarray:
    """The mirror of vectors laid end to end."""
    starts = np.cumsum([0] + [part.size for part in parts[:-1]])
    shifted = [(part + np.sign(part) * start).ravel() for part, start in zip(parts, starts, strict=True)]
    return np.concatenate(shifted).astype(np.int32)


def angles(count: int, degrees: int = 360) -> np.ndarray:
    """The mirror of `count` bins centred on equal steps from 0 to `degrees`: an angle θ becomes 180° − θ."""
    return identity(count)[(count * 180 // degrees - np.arange(count)) % count]


def cells(rows: int, columns: int) -> np.ndarray:
    """The mirror of a grid's cells, row by row."""
    return identity(rows, columns)[:, ::-1].ravel()
