"""`train-mkl`: learns kernel weights and a predictor from files of kernels or features."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from mklseg.files.config import Config, config_path, read_config
from mklseg.files.models import Lineage, write_model
from mklseg.files.shards import WHOLE, Shard
from mklseg.files.sources import Foreign, Source, check_channels, read_sources
from mklseg.files.streams import check_output
from mklseg.files.tables.labels import Labels, read_labels
from mklseg.files.tables.roles import Layout
from mklseg.jobs.combining import configured, named_apart
from mklseg.jobs.gallery import with_gallery
from mklseg.jobs.targets import target_of
from mklseg.jobs.training_rows import (
    TrainingRows,
    check_target_is_no_feature,
    chosen_channels,
    lineage_of,
    training_rows,
    with_groups,
)
from mklseg.kernels.channels import Channel, features_among
from mklseg.learning.combinations import Sum
from mklseg.learning.model import Model
from mklseg.learning.options import Options, training_options
from mklseg.learning.targets import Target
from mklseg.learning.training import train
from mklseg.learning.weighting import Automatic, Learned
from mklseg.rows.groups import Grouping
from mklseg.support.compatibility import option
from mklseg.support.errors import DataError, OptionError, about, some
from mklseg.support.resources import require, spills

_WORKING_MATRICES = 10  # that a fit holds in memory, unless it learns a plain sum


@dataclass(frozen=True)
class TrainingFiles:
    """What to train on.

    `inputs` hold kernels or features, of which only `channels` are used if any are named; `ids` names their rows if
    they have none. `features` are those that the kernels were made from. `config` and `form` choose kernels for
    features, and `config` may hold `[train]` options. `target` is the column of `labels` to predict.
    """

    inputs: Sequence[str]
    labels: str | None = None
    features: str | None = None
    config: str | None = None
    channels: Sequence[str] = ()
    distances: bool = False
    ids: str | None = None
    form: Mapping[str, Any] = field(default_factory=dict)
    target: str | None = None
    grouping: Grouping = field(default_factory=Grouping)


@dataclass(frozen=True)
class TrainedModel:
    """A model, where it came from, and the `target` of its training rows, which are in the order of `lineage.ids`."""

    model: Model
    lineage: Lineage
    target: Target


def configured_options(config: Config, flags: Mapping[str, Any]) -> Options:
    """The options that the config's `[train]` table gives, with `flags` overriding it."""
    given = {name: value for name, value in flags.items() if value is not None}
    table = config.tables.get("train", {})
    if not table:
        return training_options(**given)
    with config.checking("train"):
        return training_options(**{**table, **given})


def _channels_of(sources: Sequence[Source]) -> dict[str, Channel]:
    return {name: channel for source in sources for name, channel in source.channels.items()}


def _read_inputs(files: TrainingFiles, config: Config) -> list[Source]:
    foreign: Foreign = "distances" if files.distances else "grams"
    sources = read_sources(files.inputs, Layout(ids=files.ids), foreign, check=False)
    if files.form and not features_among(_channels_of(sources)):
        raise OptionError(
            f"{option(next(iter(files.form)))} is for features, but these are kernels; give it to `mklseg kernels`"
        )
    return chosen_channels(configured(named_apart(sources), config, files.form), files.channels)


def _without_mirrors(source: Source) -> Source:
    return replace(source, channels={name: replace(channel, mirror=None) for name, channel in source.channels.items()})


def _check_room(channels: Mapping[str, Channel], rows: int, options: Options) -> None:
    landmarks = options.solver.landmarks
    remedy = f"give features and --landmarks {min(landmarks or 10_000, rows) // 2}"
    matrix = 4 * min(landmarks or rows, rows) ** 2
    if landmarks:
        if len(features_among(channels)) < len(channels):
            raise OptionError(
                "--landmarks works from features, so that no kernel of all rows is needed; give the features"
            )
        require(f"training on {rows} rows", remedy, memory=_WORKING_MATRICES * matrix)
        return
    weighting = options.weighting
    dense = isinstance(weighting, Learned) and (
        type(weighting.form) is not Sum or weighting.log_det or weighting.penalty.signed
    )
    kernels = sum(len(channel.forms(name)) for name, channel in channels.items())
    measures = sum(1 if channel.mirror is None else 2 for channel in channels.values())
    memory = _WORKING_MATRICES * matrix if dense else 0
    disk = (kernels + measures + 1) * matrix if spills(kernels * matrix) else 0
    require(f"training on {rows} rows", remedy, memory, disk)


def _feature_rows(features: Source, labels: Labels, rows: TrainingRows) -> np.ndarray:
    """The training rows' places among the `features`, once it is sure that the kernels came from these."""
    if features.columns is not None or not features.hashes:
        raise DataError(f"{features.name}: is a kernels archive, but --features needs features")
    for name, channel in rows.channels.items():
        made_from = name in features.channels and features.channels[name].signature == channel.signature
        if not made_from or channel.form.kernel == "gram":
            raise DataError(f"{features.name}: the kernel {name!r} was not made from it, or was finished with --fit-on")
    places = features.rows(labels)
    if [features.hashes[place] for place in places] not in rows.hashes:
        raise DataError(f"{features.name}: its rows differ from those of the kernels; make both again")
    return places


def _with_order_and_folds(target: Target, labels: Labels, rows: TrainingRows, numbered: bool) -> Target:
    """Row numbers change when rows are listed differently, so only real ids set the order."""
    target = with_groups(target, labels, rows)
    held_out = None if labels.parts is None else np.array([part == "val" for part in labels.parts])
    if held_out is not None and target.groups is not None:  # a group that also trains is not validated on
        held_out &= ~np.isin(target.groups, target.groups[~held_out])
    names = None if numbered else np.array(rows.ids)
    return replace(target, held_out=held_out, names=names)


def _fitted(training: TrainingRows, target: Target, options: Options) -> Model:
    if not options.solver.landmarks:
        return train(training.channels, target, options, training.stack)
    from mklseg.learning.landmarks import train_on_landmarks

    def read(rows: np.ndarray) -> dict[str, Channel]:
        return {name: channel.take(rows) for name, channel in training.channels.items()}

    return train_on_landmarks(read, target, options)


def train_on_sources(
    sources: Sequence[Source],
    labels: Labels,
    options: Options,
    column: str | None = None,
    features: Source | None = None,
) -> TrainedModel:
    """Train on the rows that `labels` lists, to predict its `column`.

    The model works on new images if the one source, or the `features` that the kernels came from, describe images.
    """
    if not options.tunes and not options.finish.mirror:  # spares reading half of every archive
        sources = [_without_mirrors(source) for source in sources]
    for source in sources:
        check_channels(source)
    labels, target = target_of(labels, options.loss.task, column)
    _check_room(_channels_of(sources), len(labels), options)
    rows = training_rows(sources, labels, stacked=not options.validates)
    places = _feature_rows(features, labels, rows) if features else None
    check_target_is_no_feature(target, labels, rows)
    described = features
    if not features and len(sources) == 1 and sources[0].columns is None:
        described = sources[0]
    if options.may_hold_out or described:  # the search for copies takes time; only folds and the gallery need it
        target = _with_order_and_folds(target, labels, rows, sources[0].numbered)
    with about(labels.name):
        model = _fitted(rows, target, options)
    if features and places is not None:
        for name in model.inputs.channels:
            model = model.with_features(name, features.channels[name].take(places[model.support]))
    lineage = lineage_of(sources, rows, labels, described)
    if described and any(lineage.described) and not options.solver.shard:
        # Validation may keep one channel, which tells the classes apart but need not notice a stranger.
        channels = list(rows.channels) if isinstance(options.weighting, Automatic) else model.inputs.channels
        model = with_gallery(model, described, described.rows(labels), target, channels)
    return TrainedModel(model, lineage, target)


def _warn_of_failures(model: Model) -> None:
    report = model.report
    if not report.converged.all():
        names = np.array(report.problems)[~report.converged]
        warnings.warn(
            f"did not converge for {some(names)}: the gap is {report.gaps.max():.2g}; "
            "raise --iterations or --gap, or lower -C",
            stacklevel=2,
        )
    if not report.weights.any(1).all():
        warnings.warn(
            "the penalty removed every kernel, so predictions are constant; lower --sigma or raise -C", stacklevel=2
        )


def _shard_marks(shard: Shard, trained: TrainedModel, files: TrainingFiles) -> dict[str, list[str]]:
    if shard == WHOLE:
        return {}
    settings = {key: value for key, value in trained.model.settings.items() if key != "shard"}
    lineage = trained.lineage
    rows = (sorted(lineage.seen.pairs), trained.target.values.tolist())
    return shard.meta("train-mkl", settings, rows, lineage.channels, files.form, bool(files.features))


def train_model(files: TrainingFiles, output: str, flags: Mapping[str, Any], shard: Shard = WHOLE) -> Model:
    """Train, and write the model to `output`. `flags` are those of `learning.options.training_options`."""
    names = [*files.inputs, files.labels, files.features, files.ids]
    check_output(output, [*names, files.config and config_path(files.config)], binary=True)
    if names.count("-") > 1:
        raise OptionError("only one input can be standard input")
    config = read_config(files.config)
    if shard != WHOLE:
        flags = {**flags, "shard": (shard.index, shard.count)}
    options = configured_options(config, flags)
    if files.labels is None and options.loss.supervised:
        raise OptionError("--labels is needed: a file with the columns id and label")
    labels = read_labels(files.labels) if files.labels else None
    sources = _read_inputs(files, config)
    if labels is None:
        labels = Labels.of(sources[0].name, sources[0].ids)
    features = read_sources([files.features])[0] if files.features else None
    trained = train_on_sources(sources, labels.grouped(files.grouping), options, files.target, features)
    write_model(output, trained.model, trained.lineage, _shard_marks(shard, trained, files))
    _warn_of_failures(trained.model)
    return trained.model
