"""From channels and a target to a model. Whatever the options leave open is settled by validation."""

from collections.abc import Callable, Mapping
from dataclasses import asdict, replace
from functools import cache, cached_property
from typing import Any

import numpy as np

from mklseg.kernels.channels import Channel
from mklseg.learning import fitting
from mklseg.learning.combinations import restricted
from mklseg.learning.fitting import Trained
from mklseg.learning.model import Model, Report
from mklseg.learning.options import Options
from mklseg.learning.preparing import Prepared, Preparer
from mklseg.learning.selection.validation import Folds, Trial, search
from mklseg.learning.targets import Target
from mklseg.support.errors import DataError, OptionError, unknown
from mklseg.support.threads import each

_VALIDATED = 5000  # rows that settings are chosen on
_MIRRORS = (1.0, 0.5, 0.0)


def _even(options: Options, stack: np.ndarray, target: Target) -> np.ndarray:
    return np.full(len(stack), 1 / len(stack))


def _single(options: Options, stack: np.ndarray, target: Target) -> np.ndarray:
    from mklseg.learning.selection.leave_one_out import single_losses

    return (np.arange(len(stack)) == single_losses(stack, target, options.seed).argmin()).astype(float)


def _aligned(options: Options, stack: np.ndarray, target: Target) -> np.ndarray:
    from mklseg.learning.alignment import aligned_weights

    return aligned_weights(stack, target)


def _tuned(options: Options, stack: np.ndarray, target: Target) -> np.ndarray:
    from mklseg.learning.selection.leave_one_out import tuned_weights

    return tuned_weights(options.combination, stack, target, options.seed)


WEIGHERS: dict[Any, Callable[[Options, np.ndarray, Target], np.ndarray]] = {
    "average": _even,
    "fixed-product": _even,
    "single": _single,
    "alignment": _aligned,
    "tuned-sum": _tuned,
    "tuned-product": _tuned,
}


def check_target(target: Target, options: Options) -> None:
    if options.task != "novelty" and target.pairs is None and np.unique(target.values).size < 2:
        found = f"one class only, {target.classes[0]!r}" if target.classes else "one value only"
        raise DataError(f"the target has {found}; training needs at least two, or --task novelty")
    for name in options.class_weight if isinstance(options.class_weight, dict) else ():
        if name not in target.classes:
            raise OptionError(f"--class-weight: {unknown('class', name, target.classes)}")


class _Training:
    """One call of `train`, with what its trials share."""

    def __init__(self, channels: Mapping[str, Channel], target: Target, options: Options) -> None:
        self.target, self.options = target, options
        self.preparer = Preparer(channels, options.normalize)
        self._prepared = cache(self.preparer)
        self._weights: dict[tuple[Any, int], np.ndarray] = {}
        self.trials: list[dict[str, Any]] = []
        self.open_cost = options.C is None and options.task != "novelty" and options.combine != "nearest"
        others = (
            options.combine == "auto"
            or options.path
            or (options.penalty == "lp" and not options.p)
            or options.calibrate
        )
        self.undecided = bool(self.open_cost or others) and options.task != "novelty"

    @cached_property
    def folds(self) -> Folds:
        return Folds(self.target, self.options)

    def prepared(self, options: Options) -> Prepared:
        needs = options.combination.needs
        return self._prepared(needs, (options.mirror or 0.0) if needs == "grams" else 0.0)

    def fit(self, options: Options, data: Any, target: Target, fold: int = -1) -> list[Trained]:
        """One predictor, or one for each step of a path. Weights that do not depend on C are kept by fold."""
        if options.combine == "nearest":
            return [fitting.fit_nearest(data, target)]
        if options.learned:
            names = options.combination.names(self.prepared(options).names)
            return fitting.fit_path(options, data, names, target, options.path or [None])
        if (options.combine, fold) not in self._weights:
            self._weights[options.combine, fold] = WEIGHERS[options.combine](options, data, target)
        return [fitting.fit_fixed(options, data, target, self._weights[options.combine, fold])]

    def first_cost(self, options: Options) -> float:
        """Where the search for C starts: 10 for kernels of unit diagonal, and for a target of unit deviation."""
        data = self.prepared(options).data
        diagonal = np.abs(data.diagonal(axis1=1, axis2=2)).mean() if options.combination.needs == "grams" else 1
        usual = {
            "regress": self.target.values.std(),
            "rank": 1.0 if self.target.pairs is not None else 10 / len(self.target),
        }
        return float(f"{usual.get(options.task, 10) / (diagonal or 1):.1g}")

    def validated(self, options: Options, first_cost: float | None = None) -> Trial:
        """The best trial of these options, over C, p and the steps of a path."""

        def run(candidate: Options) -> Trial:
            found = self.folds.trials(self.fit, candidate, self.prepared(candidate).data)
            best = min(range(len(found)), key=lambda k: found[k].loss)
            paths[candidate.C, candidate.p] = found
            return replace(found[best], options=candidate)

        paths: dict[tuple[float | None, float | None], list[Trial]] = {}
        best = search(run, options, first_cost or self.first_cost(options))
        for strength, trial in zip(options.path or [None], paths[best.options.C, best.options.p], strict=True):
            self.record(replace(trial, options=best.options), strength=strength)
        return best

    def record(self, trial: Trial, **more: Any) -> None:
        options = trial.options
        facts = {"combine": str(options.combine), "C": options.C, "p": options.p, "loss": trial.loss, **more}
        self.trials.append(
            {key: value for key, value in (facts | {"mean_class_accuracy": trial.rate}).items() if value is not None}
        )

    def best_mirror(self) -> float:
        """The weight of mirror images that serves the average kernel best."""
        from mklseg.learning.selection.leave_one_out import MOST_ROWS, evaluate

        rows = self.target.sample(MOST_ROWS, self.options.seed)
        shares = _MIRRORS if self.target.classes else (*_MIRRORS, -1.0)  # a mirror negates an angle such as pan
        averages = [restricted(self.preparer("grams", share).data.mean(0)[None], rows)[0] for share in shares]
        losses = each(lambda kernel: evaluate(kernel, self.target.take(rows))[0], averages)
        return shares[int(np.argmin(losses))]

    def automatic(self, options: Options) -> Trial:
        """Try the average, and the rules that may beat it, on the same folds."""
        if options.mirror is None and self.preparer.can_mirror:
            options = replace(options, mirror=self.best_mirror())
        found = [self.validated(replace(options, combine="average"))]
        kernels = self.prepared(found[0].options).inputs.kernels
        rivals = ["single", "tuned-sum"] if len(kernels) > 1 else []
        if all(kernel.form.is_distance and not kernel.shift for kernel in kernels) and len(kernels) <= 100:
            rivals.append("tuned-product")
        for rival in rivals:
            candidate = replace(options, combine=rival, mirror=None if rival == "tuned-product" else options.mirror)
            found.append(self.validated(candidate, None if rival == "tuned-product" else found[0].options.C))
        return min(found, key=lambda trial: trial.loss)

    def boosted(self, options: Options) -> tuple[Trained, Trial]:
        from mklseg.learning.boosting import boosted_weights

        if not self.folds.parts:
            raise DataError(
                "boost needs out-of-fold scores, and so two rows or groups in some class; use --combine average"
            )
        stack, alone = self.prepared(options).data, replace(options, combine="average")

        def fit(candidate: Options, data: np.ndarray, target: Target, fold: int = -1) -> list[Trained]:
            return [fitting.fit_fixed(candidate, data, target, np.ones(1))]

        def validate(data: np.ndarray) -> Trial:
            return search(lambda candidate: self.folds.trials(fit, candidate, data)[0], alone, self.first_cost(alone))

        singles = [validate(matrix[None]) for matrix in stack]
        scores = np.array([trial.scores for trial in singles])
        weights = boosted_weights(scores, self.target.values[singles[0].rows])
        parts = {int(k): fit(singles[k].options, stack[k][None], self.target)[0] for k in np.flatnonzero(weights)}
        self.record(trial := self.folds.judge(options, np.tensordot(weights, scores, 1)))
        return fitting.mixture(parts, weights), trial

    def run(self) -> tuple[Options, Trained, Trial | None]:
        options, trial = self.options, None
        if options.combine == "boost":
            return options, *self.boosted(options)
        plain = replace(options, combine="average") if options.combine == "auto" else options
        if plain.learned:
            plain.penalty_on(plain.combination.names(self.prepared(plain).names))  # refuses a wrong σ before any fit
        if self.undecided and self.folds.parts:
            trial = self.automatic(options) if options.combine == "auto" else self.validated(options)
        options = trial.options if trial else replace(plain, C=self.first_cost(plain) if self.open_cost else plain.C)
        found = self.fit(options, self.prepared(options).data, self.target)
        if not options.path:
            return options, found[0], trial
        self.trials = self.trials or [{"strength": strength, "loss": 0.0} for strength in options.path]
        names = options.combination.names(self.prepared(options).names)
        for record, step in zip(self.trials, found, strict=True):
            record["objective"] = sum(fit.objective for fit in step.fits.values())
            record["converged"] = all(fit.converged for fit in step.fits.values())
            record["weights"] = {
                name: weight
                for name, weight in zip(names, step.predictor.weights.mean(0).tolist(), strict=True)
                if weight
            }
        best = min(range(len(found)), key=lambda k: self.trials[k]["loss"])
        return replace(options, path=(options.path[best],)), found[best], trial


def _report(trained: Trained, names: list[str]) -> Report:
    fits = trained.fits.values()
    columns = [
        np.array([getattr(fit, name) for fit in fits])
        for name in ("weights", "objective", "gap", "convex", "converged")
    ]
    columns.append(np.array([max(len(fit.history) - 1, 0) for fit in fits]))
    columns.append(np.array([(fit.history + [np.nan] * 50)[:50] for fit in fits]))
    return Report(list(trained.fits), names, *columns)


def train(channels: Mapping[str, Channel], target: Target, options: Options | None = None) -> Model:
    """Train on channels that hold the training rows only: features, or square blocks of measures.

    The model can work from the features of every channel that came as features.
    """
    options = (options or Options()).checked()
    check_target(target, options)
    training, calibration = _Training(channels, target, options), None
    if len(target) > _VALIDATED and training.undecided and options.combine != "boost":
        rows = target.sample(_VALIDATED, options.seed)
        pilot = _Training({name: c.take(rows, rows) for name, c in channels.items()}, target.take(rows), options)
        options, _, trial = pilot.run()
        training, calibration = _Training(channels, target, options), trial.calibration if trial else None
        training.trials, training.undecided = [] if options.path else pilot.trials, False
        del pilot
    options, trained, trial = training.run()
    prepared = training.prepared(options)
    report = _report(trained, options.combination.names(prepared.names))
    settings = {key: value for key, value in asdict(options).items() if value is not None}
    model = Model(
        prepared.inputs,
        trained.predictor,
        trained.decoder,
        np.arange(len(target)),
        report,
        settings,
        training.trials,
        trial.calibration if trial else calibration,
    )
    model = model if options.shard else model.trimmed()
    for name in model.inputs.channels:
        if not channels[name].paired:
            model = model.with_features(name, channels[name].take(model.support))
    return model
