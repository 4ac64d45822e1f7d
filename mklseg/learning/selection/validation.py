"""Cross-validation of options on the training rows."""

from dataclasses import dataclass, replace

import numpy as np

from mklseg.learning.options import Options
from mklseg.learning.preparing import TrainingSet
from mklseg.learning.selection.assessment import Assessment
from mklseg.learning.selection.folds import Fold, fold_numbers, held_rows
from mklseg.learning.spreading import each_on
from mklseg.learning.weighting import Learner

_ROUGH_GAP = 0.01


@dataclass(frozen=True)
class Trial:
    """Options with their out-of-fold `scores`, (held rows, outputs), at the best step of their path.

    `assessments` has an entry for each step. Unless `bounded`, a larger C would change nothing.
    """

    options: Options
    scores: np.ndarray
    assessments: list[Assessment]
    step: int
    bounded: bool

    @property
    def assessment(self) -> Assessment:
        """That of the best step."""
        return self.assessments[self.step]


class Validator:
    """Validates one weighting under any loss. Each fold's work that does not depend on the loss is done once."""

    def __init__(self, rows: TrainingSet, folds: list[Fold], options: Options) -> None:
        self.rows = rows
        self.folds = folds
        self.learners: list[Learner] = each_on(
            len(rows.target), lambda fold: options.weighting.learner(rows.take(fold.train), options.selection), folds
        )

    def __call__(self, options: Options) -> Trial:
        """The trial of options that differ from the first ones only in their loss."""
        solver = replace(options.solver, gap=max(options.solver.gap, _ROUGH_GAP))

        def predict(k: int) -> tuple[np.ndarray, bool]:
            steps = self.learners[k](options.loss, solver)
            across = self.rows.across(self.folds[k].held, self.folds[k].train)
            return np.array([trained.scores(across) for trained in steps]), any(trained.bounded for trained in steps)

        size = options.loss.problem_size(self.rows.target)
        by_fold, bounded = zip(*each_on(size, predict, range(len(self.folds))), strict=True)
        by_step = np.concatenate(by_fold, 1)
        held = held_rows(self.folds)
        numbers = fold_numbers(self.folds)
        assessments = [options.loss.assess(scores, self.rows.target, held, numbers) for scores in by_step]
        best = int(np.argmin([assessment.loss for assessment in assessments]))
        return Trial(options, assessments[best].shifted(by_step[best]), assessments, best, any(bounded))
