"""Scores for predicted classes: one a row, or several."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mklseg.metrics.values import average_precision


@dataclass(frozen=True)
class ClassFigures:
    """How well one class is told from the rest. `size` counts its true rows."""

    size: int
    precision: float
    recall: float
    f1: float


def class_figures(hits: int, size: int, predicted: int) -> ClassFigures:
    """From the counts of right, true and predicted rows. A class that is never predicted has precision 0."""
    return ClassFigures(size, hits / max(predicted, 1), hits / size, 2 * hits / (size + predicted))


@dataclass(frozen=True)
class ClassScores:
    """`by_class` covers the classes in the truth. `confusions` lists (true, predicted, count), commonest first."""

    accuracy: float
    mean_class_accuracy: float
    macro_f1: float
    by_class: dict[str, ClassFigures]
    confusions: list[tuple[str, str, int]]

    @property
    def per_class(self) -> dict[str, float]:
        """Each class's accuracy, which is its recall."""
        return {name: figures.recall for name, figures in self.by_class.items()}


def class_scores(truth: Sequence[str], predicted: Sequence[str]) -> ClassScores:
    """Score one predicted class a row."""
    pairs = Counter(zip(truth, predicted, strict=True))
    guesses = Counter(predicted)
    sizes = sorted(Counter(truth).items())
    by_class = {name: class_figures(pairs[name, name], size, guesses[name]) for name, size in sizes}
    confusions = [(true, guess, count) for (true, guess), count in sorted(pairs.items()) if true != guess]
    confusions.sort(key=lambda confusion: -confusion[2])
    return ClassScores(
        accuracy=sum(pairs[name, name] for name in by_class) / len(truth),
        mean_class_accuracy=sum(figures.recall for figures in by_class.values()) / len(by_class),
        macro_f1=sum(figures.f1 for figures in by_class.values()) / len(by_class),
        by_class=by_class,
        confusions=confusions,
    )


def mean_class_accuracy(classes: np.ndarray, right: np.ndarray) -> float:
    """From each row's true class number and whether it was predicted rightly, both (rows,)."""
    sizes = np.bincount(classes)
    present = sizes > 0
    return float(np.mean(np.bincount(classes, right)[present] / sizes[present]))


def label_precisions(truth: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """Each label's average precision, where a row may have several: (rows, labels) to (labels,).

    It is NaN for a label that no row has.
    """
    return np.array([average_precision(true, score) for true, score in zip(truth.T, scores.T, strict=True)])
