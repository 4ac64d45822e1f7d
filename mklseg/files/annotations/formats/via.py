"""The VGG Image Annotator: the JSON and CSV exports of versions 1 and 2, and the projects of versions 2 and 3."""

import csv
import io
import json
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from mklseg.files.annotations.documents import Document
from mklseg.files.annotations.shapes import (
    UNNAMED,
    Annotation,
    Shape,
    coordinates,
    ellipse_outline,
    is_yes,
    rotated,
    stated_size,
)
from mklseg.files.tables import headings
from mklseg.support.errors import DataError, some

_LABEL_ATTRIBUTES = (*headings.LABEL, "type", "objecttype", "object", "name", "names", "objectname")
_FLAGS = ("difficult", "crowd")
# Version 3 gives a shape as its kind's number, and then these numbers, or the vertices.
_NUMBERED_KINDS = {2: ("rect", "x y width height"), 3: ("circle", "cx cy r"), 4: ("ellipse", "cx cy rx ry")}
_NUMBERED_OUTLINES = (6, 7, 8)


def _entries(content: Any) -> list[Any]:
    if isinstance(content, dict):
        return list(content.get("_via_img_metadata", content).values())
    return content if isinstance(content, list) else []


def _is_table(document: Document) -> bool:
    return document.json is None and "region_shape_attributes" in document.head


def recognises(document: Document) -> bool:
    """Whether it has VIA's columns or keys."""
    if _is_table(document) or document.has_keys("file", "view", "metadata"):
        return True
    return any(isinstance(entry, dict) and "regions" in entry for entry in _entries(document.json)[:1])


def _from_table(text: str) -> list[dict[str, Any]]:
    """A row for each region, as the JSON export's entry for each image."""
    header = next(line for line in text.splitlines() if "region_shape_attributes" in line)
    body = io.StringIO(text[text.index(header) :].removeprefix("#"), newline="")
    csv.field_size_limit(max(csv.field_size_limit(), len(text)))
    entries: dict[str, dict[str, Any]] = {}
    for row in csv.DictReader(body, delimiter=max(",;\t", key=header.count), skipinitialspace=True):
        if (row["filename"] or "").strip("` ") in ("", "filename") or row["filename"].startswith("# "):
            continue
        entry = entries.setdefault(row["filename"], row | {"regions": []})
        keys = {"shape_attributes": "region_shape_attributes", "region_attributes": "region_attributes"}
        entry["regions"].append({key: json.loads(row[column] or "{}") for key, column in keys.items()})
    return list(entries.values())


def _numbered_shape(xy: list[float]) -> dict[str, Any]:
    kind, *numbers = xy
    if kind in _NUMBERED_OUTLINES:
        return {"name": "polygon", "all_points_x": numbers[::2], "all_points_y": numbers[1::2]}
    name, keys = _NUMBERED_KINDS.get(int(kind), ("point", ""))
    return {"name": name} | dict(zip(keys.split(), numbers, strict=False))


def _from_version3(project: dict[str, Any]) -> list[dict[str, Any]]:
    regions = defaultdict(list)
    for region in project["metadata"].values():
        if not region["xy"]:
            continue
        attributes = {}
        for key, value in region["av"].items():
            attribute = project["attribute"][key]
            attributes[attribute["aname"]] = (attribute.get("options") or {}).get(value, value)
        file = str(project["view"][str(region["vid"])]["fid_list"][0])
        regions[file].append({"shape_attributes": _numbered_shape(region["xy"]), "region_attributes": attributes})
    return [{"filename": file["fname"], "regions": regions[key]} for key, file in project["file"].items()]


def _regions(entry: dict[str, Any]) -> list[dict[str, Any]]:
    listed = entry["regions"].values() if isinstance(entry["regions"], dict) else entry["regions"]
    return [region for region in listed if region and region["shape_attributes"]]


def _text(value: Any) -> str:
    """An attribute's value. Check boxes give the names of those that are ticked."""
    if isinstance(value, dict):
        return " ".join(name for name, ticked in value.items() if ticked)
    return "" if value is None else str(value).strip()


def _label_attribute(regions: Iterable[dict[str, Any]]) -> str | None:
    """The attribute that holds the class: the one with a usual name, or the only one in use."""
    pairs = [pair for region in regions for pair in (region.get("region_attributes") or {}).items()]
    used = list(dict.fromkeys(name for name, value in pairs if _text(value) and name not in _FLAGS))
    usual = headings.places(used, _LABEL_ATTRIBUTES)
    if not usual and len(used) > 1:
        raise DataError(f"has the attributes {some(used)}; rename the one that holds the class to `label`")
    return used[usual[0]] if usual else next(iter(used), None)


def _shape(region: dict[str, Any], attribute: str | None) -> Shape:
    attributes = region.get("region_attributes") or {}
    label = _text(attributes.get(attribute)) or UNNAMED
    flags = {name: is_yes(attributes.get(name)) for name in _FLAGS}
    form = region["shape_attributes"]
    if form["name"] == "rect":
        return Shape.sized_box(label, [form[key] for key in ("x", "y", "width", "height")], **flags)
    if form["name"] in ("circle", "ellipse"):
        centre = coordinates([form["cx"], form["cy"]])
        radii = coordinates(form["r"] if form["name"] == "circle" else [form["rx"], form["ry"]])
        degrees = float(np.degrees(float(form.get("theta", 0))))
        return Shape.polygon(label, rotated(ellipse_outline(centre, radii), centre, degrees), **flags)
    if len(form.get("all_points_x", ())) >= 3:  # a polygon that was never closed is saved as a polyline
        return Shape.polygon(label, list(zip(form["all_points_x"], form["all_points_y"], strict=True)), **flags)
    return Shape(label, None)


def read(document: Document) -> Iterator[Annotation]:
    """An annotation for each listed image."""
    if _is_table(document):
        entries = _from_table(document.text)
    elif document.has_keys("file", "view", "metadata"):
        entries = _from_version3(document.json)
    else:
        entries = _entries(document.json)
    attribute = _label_attribute(region for entry in entries for region in _regions(entry))
    for entry in entries:
        shapes = [_shape(region, attribute) for region in _regions(entry)]
        size = stated_size(entry.get("width"), entry.get("height"))
        yield Annotation(document.path, [document.beside(entry["filename"])], shapes, size)
