"""Turns boxes or clicks into masks."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from mklseg.files.annotations.boxes import boxed_rows, check_inside
from mklseg.files.images.sets import ImageSet
from mklseg.files.masks.classes import MOST_CLASSES, Classes, is_background_name
from mklseg.files.segmentations import contour_weights
from mklseg.files.stamps import Stamp
from mklseg.files.streams import check_output
from mklseg.files.tables.box_columns import CORNERS
from mklseg.files.tables.labels import Labels, read_labels
from mklseg.grouping.cutouts import Cutout, Cutter, Prompt
from mklseg.jobs.segment.batch import Batch, Selection, check_drawings
from mklseg.jobs.segment.masks import Extras, mask_listing, write_masks
from mklseg.jobs.segment.measure import Measured
from mklseg.jobs.segment.regions import contour_marks
from mklseg.recognition.pixels.objects import Objects
from mklseg.support.errors import DataError
from mklseg.support.hashes import digest
from mklseg.support.threads import each

_UNNAMED = "object"


@dataclass(frozen=True)
class _Wanted:
    """An object's label, and what points it out."""

    label: str
    prompt: Prompt


def _labels_of(rows: Labels) -> list[str]:
    """Either all rows have a label, or none."""
    return rows.column("label") if any(rows.columns.get("label", ())) else [_UNNAMED] * len(rows)


def _boxes(rows: Labels, sizes: Mapping[str, tuple[int, int]]) -> dict[str, list[_Wanted]]:
    """Of a detector's boxes, those that it has accepted."""
    rows, boxes = boxed_rows(rows)
    check_inside(rows, boxes, sizes)
    accepted = rows.flags("accepted") if "accepted" in rows.columns else np.ones(len(rows), bool)
    wanted = defaultdict(list)
    for name, label, box, keep in zip(rows.ids, _labels_of(rows), boxes, accepted, strict=True):
        if keep and not is_background_name(label):
            wanted[name].append(_Wanted(label, Prompt(box)))
    return wanted


def _clicks(rows: Labels, sizes: Mapping[str, tuple[int, int]]) -> dict[str, list[_Wanted]]:
    """Clicks with the same `object` make one; all others in the image lie outside it."""
    rows = rows.take([row for row, cell in enumerate(rows.columns["x"]) if cell])
    points = np.column_stack([rows.numbers("x"), rows.numbers("y")])
    labels = _labels_of(rows)
    objects = rows.columns.get("object", [""] * len(rows))
    members: dict[str, dict[tuple[str, object], list[int]]] = defaultdict(lambda: defaultdict(list))
    for row, name in enumerate(rows.ids):
        if not ((points[row] >= 0) & (points[row] < sizes[name])).all():
            width, height = sizes[name]
            raise DataError(f"{rows.name}: line {rows.lines[row]}: the click lies outside {name!r}, {width}×{height}")
        members[name][labels[row], objects[row] or row].append(row)
    wanted = defaultdict(list)
    for name, groups in members.items():
        everyone = [row for own in groups.values() for row in own]
        for (label, _), own in groups.items():
            if not is_background_name(label):
                wanted[name].append(_Wanted(label, Prompt(None, points[own], points[np.setdiff1d(everyone, own)])))
    return wanted


def _read_wanted(rows: Labels, images: ImageSet) -> dict[str, list[_Wanted]]:
    ids = [images.everyone[place] for place in rows.find_in(images.everyone, images.name)]
    rows = replace(rows, columns=rows.columns | {"id": ids})
    rows = rows.take([row for row, name in enumerate(ids) if name in images.paths])
    if set(CORNERS) <= rows.columns.keys():
        return _boxes(rows, images.sizes)
    if {"x", "y"} <= rows.columns.keys():
        return _clicks(rows, images.sizes)
    raise DataError(f"{rows.name}: needs the columns x0, y0, x1 and y1 for boxes, or x and y for clicks")


def _painted(cutouts: Sequence[Cutout], classes: Sequence[int], size: tuple[int, int]) -> Objects:
    """Where objects overlap, the smaller lies in front."""
    numbers = np.zeros(size[::-1], np.int32)
    for place in np.argsort([-cutout.mask.sum() for cutout in cutouts], kind="stable"):
        numbers[cutouts[place].window][cutouts[place].mask] = place + 1
    return Objects(numbers, np.array(classes, int))


def cut_out(selection: Selection, prompts: str, folder: str, method: str, extras: Extras) -> str:
    """Write a class mask and an instance mask for each image in a file of boxes or clicks. Returns their list."""
    check_drawings(extras.draw, ["overlay"])
    everyone = read_labels(prompts)
    names = sorted({label for label in everyone.columns.get("label", ()) if label and not is_background_name(label)})
    if len(names) >= MOST_CLASSES:
        raise DataError(f"{everyone.name}: has {len(names)} labels, and a mask holds {MOST_CLASSES - 1}")
    classes = Classes.of_names(["background", *(names or [_UNNAMED])])
    rows = everyone.narrowed(selection.only)
    batch = Batch(selection, folder, extras.endings(instances=True), listed=rows)
    if extras.objects:
        check_output(extras.objects, [prompts, selection.only, *batch.images.paths.values()])
    wanted = _read_wanted(rows, batch.images)
    marks = contour_marks(batch.images)
    run = f"cutout {method} {digest(everyone.text().encode())}"

    def write(name: str) -> Measured:
        image = batch.images.image(name)
        own = wanted.get(name, [])
        cutouts = each(Cutter(image, contour_weights(), method), [one.prompt for one in own])
        objects = _painted(cutouts, [classes.names.index(one.label) for one in own], image.size)
        labels = np.append(0, objects.classes).astype(np.uint8)[objects.numbers]
        return write_masks(batch.files[name], image, labels, objects, Stamp(name, run, marks[name], classes), extras)

    return mask_listing(batch, batch.map(write), classes, extras, list(marks.values()), run)
