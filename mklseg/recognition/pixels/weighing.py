"""Kernel weights over channels, which minimise the loss on images that are left out."""

from collections.abc import Mapping

import numpy as np

from mklseg.kernels.pairwise import squared_distances
from mklseg.learning.combinations import Sum
from mklseg.learning.selection.leave_one_out import tuned_weights
from mklseg.learning.targets import Target

_ROWS = 1200


def family_of(channel: str) -> str:
    """Channels whose names differ only in a last number share one weight."""
    return channel.rstrip("0123456789").strip()


def weighted_sample(weights: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """At most `count` different rows, each the likelier the more it weighs, and none that weighs nothing."""
    rows = np.flatnonzero(weights)
    waits = rng.exponential(size=len(rows)) / weights[rows]
    return np.sort(rows[np.argsort(waits)[:count]])


def balanced_sample(labels: np.ndarray, weights: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The rows to learn kernel weights on, with all classes about equally common."""
    return weighted_sample(weights / (np.bincount(labels, weights)[labels] + 1e-30), _ROWS, rng)


def kernel_weights(features: Mapping[str, np.ndarray], labels: np.ndarray, groups: np.ndarray) -> dict[str, float]:
    """The weight of each channel's Gaussian kernel, from features, (rows, depth). They add up to 1."""
    stack = np.array([squared_distances(values, values) for values in features.values()])
    stack /= -stack.mean((1, 2), keepdims=True) - 1e-9
    np.exp(np.maximum(stack, -30, out=stack), out=stack)
    varied = stack.min((1, 2)) < 0.999
    weights = np.ones(len(stack))
    if varied.any() and len(np.unique(labels)) > 1:
        classes, places = np.unique(labels, return_inverse=True)
        weights[~varied] = 0
        weights[varied] = tuned_weights(Sum(), stack[varied], Target(places, tuple(map(str, classes)), groups))
    return dict(zip(features, (weights / weights.sum()).tolist(), strict=True))
