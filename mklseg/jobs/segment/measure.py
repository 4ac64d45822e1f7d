"""Objects as files: instance masks, a table of measures, and counts by image."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from mklseg.files.edge_maps import read_numbers
from mklseg.files.images.finding import find_images
from mklseg.files.listings import SIDE_FILES
from mklseg.files.masks.classes import Classes
from mklseg.files.masks.sets import MaskSet
from mklseg.files.outputs import check_replaceable, write_png
from mklseg.files.stamps import Stamp, read_stamp
from mklseg.files.streams import check_output, write_text
from mklseg.files.text import format_table
from mklseg.jobs.segment.batch import planned_files, side_files
from mklseg.recognition.pixels.objects import MEASURES, Objects, find_objects, splitter
from mklseg.support.errors import DataError
from mklseg.support.messages import progress
from mklseg.support.processes import imap_forked


@dataclass(frozen=True)
class Measured:
    """One image's objects: the number and the class of each, and its measures."""

    numbers: list[int]
    classes: list[int]
    measures: list[dict[str, float]]

    @classmethod
    def of(cls, objects: Objects) -> "Measured":
        """Measure the objects."""
        measures = objects.measures()
        return cls(list(measures), [int(objects.classes[number - 1]) for number in measures], list(measures.values()))


def object_classes(classes: Classes) -> list[int]:
    """All classes but the background."""
    return [label for label in range(len(classes.names)) if label != classes.background]


def write_instances(path: Path, objects: Objects, stamp: Stamp | None = None) -> None:
    """A 16-bit PNG with the objects' numbers."""
    if len(objects.classes) >= 2**16:
        raise DataError(f"{path}: {len(objects.classes)} objects do not fit 16 bits; cut the image into parts")
    write_png(path, Image.fromarray(objects.numbers.astype(np.uint16)), stamp.texts() if stamp else None)


def objects_table(measured: Mapping[str, Measured], names: Sequence[str]) -> str:
    """A row for each object; an image without any has a row with its id alone, as in a file of boxes."""
    rows: list[list[object]] = []
    for image, own in measured.items():
        if not own.classes:
            rows.append([image])
        for number, label, measures in zip(own.numbers, own.classes, own.measures, strict=True):
            rows.append(
                [image, number, names[label], *(f"{value:.10g}" for value in np.round([*measures.values()], 3))]
            )
    return format_table(["id", "object", "label", *MEASURES], rows)


def count_columns(measured: Mapping[str, Measured], classes: Classes) -> dict[str, list[int]]:
    """Each image's number of objects, in all and by class."""
    columns = {"objects": [len(own.classes) for own in measured.values()]}
    for label in object_classes(classes):
        columns[f"objects:{classes.names[label]}"] = [own.classes.count(label) for own in measured.values()]
    return columns


def _numbered(labels: np.ndarray, numbers: np.ndarray) -> Objects:
    """Objects that are told apart already. Each is of the class of one of its pixels."""
    numbers = np.where(labels >= 0, numbers, 0).astype(np.int32)
    classes = np.zeros(numbers.max() + 1, int)
    classes[numbers] = labels
    return Objects(numbers, classes[1:])


def measure_masks(
    source: str,
    output: str,
    class_file: str | None = None,
    split: bool = True,
    counts: bool = False,
    instances: str | None = None,
) -> None:
    """Write a row for each object in some masks or, with `counts`, for each mask. `instances` is a folder for those."""
    paths = {name: path for name, path in find_images(source).items() if not path.stem.endswith(SIDE_FILES)}
    if not paths:
        raise DataError(f"{source}: holds only overlays and the like; give a folder of masks")
    check_output(output, [class_file, *paths.values()])
    stamps = {name: read_stamp(path) for name, path in paths.items()}
    masks = MaskSet.of_files(source, paths)
    first = next(iter(stamps.values()))
    classes = first.classes if first and first.classes and not class_file else masks.classes(class_file)
    read = masks.reader(classes)
    files = planned_files(instances, list(paths), side_files(["instances"]), [source]) if instances else {}
    check_replaceable((kinds["instances"] for kinds in files.values()), paths)

    def measure(name: str) -> Measured:
        stamp = stamps[name]
        beside = paths[name].with_suffix(".instances.png")
        if split and stamp and beside.is_file() and read_stamp(beside) == stamp:
            objects = _numbered(read(name), read_numbers(beside))
        elif masks.numbers_objects and not stamp:
            objects = _numbered(read(name), masks.instances(name))
        else:
            objects = find_objects(read(name), object_classes(classes), splitter(split))
        if instances:
            write_instances(files[name]["instances"], objects)
        return Measured.of(objects)

    ids = [stamp.id if stamp else name for name, stamp in stamps.items()]
    measured = dict(zip(ids, progress(imap_forked(measure, paths), len(paths), "mask"), strict=True))
    if counts:
        columns = {"id": ids, **count_columns(measured, classes)}
        write_text(output, format_table(list(columns), zip(*columns.values(), strict=True)))
    else:
        write_text(output, objects_table(measured, classes.names))
