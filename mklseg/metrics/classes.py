"""Scores for predicted classes."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class ClassScores:
    """`per_class` covers the classes in the truth. `confusions` lists (true, predicted, count), commonest first."""

    accuracy: float
    mean_class_accuracy: float
    per_class: dict[str, float]
    sizes: dict[str, int]
    confusions: list[tuple[str, str, int]]


def class_scores(truth: Sequence[str], predicted: Sequence[str]) -> ClassScores:
    counts, sizes = Counter(zip(truth, predicted, strict=True)), dict(sorted(Counter(truth).items()))
    per_class = {name: counts[name, name] / size for name, size in sizes.items()}
    confusions = sorted(((*pair, n) for pair, n in counts.items() if pair[0] != pair[1]), key=lambda c: (-c[2], c))
    right = sum(counts[name, name] for name in sizes)
    return ClassScores(right / len(truth), sum(per_class.values()) / len(sizes), per_class, sizes, confusions)
