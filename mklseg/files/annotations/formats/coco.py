"""COCO: one JSON file of images, categories and annotations, with boxes, polygons or run-length masks."""

import json
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from mklseg.files.annotations.documents import Document
from mklseg.files.annotations.drawing import patch_of, pixels_of_runs, unpacked_runs
from mklseg.files.annotations.shapes import (
    AnnotatedImage,
    Annotation,
    Dataset,
    Files,
    Patch,
    Shape,
    Size,
    clean_label,
    coordinates,
    extent,
    is_yes,
    stated_size,
)
from mklseg.support.errors import DataError


def recognises(document: Document) -> bool:
    """Whether it has COCO's lists."""
    return document.has_keys("images", "categories")


def _decoded(segmentation: dict[str, Any], size: Size | None = None) -> Patch:
    """A run-length mask, whose runs go down the columns."""
    try:
        height, width = map(int, segmentation["size"])
        counts = segmentation["counts"]
        runs = unpacked_runs(counts) if isinstance(counts, str) else counts
        if size not in (None, (width, height)):
            raise ValueError("its size is not its image's")
        return Patch(0, 0, pixels_of_runs(runs, (height, width)).T)
    except (KeyError, TypeError, ValueError, OverflowError) as error:
        raise DataError(f"has a damaged run-length mask ({error})") from None


def _outlined(label: str, segmentation: Any) -> Shape | None:
    if isinstance(segmentation, dict):
        return Shape(label, None, patch=partial(_decoded, segmentation))
    if not segmentation:
        return None
    parts = segmentation if isinstance(segmentation[0], list) else [segmentation]
    polygons = [coordinates(part).reshape(-1, 2) for part in parts if np.size(part) >= 6]
    return Shape(label, extent(np.concatenate(polygons)), polygons) if polygons else None


def _shape(entry: dict[str, Any], labels: dict[str, str]) -> Shape:
    category = str(entry["category_id"])
    if category not in labels:
        raise DataError(f"an annotation has the category {category}, which is not listed")
    shape = _outlined(labels[category], entry.get("segmentation")) or Shape(labels[category], None)
    if entry.get("bbox") and (any(entry["bbox"]) or not shape.has_outline):
        shape = replace(shape, corners=Shape.sized_box(shape.label, entry["bbox"]).corners)
    elif shape.patch:
        shape = replace(shape, corners=_decoded(entry["segmentation"]).corners)
    score = float(entry["score"]) if entry.get("score") is not None else None
    return replace(shape, crowd=is_yes(entry.get("iscrowd")), difficult=is_yes(entry.get("ignore")), score=score)


def read(document: Document) -> Iterator[Annotation]:
    """An annotation for each listed image, in their order."""
    content = document.json
    labels = {str(category["id"]): clean_label(category["name"]) for category in content["categories"]}
    keys = [str(image["id"]) for image in content["images"]]
    if len(set(keys)) < len(keys) or len(labels) < len(content["categories"]):
        raise DataError("two images, or two categories, have the same id; number them apart")
    shapes = defaultdict(list)
    for entry in content.get("annotations", ()):
        shapes[str(entry["image_id"])].append(_shape(entry, labels))
    classes = [labels[key] for key in sorted(labels, key=lambda key: (len(key), key))]
    for key, image in zip(keys, content["images"], strict=True):
        names = [document.beside(image.get("file_name") or image["coco_url"])]
        size = stated_size(image.get("width"), image.get("height"))
        yield Annotation(document.path, names, shapes[key], size, classes)


def _entry(shape: Shape, image: AnnotatedImage) -> dict[str, Any]:
    assert shape.corners
    x0, y0, x1, y1 = shape.corners
    area = int(patch_of(shape, image.size).pixels.sum()) if shape.polygons else round((x1 - x0) * (y1 - y0), 4)
    entry = {
        "bbox": [round(side, 4) for side in (x0, y0, x1 - x0, y1 - y0)],
        "area": area,
        "segmentation": [polygon.ravel().tolist() for polygon in shape.polygons],
        "iscrowd": int(shape.crowd),
    }
    if shape.difficult:
        entry["ignore"] = 1
    if shape.score is not None:
        entry["score"] = shape.score
    return entry


def write(dataset: Dataset) -> Files:
    """`annotations.json` and `images/`."""
    categories = {name: number for number, name in enumerate(dataset.classes, 1)}
    images = []
    entries: list[dict[str, Any]] = []
    for number, image in enumerate(dataset.images, 1):
        yield f"images/{image.id}", image.path
        images.append({"id": number, "file_name": image.id, "width": image.size[0], "height": image.size[1]})
        for shape in image.shapes:
            keys = {"id": len(entries) + 1, "image_id": number, "category_id": categories[shape.label]}
            entries.append(keys | _entry(shape, image))
    content = {
        "info": {"description": "Exported by mklseg"},
        "licenses": [],
        "categories": [{"id": number, "name": name, "supercategory": ""} for name, number in categories.items()],
        "images": images,
        "annotations": entries,
    }
    yield "annotations.json", json.dumps(content).encode()
