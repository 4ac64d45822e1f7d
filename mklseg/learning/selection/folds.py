"""The folds of cross-validation on the training rows."""

from dataclasses import dataclass

import numpy as np

from mklseg.learning.selection import splits
from mklseg.learning.targets import Target
from mklseg.support.compatibility import option
from mklseg.support.errors import OptionError


@dataclass(frozen=True)
class Fold:
    """The rows that a fold trains on, and those that it holds out."""

    train: np.ndarray
    held: np.ndarray


def held_rows(folds: list[Fold]) -> np.ndarray:
    """The held-out rows, fold after fold."""
    return np.concatenate([fold.held for fold in folds])


def fold_numbers(folds: list[Fold]) -> np.ndarray:
    """The fold of each of `held_rows`."""
    return np.repeat(np.arange(len(folds)), [len(fold.held) for fold in folds])


def _is_usable(fold: Fold, target: Target) -> bool:
    if not len(fold.train):
        return False
    training = target.take(fold.train)
    if training.pairs is not None:
        held = target.take(fold.held)
        return bool(len(training.pairs)) and held.pairs is not None and bool(len(held.pairs))
    return training.varies or not target.varies


@dataclass(frozen=True)
class Selection:
    """How open settings are chosen. With `calibrate`, validation runs even if none is open."""

    folds: int = 5
    calibrate: bool = False
    seed: int = 0

    def __post_init__(self) -> None:
        if self.folds < 2:
            raise OptionError(f"{option('folds')} must be at least 2")

    def _numbers(self, target: Target) -> np.ndarray:
        """Each row's fold, or −1 if it always trains."""
        if target.held_out is not None and target.held_out.any() and not target.held_out.all():
            return np.where(target.held_out, 0, -1)
        groups = np.arange(len(target)) if target.groups is None else splits.codes(target.groups)
        return splits.folds(target.strata(), groups, self.folds, np.random.default_rng(self.seed))

    def split(self, target: Target) -> list[Fold]:
        """The folds. There are none if the rows are too few to validate anything."""
        numbers = self._numbers(target)
        if target.classes and not target.multilabel:  # a class that lies in one fold always trains
            classes, _ = np.unique([target.values, numbers], axis=1)
            folds_of_class = np.bincount(classes, minlength=len(target.classes))
            numbers[folds_of_class[target.values] < 2] = -1
        used = np.unique(numbers[numbers >= 0])
        folds = [Fold(np.flatnonzero(numbers != k), np.flatnonzero(numbers == k)) for k in used]
        return [fold for fold in folds if _is_usable(fold, target)]
