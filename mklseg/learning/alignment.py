"""Centred kernel alignment (Cortes, Mohri, Rostamizadeh 2012)."""

import math

import numpy as np

from mklseg.learning.newton import newton_target
from mklseg.learning.penalties import Quadratic
from mklseg.learning.targets import Target


def aligned_weights(stack: np.ndarray, target: Target) -> np.ndarray:
    """Weights of at least 0, adding up to 1, whose centred sum has the smallest angle to the target's kernel."""
    count, size = stack.shape[:2]
    table = target.table()
    table -= table.mean(0)
    means = stack.mean(2, dtype=float)
    means -= means.mean(1, keepdims=True) / 2
    inner = np.zeros((count, count))
    agreement = np.zeros(count)
    bands = min(math.ceil(stack.size / 2**22), size)
    for rows in np.array_split(np.arange(size), bands):
        centred = (stack[:, rows] - means[:, rows, None] - means[:, None]).reshape(count, -1)
        inner += centred @ centred.T
        agreement += centred @ (table[rows] @ table.T).ravel()
    spread, axes = np.linalg.eigh(inner)
    root = axes * np.sqrt(np.maximum(spread, 0))
    weights = newton_target(np.zeros(count), -agreement, root, Quadratic(np.zeros(count)), damping=0)
    return weights / weights.sum() if weights.any() else np.full(count, 1 / count)
