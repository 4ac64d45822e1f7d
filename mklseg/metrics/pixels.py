"""Scores for labelled pixels."""

import numpy as np


def confusion(truth: np.ndarray, predicted: np.ndarray, count: int) -> np.ndarray:
    """Pixels by true and predicted class. A class of −1 is left out of the truth, and is a last column if predicted."""
    kept = truth >= 0
    pairs = truth[kept].astype(np.int64) * (count + 1) + predicted[kept].astype(np.int64) % (count + 1)
    return np.bincount(pairs, minlength=count * (count + 1)).reshape(count, count + 1)


def pixel_scores(table: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
    """The accuracy, then each class's accuracy and IoU; NaN for a class that the truth lacks."""
    right, sizes = table.diagonal(), np.where(table.any(1), table.sum(1), np.nan)
    return right.sum() / table.sum(), right / sizes, right / (sizes + table[:, :-1].sum(0) - right)


def ranked_precision(right: np.ndarray, claimed: np.ndarray, total: float) -> float:
    """Average precision, from the right and all pixels at each level of confidence, the highest first."""
    return float(right @ (np.cumsum(right) / np.maximum(np.cumsum(claimed), 1)) / total) if total else np.nan
