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
from mklseg.jobs.new_rows import new_rows
from mklseg.learning.model import Model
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
class Predictions:
    """The `model`'s `outputs`, (rows, outputs), for the rows `ids`, and whether its training has `seen` them."""

    model: Model
    ids: list[str]
    outputs: np.ndarray
    seen: SeenColumn

    @property
    def scores(self) -> np.ndarray:
        """A score for each class, (rows, classes), or the predicted value, (rows, 1)."""
        return self.model.decoder.scores(self.outputs)


def _from_images(
    inputs: Sequence[str], only: Labels | None, reading: Reading, model: Model, archive: Archive, output: str
) -> tuple[Contents, np.ndarray]:
    from mklseg.jobs.describe import describe_for_model

    images = describe_for_model(inputs, archive, model.inputs.channels, only, reading.crop, reading.skip_bad, output)
    outputs = np.vstack([model.outputs(batch) for batch in images.batches()])
    return Contents(images.ids, [images.hashes], images.fingerprints), outputs


def _foreign(lineage: Lineage) -> Foreign:
    """What other people's matrices hold for this model. Only they have no signature."""
    kernels = {facts["kernel"] for facts in lineage.channels.values() if not facts["signature"]}
    if "distance" in kernels:
        return "distances"
    return "grams" if kernels else "features"


def _from_sources(
    sources: Sequence[Source], only: Labels | None, model: Model, lineage: Lineage
) -> tuple[Contents, np.ndarray]:
    """Files that hold different channels of the same rows."""
    rows = new_rows(named_apart(sources), only, model, lineage)
    with about(sources[0].name):
        return rows.contents, rows.model.outputs(rows.channels)


def _from_batches(
    sources: Sequence[Source], only: Labels | None, model: Model, lineage: Lineage
) -> tuple[Contents, np.ndarray]:
    """Files that each hold all the channels, of different rows."""
    names = " + ".join(source.name for source in sources)
    ids = [name for source in sources for name in source.ids]
    if len(set(ids)) < len(ids):
        raise DataError(f"{names}: each has all the model's channels, but their ids repeat; classify them one by one")
    rows = only.find_in(ids, names) if only else np.arange(len(ids))
    batches, outputs = zip(*(_from_sources([source], None, model, lineage) for source in sources), strict=True)
    return Contents.joined(batches).take(rows), np.vstack(outputs)[rows]


def _from_files(
    inputs: Sequence[str], only: Labels | None, reading: Reading, model: Model, lineage: Lineage
) -> tuple[Contents, np.ndarray]:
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
        contents, outputs = _from_images(inputs, only, reading, model, archive, output)
    else:
        contents, outputs = _from_files(inputs, only, reading, model, lineage)
    return Predictions(model, contents.ids, outputs, seen_column(lineage.seen, contents, only))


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


def prediction_columns(predictions: Predictions, top: int = 1, calibrated: bool = False) -> Columns:
    """The table of predictions by heading. `top` labels are ranked; if `calibrated`, every class gets a probability."""
    model = predictions.model
    classes = model.decoder.classes
    scores = predictions.scores
    chances = model.probabilities(scores) if calibrated else None
    columns: Columns = {"id": predictions.ids}
    if not classes:
        columns["value"] = _printed(scores[:, 0], 12)
    elif model.decoder.multilabel:
        columns["label"] = tags.listed_labels(classes, scores > 0)
        columns |= _by_class("score", classes, scores)
    else:
        columns |= _ranked_columns(classes, scores, chances, top)
    if model.decoder.scheme == "grades":
        columns["score"] = _printed(predictions.outputs[:, 0])
    columns["seen"] = predictions.seen.marks
    return columns if chances is None else columns | _by_class("probability", classes, chances)


def _check_columns(model: Model, name: str, top: int, calibrated: bool) -> None:
    if (top > 1 or calibrated) and not model.decoder.classes:
        raise OptionError(f"--top and --probabilities need classes, but {name} predicts values")
    if top > 1 and model.decoder.multilabel:
        raise OptionError(f"{name}: gives a row several labels, and scores them all; drop --top")
    if calibrated and model.calibration is None:
        raise OptionError(f"{name}: was trained without validation, so it has no probabilities; train with --calibrate")


def write_predictions(
    inputs: Sequence[str],
    model_file: str,
    output: str,
    reading: Reading | None = None,
    top: int = 1,
    calibrated: bool = False,
) -> None:
    """Write what `predict` finds, as the table of `prediction_columns`."""
    reading = reading or Reading()
    check_output(output, [*inputs, model_file, reading.only, reading.crop, reading.layout.ids])
    model, lineage, archive = read_model(model_file)
    _check_columns(model, archive.name, top, calibrated)
    predictions = _predict(inputs, model, lineage, archive, reading, output)
    columns = prediction_columns(predictions, top, calibrated)
    write_text(output, format_table(list(columns), zip(*columns.values(), strict=True), predictions.seen.provenance))
