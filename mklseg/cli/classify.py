"""`mklseg classify`."""

import warnings
from itertools import islice
from typing import Any

import click
import numpy as np

from mklseg.cli import options
from mklseg.files.archive import Archive
from mklseg.files.images.loading import is_images
from mklseg.files.images.sets import open_images
from mklseg.files.models import Lineage, read_model
from mklseg.files.new_rows import new_rows, seen_column
from mklseg.files.sources import named_apart, read_source
from mklseg.files.streams import check_output, write_text
from mklseg.files.tables.features import Layout
from mklseg.files.tables.labels import read_list
from mklseg.files.text import format_table
from mklseg.kernels.channels import Channel
from mklseg.learning.model import Model
from mklseg.learning.selection.calibration import probabilities
from mklseg.support.errors import DataError, OptionError, about, some
from mklseg.support.messages import progress

_BATCH = 256  # images whose features are held at a time
Found = tuple[list[str], list[list[str]], np.ndarray]  # ids, hashes by source, and the predictor's outputs


def _from_images(
    folder: str, only: str | None, crop: str | None, skip_bad: bool, model: Model, archive: Archive, output: str
) -> Found:
    if "config" not in archive.meta:
        raise DataError(f"{archive.name}: cannot describe images; train it with --features, from features of images")
    from mklseg.files.describing import stored_describer

    describer, image_set = stored_describer(archive), open_images(folder, only, crop, skip_bad=skip_bad)
    check_output(output, image_set.paths.values())
    if absent := {describer.channels[name][0] for name in model.inputs.channels} - set(image_set.parts):
        raise OptionError(f"{archive.name}: needs --crop with boxes for the parts {some(sorted(absent))}")
    if describer.parts and not crop:
        raise OptionError(f"{archive.name}: was trained on boxes; give --crop")
    ids, names = list(image_set.paths), model.inputs.channels
    rows, outputs = iter(progress(describer.describe(image_set, ids, names), len(ids), "image")), []
    flips = {name: describer.extractor.mirror(describer.channels[name][1]) for name in names}
    while batch := list(islice(rows, _BATCH)):
        outputs.append(model.outputs({n: Channel(np.array([row[n] for row in batch]), mirror=flips[n]) for n in names}))
    return ids, [list(image_set.hashes.values())], np.vstack(outputs)


def _from_files(inputs: tuple[str, ...], only: str | None, layout: Layout, model: Model, lineage: Lineage) -> Found:
    kernels = {facts["kernel"] for facts in lineage.channels.values() if not facts["signature"]}
    foreign = "distances" if "distance" in kernels else "grams" if kernels else "features"
    sources = named_apart([read_source(name, layout, foreign) for name in inputs])
    rows = new_rows(sources, read_list(only) if only else None, model, lineage)
    with about(sources[0].name):
        return rows.ids, rows.hashes, rows.model.outputs(rows.channels)


def _printed(values: np.ndarray, digits: int = 7) -> list[str]:
    return [f"{value:.{digits}g}" for value in values.tolist()]


def _class_columns(model: Model, scores: np.ndarray, top: int, calibrated: bool) -> dict[str, Any]:
    classes, order = np.array(model.decoder.classes), np.argsort(-scores, 1, kind="stable")
    chances = probabilities(scores, model.calibration) if calibrated and model.calibration is not None else None
    rows = np.arange(len(scores))
    columns: dict[str, Any] = {}
    for rank, chosen in enumerate(order.T[:top], 1):
        suffix = str(rank) if rank > 1 else ""
        columns |= {f"label{suffix}": classes[chosen], f"score{suffix}": _printed(scores[rows, chosen])}
        if chances is not None:
            columns[f"probability{suffix}"] = _printed(chances[rows, chosen])
    return columns


@click.command()
@click.argument("inputs", metavar="KERNELS...|FEATURES...|IMAGES", nargs=-1, required=True)
@click.option("--model", "model_file", required=True, metavar="FILE", help="From `mklseg train-mkl`.")
@options.only
@options.crop
@click.option("--top", "--top-k", "top", default=1, type=click.IntRange(1), help="Also write label2, score2 and so on.")
@click.option("--probabilities", "calibrated", is_flag=True, help="Add each written label's calibrated probability.")
@options.skip_bad
@options.table_layout
@options.threads
@options.output
def command(
    inputs: tuple[str, ...],
    model_file: str,
    only: str | None,
    crop: str | None,
    top: int,
    calibrated: bool,
    skip_bad: bool,
    layout: Layout,
    output: str,
) -> None:
    """Apply a model. Writes `id label score`, or `id value`, and whether training has `seen` the row.

    \b
    Examples:
      mklseg classify kernels.npz --model model.npz --only test.tsv
      mklseg classify new-photos/ --model model.npz --top 3 --probabilities
    """
    check_output(output, [*inputs, model_file, only, crop])
    model, lineage, archive = read_model(model_file)
    if (top > 1 or calibrated) and not model.decoder.classes:
        raise OptionError(f"--top and --probabilities need classes, but {archive.name} predicts values")
    if calibrated and model.calibration is None:
        raise OptionError(
            f"{archive.name}: was trained without validation, so it has no probabilities; train with --calibrate"
        )
    if not model.report.converged.all():
        warnings.warn(f"{archive.name}: its training did not converge; see `mklseg inspect`", stacklevel=2)
    if any(map(is_images, inputs)) and len(inputs) > 1:
        raise OptionError("give one folder of images; choose among them with --only")
    if is_images(inputs[0]):
        ids, hashes, outputs = _from_images(inputs[0], only, crop, skip_bad, model, archive, output)
    elif crop:
        raise OptionError("--crop is for images")
    else:
        ids, hashes, outputs = _from_files(inputs, only, layout, model, lineage)
    scores = model.decoder.scores(outputs)
    columns = (
        _class_columns(model, scores, top, calibrated)
        if model.decoder.classes
        else {"value": _printed(scores[:, 0], 12)}
    )
    if model.decoder.scheme == "grades":
        columns["score"] = _printed(outputs[:, 0])
    columns = {"id": ids, **columns, "seen": seen_column(ids, hashes, lineage)}
    write_text(output, format_table(list(columns), zip(*columns.values(), strict=True)))
