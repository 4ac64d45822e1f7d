"""PASCAL VOC: an XML file of boxes for each image. It counts pixels from 1, and includes both ends."""

import io
from collections.abc import Iterator
from pathlib import PurePosixPath
from xml.etree.ElementTree import Element, SubElement, indent, tostring

import numpy as np
from PIL import Image

from mklseg.files.annotations.documents import Document
from mklseg.files.annotations.drawing import numbered_shapes
from mklseg.files.annotations.shapes import (
    AnnotatedImage,
    Annotation,
    Dataset,
    Files,
    Shape,
    coordinates,
    is_yes,
    stated_size,
)
from mklseg.files.masks.classes import MOST_CLASSES, Classes
from mklseg.rows.ids import without_extension
from mklseg.support.errors import DataError

_SIDES = ("xmin", "ymin", "xmax", "ymax")
_FROM_ONE = np.array([1, 1, 0, 0])


def recognises(document: Document) -> bool:
    """Whether its root is VOC's."""
    return document.xml.tag == "annotation"


def _shape(thing: Element) -> Shape:
    label = thing.findtext("name", "").strip()
    sides = [thing.findtext(f"bndbox/{tag}") for tag in _SIDES]
    if not label or None in sides:
        raise DataError("an object lacks its name, or a number in its bndbox")
    score = thing.findtext("score")
    return Shape.box(
        label,
        coordinates(sides) - _FROM_ONE,
        difficult=is_yes(thing.findtext("difficult")),
        crowd=is_yes(thing.findtext("crowd")),
        score=float(score) if score else None,
    )


def read(document: Document) -> Iterator[Annotation]:
    """The one image's annotation."""
    root = document.xml
    size = stated_size(root.findtext("size/width"), root.findtext("size/height"))
    shapes = [_shape(thing) for thing in root.findall("object")]
    yield Annotation(document.path, document.own_names(root.findtext("filename")), shapes, size)


def _add(parent: Element, tag: str, **children: object) -> Element:
    node = SubElement(parent, tag)
    for name, value in children.items():
        SubElement(node, name).text = str(value)
    return node


def _whole_pixels(shape: Shape, image: AnnotatedImage) -> list[int]:
    """The nearest box in VOC's counting, of at least one pixel."""
    corners = np.rint(np.array(shape.corners)).astype(int)
    first = np.minimum(corners[:2] + 1, image.size)
    return [*first.tolist(), *np.maximum(corners[2:], first).tolist()]


def _xml(image: AnnotatedImage, segmented: bool) -> bytes:
    name = PurePosixPath(image.id).name
    root = _add(Element(""), "annotation", folder="JPEGImages", filename=name, segmented=int(segmented))
    _add(root, "size", width=image.size[0], height=image.size[1], depth=3)
    for shape in image.shapes:
        thing = _add(root, "object", name=shape.label, pose="Unspecified", truncated=0, difficult=int(shape.difficult))
        _add(thing, "bndbox", **dict(zip(_SIDES, _whole_pixels(shape, image), strict=True)))
        if shape.crowd:
            SubElement(thing, "crowd").text = "1"
        if shape.score is not None:
            SubElement(thing, "score").text = str(shape.score)
    indent(root)
    return tostring(root, "utf-8") + b"\n"


def _png(numbers: np.ndarray, count: int) -> bytes:
    """Numbers below `count`, in VOC's palette if they fit."""
    if count <= MOST_CLASSES:
        picture = Classes.of_names([str(number) for number in range(count)]).picture(numbers)
    elif count <= 2**16:
        picture = Image.fromarray(numbers.astype(np.uint16))
    else:
        raise DataError(f"{count - 1} objects in one image do not fit VOC's masks; choose another format")
    content = io.BytesIO()
    picture.save(content, "PNG")
    return content.getvalue()


def write(dataset: Dataset) -> Files:
    """VOC's folders, and the `labelmap.txt` that CVAT reads."""
    classes = Classes.of_names(["background", *dataset.classes])
    stems = [without_extension(image.id) for image in dataset.images]
    for stem, image in zip(stems, dataset.images, strict=True):
        yield f"JPEGImages/{image.id}", image.path
        yield f"Annotations/{stem}.xml", _xml(image, dataset.outlined)
        if dataset.outlined:
            objects = numbered_shapes(image.shapes, image.size)
            class_of = np.array([0, *(dataset.classes.index(shape.label) + 1 for shape in image.shapes)])
            yield f"SegmentationObject/{stem}.png", _png(objects, len(class_of))
            yield f"SegmentationClass/{stem}.png", _png(class_of[objects], len(classes.names))
    for task in ("Main", "Segmentation") if dataset.outlined else ("Main",):
        yield f"ImageSets/{task}/default.txt", "".join(f"{stem}\n" for stem in stems).encode()
    lines = [f"{name}:{r},{g},{b}::\n" for name, (r, g, b) in zip(classes.names, classes.palette, strict=True)]
    yield "labelmap.txt", "".join(["# label:color_rgb:parts:actions\n", *lines]).encode()
