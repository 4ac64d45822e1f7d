"""Runs a stored detector on a folder of images."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from PIL import Image

from mklseg.files.annotations.reading import coco_numbers
from mklseg.files.detections import ACCEPTED, coco_results, count_table, detection_table, mask_name
from mklseg.files.images.sets import ImageSet, open_images
from mklseg.files.outputs import check_replaceable, output_stems, write_png
from mklseg.files.records import read_record
from mklseg.files.seen import seen_column
from mklseg.files.shards import WHOLE, Shard
from mklseg.files.streams import check_output, write_text
from mklseg.files.tables.labels import read_list
from mklseg.recognition.detector import Detector
from mklseg.recognition.examples import Detections
from mklseg.support.errors import DataError, OptionError, some
from mklseg.support.messages import progress
from mklseg.support.processes import imap_forked


@dataclass(frozen=True)
class Search:
    """Which detections to keep, and how to seek them. With `track`, the images are the frames of a video.

    A `threshold` of 0 stands for each class's own.
    """

    most: int | None = None
    threshold: float | None = None
    rescore: bool = True
    track: bool = False


@dataclass(frozen=True)
class Selection:
    """Which images of a folder to use."""

    images: str
    only: str | None = None
    shard: Shard = WHOLE
    skip_bad: bool = False


@dataclass(frozen=True)
class Outputs:
    """`table` gets the detections, as COCO results if `coco` is "" or names the annotations to number them by.

    The folder `draw` gets pictures, `masks` gets masks, and the file `counts` the accepted detections' numbers.
    """

    table: str = "-"
    coco: str | None = None
    draw: str | None = None
    masks: str | None = None
    counts: str | None = None


def _stems(folder: str | None, image_set: ImageSet) -> dict[str, Path]:
    return output_stems(folder, image_set.paths, [image_set.name]) if folder else {}


def detect_all(detector: Detector, image_set: ImageSet, search: Search, outputs: Outputs) -> dict[str, Detections]:
    """Each image's detections. Pictures and masks are written on the way; the column "mask" has the masks' paths."""
    pictures = {name: Path(f"{stem}.overlay.png") for name, stem in _stems(outputs.draw, image_set).items()}
    stems = _stems(outputs.masks, image_set)
    ranks = range((search.most or detector.runners_up) * len(detector.classes))
    masks = [mask_name(stem, rank) for stem in stems.values() for rank in ranks]
    check_replaceable([*pictures.values(), *masks], image_set.paths)

    def detect(name: str, previous: Detections | None = None) -> Detections:
        image = image_set.image(name)
        found = detector.detect(image, search.most, previous)
        accepted = detector.accepts(found, search.threshold)
        found = replace(found, columns=found.columns | {ACCEPTED: accepted.astype(int)})
        if search.threshold is not None:
            found = found.take(np.flatnonzero(accepted))
        if outputs.draw:
            from mklseg.reports.detectors import with_detections

            shown = found.columns[ACCEPTED] == 1
            shown[:1] |= not detector.gives_probabilities  # margins may all lie below 0
            write_png(pictures[name], with_detections(image, found.take(np.flatnonzero(shown)), detector.classes))
        if outputs.masks:
            found = _with_masks_written(found, stems[name], image_set)
        return replace(found, masks=())  # they hold on to the image

    def tracked() -> Iterator[Detections]:
        found = None
        for name in image_set.paths:
            found = detect(name, found)
            yield found

    results = tracked() if search.track else imap_forked(detect, image_set.paths)
    return dict(zip(image_set.paths, progress(results, len(image_set.paths), "image"), strict=True))


def _with_masks_written(found: Detections, stem: Path, image_set: ImageSet) -> Detections:
    paths = [mask_name(stem, rank) for rank in range(len(found.boxes))]
    check_replaceable(paths, image_set.paths)
    for path, mask, box in zip(paths, found.masks, found.boxes, strict=True):
        write_png(path, Image.fromarray(mask(box)))
    return replace(found, columns=found.columns | {"mask": np.array(paths, str)})


def _coco_numbers(coco: str, image_set: ImageSet, detector: Detector) -> tuple[dict[str, object], dict[str, object]]:
    """COCO's numbers for the images and for the classes: those of the annotations `coco`, if it names any."""
    if not coco:
        stems = {name: Path(name).stem for name in image_set.paths}
        images: dict[str, object] = {name: int(stem) if stem.isdecimal() else name for name, stem in stems.items()}
        return images, {name: number for number, name in enumerate(detector.classes, 1)}
    images, categories = coco_numbers(coco, image_set.paths)
    absent = sorted(image_set.paths.keys() - images.keys())
    absent += sorted(set(detector.classes) - categories.keys())
    if absent:
        raise DataError(f"{coco}: has no image or category {some(absent)}")
    return images, categories


def _check(detector: Detector, model: str, selection: Selection, search: Search, outputs: Outputs) -> None:
    if search.track and not detector.stage.tracks:
        raise OptionError("--track needs a model from --method multiplicative")
    if selection.shard.count > 1 and (search.track or outputs.coco is not None):
        raise OptionError("--shard goes with neither --track nor --coco")
    if detector.gives_probabilities and not 0 <= (search.threshold or 0) <= 1:
        raise OptionError(f"{model}: its scores are probabilities, so --threshold must lie between 0 and 1")
    if outputs.counts and os.path.realpath(outputs.counts) == os.path.realpath(outputs.table):
        raise OptionError("--counts and -o name the same output; give the detections a file with -o")
    if outputs.masks and not detector.stage.draws_masks:
        raise OptionError(f"{model}: has no masks; train with --masks, by the method regions or multiplicative")


def run(model: str, selection: Selection, search: Search, outputs: Outputs) -> None:
    """Detect with the detector in the file `model`, and write the outputs."""
    tables = [outputs.table, outputs.counts] if outputs.counts else [outputs.table]
    for table in tables:
        check_output(table, [model, selection.only, outputs.coco])
    record = read_record(model, "detector")
    detector: Detector = record.value if search.rescore else record.value.unrefined()
    _check(detector, model, selection, search, outputs)
    only = read_list(selection.only) if selection.only else None
    image_set = open_images(selection.images, only, None, selection.shard, selection.skip_bad, record.rendering)
    for table in tables:
        check_output(table, image_set.paths.values())
    numbers = None if outputs.coco is None else _coco_numbers(outputs.coco, image_set, detector)

    results = detect_all(detector, image_set, search, outputs)
    columns = list(detector.stage.extra_columns)
    if outputs.masks:
        columns.append("mask")
    if detector.thresholds is not None:
        columns.append(ACCEPTED)
    job = (record.made, search, columns, image_set.everyone)
    if outputs.counts:
        write_text(outputs.counts, count_table(results, detector.classes, selection.shard.marks("count", *job)))
    if numbers:
        write_text(outputs.table, coco_results(results, detector.classes, *numbers))
        return
    seen = seen_column(record.seen, image_set.contents(), only)
    provenance = selection.shard.marks("detect", *job) + seen.provenance
    write_text(outputs.table, detection_table(results, detector.classes, columns, seen.marks, provenance))
