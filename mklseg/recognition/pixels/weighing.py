"""Kernel weights over channels, which minimise the loss on images that are left out."""

from collections.abc import Mapping

import numpy as np

from mklseg.kernels.channels import Features
from mklseg.kernels.forms import Form
from mklseg.learning.combinations import Sum
from mklseg.learning.preparing import Preparer, TrainingSet
from mklseg.learning.selection.leave_one_out import tuned_weights
from mklseg.learning.targets import Target
from mklseg.recognition.pixels.descent import column_scales
from mklseg.recognition.pixels.sampling import Pixels
from mklseg.recognition.pixels.views import FOLDS
from mklseg.recognition.sampling import drawn

_ROWS = 1800


def family_of(channel: str) -> str:
    """Channels whose names differ only in a last number share one weight."""
    return channel.rstrip("0123456789").strip()


def weighted_sample(weights: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """At most `count` different rows, each the likelier the more it weighs, and none that weighs nothing."""
    rows = np.flatnonzero(weights)
    return np.sort(rows[drawn(weights[rows], count, rng)])


def balanced_sample(labels: np.ndarray, weights: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The rows to learn kernel weights on, with all classes about equally common."""
    return weighted_sample(weights / (np.bincount(labels, weights)[labels] + 1e-30), _ROWS, rng)


def kernel_weights(features: Mapping[str, np.ndarray], labels: np.ndarray, groups: np.ndarray) -> dict[str, float]:
    """The weight of each channel's Gaussian kernel, from features, (rows, depth). They add up to 1.

    A channel that does not vary is left out.
    """
    channels = {name: Features(values, Form("rbf")) for name, values in features.items() if values.std(0).max() > 1e-3}
    classes, places = np.unique(labels, return_inverse=True)
    if not channels or len(classes) < 2:
        return dict.fromkeys(features, 1 / len(features))
    rows = TrainingSet(Preparer(channels)("grams"), Target(places, tuple(map(str, classes)), groups))
    return dict(zip(channels, tuned_weights(Sum(), rows).tolist(), strict=True))


def family_weights(pixels: Pixels, rng: np.random.Generator) -> dict[str, float]:
    """The kernel weight of each family of the pixels' channels."""
    rows = balanced_sample(pixels.labels, np.ones(len(pixels)), rng)
    families: dict[str, list[np.ndarray]] = {}
    for name, values in pixels.features.items():
        sample = values[rows] - values[rows].mean(0)
        families.setdefault(family_of(name), []).append(sample * column_scales(sample.std(0)))
    features = {family: np.hstack(parts) for family, parts in families.items()}
    return kernel_weights(features, pixels.labels[rows], pixels.groups[rows] * FOLDS + pixels.folds[rows])


def channel_gains(pixels: Pixels, weights: Mapping[str, float]) -> dict[str, float]:
    """How much each channel's columns are scaled, by its family's kernel weight. Their mean square is 1."""
    depths = {name: values.shape[1] for name, values in pixels.features.items() if weights.get(family_of(name))}
    totals = {family: sum(depths[name] for name in depths if family_of(name) == family) for family in weights}
    gains = {name: weights[family_of(name)] ** 0.5 / totals[family_of(name)] ** 0.25 for name in depths}
    size = np.sqrt(np.average(np.square(list(gains.values())), weights=list(depths.values())))
    return {name: gain / size for name, gain in gains.items()}
