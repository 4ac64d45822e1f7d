"""Boxes from a label file or from any tool's annotations, always as the rows of a label file."""

import io
import os
import warnings
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from itertools import takewhile
from pathlib import Path
from typing import Any

import numpy as np

from mklseg.files.annotations.boxes import refuse_fractions
from mklseg.files.annotations.documents import Document
from mklseg.files.annotations.formats import FORMATS, coco, labelme
from mklseg.files.annotations.matching import Images, by_image, image_places
from mklseg.files.annotations.placing import Placement, note_fitted, placement
from mklseg.files.annotations.scanning import Scan, folder_of, read_document, scan_document, scan_folder
from mklseg.files.annotations.shapes import Annotation, Shape, clean_label, whole_objects
from mklseg.files.annotations.stated_sizes import fitted_table, size_columns
from mklseg.files.images.finding import find_images
from mklseg.files.shards import check_whole
from mklseg.files.tables.box_columns import CORNERS
from mklseg.files.tables.labels import Labels, labels_from, read_labels
from mklseg.rows.join import find
from mklseg.rows.parts import folder_parts
from mklseg.support.errors import DataError, about, some
from mklseg.support.messages import note
from mklseg.support.threads import each

_IMAGE_FOLDERS = ("images", "JPEGImages")


def _refuse_strays(scan: Scan, images: Images, found: Mapping[str, Annotation]) -> None:
    """A file that is named as an image's annotation must be one."""
    strays = [Annotation(stray.path, stray.own_names(), ()) for stray in scan.strays]
    ids = list(images)
    for stray, place in zip(strays, image_places(strays, images), strict=True):
        if place >= 0 and ids[place] not in found:
            raise DataError(f"{stray.source}: is not in the format `{scan.format}` of the files beside it; mend it")


def _with_empty_images(found: dict[str, Annotation], images: Images) -> dict[str, Annotation]:
    """Add the images that a format leaves out because they show no object."""
    folders = {os.path.dirname(name): own for name, own in found.items() if own.lists_only_objects}
    empty = {folder: replace(own, shapes=()) for folder, own in folders.items()}
    every = {name: found.get(name) or empty.get(os.path.dirname(name)) for name in images}
    return {name: annotation for name, annotation in every.items() if annotation}


def annotations_of(scan: Scan, images: Images, source: str) -> dict[str, Annotation]:
    """The annotation of each image that has one."""
    found = by_image(scan.annotations, images, source)
    with about(source):
        _refuse_strays(scan, images, found)
    return _with_empty_images(found, images)


def _own_ids(annotations: Sequence[Annotation]) -> list[str]:
    """Ids for annotations whose images we do not have: their names, from the folder that holds them all."""
    paths = [annotation.names[0].split("/") for annotation in annotations]
    levels = zip(*(pieces[:-1] for pieces in paths), strict=False)
    shared = len(list(takewhile(lambda folders: len(set(folders)) == 1, levels)))
    return ["/".join(pieces[shared:]) for pieces in paths]


def every_annotation(scan: Scan, ids: Sequence[str], source: str) -> dict[str, Annotation]:
    """As `annotations_of`, and then the annotations of all other images, under ids of their own."""
    found = annotations_of(scan, ids, source)
    used = {id(annotation) for annotation in found.values()}
    for name, annotation in zip(_own_ids(scan.annotations), scan.annotations, strict=True):
        if id(annotation) not in used:
            found[annotation.names[0] if name in found else name] = annotation
    return found


def _images_of(source: str, named: str | None) -> dict[str, Path]:
    """The images in the `named` folder, or else in a data set's `images/`, beside its annotations, or among them."""
    if named:
        return find_images(named)
    folder = Path(os.path.abspath(folder_of(source) or Path(source).parent))
    nearby = [place / name for place in (folder, *folder.parents[:2]) for name in _IMAGE_FOLDERS]
    for candidate in (*nearby[:2], *([folder] if folder_of(source) else []), *nearby[2:]):
        try:
            return find_images(str(candidate))
        except (DataError, OSError):
            continue
    return {}


def _paths_for(found: Mapping[str, Annotation], images: Mapping[str, Path], source: str) -> dict[str, Path]:
    annotations = [own for own in found.values() if own.shapes]
    paths = list(images.values())
    with about(source):
        places = image_places(annotations, images)
    names = [name for name, own in found.items() if own.shapes]
    return {name: paths[place] for name, place in zip(names, places, strict=True) if place >= 0}


def _objects(annotation: Annotation) -> list[Shape]:
    """The objects that have a box with an area."""
    objects = []
    for shape in whole_objects(annotation.shapes):
        assert shape.corners
        x0, y0, x1, y1 = shape.corners
        if x1 < x0 or y1 < y0:
            image = annotation.names[0].rpartition("/")[2]
            raise DataError(f"{annotation.source}: a box of {shape.label!r} in {image!r} is inverted; mend it")
        if x0 < x1 and y0 < y1 and shape.label not in labelme.NO_OBJECTS:
            objects.append(shape)
    return objects


def _placed(annotation: Annotation, path: Path | None) -> Placement | None:
    if not annotation.shapes or not (annotation.size or annotation.relative or annotation.ignores_exif):
        return None
    placed = placement(annotation, path)
    if placed is None and annotation.relative:
        raise DataError(
            f"{annotation.source}: gives fractions of an image that we cannot find; name its folder with --images"
        )
    return placed


def _cells(shape: Shape) -> dict[str, str]:
    assert shape.corners
    corners = np.round(shape.corners, 2 if shape.polygons else 6) + 0.0  # adding 0 turns −0 into 0
    return {
        "label": shape.label,
        **{name: f"{side:.10g}" for name, side in zip(CORNERS, corners, strict=True)},
        "score": "" if shape.score is None else f"{shape.score:.6g}",
        "difficult": str(int(shape.difficult)),
        "crowd": str(int(shape.crowd)),
    }


def _table(source: str, objects: Mapping[str, Sequence[Shape]]) -> Labels:
    """A row for each box, and one with only the id for an image without any."""
    rows = [{"id": name} | cells for name, shapes in objects.items() for cells in list(map(_cells, shapes)) or [{}]]
    headings = ["id", "label", *CORNERS]
    boxed = [row for row in rows if "label" in row]
    if boxed and all(row["score"] for row in boxed):
        headings.append("score")
    headings += [flag for flag in ("difficult", "crowd") if any(row[flag] == "1" for row in boxed)]
    columns = {heading: [row.get(heading, "") for row in rows] for heading in headings}
    if parts := folder_parts(columns["id"]):
        columns["part"] = parts
    return Labels(source, columns, list(range(2, len(rows) + 2)))


def _boxes(source: str, found: Mapping[str, Annotation], paths: Mapping[str, Path]) -> Labels:
    objects = {name: _objects(annotation) for name, annotation in found.items()}
    in_pixels = [shape.corners for name, own in found.items() if not own.relative for shape in objects[name]]
    refuse_fractions(source, np.array(in_pixels))
    if lacking := [name for name, own in found.items() if any(map(_lacks_area, own.shapes))]:
        warnings.warn(f"{source}: left out points, lines or empty boxes in {some(lacking)}", stacklevel=2)
    placements = each(lambda name: _placed(found[name], paths.get(name)), found)
    moved = []
    for name, placed in zip(found, placements, strict=True):
        if placed and placed.moves:
            objects[name] = [placed.shape(shape) for shape in objects[name]]
            if not found[name].relative:
                moved.append(name)
    note_fitted(source, moved)
    return _table(source, objects)


def _lacks_area(shape: Shape) -> bool:
    return shape.corners is None or shape.corners[0] == shape.corners[2] or shape.corners[1] == shape.corners[3]


def _label_file(document: Document, name: str) -> Labels:
    if document.json is not None or document.xml.tag:
        raise DataError(f"{document.path}: is in no annotation format that we know: {', '.join(FORMATS)}")
    labels = labels_from(io.BytesIO(document.content), name)
    with about(labels.name):
        check_whole(labels.provenance)
    return labels


def _scans_or_table(name: str) -> list[Scan] | Labels:
    if folder_of(name):
        return scan_folder(name)
    document = read_document(name)
    return scan_document(document) or _label_file(document, name)


def _first_that_fits(name: str, scans: Sequence[Scan], images: Images) -> tuple[Scan, dict[str, Annotation]]:
    for scan in scans:
        if found := annotations_of(scan, images, name):
            if len(scans) > 1:
                note(f"{name}: holds several formats; reading `{scan.format}`")
            if len(found) < len(scan.annotations) and isinstance(images, Mapping):
                note(f"{name}: left out {len(scan.annotations) - len(found)} annotations of images that are not here")
            return scan, found
    if not scans:
        raise DataError(f"{name}: holds no annotations in a format that we know: {', '.join(FORMATS)}")
    named = some(annotation.names[0].rpartition("/")[2] for annotation in scans[0].annotations[:1]) or "no image"
    raise DataError(f"{name}: annotates none of the images, such as {some(list(images)[:1])}; it names {named}")


def _with_our_ids(table: Labels, ids: Sequence[str], wanted: Collection[str]) -> Labels:
    if "x0" not in table.columns or table.positional:
        raise DataError(f"{table.name}: has no boxes, and is in no format that we know: {', '.join(FORMATS)}")
    with about(table.name):
        places = find(table.ids, ids)
    if (places < 0).all():
        raise DataError(f"{table.name}: annotates none of the images, such as {some(ids[:1])}")
    rows = [row for row, place in enumerate(places) if place >= 0 and ids[place] in wanted]
    kept = table.take(rows)
    return replace(kept, columns=kept.columns | {"id": [ids[places[row]] for row in rows]})


def read_annotations(name: str, images: Mapping[str, Path], wanted: Collection[str] | None = None) -> Labels:
    """The boxes that the file or folder `name` gives to any of the `wanted` ids.

    `images` has the paths of all the images in their folder, so that a name that fits two of them is noticed.
    """
    wanted = images if wanted is None else wanted
    source = _scans_or_table(name)
    if isinstance(source, Labels):
        return fitted_table(_with_our_ids(source, list(images), wanted), images)
    _, found = _first_that_fits(name, source, images)
    return _boxes(name, {image: found[image] for image in wanted if image in found}, images)


def read_boxes(name: str, images: str | None = None, predicted: Sequence[str] | None = None) -> Labels:
    """A label file, a folder for each class, or any tool's annotations of the images in the folder `images`.

    Without that folder, annotations are joined to the ids `predicted`, and every other annotated image is listed too.
    The images' sizes then come from the data set's usual folders, if they are there.
    """
    source = _scans_or_table(name)
    if isinstance(source, Labels):
        return fitted_table(source, _images_of(name, images)) if size_columns(source) else source
    only_empty_texts = all(scan.format == "yolo" and not any(own.shapes for own in scan.annotations) for scan in source)
    if os.path.isdir(name) and (not source or (only_empty_texts and os.path.samefile(name, images or name))):
        return read_labels(name)
    paths = _images_of(name, images)
    if images or predicted is None:
        _, found = _first_that_fits(name, source, paths)
        if absent := [image for image in paths if image not in found]:
            note(f"left out {len(absent)} without an annotation: {some(absent)}")
        return _boxes(name, found, paths)
    scan, _ = _first_that_fits(name, source, predicted)
    found = every_annotation(scan, predicted, name)
    return _boxes(name, found, _paths_for(found, paths, name))


def coco_numbers(name: str, images: Images) -> tuple[dict[str, Any], dict[str, Any]]:
    """The numbers that a COCO file gives to those of the images that it lists, by id, and to its classes."""
    document = read_document(name)
    scans = scan_document(document)
    if not scans or not coco.recognises(document):
        raise DataError(f"{name}: is not a COCO annotation file")
    listed = zip(scans[0].annotations, document.json["images"], strict=True)
    keys = {id(annotation): image["id"] for annotation, image in listed}
    found = by_image(scans[0].annotations, images, name)
    categories = {clean_label(category["name"]): category["id"] for category in document.json["categories"]}
    return {image: keys[id(annotation)] for image, annotation in found.items()}, categories
