"""Settles what the options leave open: mirroring, the weighting, C, the class weights and the penalty's norm."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from operator import call
from typing import Any

import numpy as np

from mklseg.learning.model import OutOfFold
from mklseg.learning.options import Options
from mklseg.learning.preparing import Prepared, Preparer, TrainingSet
from mklseg.learning.selection.assessment import Assessment
from mklseg.learning.selection.folds import fold_numbers, held_rows
from mklseg.learning.selection.validation import Trial, Validator
from mklseg.learning.spreading import each_on, spreads
from mklseg.learning.targets import Target
from mklseg.learning.weighting import Automatic, Average, Learner, TunedProduct, TunedSum, Weighting

_REACH = 4  # factors of 10 that the search for C may go, either way
_ERRORS = 1.0  # standard errors by which a setting must beat the usual one; with few rows, less is chance
_MIRRORS = (1.0, 0.5, 0.0)
_RIDGE_COST = 10.0  # where its search starts, for kernels of unit variance
_MOST_FACTORS = 100  # kernels in a product


@dataclass(frozen=True)
class Choice:
    """Settled options, and the `step` of their path to keep. `trials` tells what was compared, for people to read."""

    options: Options
    step: int = 0
    trials: list[dict[str, Any]] = field(default_factory=list)
    assessment: Assessment | None = None
    out_of_fold: OutOfFold | None = None


def _is_better(trial: Trial, than: Trial) -> bool:
    return trial.assessment.beats(than.assessment, _ERRORS)


def _best(trials: list[Trial]) -> Trial:
    """The first trial, unless a later one is clearly better."""
    best = trials[0]
    for trial in trials[1:]:
        if _is_better(trial, best):
            best = trial
    return best


def _best_cost(validate: Validator, start: Trial) -> Trial:
    """Walk C by factors of 10, up or else down, while the loss falls."""
    for factor in (10, 0.1):
        best = start
        for _ in range(_REACH):
            if factor > 1 and not best.bounded:
                break
            trial = validate(best.options.with_cost(best.options.loss.cost * factor))
            if not _is_better(trial, best):
                break
            best = trial
        if best is not start:
            return best
    return start


def _records(trial: Trial) -> list[dict[str, Any]]:
    flags = trial.options.flags()
    facts = {name: flags[name] for name in ("combine", "C", "p") if name in flags}
    records = []
    for strength, assessment in zip(trial.options.weighting.strengths, trial.assessments, strict=True):
        step = {} if strength is None else {"strength": strength}
        records.append(facts | {"loss": assessment.loss} | step | assessment.figures)
    return records


class Search:
    """One search, on the rows that `preparer` holds."""

    def __init__(self, preparer: Preparer, target: Target, options: Options) -> None:
        self.preparer = preparer
        self.target = target
        self.options = options
        self.folds = options.selection.split(target) if options.validates else []
        self._prepared: dict[tuple[str, float], Prepared] = {}
        self._ahead: tuple[Weighting, Learner] | None = None

    def rows(self, options: Options) -> TrainingSet:
        """All rows, prepared for these options."""
        key = (options.weighting.combination.needs, options.finish.mirror or 0.0)
        if key not in self._prepared:
            self._prepared[key] = self.preparer(*key)
        return TrainingSet(self._prepared[key], self.target)

    def learner(self, options: Options) -> Learner:
        """The learner on all rows."""
        if self._ahead and self._ahead[0] is options.weighting:
            return self._ahead[1]
        return options.weighting.learner(self.rows(options), options.selection)

    def _best_mirror(self) -> float:
        """The share of mirror images that serves the mean of the kernels best. Every method gets the same."""
        from mklseg.learning.selection.leave_one_out import mean_kernel_loss

        shares = _MIRRORS if self.target.classes else (*_MIRRORS, -1.0)  # a mirror negates an angle such as pan
        losses = []
        for share in shares:
            prepared = self.preparer("grams", share)
            losses.append(mean_kernel_loss(TrainingSet(prepared, self.target), self.options.selection.seed))
            if losses[-1] == min(losses):
                self._prepared = {("grams", share): prepared}
        return shares[int(np.argmin(losses))]

    def _first_cost(self, options: Options) -> float:
        """Where the search for C starts, to one digit."""
        by_ridge = options.loss.machine == "ridge"
        cost = _RIDGE_COST if by_ridge else options.loss.usual_cost(self.target) * options.weighting.cost_factor
        if options.weighting.combination.needs == "grams":
            stack = self.rows(options).prepared.data
            diagonal = np.abs(stack.diagonal(axis1=1, axis2=2)).mean()
            cost /= (max(diagonal - stack.mean(), 1e-3 * diagonal) if by_ridge else diagonal) or 1
        return float(f"{cost:.1g}")

    def _validator(self, options: Options) -> Validator:
        return Validator(self.rows(options), self.folds, options)

    def _validated(self, options: Options) -> Trial:
        """The best trial of one weighting: first over C, then over the loss's alternatives, then over its own."""
        weightings = options.weighting.alternatives()
        losses = [options.loss.unvalidated()]
        if options.tunes and options.weighting.has_cost and options.solver.solver == "fast":
            losses = options.loss.alternatives(self.target)
        first = replace(options, loss=losses[0], weighting=weightings[0].cost_proxy)
        if options.searches_cost:
            first = first.with_cost(self._first_cost(first))
        validate = self._validator(first)
        best = validate(first)
        if options.searches_cost:
            best = _best_cost(validate, best)
        for loss in losses[1:]:
            trial = validate(replace(best.options, loss=replace(loss, C=best.options.loss.C)))
            best = _best([best, trial])
        for weighting in weightings:
            if weighting is not first.weighting:
                candidate = replace(best.options, weighting=weighting)
                trial = self._validator(candidate)(candidate)
                best = trial if weighting is weightings[0] or _is_better(trial, best) else best
        return best

    def _candidates(self, options: Options) -> list[Weighting]:
        """The weightings to compare, the likeliest first."""
        if not isinstance(options.weighting, Automatic):
            return [options.weighting]
        if not options.loss.supervised:
            return [Average()]
        kernels = self.rows(options).prepared.inputs.kernels
        sums: list[Weighting] = [TunedSum(), Average()] if len(kernels) > 1 else [Average()]
        all_distances = all(kernel.form.is_distance and not kernel.shift for kernel in kernels)
        return [*sums, TunedProduct()] if all_distances and len(kernels) <= _MOST_FACTORS else sums

    def _machines(self, options: Options) -> list[Options]:
        """The options with each machine to compare, the likeliest first.

        Where C and the machine are open, ridge regression serves three classes or more. An indefinite kernel can
        mislead it, so there it must beat the SVM.
        """
        if options.loss.machine or not (
            options.searches_cost and options.allows_ridge and len(self.target.classes) > 2
        ):
            return [options]
        ridge = options.with_machine("ridge")
        indefinite = any(kernel.shift for kernel in self.rows(options).prepared.inputs.kernels)
        return [options, ridge] if indefinite else [ridge]

    def _tried(self, options: Options) -> Trial:
        return _best([self._validated(one) for one in self._machines(options)])

    def _unvalidated(self, options: Options) -> Options:
        weighting = self._candidates(options)[0].alternatives()[0]
        options = self._machines(replace(options, loss=options.loss.unvalidated(), weighting=weighting))[0]
        return options.with_cost(self._first_cost(options)) if options.searches_cost else options

    def _trials(self, options: Options, to_fit: bool) -> list[Trial]:
        """Each candidate's best trial. Meanwhile, spare threads can find the likeliest one's weights on all rows."""
        candidates = [replace(options, weighting=weighting) for weighting in self._candidates(options)]
        for candidate in candidates:
            self.rows(candidate)  # before threads ask for them

        def learn_ahead() -> None:
            self._ahead = (candidates[0].weighting, self.learner(candidates[0]))

        tasks: list[Callable[[], Any]] = [partial(self._tried, candidate) for candidate in candidates]
        size = options.loss.problem_size(self.target)
        if to_fit and spreads(size):
            tasks.append(learn_ahead)
        return each_on(size, call, tasks)[: len(candidates)]

    def choose(self, to_fit: bool = False) -> Choice:
        """Settle the options. Where the rows are too few to validate, they get their usual values.

        `to_fit` says that `learner` will be asked for next.
        """
        options = self.options
        open_mirror = options.finish.mirror is None and options.weighting.combination.needs != "features"
        if (
            options.tunes
            and open_mirror
            and self.preparer.can_mirror
            and (self.folds or options.selection.split(self.target))
        ):
            options = options.with_mirror(self._best_mirror())
        if not self.folds:
            return Choice(self._unvalidated(options))
        trials = self._trials(options, to_fit)
        best = _best(trials)
        held = held_rows(self.folds)
        scores = best.scores.astype(np.float32) if self.target.classes else best.scores
        out_of_fold = OutOfFold(held, fold_numbers(self.folds), scores, self.target.values[held])
        records = [record for trial in trials for record in _records(trial)]
        return Choice(best.options, best.step, records, best.assessment, out_of_fold)
