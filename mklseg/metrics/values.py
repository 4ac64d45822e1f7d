"""Scores for predicted numbers."""

import numpy as np


def _ranked_counts(positive: np.ndarray, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The positive and all rows at each distinct score, the highest first."""
    levels = np.unique(-scores, return_inverse=True)[1]
    return np.bincount(levels, positive), np.bincount(levels)


def ranked_precision(right: np.ndarray, claimed: np.ndarray, total: float) -> float:
    """Average precision, from the right and all items at each level of confidence, the highest first.

    `total` counts the true items, found or not. If there are none, the result is NaN.
    """
    if not total:
        return np.nan
    precision = np.cumsum(right) / np.maximum(np.cumsum(claimed), 1)
    return float(right @ precision / total)


def average_precision(positive: np.ndarray, scores: np.ndarray) -> float:
    """The mean precision at the positive rows, as the threshold falls. Both are (rows,); ties enter together."""
    return ranked_precision(*_ranked_counts(positive, scores), positive.sum())


def roc_scores(positive: np.ndarray, scores: np.ndarray) -> dict[str, float]:
    """The area under the ROC curve, and the error rate where both kinds of error are equally common.

    Both arguments are (rows,), and ties enter together. With one kind of row, both figures are NaN.
    """
    if positive.all() or not positive.any():
        return {"roc_auc": np.nan, "equal_error": np.nan}
    hits, rows = _ranked_counts(positive, scores)
    true_rate = np.append(0, np.cumsum(hits)) / hits.sum()
    false_rate = np.append(0, np.cumsum(rows - hits)) / (rows - hits).sum()
    return {
        "roc_auc": float(np.trapezoid(true_rate, false_rate)),
        "equal_error": float(np.interp(1, false_rate + true_rate, false_rate)),
    }


def _inversions(ranks: np.ndarray) -> int:
    """How many pairs of whole numbers are in falling order. Each is counted at the highest bit in which they differ."""
    total = 0
    for bit in range(int(ranks.max()).bit_length()):
        ordered = ranks[np.argsort(ranks >> (bit + 1), kind="stable")]
        prefixes = ordered >> (bit + 1)
        ones = (ordered >> bit) & 1
        ones_before = np.cumsum(ones) - ones
        ones_before -= ones_before[np.searchsorted(prefixes, prefixes)]
        total += int(ones_before[ones == 0].sum())
    return total


def _tied_pairs(values: np.ndarray) -> int:
    counts = np.unique(values, return_counts=True)[1]
    return int(counts @ (counts - 1)) // 2


def _kendall_tau(first: np.ndarray, second: np.ndarray) -> float:
    """Kendall's τ-b, as Knight (1966) counts it. Importing SciPy's would take three quarters of `evaluate`'s time."""
    x = np.unique(first, return_inverse=True)[1]
    y = np.unique(second, return_inverse=True)[1]
    pairs = len(x) * (len(x) - 1) // 2
    untied = pairs - _tied_pairs(x) - _tied_pairs(y) + _tied_pairs(x * len(x) + y)
    discordant = _inversions(y[np.lexsort((y, x))])
    return (untied - 2 * discordant) / ((pairs - _tied_pairs(x)) * (pairs - _tied_pairs(y))) ** 0.5


def value_scores(truth: np.ndarray, predicted: np.ndarray) -> dict[str, float]:
    """Errors, Pearson's correlation and Kendall's τ-b. The last two are NaN if either side is constant."""
    varies = np.ptp(truth) > 0 and np.ptp(predicted) > 0
    return {
        "mae": float(np.abs(predicted - truth).mean()),
        "rmse": float(np.sqrt(np.mean((predicted - truth) ** 2))),
        "correlation": float(np.corrcoef(truth, predicted)[0, 1]) if varies else np.nan,
        "kendall_tau": _kendall_tau(truth, predicted) if varies else np.nan,
    }


def pair_accuracy(better: np.ndarray, worse: np.ndarray) -> float:
    """The share of pairs whose predicted values, (pairs,) each, are in the right order. A tie counts as half."""
    return float(1 + np.sign(better - worse).mean()) / 2
