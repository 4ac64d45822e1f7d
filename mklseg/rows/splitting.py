"""Draws training and test parts that are balanced by class, and that no group straddles."""

import warnings
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mklseg.learning.selection import splits
from mklseg.support.errors import DataError, some
from mklseg.support.lazy import cached_property

Size = int | float | None  # a count, a fraction, or the rest
TRAIN = 0
TEST = 1
NEITHER = -1


@dataclass(frozen=True)
class Examples:
    """What a split divides. `labels` has the classes of each example, and `groups`, (examples,), its group's number.

    If examples can have `several` classes, as images with boxes do, a count is one in all; else it is one a class.
    """

    labels: Sequence[Sequence[str]]
    groups: np.ndarray
    several: bool = False

    def __len__(self) -> int:
        return len(self.groups)

    def take(self, rows: np.ndarray) -> "Examples":
        """These examples."""
        return Examples([self.labels[row] for row in rows], splits.codes(self.groups[rows]), self.several)

    @cached_property
    def strata(self) -> tuple[np.ndarray, np.ndarray]:
        """The classes to balance, and each example's place among them. It goes with the rarest of its classes."""
        sizes = Counter(label for labels in self.labels for label in labels)
        rarest = [min(labels, key=sizes.__getitem__, default="") for labels in self.labels]
        names, classes = np.unique(rarest, return_inverse=True)
        return names, classes


def _by_class(size: int | float, sizes: np.ndarray) -> np.ndarray:
    """A part's size in each class. A fraction leaves at least one example on either side."""
    if isinstance(size, int):
        return np.full(len(sizes), size)
    return np.clip(np.rint(size * sizes), 1, np.maximum(sizes - 1, 1)).astype(int)


def _described(names: np.ndarray, sizes: np.ndarray, chosen: np.ndarray) -> str:
    return some((f"{name or 'all'} ({size})" for name, size in zip(names[chosen], sizes[chosen], strict=True)), 10)


def _quotas(names: np.ndarray, sizes: np.ndarray, train: Size, test: Size, several: bool) -> np.ndarray:
    """How many of each class to train and to test on: (2, classes)."""
    training = _by_class(train, sizes) if train else sizes - _by_class(test or 0.5, sizes)
    if several:  # a class that is the rarest in one image only may well be in others
        training = np.maximum(training, 1)
    elif (too_small := (training < 1) | (training >= sizes)).any():
        raise DataError(f"too small to give both parts: {_described(names, sizes, too_small)}; lower --train or --test")
    rest = sizes - training
    testing = _by_class(test, sizes) if test else rest
    if isinstance(test, int) and (testing > rest).any():
        short = _described(names, sizes, testing > rest)
        warnings.warn(f"too small for {test} test rows, so all the rest test: {short}", stacklevel=2)
    return np.array([training, np.minimum(testing, rest)])


def _stratified(examples: Examples, train: Size, test: Size, rng: np.random.Generator) -> np.ndarray:
    names, classes = examples.strata
    quotas = _quotas(names, np.bincount(classes), train, test, examples.several)
    parts = splits.draw(classes, examples.groups, quotas, isinstance(train or test, int), rng)
    if not (train and test):
        parts[parts == NEITHER] = TEST if train else TRAIN
    absent = [] if examples.several else names[np.setdiff1d(classes, classes[parts == TRAIN])]
    if len(absent) or not {TRAIN, TEST} <= set(parts.tolist()):
        raise DataError(f"the groups are too large for these sizes {some(absent)}; try fractions or --folds")
    return parts


class _BalancedDraw:
    """Takes whole groups, each time one with the class that has fewest examples so far."""

    def __init__(self, examples: Examples, rng: np.random.Generator) -> None:
        self.examples = examples
        self.members: dict[int, list[int]] = {}
        self.waiting: dict[str, list[int]] = {}  # each class's examples in random order; "" has those without one
        for row in rng.permutation(len(examples)).tolist():
            self.members.setdefault(examples.groups[row], []).append(row)
            for label in self._labels(row):
                self.waiting.setdefault(label, []).append(row)
        self.totals = {label: len(rows) for label, rows in self.waiting.items()}
        self.taken: Counter[str] = Counter()
        self.chosen = np.zeros(len(examples), bool)

    def _labels(self, row: int) -> Sequence[str]:
        return self.examples.labels[row] or [""]

    def _need(self, label: str, count: int) -> tuple[int, float, int]:
        """Less is more urgent. Background gets its share, and a class keeps its second half as long as it can."""
        taken = self.taken[label]
        total = self.totals[label]
        if label == "":
            share = int(count * total / len(self.examples))
            return (0 if taken < share else 3, taken, total)
        if 2 * taken < total:
            return (1, taken, total)
        return (2, taken / total, -total)

    def draw(self, count: int) -> np.ndarray:
        """Which examples are chosen, (examples,): `count` of them, or as many as whole groups allow."""
        room = count
        while room and self.waiting:
            label = min(self.waiting, key=lambda label: self._need(label, count))
            row = self.waiting[label].pop()
            if not self.waiting[label]:
                del self.waiting[label]
            group = self.members[self.examples.groups[row]]
            if not self.chosen[row] and len(group) <= room:
                self.chosen[group] = True
                self.taken.update(label for member in group for label in self._labels(member))
                room -= len(group)
        return self.chosen


def sample(examples: Examples, size: Size, rng: np.random.Generator) -> np.ndarray:
    """Which examples make one part of this size, (examples,); without a size, all do."""
    if size is None:
        return np.ones(len(examples), bool)
    if examples.several and isinstance(size, int):
        chosen = _BalancedDraw(examples, rng).draw(size)
        wanted = size
    else:
        _, classes = examples.strata
        quotas = _by_class(size, np.bincount(classes))
        chosen = splits.draw(classes, examples.groups, quotas[None], isinstance(size, int), rng) == TRAIN
        wanted = quotas.sum() if isinstance(size, int) else 0
    if not chosen.any():
        raise DataError(f"the groups are too large for a part of {size}; ask for more")
    if chosen.sum() < wanted:
        warnings.warn(f"the rows and their groups allow a part of {chosen.sum()}, not {wanted}", stacklevel=2)
    return chosen


def _in_all(examples: Examples, train: Size, test: Size, rng: np.random.Generator) -> np.ndarray:
    """The part whose size is a count is drawn first, and the other from what is left."""
    first, second = (TRAIN, TEST) if isinstance(train, int) else (TEST, TRAIN)
    sizes = {TRAIN: train, TEST: test}
    if (sizes[first] or 0) >= len(examples):
        raise DataError(f"{len(examples)} images are too few to give both parts; lower --train or --test")
    parts = np.where(sample(examples, sizes[first], rng), first, NEITHER)
    rest = np.flatnonzero(parts == NEITHER)
    size = sizes[second]
    if isinstance(size, float):
        size = min(max(round(size * len(examples)), 1), len(rest))
    parts[rest[sample(examples.take(rest), size, rng)]] = second
    return parts


def two_parts(examples: Examples, train: Size, test: Size, rng: np.random.Generator) -> np.ndarray:
    """Each example's part, (examples,): TRAIN, TEST or NEITHER. Without sizes, the parts are halves."""
    if examples.several and (isinstance(train, int) or isinstance(test, int)):
        return _in_all(examples, train, test, rng)
    return _stratified(examples, train, test, rng)


def folds(examples: Examples, count: int, rng: np.random.Generator) -> list[np.ndarray]:
    """For each of `count` cross-validation folds, each example's part, (examples,)."""
    groups = examples.groups.max() + 1
    if groups < count:
        raise DataError(f"{groups} ids or groups cannot fill {count} folds; lower --folds")
    sizes = Counter(label for labels in examples.labels for label in labels)
    if small := sorted(label for label, size in sizes.items() if size < count):
        warnings.warn(f"too small to appear in every fold: {some(small, 10)}", stacklevel=2)
    fold = splits.folds(examples.strata[1], examples.groups, count, rng)
    return [np.where(fold == k, TEST, TRAIN) for k in range(fold.max() + 1)]
