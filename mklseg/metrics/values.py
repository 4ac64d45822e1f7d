"""Scores for predicted numbers."""

import numpy as np


def roc_curve(positive: np.ndarray, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """False and true positive rates as the threshold falls; tied scores enter together."""
    order = np.argsort(-scores, kind="stable")
    ends = np.append(np.flatnonzero(np.diff(scores[order])), len(scores) - 1)
    hits = np.append(0, np.cumsum(positive[order])[ends])
    misses = np.append(0, ends + 1) - hits
    return misses / misses[-1], hits / hits[-1]


def roc_scores(positive: np.ndarray, scores: np.ndarray) -> dict[str, float]:
    """The area under the ROC curve, and the error rate where both kinds of error are equally common."""
    false, true = roc_curve(positive, scores)
    return {"roc_auc": float(np.trapezoid(true, false)), "equal_error": float(np.interp(1, false + true, false))}


def value_scores(truth: np.ndarray, predicted: np.ndarray) -> dict[str, float]:
    """Errors, Pearson's correlation and Kendall's τ-b. The last two are NaN if either side is constant."""
    from scipy.stats import kendalltau

    varies = np.ptp(truth) > 0 and np.ptp(predicted) > 0
    return {
        "mae": float(np.abs(predicted - truth).mean()),
        "rmse": float(np.sqrt(np.mean((predicted - truth) ** 2))),
        "correlation": float(np.corrcoef(truth, predicted)[0, 1]) if varies else np.nan,
        "kendall_tau": float(kendalltau(truth, predicted).statistic) if varies else np.nan,
    }
