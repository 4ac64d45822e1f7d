"""How good held-out scores are, for each kind of target, and what they teach about thresholds and probabilities."""

from dataclasses import dataclass, field

import numpy as np

from mklseg.learning.selection.calibration import (
    calibrate_classes,
    calibrate_labels,
    label_probabilities,
    probabilities,
)
from mklseg.learning.targets import Target
from mklseg.metrics.classes import label_precisions, mean_class_accuracy

_LEAST_GAIN = 2e-3  # as a share of the loss


@dataclass(frozen=True)
class Assessment:
    """The mean of `losses`, which has an entry for each row or pair, decides; `figures` are for people to read.

    The model's scores are to be moved by `offsets`.
    """

    losses: np.ndarray
    figures: dict[str, float] = field(default_factory=dict)
    calibration: np.ndarray | None = None
    offsets: np.ndarray | None = None

    @property
    def loss(self) -> float:
        """The mean loss."""
        return float(self.losses.mean())

    def beats(self, other: "Assessment", errors: float) -> bool:
        """Whether the loss is lower by so many standard `errors` of the paired difference, and by enough to matter."""
        gains = other.losses - self.losses
        return bool(gains.mean() > max(errors * gains.std() / len(gains) ** 0.5, _LEAST_GAIN * other.loss))

    def shifted(self, scores: np.ndarray) -> np.ndarray:
        """Scores, (rows, outputs), with the offsets added."""
        return scores if self.offsets is None else scores + self.offsets


def _weighted(losses: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return losses * weights / weights.mean()


def assess_classes(scores: np.ndarray, truth: Target, class_weights: np.ndarray) -> Assessment:
    """The Brier score of calibrated probabilities. Offsets favour the classes that `class_weights` favour."""
    weights = truth.row_weights * class_weights[truth.values]
    logs = np.log(np.maximum(class_weights, 1e-6))
    calibration = calibrate_classes(scores, truth.values, weights, logs - logs.mean() if np.ptp(logs) else None)
    if calibration.offsets is not None:
        scores = scores + calibration.offsets
    brier = ((probabilities(scores, calibration.array) - truth.table()) ** 2).sum(1)
    figures = {"mean_class_accuracy": mean_class_accuracy(truth.values, scores.argmax(1) == truth.values)}
    return Assessment(_weighted(brier, weights), figures, calibration.array, calibration.offsets)


def assess_labels(scores: np.ndarray, truth: Target) -> Assessment:
    """The Brier score of each label, as a share of that of guessing, so that rare labels count as in mean AP."""
    calibration = calibrate_labels(scores, truth.values, truth.weights)
    errors = label_probabilities(scores + calibration.offsets, calibration.array) - truth.values
    guessing = truth.values.var(0) + 1 / len(truth)
    losses = _weighted((errors**2 / guessing).mean(1), truth.row_weights)
    precisions = label_precisions(truth.values, scores)[truth.values.any(0)]
    figures = {"mean_ap": float(precisions.mean())} if len(precisions) else {}
    return Assessment(losses, figures, calibration.array, calibration.offsets)


def assess_values(scores: np.ndarray, truth: Target) -> Assessment:
    """The mean absolute error."""
    return Assessment(_weighted(np.abs(scores[:, 0] - truth.values), truth.row_weights))


def assess_order(scores: np.ndarray, pairs: np.ndarray, folds: np.ndarray) -> Assessment:
    """The share of (better, worse) `pairs` in the wrong order. Each fold has its own scale, so pairs stay in one."""
    better, worse = pairs[folds[pairs[:, 0]] == folds[pairs[:, 1]]].T
    wrong = (1 - np.sign(scores[better, 0] - scores[worse, 0])) / 2
    return Assessment(wrong if len(wrong) else np.array([0.5]))


def assess_novelty(scores: np.ndarray, truth: Target, share: float) -> Assessment:
    """The offset that puts a `share` of new normal rows below 0. The loss is the share that was there without it."""
    values = scores[:, 0]
    weights = truth.row_weights / truth.row_weights.mean()
    order = np.argsort(values)
    # A new row falls below the kth lowest of n with a chance of k/(n + 1).
    chances = np.cumsum(weights[order]) / (len(values) + 1)
    threshold = np.interp(share, chances, values[order])
    return Assessment(_weighted(values < 0, weights), offsets=np.array([-threshold]))
