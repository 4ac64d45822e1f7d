"""`classify`: applies a model to kernels, features or images."""

import os
import warnings
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mklseg.files.archive import Archive
from mklseg.files.images.finding import is_images
from mklseg.files.models import Lineage, read_model
from mklseg.files.seen import SeenColumn, seen_column
from mklseg.files.sources import Foreign, Source, read_sources
from mklseg.files.streams import check_output, write_text
from mklseg.files.tables import tags
from mklseg.files.tables.labels import Labels, read_list
from mklseg.files.tables.roles import DETECT, Layout
from mklseg.files.text import format_table
from mklseg.jobs.combining import named_apart
from mklseg.jobs.gallery import resemblance_in
from mklseg.jobs.new_rows import new_rows
from mklseg.learning.gallery import Resemblance
from mklseg.learning.model import Model
from mklseg.learning.queries import doubts, label_next
from mklseg.rows.seen import Contents
from mklseg.support.errors import DataError, OptionError, about

Columns = dict[str, Sequence[str]]


@dataclass(frozen=True)
class Reading:
    """Which rows to take from the inputs, and how. `crop` and `skip_bad` are for images, and `layout` for tables."""

    only: str | None = None
    crop: str | None = None
    skip_bad: bool = False
    layout: Layout = DETECT


@dataclass(frozen=True)
class Extras:
    """What to write besides each row's answer: the `top` labels, probabilities if `calibrated`, and so many `nearest`
    training images. With `label_next`, only so many rows are written: those most worth labelling, the best first.
    """

    top: int = 1
    calibrated: bool = False
    nearest: int = 0
    label_next: int = 0


@dataclass(frozen=True)
class _Found:
    """New rows, the model's `outputs` for them, and their `resemblance` to its gallery where that can be had."""

    contents: Contents
    outputs: np.ndarray
    resemblance: Resemblance | None


@dataclass(frozen=True)
class Predictions:
    """The `model`'s `outputs`, (rows, outputs), for the rows `ids`, and whether its training has `seen` them.

    Images and their features also have a `resemblance` to the model's gallery, whose images are `gallery_ids`.
    """

    model: Model
    ids: list[str]
    outputs: np.ndarray
    seen: SeenColumn
    resemblance: Resemblance | None = None
    gallery_ids: Sequence[str] = ()

    @property
    def scores(self) -> np.ndarray:
        """A score for each class, (rows, classes), or the predicted value, (rows, 1)."""
        return self.model.decoder.scores(self.outputs)


def _from_images(
    inputs: Sequence[str], only: Labels | None, reading: Reading, model: Model, archive: Archive, output: str
) -> _Found:
    from mklseg.jobs.describe import describe_for_model

    gallery = model.gallery
    channels = list(dict.fromkeys([*model.inputs.channels, *(gallery.channels if gallery else ())]))
    images = describe_for_model(inputs, archive, channels, only, reading.crop, reading.skip_bad, output)
    outputs = []
    resemblances = []
    for batch in images.batches():
        outputs.append(model.outputs({name: batch[name] for name in model.inputs.channels}))
        if gallery:
            resemblances.append(gallery.compare(batch))
    contents = Contents(images.ids, [images.hashes], images.fingerprints)
    return _Found(contents, np.vstack(outputs), Resemblance.joined(resemblances) if gallery else None)


def _foreign(lineage: Lineage) -> Foreign:
    """What other people's matrices hold for this model. Only they have no signature."""
    kernels = {facts["kernel"] for facts in lineage.channels.values() if not facts["signature"]}
    if "distance" in kernels:
        return "distances"
    return "grams" if kernels else "features"


def _from_sources(sources: Sequence[Source], only: Labels | None, model: Model, lineage: Lineage) -> _Found:
    """Files that hold different channels of the same rows."""
    rows = new_rows(named_apart(sources), only, model, lineage)
    with about(sources[0].name):
        outputs = rows.model.outputs(rows.channels)
    return _Found(rows.contents, outputs, resemblance_in(sources, rows.contents.ids, model, lineage))


def _from_batches(sources: Sequence[Source], only: Labels | None, model: Model, lineage: Lineage) -> _Found:
    """Files that each hold all the channels, of different rows."""
    names = " + ".join(source.name for source in sources)
    ids = [name for source in sources for name in source.ids]
    if len(set(ids)) < len(ids):
        raise DataError(f"{names}: each has all the model's channels, but their ids repeat; classify them one by one")
    rows = only.find_in(ids, names) if only else np.arange(len(ids))
    batches = [_from_sources([source], None, model, lineage) for source in sources]
    resemblances = [batch.resemblance for batch in batches if batch.resemblance]
    return _Found(
        Contents.joined([batch.contents for batch in batches]).take(rows),
        np.vstack([batch.outputs for batch in batches])[rows],
        Resemblance.joined(resemblances).take(rows) if len(resemblances) == len(batches) else None,
    )


def _from_files(inputs: Sequence[str], only: Labels | None, reading: Reading, model: Model, lineage: Lineage) -> _Found:
    if reading.crop:
        raise OptionError("--crop is for images")
    sources = read_sources(inputs, reading.layout, _foreign(lineage))
    each_is_whole = all(len(source.channels) >= len(lineage.channels) for source in sources)
    if each_is_whole and len(sources) > 1 and sources[0].ids != sources[1].ids:
        return _from_batches(sources, only, model, lineage)
    return _from_sources(sources, only, model, lineage)


def _predict(
    inputs: Sequence[str], model: Model, lineage: Lineage, archive: Archive, reading: Reading, output: str
) -> Predictions:
    if not model.report.converged.all():
        warnings.warn(f"{archive.name}: its training did not converge; see `mklseg inspect`", stacklevel=2)
    only = read_list(reading.only) if reading.only else None
    if any(map(is_images, inputs)):
        found = _from_images(inputs, only, reading, model, archive, output)
    else:
        found = _from_files(inputs, only, reading, model, lineage)
    seen = seen_column(lineage.seen, found.contents, only)
    gallery_ids = [lineage.ids[row] for row in model.gallery.rows] if model.gallery else []
    return Predictions(model, found.contents.ids, found.outputs, seen, found.resemblance, gallery_ids)


def predict(inputs: Sequence[str], model_file: str, reading: Reading | None = None) -> Predictions:
    """Apply a model to images, or to files of features or kernels."""
    return _predict(inputs, *read_model(model_file), reading or Reading(), os.devnull)


def _printed(values: np.ndarray, digits: int = 7) -> list[str]:
    return [f"{value:.{digits}g}" for value in values.tolist()]


def _by_class(kind: str, classes: Sequence[str], values: np.ndarray) -> Columns:
    return {f"{kind}:{name}": _printed(column) for name, column in zip(classes, values.T, strict=True)}


def _ranked_columns(classes: Sequence[str], scores: np.ndarray, chances: np.ndarray | None, top: int) -> Columns:
    rows = np.arange(len(scores))
    ranking = np.argsort(-scores, 1, kind="stable")[:, :top]
    columns: Columns = {}
    for rank, chosen in enumerate(ranking.T, 1):
        suffix = str(rank) if rank > 1 else ""
        columns[f"label{suffix}"] = [classes[place] for place in chosen]
        columns[f"score{suffix}"] = _printed(scores[rows, chosen])
        if chances is not None:
            columns[f"probability{suffix}"] = _printed(chances[rows, chosen])
    return columns


def _resemblance_columns(predictions: Predictions, nearest: int) -> Columns:
    gallery = predictions.model.gallery
    resemblance = predictions.resemblance
    if gallery is None or resemblance is None:
        return {}
    columns: Columns = {
        "familiar": ["yes" if novelty <= gallery.threshold else "no" for novelty in resemblance.novelty],
        "novelty": [f"{novelty:.2f}" for novelty in resemblance.novelty],
    }
    for rank, places in enumerate(resemblance.nearest.T[:nearest], 1):
        heading = f"nearest{rank if rank > 1 else ''}"
        columns[heading] = [predictions.gallery_ids[place] for place in places]
        columns[f"{heading}_truth"] = [gallery.answers[place] for place in places]
    return columns


def prediction_columns(predictions: Predictions, extras: Extras) -> Columns:
    """The table of predictions by heading."""
    model = predictions.model
    classes = model.decoder.classes
    scores = predictions.scores
    chances = model.probabilities(scores) if extras.calibrated else None
    columns: Columns = {"id": predictions.ids}
    if not classes:
        columns["value"] = _printed(scores[:, 0], 12)
    elif model.decoder.multilabel:
        columns["label"] = tags.listed_labels(classes, scores > 0)
        columns |= _by_class("score", classes, scores)
    else:
        columns |= _ranked_columns(classes, scores, chances, extras.top)
    if model.decoder.scheme == "grades":
        columns["score"] = _printed(predictions.outputs[:, 0])
    columns["seen"] = predictions.seen.marks
    columns |= _resemblance_columns(predictions, extras.nearest)
    return columns if chances is None else columns | _by_class("probability", classes, chances)


def _check_extras(model: Model, name: str, extras: Extras) -> None:
    if (extras.top > 1 or extras.calibrated) and not model.decoder.classes:
        raise OptionError(f"--top and --probabilities need classes, but {name} predicts values")
    if extras.top > 1 and model.decoder.multilabel:
        raise OptionError(f"{name}: gives a row several labels, and scores them all; drop --top")
    if extras.calibrated and model.calibration is None:
        raise OptionError(f"{name}: was trained without validation, so it has no probabilities; train with --calibrate")
    if (extras.nearest or extras.label_next) and model.gallery is None:
        raise OptionError(
            f"{name}: keeps no training images, which --nearest and --label-next need; "
            "train it again on five or more, with --features"
        )


def _worth_labelling(predictions: Predictions, count: int) -> list[int]:
    """The rows to label next. Those that training saw, or their copies, have a label already."""
    model = predictions.model
    resemblance = predictions.resemblance
    assert model.gallery is not None and resemblance is not None
    rows = np.flatnonzero(np.isin(predictions.seen.marks, ["no", "group"]))
    doubt = doubts(predictions.scores, model.decoder.multilabel) if model.decoder.classes else resemblance.novelty
    labelled = model.gallery.points(model.gallery.sketches)
    return rows[label_next(resemblance.points[rows], labelled, doubt[rows], count)].tolist()


def _warn_of_strangers(familiar: Sequence[str]) -> None:
    strangers = familiar.count("no")
    if 2 * strangers > len(familiar):
        subject = "the image is" if len(familiar) == 1 else f"{strangers} of the {len(familiar)} images are"
        warnings.warn(f"{subject} unlike the training images, so the predictions may well be wrong", stacklevel=2)


def write_predictions(
    inputs: Sequence[str], model_file: str, output: str, reading: Reading | None = None, extras: Extras | None = None
) -> None:
    """Write what `predict` finds, as the table of `prediction_columns`."""
    reading = reading or Reading()
    extras = extras or Extras()
    check_output(output, [*inputs, model_file, reading.only, reading.crop, reading.layout.ids])
    model, lineage, archive = read_model(model_file)
    _check_extras(model, archive.name, extras)
    predictions = _predict(inputs, model, lineage, archive, reading, output)
    if (extras.nearest or extras.label_next) and predictions.resemblance is None:
        raise OptionError("--nearest and --label-next need the images, or all their features; kernels will not do")
    columns = prediction_columns(predictions, extras)
    _warn_of_strangers(columns.get("familiar", ()))
    rows = list(zip(*columns.values(), strict=True))
    if extras.label_next:
        rows = [rows[row] for row in _worth_labelling(predictions, extras.label_next)]
    write_text(output, format_table(list(columns), rows, predictions.seen.provenance))
