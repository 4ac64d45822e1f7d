"""The content hashes that archives record."""

import hashlib

import numpy as np


def digest(content: bytes | memoryview) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


def row_hashes(values: np.ndarray) -> list[str]:
    """A hash of each row of numbers or of strings. Numbers count at single precision."""
    if values.dtype.kind == "U":
        return [digest("\n".join(row).encode()) for row in values.tolist()]
    return [digest((row.astype(np.float32) + 0).tobytes()) for row in values]
