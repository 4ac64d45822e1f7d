"""Cross-validation on the training rows, and the search for C and p."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mklseg.learning.combinations import Rows, restricted
from mklseg.learning.fitting import Trained
from mklseg.learning.losses import graded_pairs
from mklseg.learning.options import Options
from mklseg.learning.selection import splits
from mklseg.learning.selection.calibration import calibrate, probabilities
from mklseg.learning.targets import Target
from mklseg.support.threads import each

POWERS = (1.1, 4 / 3, 2.0, 4.0)
_REACH = 4  # factors of 10 that the search for C may go, either way


@dataclass(frozen=True)
class Trial:
    """Options with their out-of-fold `scores` on the `rows` that were held out.

    `loss` decides: the Brier score of calibrated probabilities, the mean absolute error, or the share of pairs in the
    wrong order. `rate` is the mean per-class accuracy, for people to read.
    """

    options: Options
    rows: np.ndarray
    scores: np.ndarray
    loss: float
    rate: float | None = None
    calibration: np.ndarray | None = None
    bounded: bool = True


Fitter = Callable[[Options, Any, Target, int], Sequence[Trained]]  # gets a fold's rows, and the fold's number


class Folds:
    """Each fold's training and held-out rows. There are none if the rows are too few to validate anything."""

    def __init__(self, target: Target, options: Options) -> None:
        self.target = target
        strata = target.values if target.classes else splits.codes(target.values) * 5 // len(np.unique(target.values))
        groups = np.arange(len(target)) if target.groups is None else splits.codes(target.groups)
        fold = splits.folds(strata, groups, options.folds, np.random.default_rng(options.seed))
        if target.classes:  # a class that lies in one fold always trains, and is never validated
            spread = np.bincount(np.unique([target.values, fold], axis=1)[0], minlength=len(target.classes))
            fold[spread[target.values] < 2] = -1
        parts = [(np.flatnonzero(fold != k), np.flatnonzero(fold == k)) for k in np.unique(fold[fold >= 0])]
        self.parts = [(train, held) for train, held in parts if np.unique(target.values[train]).size > 1]
        if target.pairs is not None:
            self.parts = [part for part in self.parts if all(len(target.take(rows).pairs) for rows in part)]  # type: ignore[arg-type]

    def judge(self, options: Options, scores: np.ndarray, bounded: bool = True) -> Trial:
        """Score predictions for the held-out rows, fold after fold."""
        rows = np.concatenate([held for _, held in self.parts])
        truth = self.target.take(rows)
        if truth.classes:
            # An offset would hide a misplaced border from the loss, and would undo class weights.
            calibration = calibrate(scores, truth.values, offset=False)
            brier = ((probabilities(scores, calibration) - truth.table()) ** 2).sum(1)
            if len(truth.classes) == 2 and not options.class_weight:
                calibration = calibrate(scores, truth.values)
            right, sizes = np.bincount(truth.values, scores.argmax(1) == truth.values), np.bincount(truth.values)
            loss = np.average(brier, weights=1 / sizes[truth.values] if options.class_weight else None)
            return Trial(
                options,
                rows,
                scores,
                float(loss),
                float((right[sizes > 0] / sizes[sizes > 0]).mean()),
                calibration,
                bounded,
            )
        if options.task != "rank":
            return Trial(options, rows, scores, float(np.abs(scores[:, 0] - truth.values).mean()), bounded=bounded)
        fold = np.repeat(np.arange(len(self.parts)), [len(held) for _, held in self.parts])
        pairs = graded_pairs(truth.values, options.seed) if truth.pairs is None else truth.pairs
        better, worse = pairs[fold[pairs[:, 0]] == fold[pairs[:, 1]]].T  # each fold's function has its own scale
        wrong = (1 - np.sign(scores[better, 0] - scores[worse, 0])) / 2
        return Trial(options, rows, scores, float(wrong.mean()) if len(wrong) else 0.5, bounded=bounded)

    def trials(self, fitter: Fitter, options: Options, data: Any) -> list[Trial]:
        """One trial for each predictor that `fitter` returns."""
        rough = replace(options, gap=max(options.gap, 0.01))

        def fold(k: int) -> list[tuple[np.ndarray, bool]]:
            train, held = self.parts[k]
            found = fitter(rough, restricted(data, train), self.target.take(train), k)
            across = (
                Rows(data.left[held], data.right[train]) if isinstance(data, Rows) else data[:, held].take(train, 2)
            )
            return [(trained.scores(across), trained.bounded) for trained in found]

        results = zip(*each(fold, range(len(self.parts))), strict=True)
        return [self.judge(options, np.vstack([s for s, _ in parts]), any(b for _, b in parts)) for parts in results]


def _better(trial: Trial, than: Trial) -> bool:
    return trial.loss < than.loss * (1 - 2e-3)


def search(run: Callable[[Options], Trial], options: Options, first_cost: float) -> Trial:
    """Walk C by factors of 10 from `first_cost` while the loss falls, then try each p; each unless it was given."""
    free_power = options.penalty == "lp" and options.p is None
    best = run(replace(options, C=options.C or first_cost, p=2.0 if free_power else options.p))
    for factor in (10, 0.1) if options.C is None else ():
        start = best
        for _ in range(_REACH):
            if (factor > 1 and not best.bounded) or not _better(
                trial := run(replace(best.options, C=best.options.cost * factor)), best
            ):
                break
            best = trial
        if best is not start:
            break
    for p in POWERS if free_power else ():
        if p != 2 and _better(trial := run(replace(best.options, p=p)), best):
            best = trial
    return best
