"""Scores for labelled pixels."""

from dataclasses import dataclass

import numpy as np

from mklseg.metrics.values import ranked_precision

LEVELS = 256  # of confidence


def confusion(truth: np.ndarray, predicted: np.ndarray, count: int) -> np.ndarray:
    """Pixels by true and predicted class, (count, count + 1), from two maps of class numbers.

    A class of −1 is left out of the truth, and is the last column if predicted.
    """
    kept = truth >= 0
    rows = truth[kept].astype(np.int64)
    columns = predicted[kept].astype(np.int64) % (count + 1)
    return np.bincount(rows * (count + 1) + columns, minlength=count * (count + 1)).reshape(count, count + 1)


def class_areas(table: np.ndarray) -> np.ndarray:
    """Each class's right, true and predicted pixels, (3, classes), from a `confusion` table."""
    return np.array([table.diagonal(), table.sum(1), table[:, :-1].sum(0)])


@dataclass(frozen=True)
class PixelScores:
    """The share of right pixels, and figures by class, (classes,), which are NaN for a class that the truth lacks."""

    accuracy: float
    recall: np.ndarray
    iou: np.ndarray
    dice: np.ndarray

    @property
    def mean_iou(self) -> float:
        """The mean over the classes in the truth."""
        return float(np.nanmean(self.iou))


def area_scores(areas: np.ndarray) -> PixelScores:
    """Scores from `class_areas`, which may be summed over images."""
    right, true, predicted = areas
    sizes = np.where(true > 0, true, np.nan)
    return PixelScores(
        accuracy=float(right.sum() / true.sum()),
        recall=right / sizes,
        iou=right / (sizes + predicted - right),
        dice=2 * right / (sizes + predicted),
    )


def pixel_scores(table: np.ndarray) -> PixelScores:
    """Scores from a `confusion` table."""
    return area_scores(class_areas(table))


def confidence_counts(truth: np.ndarray, predicted: np.ndarray, confidence: np.ndarray, count: int) -> np.ndarray:
    """Wrong and right pixels by predicted class and falling confidence, (count, 256, 2). Confidence is 8-bit."""
    kept = (truth >= 0) & (predicted >= 0)
    guesses = predicted[kept].astype(np.int64)
    ranks = LEVELS - 1 - confidence[kept].astype(np.int64)
    keys = (guesses * LEVELS + ranks) * 2 + (guesses == truth[kept])
    return np.bincount(keys, minlength=count * LEVELS * 2).reshape(count, LEVELS, 2)


def pixel_precisions(counts: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Each class's average precision, (classes,), from `confidence_counts` and its number of true pixels."""
    return np.array([ranked_precision(own[:, 1], own.sum(1), size) for own, size in zip(counts, sizes, strict=True)])
