"""What is to be predicted, and how a predictor's outputs turn into it."""

from dataclasses import dataclass, field, replace

import numpy as np

from mklseg.support.stored import stored


@dataclass(frozen=True)
class Target:
    """Each row's number, or its place in `classes`. Rows of one group stay in one fold.

    `pairs`, (n, 2), lists rows that rank better and worse; the values then count each row's wins less its losses.
    """

    values: np.ndarray
    classes: tuple[str, ...] = ()
    groups: np.ndarray | None = None
    pairs: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.values)

    def take(self, rows: np.ndarray) -> "Target":
        pairs = None
        if self.pairs is not None:
            places = np.full(len(self), -1)
            places[rows] = np.arange(len(rows))
            pairs = places[self.pairs][(places[self.pairs] >= 0).all(1)]
        return replace(
            self, values=self.values[rows], groups=None if self.groups is None else self.groups[rows], pairs=pairs
        )

    def sample(self, count: int, seed: int) -> np.ndarray:
        """At most so many rows, in order. Every class gets a turn early, and small classes more than their share."""
        order = np.random.default_rng(seed).permutation(len(self))
        if self.classes:
            labels, sizes = self.values[order], np.bincount(self.values)
            ranks = np.argsort(np.argsort(labels, kind="stable")) - (np.cumsum(sizes) - sizes)[labels]
            order = order[np.argsort(ranks / np.sqrt(sizes[labels]), kind="stable")]
        return np.sort(order[:count])

    def table(self) -> np.ndarray:
        """The target as columns to regress on: an indicator for each class, or the standardised values."""
        if self.classes:
            return np.eye(len(self.classes))[self.values]
        return ((self.values - self.values.mean()) / (self.values.std() or 1))[:, None]


@stored("learning.decoder", "scheme classes table thresholds")
@dataclass(frozen=True)
class Decoder:
    """Reads a predictor's outputs.

    The `scheme` is "direct" (an output for each class, or one value), "signed" (one output for two classes),
    "votes" (an output for each pair of classes in `table`), "nearest" (an output for each row, whose class is in
    `table`) or "grades" (one output, cut at `thresholds` into the grades in `table`).
    """

    scheme: str = "direct"
    classes: tuple[str, ...] = ()
    table: np.ndarray = field(default_factory=lambda: np.empty(0))
    thresholds: np.ndarray = field(default_factory=lambda: np.empty(0))

    def scores(self, outputs: np.ndarray) -> np.ndarray:
        """A score for each class, (rows, classes); without classes, the predicted values, (rows, 1)."""
        if self.scheme == "signed":
            return np.hstack([-outputs, outputs])
        if self.scheme == "grades":
            return self.table[(outputs > self.thresholds).sum(1)][:, None]
        if self.scheme == "nearest":
            return np.column_stack([outputs[:, self.table == k].max(1, initial=-1e9) for k in range(len(self.classes))])
        if self.scheme == "votes":
            votes, margins = np.zeros((2, len(self.classes), len(outputs)))
            for (first, second), output in zip(self.table, np.ascontiguousarray(outputs.T), strict=True):
                votes[first] += output > 0
                votes[second] += output <= 0
                margins[first] += output
                margins[second] -= output
            return (votes + margins / (3 * (np.abs(margins) + 1))).T  # margins only break ties
        return outputs
