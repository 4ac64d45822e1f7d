"""What a detector learns from, out of a label file and its images."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from mklseg.files.annotations.boxes import boxed_rows, check_inside
from mklseg.files.images.sets import ImageSet
from mklseg.files.masks.sets import open_masks
from mklseg.files.seen import fold_groups, seen_in_training
from mklseg.files.tables.labels import Labels
from mklseg.metrics.boxes import rows_by_number
from mklseg.recognition.examples import IGNORED, Example
from mklseg.rows.seen import Seen
from mklseg.support.errors import DataError, OptionError, unknown
from mklseg.support.threads import each

_UNBOXED_SIDE = 300  # images without boxes are only looked at as a whole


@dataclass(frozen=True)
class TrainingSet:
    """Checked examples, whose `Example.classes` are places in `classes`, with their images and the record of them."""

    examples: list[Example]
    classes: list[str]
    image_set: ImageSet
    seen: Seen


def _with_image_ids(labels: Labels, image_set: ImageSet) -> Labels:
    """The labels with the images' own ids, where they left out a folder or an extension."""
    ids = image_set.ids
    return replace(labels, columns=labels.columns | {"id": [ids[k] for k in labels.find_in(ids, image_set.name)]})


def _poses(rows: Labels, names: Sequence[str], counted: np.ndarray, sparse: bool) -> np.ndarray:
    """(boxes, names). Every box that is `counted` needs a pose, unless they are `sparse`."""
    poses = np.full((len(rows), len(names)), np.nan)
    for column, name in enumerate(names):
        given = np.flatnonzero(np.array(rows.cells(name)) != "" if sparse else counted)
        poses[given, column] = rows.take(given).numbers(name)
    return poses


def boxed_examples(
    labels: Labels, image_set: ImageSet, poses: Sequence[str] = (), sparse: bool = False, masks: str | None = None
) -> TrainingSet:
    """Examples with boxes, and with any `poses` and `masks`. Difficult and crowd boxes are ignored."""
    labels = _with_image_ids(labels, image_set)
    rows, boxes = boxed_rows(labels)
    check_inside(rows, boxes, image_set.sizes)
    counted = ~(rows.flags("difficult") | rows.flags("crowd"))
    names = np.array(rows.column("label"))
    classes = sorted(set(names[counted].tolist()))
    if not classes:
        raise DataError(f"{labels.name}: has no box to learn from")
    numbers = np.where(counted, np.searchsorted(classes, names), IGNORED)
    values = _poses(rows, poses, counted, sparse)
    mask_set = open_masks(masks, {name: image_set.paths[name] for name in rows.ids}) if masks else None

    contents = image_set.contents()
    groups = fold_groups(contents, labels)
    by_image = rows_by_number(np.asarray(rows.find_in(image_set.ids, image_set.name)), len(image_set.ids))
    examples = []
    for name, own, group in zip(image_set.ids, by_image, groups, strict=True):
        size = image_set.sizes[name]
        load = partial(image_set.image, name)
        mask = partial(mask_set.objects, name, size) if mask_set and len(own) else None
        examples.append(Example(load, size, boxes[own], numbers[own], values[own], mask, name, str(group)))
    each(lambda example: example.mask and example.mask().any(), examples)  # a bad mask is refused before training
    return TrainingSet(examples, classes, image_set, seen_in_training(contents, labels))


def labelled_examples(labels: Labels, image_set: ImageSet, positive: str | None) -> TrainingSet:
    """Examples that only say whether they show the class `positive`."""
    labels = _with_image_ids(labels, image_set)
    kinds = sorted(set(labels.columns.get("label", ())) - {""})
    if positive is None and len(kinds) != 1:
        raise OptionError("--positive is needed: the label of the images that show the object")
    positive = positive or kinds[0]
    if positive not in kinds:
        raise DataError(f"{labels.name}: {unknown('label', positive, kinds)}")
    shown = {name for name, label in zip(labels.ids, labels.columns["label"], strict=True) if label == positive}
    examples = []
    for name in image_set.ids:
        classes = np.zeros(1 if name in shown else 0, int)
        load = partial(image_set.image, name, _UNBOXED_SIDE)
        examples.append(Example(load, image_set.sizes[name], np.empty((0, 4)), classes))
    return TrainingSet(examples, [positive], image_set, seen_in_training(image_set.contents(), labels))
