"""The VGG Image Annotator: the JSON and CSV exports of versions 1 and 2, and the projects of versions 2 and 3."""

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
from mklseg.files.text import lines_of, split_rows
from mklseg.support.errors import DataError, some

_LABEL_ATTRIBUTES = (*headings.LABEL, "type", "objecttype", "object", "name", "names", "objectname")
_KINDS = ("rect", "circle", "ellipse", "polygon", "polyline", "point")
_SHAPE_COLUMN = "regionshapeattributes"
_FLAGS = ("difficult", "crowd")
# Version 3 gives a shape as its kind's number, and then these numbers, or the vertices.
_NUMBERED_KINDS = {2: ("rect", "x y width height"), 3: ("circle", "cx cy r"), 4: ("ellipse", "cx cy rx ry")}
_NUMBERED_OUTLINES = (6, 7, 8)


def _entries(content: Any) -> list[Any]:
    if isinstance(content, dict):
        return list(content.get("_via_img_metadata", content).values())
    return content if isinstance(content, list) else []


def _is_table(document: Document) -> bool:
    return document.json is None and _SHAPE_COLUMN in headings.folded(document.content[:4096].decode("latin-1"))


def recognises(document: Document) -> bool:
    """Whether it has VIA's columns or keys."""
    if _is_table(document) or document.has_keys("file", "view", "metadata"):
        return True
    return any(isinstance(entry, dict) and "regions" in entry for entry in _entries(document.json)[:1])


def _from_table(text: str) -> list[dict[str, Any]]:
    """A row for each region, as the JSON export's entry for each image."""
    lines = lines_of(text)
    start = next(place for place, line in enumerate(lines) if _SHAPE_COLUMN in headings.folded(line))
    header, *rows = split_rows(["\n"] * start + lines[start:], max(",;\t|", key=lines[start].count))
    names = [headings.folded(cell).removeprefix("#") for cell in header.cells]
    entries: dict[str, dict[str, Any]] = {}
    for row in rows:
        if row.cells == header.cells or row.cells[0].startswith("# "):
            continue
        cells = dict(zip(names, row.cells, strict=False))
        entry = entries.setdefault(cells["filename"], cells | {"regions": []})
        try:
            shape = json.loads(cells[_SHAPE_COLUMN])
            attributes = json.loads(cells.get("regionattributes") or "{}")
        except (ValueError, KeyError):
            raise DataError(f"line {row.line}: a region's shape and attributes must be JSON, as VIA writes") from None
        entry["regions"].append({"shape_attributes": shape, "region_attributes": attributes})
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
    kind = str(form["name"]).strip().casefold()
    if kind not in _KINDS:
        raise DataError(f"has a region of the unknown shape {form['name']!r}")
    if kind == "rect":
        return Shape.sized_box(label, [form[key] for key in ("x", "y", "width", "height")], **flags)
    if kind in ("circle", "ellipse"):
        centre = coordinates([form["cx"], form["cy"]])
        radii = coordinates(form["r"] if kind == "circle" else [form["rx"], form["ry"]])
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
