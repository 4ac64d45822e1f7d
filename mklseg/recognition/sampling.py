"""Weighted sampling without replacement, for choosing landmarks and training rows."""

import numpy as np


def drawn(appeal: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """At most `count` different rows, each with a chance in proportion to its `appeal`."""
    return np.argsort(rng.exponential(size=len(appeal)) / appeal)[:count]
