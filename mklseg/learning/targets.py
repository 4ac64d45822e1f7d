"""What is to be predicted, and how a predictor's outputs turn into it."""

from dataclasses import dataclass, field, replace

import numpy as np

from mklseg.support.stored import stored


@dataclass(frozen=True)
class Target:
    """`values`, (rows,), holds each row's number, or its place in `classes`. With several labels a row, it is boolean
    and (rows, classes).

    Rows with equal `groups` stay in one fold. `pairs`, (n, 2), lists rows that rank better and worse; the values then
    count each row's wins less its losses. `weights` say how much each row counts. The rows marked `held_out` are the
    only fold of validation. `names` put the rows in an order that does not depend on how they were listed.
    """

    values: np.ndarray
    classes: tuple[str, ...] = ()
    groups: np.ndarray | None = None
    pairs: np.ndarray | None = None
    weights: np.ndarray | None = None
    held_out: np.ndarray | None = None
    names: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.values)

    @property
    def multilabel(self) -> bool:
        """Whether a row may have several labels."""
        return self.values.ndim == 2

    @property
    def varies(self) -> bool:
        """Whether any two rows differ."""
        return bool((self.values != self.values[:1]).any())

    @property
    def can_leave_out(self) -> bool:
        """Whether a row that is left out can be predicted: some class must have rows in two groups."""
        if self.multilabel or not self.classes:
            return len(self) > 2
        groups = np.arange(len(self)) if self.groups is None else np.unique(self.groups, return_inverse=True)[1]
        return np.unique([self.values, groups], axis=1).shape[1] > len(np.unique(self.values))

    @property
    def row_weights(self) -> np.ndarray:
        """How much each row counts: (rows,)."""
        return np.ones(len(self)) if self.weights is None else self.weights

    def class_sizes(self) -> np.ndarray:
        """The rows' total weight in each class: (classes,)."""
        return self.row_weights @ self.table()

    def take(self, rows: np.ndarray) -> "Target":
        """The target of these rows, with the pairs among them."""
        by_row = {}
        for name in ("values", "groups", "weights", "held_out", "names"):
            if getattr(self, name) is not None:
                by_row[name] = getattr(self, name)[rows]
        if self.pairs is None:
            return replace(self, **by_row)
        places = np.full(len(self), -1)
        places[rows] = np.arange(len(rows))
        pairs = places[self.pairs]
        return replace(self, pairs=pairs[(pairs >= 0).all(1)], **by_row)

    def among_own_classes(self) -> "Target":
        """This target without the classes that none of its rows has."""
        if self.multilabel or not self.classes:
            return self
        present, values = np.unique(self.values, return_inverse=True)
        return replace(self, values=values, classes=tuple(self.classes[k] for k in present))

    def strata(self) -> np.ndarray:
        """A small number for each row, to spread over folds: its class, its rarest label, or its value's quintile."""
        if self.multilabel:
            rarest = np.where(self.values, self.values.sum(0), np.inf).argmin(1)
            return np.where(self.values.any(1), rarest, len(self.classes))
        if self.classes:
            return self.values
        distinct, ranks = np.unique(self.values, return_inverse=True)
        return ranks * 5 // len(distinct)

    def sample(self, count: int, seed: int) -> np.ndarray:
        """At most so many rows, in order. Every class gets a turn early, and small classes more than their share."""
        order = np.random.default_rng(seed).permutation(len(self))
        if self.classes:
            labels = self.strata()[order]
            sizes = np.bincount(labels)
            starts = np.cumsum(sizes) - sizes
            turns = np.argsort(np.argsort(labels, kind="stable")) - starts[labels]
            order = order[np.argsort(turns / np.sqrt(sizes[labels]), kind="stable")]
        return np.sort(order[:count])

    def table(self) -> np.ndarray:
        """Columns to regress on: an indicator for each class, (rows, classes), or standardised values, (rows, 1)."""
        if self.multilabel:
            return self.values.astype(float)
        if self.classes:
            return np.eye(len(self.classes))[self.values]
        return ((self.values - self.values.mean()) / (self.values.std() or 1))[:, None]

    def machine_table(self) -> np.ndarray:
        """What a least-squares machine fits: ±1 for each class, (rows, classes), or the values, (rows, 1)."""
        return 2 * self.table() - 1 if self.classes else self.values[:, None]

    def direct_decoder(self) -> "Decoder":
        """The decoder of a machine that has an output for each column of `machine_table`."""
        return Decoder("labels" if self.multilabel else "direct", self.classes)


def _nothing() -> np.ndarray:
    return np.empty(0)


@stored("learning.decoder", "scheme classes table thresholds offsets")
@dataclass(frozen=True)
class Decoder:
    """Reads a predictor's outputs.

    The `scheme` is "direct" (an output for each class, or one value), "signed" (one output for two classes),
    "labels" (an output for each label, which applies if that is above 0), "votes" (an output for each pair of classes
    in `table`), "nearest" (an output for each row, whose class is in `table`) or "grades" (one output, cut at
    `thresholds` into the grades in `table`). `offsets`, which validation sets, are added to the scores.
    """

    scheme: str = "direct"
    classes: tuple[str, ...] = ()
    table: np.ndarray = field(default_factory=_nothing)
    thresholds: np.ndarray = field(default_factory=_nothing)
    offsets: np.ndarray | None = None

    @property
    def multilabel(self) -> bool:
        """Whether a row gets every label whose score is above 0."""
        return self.scheme == "labels"

    def scores(self, outputs: np.ndarray) -> np.ndarray:
        """A score for each class, (rows, classes); without classes, the predicted values, (rows, 1)."""
        scores = self._decoded(outputs)
        return scores if self.offsets is None else scores + self.offsets

    def _decoded(self, outputs: np.ndarray) -> np.ndarray:
        if self.scheme == "signed":
            return np.hstack([-outputs, outputs])
        if self.scheme == "grades":
            return self.table[(outputs > self.thresholds).sum(1)][:, None]
        if self.scheme == "nearest":
            return np.column_stack([outputs[:, self.table == k].max(1, initial=-1e9) for k in range(len(self.classes))])
        if self.scheme == "votes":
            return self._votes(outputs)
        return outputs

    def _votes(self, outputs: np.ndarray) -> np.ndarray:
        votes = np.zeros((len(self.classes), len(outputs)))
        margins = np.zeros_like(votes)
        for (first, second), output in zip(self.table, np.ascontiguousarray(outputs.T), strict=True):
            votes[first] += output > 0
            votes[second] += output <= 0
            margins[first] += output
            margins[second] -= output
        return (votes + margins / (3 * (np.abs(margins) + 1))).T  # margins only break ties
