"""LabelMe: a JSON file of shapes for each image. Its shapes include the pixels that their outlines touch."""

import base64
import io
import json
import os
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np
from PIL import Image, ImageDraw

from mklseg.files.annotations.documents import Document
from mklseg.files.annotations.drawing import window
from mklseg.files.annotations.shapes import (
    UNNAMED,
    Annotation,
    Dataset,
    Files,
    Patch,
    Shape,
    Size,
    coordinates,
    extent,
    is_yes,
    stated_size,
)
from mklseg.files.masks.classes import VOID_NAME
from mklseg.rows.ids import without_extension
from mklseg.support.errors import DataError

NO_OBJECTS = (VOID_NAME, "_background_")  # the labels for what is cut out of other shapes
_STROKE = 10  # the width at which LabelMe draws lines and points
_LINES = ("line", "linestrip")
_POLYGONS = ("polygon", "oriented_rectangle")
_INSET = 0.001


def recognises(document: Document) -> bool:
    """Whether it lists shapes."""
    return document.has_keys("shapes")


def _drawn(kind: str, points: np.ndarray, size: Size) -> Patch:
    """`points` are the two corners of an ellipse or a rectangle, or the vertices of a line or a polygon."""
    left, top, width, height = window(points, size, _STROKE)
    canvas = Image.new("1", (width, height))
    pen = ImageDraw.Draw(canvas)
    local = (points - (left, top)).ravel().tolist()
    if kind in _LINES:
        pen.line(local, fill=1, width=_STROKE, joint="curve")
    else:
        getattr(pen, kind)(local, outline=1, fill=1)
    return Patch(left, top, np.asarray(canvas))


def _geometry(label: str, entry: dict[str, Any]) -> Shape:
    kind = (entry.get("shape_type") or "polygon").strip().casefold()
    points = coordinates(entry["points"]).reshape(-1, 2)
    if kind == "mask":
        with Image.open(io.BytesIO(base64.b64decode(entry["mask"])), formats=["PNG"]) as picture:
            left, top = points.min(0).round().astype(int).tolist()
            return Shape.painted(label, Patch(left, top, np.asarray(picture.convert("L")) > 0))
    if kind == "rectangle":
        return Shape(label, extent(points), patch=partial(_drawn, kind, np.reshape(extent(points), (2, 2))))
    if kind in ("circle", "point"):
        radius = np.hypot(*(points[1] - points[0])) if kind == "circle" else _STROKE / 2
        around = np.array([points[0] - radius, points[0] + radius])
        return Shape(label, extent(around) if kind == "circle" else None, patch=partial(_drawn, "ellipse", around))
    if kind in _LINES:
        return Shape(label, None, patch=partial(_drawn, kind, points))
    if kind not in (*_POLYGONS, "points") and len(points) < 3:
        raise DataError(f"has a shape of the unknown type {kind!r}")
    if kind == "points" or len(points) < 3:
        return Shape(label, None)
    return Shape(label, extent(points), [points], partial(_drawn, "polygon", points))


def _shape(entry: dict[str, Any]) -> Shape:
    shape = _geometry(str(entry.get("label") or UNNAMED), entry)
    flags = entry.get("flags") or {}
    is_part = entry.get("group_id") is not None and entry.get("shape_type") != "rectangle"
    return replace(
        shape,
        group=str(entry["group_id"]) if is_part else None,
        difficult=is_yes(flags.get("difficult") or entry.get("difficult")),
        crowd=is_yes(flags.get("crowd")),
        score=float(entry["score"]) if entry.get("score") is not None else None,
    )


def _listed_classes(document: Document) -> list[str]:
    """The classes in the nearest `labels.txt`, whose order gives them their numbers."""
    for folder in Path(os.path.abspath(document.path)).parents[:3]:
        path = folder / "labels.txt"
        if path.is_file() and (listing := Document(path, path.read_bytes())).head in NO_OBJECTS:
            return [name for _, name in listing.lines() if name not in NO_OBJECTS]
    return []


def read(document: Document) -> Iterator[Annotation]:
    """The one image's annotation."""
    content = document.json
    size = stated_size(content.get("imageWidth"), content.get("imageHeight"))
    shapes = [_shape(entry) for entry in content["shapes"]]
    names = document.own_names(content.get("imagePath"))
    yield Annotation(document.path, names, shapes, size, _listed_classes(document))


def _inset(polygon: np.ndarray) -> np.ndarray:
    """An outline along the edges of pixels, with its right and lower sides moved just into the pixels inside."""
    arriving = polygon - np.roll(polygon, 1, axis=0)
    leaving = np.roll(polygon, -1, axis=0) - polygon
    on_right_side = (arriving[:, 1] > 0) | (leaving[:, 1] > 0)
    on_lower_side = (arriving[:, 0] < 0) | (leaving[:, 0] < 0)
    return np.maximum(polygon - _INSET * np.column_stack([on_right_side, on_lower_side]), 0).round(3)


def _entries(shape: Shape, number: int) -> Iterator[dict[str, Any]]:
    flags = {name: True for name in ("difficult", "crowd") if getattr(shape, name)}
    group = number if len(shape.polygons) > 1 else None
    common: dict[str, Any] = {"label": shape.label, "group_id": group, "flags": flags}
    if shape.score is not None:
        common["score"] = shape.score
    for polygon in shape.polygons:
        yield common | {"shape_type": "polygon", "points": _inset(polygon).tolist()}
    if shape.corners and not shape.polygons:
        yield common | {"shape_type": "rectangle", "points": [shape.corners[:2], shape.corners[2:]]}


def write(dataset: Dataset) -> Files:
    """Each image with its JSON file beside it, and `labels.txt`."""
    for image in dataset.images:
        content: dict[str, Any] = {
            "version": "5.2.1",
            "flags": {},
            "shapes": [entry for number, shape in enumerate(image.shapes, 1) for entry in _entries(shape, number)],
            "imagePath": PurePosixPath(image.id).name,
            "imageData": None,
            "imageHeight": image.size[1],
            "imageWidth": image.size[0],
        }
        yield image.id, image.path
        yield f"{without_extension(image.id)}.json", json.dumps(content).encode()
    yield "labels.txt", "\n".join([*NO_OBJECTS, *dataset.classes, ""]).encode()
