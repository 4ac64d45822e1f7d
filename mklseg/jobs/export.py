"""`export`: writes boxes or masks, with their images, as a data set that an annotation tool opens."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from mklseg.files.annotations.boxes import boxed_rows
from mklseg.files.annotations.formats import writable_formats
from mklseg.files.annotations.reading import read_boxes
from mklseg.files.annotations.shapes import UNNAMED, AnnotatedImage, Dataset, Shape, Size
from mklseg.files.annotations.tracing import traced, traced_objects
from mklseg.files.annotations.writing import check_folder, write_folder
from mklseg.files.images.decoding import check_image
from mklseg.files.images.finding import find_images
from mklseg.files.masks.classes import BLACK_AND_WHITE, Classes, is_background_name
from mklseg.files.masks.sets import MaskSet, open_masks, read_object
from mklseg.files.stamps import read_stamp
from mklseg.files.tables.labels import Labels, read_list
from mklseg.support.errors import DataError, OptionError, lookup
from mklseg.support.messages import note, progress
from mklseg.support.threads import each, imap


@dataclass(frozen=True)
class Sources:
    """The folder of `images`, and either their `boxes` or their `masks`, in any form that we read.

    `threshold` is the least score of a detection. With `instances`, each value in a mask is one object. Outlines may
    stray by `simplify` pixels.
    """

    images: str
    boxes: str | None = None
    masks: str | None = None
    classes: str | None = None
    only: str | None = None
    threshold: float | None = None
    instances: bool = False
    simplify: float = 0

    def __post_init__(self) -> None:
        if (self.boxes is None) == (self.masks is None):
            raise OptionError("give either --boxes or --masks")
        if self.boxes and (self.classes or self.instances):
            raise OptionError("--classes and --instances go with --masks")
        if self.masks and self.threshold is not None:
            raise OptionError("--threshold goes with --boxes")


def _sizes(paths: Mapping[str, Path]) -> dict[str, Size]:
    return dict(zip(paths, each(lambda path: check_image(path).size, paths.values()), strict=True))


def _confident(rows: Labels, threshold: float | None) -> np.ndarray:
    """Which detections to keep: those that reach the threshold, or else those that the detector accepted."""
    if threshold is not None:
        return rows.numbers("score") >= threshold
    return rows.flags("accepted") if "accepted" in rows.columns else np.ones(len(rows), bool)


def _shapes(rows: Labels, corners: np.ndarray) -> list[Shape]:
    names = rows.column("label") if "label" in rows.columns else [UNNAMED] * len(rows)
    scores = rows.numbers("score").tolist() if "score" in rows.columns else [None] * len(rows)
    columns = zip(names, corners, rows.flags("difficult"), rows.flags("crowd"), scores, strict=True)
    return [
        Shape.box(name, box, difficult=bool(difficult), crowd=bool(crowd), score=score)
        for name, box, difficult, crowd, score in columns
    ]


def _boxed(sources: Sources, name: str) -> Dataset:
    labels = read_boxes(name, sources.images).narrowed(sources.only)
    everyone = find_images(sources.images)
    offered = list(everyone)
    ids = [offered[place] for place in labels.find_in(offered, sources.images)]
    paths = {image: everyone[image] for image in ids}
    sizes = _sizes(paths)
    rows, corners = boxed_rows(replace(labels, columns=labels.columns | {"id": ids}))
    clipped = np.clip(corners, 0, np.reshape([sizes[image] * 2 for image in rows.ids], (-1, 4)))
    kept = _confident(rows, sources.threshold) & (clipped[:, 2:] > clipped[:, :2]).all(1)
    shapes = _shapes(rows, clipped)
    outlined = "mask" in rows.columns

    def finished(row: int) -> Shape:
        if not outlined:
            return shapes[row]
        pixels = read_object(Path(rows.columns["mask"][row]), sizes[rows.ids[row]])
        return replace(shapes[row], polygons=traced(pixels, sources.simplify))

    own: dict[str, list[Shape]] = {image: [] for image in paths}
    chosen = np.flatnonzero(kept).tolist()
    for row, shape in zip(chosen, each(finished, chosen), strict=True):
        own[rows.ids[row]].append(shape)
    images = [AnnotatedImage(image, path, sizes[image], own[image]) for image, path in paths.items()]
    return Dataset(images, sorted({shape.label for shape in shapes}), outlined)


def _mask_classes(masks: MaskSet, class_file: str | None) -> Classes:
    """The classes in the list, or else those of the model that made the masks, or else those that they show."""
    stamp = None if class_file else read_stamp(masks.paths[0])
    return stamp.classes if stamp and stamp.classes else masks.classes(class_file)


def _object_names(classes: Classes) -> dict[int, str]:
    """The classes that get outlines. Of several named classes, one that is merely black or first is no background."""
    if classes.names == BLACK_AND_WHITE.names:
        return {1: UNNAMED}
    names = dict(enumerate(classes.names))
    if classes.background is not None:
        name = names[classes.background]
        if len(names) == 2 or is_background_name(name) or name in ("0", BLACK_AND_WHITE.names[0]):
            del names[classes.background]
    return names


def _chosen_images(sources: Sources) -> dict[str, Path]:
    images = find_images(sources.images)
    if sources.only is None:
        return images
    ids = list(images)
    return {ids[place]: images[ids[place]] for place in read_list(sources.only).find_in(ids, sources.images)}


def _masked(sources: Sources, name: str) -> Dataset:
    from skimage.measure import label

    chosen = _chosen_images(sources)
    masks = open_masks(name, chosen, required=sources.only is not None)
    if len(masks.ids) < len(chosen):
        note(f"left out {len(chosen) - len(masks.ids)} images without a mask")
    sizes = _sizes({image: chosen[image] for image in masks.ids})
    if sources.instances:
        masks = replace(masks, known_instances=True)
    classes = _mask_classes(masks, sources.classes)
    read = masks.reader(classes)
    names = _object_names(classes)
    every_name: Sequence[str] = [names.get(number, "") for number in range(len(classes.names))]

    def outlined(image: str) -> AnnotatedImage:
        class_map = read(image, sizes[image])
        shown = np.isin(class_map, list(names))
        objects = masks.instances(image, sizes[image]) if masks.tells_objects_apart else label(class_map + 1)
        shapes = list(traced_objects(objects * shown, class_map, every_name, sources.simplify))
        return AnnotatedImage(image, chosen[image], sizes[image], shapes)

    images = list(progress(imap(outlined, masks.ids), len(masks.ids), "image"))
    return Dataset(images, list(names.values()), outlined=True)


def export(sources: Sources, format_name: str, folder: str) -> Dataset:
    """Write the images and their boxes or masks under `folder`, which must be new, empty or an untouched export."""
    writer = lookup(writable_formats(), format_name, "format")
    check_folder(folder, [sources.images, sources.boxes, sources.masks, sources.classes, sources.only])
    dataset = _boxed(sources, sources.boxes) if sources.boxes else _masked(sources, str(sources.masks))
    if odd := [name for name in dataset.classes if not name.isprintable()]:
        raise DataError(f"the class {odd[0]!r} has a line break or a control character; rename it")
    write_folder(folder, writer.write(dataset))
    count = sum(len(image.shapes) for image in dataset.images)
    note(f"wrote {count} objects in {len(dataset.images)} images to {folder}")
    return dataset
