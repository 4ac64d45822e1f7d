"""From channels and a target to a model. Whatever the options leave open is settled by validation."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from mklseg.kernels.channels import Channel, features_among
from mklseg.learning.fitting import Trained
from mklseg.learning.model import Model, Report
from mklseg.learning.options import Options
from mklseg.learning.preparing import Preparer
from mklseg.learning.selection.ordering import canonical_order, reordered
from mklseg.learning.selection.search import Choice, Search
from mklseg.learning.spreading import each_on
from mklseg.learning.targets import Target
from mklseg.support.blas import single_blas

_VALIDATED = 5000  # rows that settings are chosen on
_HISTORY = 50  # objectives that a report keeps of each problem


def _report(trained: Trained, names: list[str]) -> Report:
    fits = list(trained.fits.values())
    histories = np.full((len(fits), _HISTORY), np.nan)
    for row, fit in zip(histories, fits, strict=True):
        row[: len(fit.history)] = fit.history[:_HISTORY]
    return Report(
        problems=list(trained.fits),
        names=names,
        weights=np.array([fit.weights for fit in fits]),
        objectives=np.array([fit.objective for fit in fits]),
        gaps=np.array([fit.gap for fit in fits]),
        convex=np.array([fit.convex for fit in fits]),
        converged=np.array([fit.converged for fit in fits]),
        iterations=np.array([len(fit.history) - 1 for fit in fits]),
        histories=histories,
    )


def _path_records(choice: Choice, steps: list[Trained], names: list[str]) -> list[dict[str, Any]]:
    """Validation's record of each step of a path, with how that step ended on all rows."""
    trials = choice.trials or [{"strength": strength, "loss": 0.0} for strength in choice.options.weighting.strengths]
    records = []
    for trial, step in zip(trials, steps, strict=True):
        report = _report(step, names)
        weights = {name: weight for name, weight in zip(names, report.weights.mean(0).tolist(), strict=True) if weight}
        ending = {"objective": float(report.objectives.sum()), "converged": bool(report.converged.all())}
        records.append(trial | ending | {"weights": weights})
    return records


def _fitted(search: Search, choice: Choice) -> Model:
    options = choice.options
    rows = search.rows(options)
    steps = search.learner(options)(options.loss, options.solver)
    trained = steps[choice.step]
    names = options.weighting.combination.names(rows.prepared.names)
    model = Model(
        inputs=rows.prepared.inputs,
        predictor=trained.predictor,
        decoder=trained.decoder,
        support=np.arange(len(rows.target)),
        report=_report(trained, names),
        settings=options.flags(),
        trials=choice.trials,
        out_of_fold=choice.out_of_fold,
    )
    strength = options.weighting.strengths[choice.step]
    if strength is not None:
        model = replace(
            model, settings=model.settings | {"path": (strength,)}, trials=_path_records(choice, steps, names)
        )
    if choice.assessment:
        decoder = replace(model.decoder, offsets=choice.assessment.offsets)
        model = replace(model, decoder=decoder, calibration=choice.assessment.calibration)
    return model


def _taken(channels: Mapping[str, Channel], rows: np.ndarray) -> dict[str, Channel]:
    return dict(zip(channels, each_on(len(rows), lambda one: one.take(rows, rows), channels.values()), strict=True))


def _choose_on_sample(channels: Mapping[str, Channel], target: Target, options: Options) -> Choice:
    rows = target.sample(_VALIDATED, options.selection.seed)
    preparer = Preparer(_taken(channels, rows), options.finish.normalize)
    options = options.with_machine("svm")  # the cost of ridge regression is cubic, and it keeps every row
    choice = Search(preparer, target.take(rows), options).choose()
    if choice.out_of_fold is None:
        return choice
    return replace(choice, out_of_fold=replace(choice.out_of_fold, rows=rows[choice.out_of_fold.rows]))


def _train(channels: Mapping[str, Channel], target: Target, options: Options, room: np.ndarray | None = None) -> Model:
    search = Search(Preparer(channels, options.finish.normalize, room), target, options)
    # A threshold for novelty depends on the number of rows, so no sample can set it.
    if len(target) > _VALIDATED and (options.tunes or options.validates) and options.loss.supervised:
        choice = _choose_on_sample(channels, target, options)
    else:
        choice = search.choose(to_fit=True)
    model = _fitted(search, choice)
    if not options.solver.shard:
        model = model.trimmed()
    for name, channel in features_among(channels).items():
        if name in model.inputs.channels:
            model = model.with_features(name, channel.take(model.support))
    return model


def train(
    channels: Mapping[str, Channel], target: Target, options: Options | None = None, room: np.ndarray | None = None
) -> Model:
    """Train on channels that hold the training rows only: features, or square blocks of measures.

    The model can work from the features of every channel that came as features. If the channels' values are the parts
    of one array, the `room`, training may overwrite that instead of taking as much memory again.
    """
    options = options or Options()
    options.loss.check(target)
    if options.validates:
        import scipy.linalg  # noqa: F401  # its own BLAS can be limited only once it is loaded
    with single_blas:  # BLAS's threads would change the rounding
        if not options.validates:
            return _train(channels, target, options, room)
        order = canonical_order(channels, target)
        if (np.diff(order) < 0).any():
            channels = _taken(channels, order)
        return _train(channels, reordered(target, order), options).renumbered(order)
