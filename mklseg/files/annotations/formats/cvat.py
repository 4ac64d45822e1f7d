"""CVAT's own XML, for images or for the frames of a video."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from xml.etree.ElementTree import Element

import numpy as np

from mklseg.files.annotations.documents import Document
from mklseg.files.annotations.drawing import pixels_of_runs
from mklseg.files.annotations.shapes import (
    UNNAMED,
    Annotation,
    Patch,
    Shape,
    box_outline,
    clean_label,
    coordinates,
    ellipse_outline,
    is_yes,
    rotated,
    stated_size,
)


def recognises(document: Document) -> bool:
    """Whether its root is CVAT's."""
    return document.xml.tag == "annotations"


def _numbers(node: Element, *keys: str) -> np.ndarray:
    return coordinates([node.attrib[key] for key in keys])


def _shape(node: Element, label: str) -> Shape:
    flags = {part.get("name", "").casefold(): is_yes(part.text) for part in node.findall("attribute")}
    more = {"difficult": flags.get("difficult", False), "crowd": flags.get("is_crowd", False)}
    degrees = float(node.get("rotation", 0))
    if node.tag == "box":
        corners = _numbers(node, "xtl", "ytl", "xbr", "ybr")
        if not degrees:
            return Shape.box(label, corners, **more)
        outline = box_outline(corners)
        return Shape.polygon(label, rotated(outline, outline.mean(0), degrees), **more)
    if node.tag == "ellipse":
        centre = _numbers(node, "cx", "cy")
        outline = ellipse_outline(centre, _numbers(node, "rx", "ry"))
        return Shape.polygon(label, rotated(outline, centre, degrees), **more)
    group = None if node.get("group_id", "0") == "0" else node.get("group_id")
    if node.tag == "polygon":
        points = [point.split(",") for point in node.attrib["points"].split(";")]
        return Shape.polygon(label, points, group=group, **more)
    if node.tag == "mask":
        left, top, width, height = map(int, _numbers(node, "left", "top", "width", "height"))
        pixels = pixels_of_runs([int(run) for run in node.attrib["rle"].split(",")], (width, height))
        return Shape.painted(label, Patch(left, top, pixels), group=group, **more)
    return Shape(label, None)


def _shapes(labelled: Iterable[tuple[Element, str | None]]) -> list[Shape]:
    """The shapes that are in view, from the back to the front."""
    ordered = sorted(labelled, key=lambda pair: int(pair[0].get("z_order", 0)))
    visible = [(node, label) for node, label in ordered if node.tag != "tag" and not is_yes(node.get("outside"))]
    return [_shape(node, label or UNNAMED) for node, label in visible]


def read(document: Document) -> Iterator[Annotation]:
    """An annotation for each image. A video's frames are named as CVAT exports them."""
    root = document.xml
    classes = [clean_label(node.findtext("name")) for node in root.findall("meta//labels/label")]
    for image in root.findall("image"):
        shapes = _shapes((node, node.get("label")) for node in image)
        size = stated_size(image.get("width"), image.get("height"))
        yield Annotation(document.path, [document.beside(image.attrib["name"])], shapes, size, classes)
    frames = defaultdict(list)
    for track in root.findall("track"):
        for node in track.findall("*[@frame]"):
            frames[int(node.attrib["frame"])].append((node, track.get("label")))
    size = stated_size(root.findtext("meta//original_size/width"), root.findtext("meta//original_size/height"))
    for frame, labelled in sorted(frames.items()):
        names = [document.beside(f"frame_{frame:06d}")]
        yield Annotation(document.path, names, _shapes(labelled), size, classes, lists_only_objects=True)
