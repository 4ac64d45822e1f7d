"""Training examples from a file of boxes, and detections as a table or as COCO results."""

import json
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path

import numpy as np

from mklseg.files.annotations.boxes import CORNERS, boxed_rows, check_inside
from mklseg.files.images.loading import load_image
from mklseg.files.images.sets import ImageSet
from mklseg.files.masks.sets import open_masks
from mklseg.files.tables.labels import Labels
from mklseg.files.text import format_table
from mklseg.learning.selection.splits import merge_groups
from mklseg.recognition.examples import Detections, Example
from mklseg.support.errors import DataError, OptionError, unknown
from mklseg.support.threads import each


def _rows_by_id(ids: Sequence[str]) -> dict[str, list[int]]:
    rows: dict[str, list[int]] = {}
    for row, name in enumerate(ids):
        rows.setdefault(name, []).append(row)
    return rows


def boxed_examples(
    labels: Labels, image_set: ImageSet, poses: Sequence[str], sparse: bool, masks: str | None
) -> tuple[list[Example], list[str]]:
    """The examples and their classes. Difficult and crowd boxes get the class −1. If `sparse`, poses may be empty."""
    rows, boxes = boxed_rows(labels)
    check_inside(rows, boxes, image_set.sizes)
    unsure, names = rows.flags("difficult") | rows.flags("crowd"), np.array(rows.column("label"))
    if not (classes := sorted(set(names[~unsure].tolist()))):
        raise DataError(f"{labels.name}: has no box to learn from")
    numbers, values = np.where(unsure, -1, np.searchsorted(classes, names)), np.full((len(rows), len(poses)), np.nan)
    for k, name in enumerate(poses):
        cells = rows.columns.get(name.casefold(), ["?"] * len(rows))
        given = np.flatnonzero(np.array(cells) != "" if sparse else ~unsure)
        values[given, k] = rows.take(given).numbers(name)
    own, named = _rows_by_id(rows.ids), dict(zip(labels.ids, labels.columns.get("group", ()), strict=False))
    groups, examples = (
        merge_groups(list(image_set.hashes.values()), [named.get(name, "") for name in image_set.paths]),
        [],
    )
    mask_set = open_masks(masks, [name for name in image_set.paths if name in own]) if masks else None
    for (name, path), group in zip(image_set.paths.items(), groups, strict=True):
        mine, size = own.get(name, []), image_set.sizes[name]
        mask = partial(mask_set.objects, name, size) if mask_set and mine else None
        examples.append(
            Example(partial(load_image, path), size, boxes[mine], numbers[mine], values[mine], mask, name, str(group))
        )
    each(lambda example: example.mask and example.mask().any(), examples)  # a bad mask is refused before training
    return examples, classes


def labelled_examples(labels: Labels, image_set: ImageSet, positive: str | None) -> tuple[list[Example], list[str]]:
    """Examples that only say whether they show the class `positive`."""
    kinds = sorted(set(labels.columns.get("label", ())) - {""})
    if positive is None and len(kinds) != 1:
        raise OptionError("--positive is needed: the label of the images that show the object")
    if (positive := positive or kinds[0]) not in kinds:
        raise DataError(f"{labels.name}: {unknown('label', positive, kinds)}")
    shown = {name for name, label in zip(labels.ids, labels.columns["label"], strict=True) if label == positive}
    return [
        Example(
            partial(load_image, path, 300), image_set.sizes[name], np.empty((0, 4)), np.zeros(int(name in shown), int)
        )
        for name, path in image_set.paths.items()
    ], [positive]


def _cell(value: object) -> object:
    return ("" if np.isnan(value) else f"{value:.6g}") if isinstance(value, float) else value


def detection_table(
    results: Mapping[str, Detections],
    classes: Sequence[str],
    extras: Sequence[str],
    seen: Sequence[str],
    marks: Sequence[str],
) -> str:
    rows = []
    for (name, found), mark in zip(results.items(), seen, strict=True):
        for k, (box, label) in enumerate(zip(found.boxes.tolist(), found.classes, strict=True)):
            more = [_cell(found.columns[column][k].item()) for column in extras]
            rows.append([name, classes[label], *(f"{side:.2f}" for side in box), f"{found.scores[k]:.6g}", *more, mark])
        if not len(found.boxes):
            rows.append([name, *[""] * (6 + len(extras)), mark])
    return format_table(["id", "label", *CORNERS, "score", *extras, "seen"], rows, marks)


def coco_results(
    results: Mapping[str, Detections],
    classes: Sequence[str],
    images: Mapping[str, object],
    categories: Mapping[str, object],
) -> str:
    """`images` and `categories` give COCO's numbers by id and by label."""
    entries = [
        {
            "image_id": images[name],
            "category_id": categories[classes[label]],
            "bbox": np.append(box[:2], box[2:] - box[:2]).round(2).tolist(),
            "score": float(score),
        }
        for name, found in results.items()
        for box, label, score in zip(found.boxes, found.classes, found.scores, strict=True)
    ]
    return json.dumps(entries) + "\n"


def mask_name(stem: Path, rank: int) -> Path:
    return Path(f"{stem}.{rank + 1}.png")
