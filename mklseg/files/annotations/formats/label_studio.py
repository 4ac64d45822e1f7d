"""Label Studio's JSON and JSON-MIN: a list of tasks, whose regions are in percent of the image's sides."""

import re
from collections.abc import Iterator, Sequence
from typing import Any
from urllib.parse import parse_qs, unquote, urlsplit

import numpy as np

from mklseg.files.annotations.documents import Document
from mklseg.files.annotations.shapes import (
    UNNAMED,
    Annotation,
    Patch,
    Shape,
    Size,
    box_outline,
    coordinates,
    ellipse_outline,
    rotated,
    stated_size,
)
from mklseg.files.tables.headings import is_file_name
from mklseg.support.errors import DataError

_UPLOAD_PREFIX = re.compile(r"^(.*/)?[0-9a-f]{8}-")


def _tasks(document: Document) -> list[Any]:
    return document.json if isinstance(document.json, list) else [document.json]


def recognises(document: Document) -> bool:
    """Whether it holds tasks."""
    for task in _tasks(document)[:20]:
        if not isinstance(task, dict):
            return False
        if "annotation_id" in task or ("data" in task and task.keys() & {"annotations", "completions"}):
            return True
    return False


def _brushed(encoded: Sequence[int], size: Size) -> np.ndarray:
    """A brush's pixels, (height, width). The bytes are a stream of bits that codes RGBA, in runs and literals."""
    stream = "".join(f"{byte:08b}" for byte in encoded)
    place = 0

    def take(bits: int) -> int:
        nonlocal place
        place += bits
        return int(stream[place - bits : place], 2)

    width, height = size
    count = take(32)
    if count != 4 * width * height:
        raise DataError("has a brush whose size is not its image's")
    word = take(5) + 1
    length_bits = [take(4) + 1 for _ in range(4)]
    values = np.zeros(count, np.uint8)
    start = 0
    while start < count:
        is_run = take(1)
        length = take(length_bits[take(2)]) + 1
        values[start : start + length] = take(word) if is_run else [take(word) for _ in range(length)]
        start += length
    return values.reshape(height, width, 4)[..., 3] > 127


def _label(region: dict[str, Any]) -> str:
    lists = [names for key, names in region.items() if key.endswith("labels") and names]
    return str(lists[0][0]) if lists else UNNAMED


def _shape(region: dict[str, Any], size: Size | None) -> Shape:
    label = _label(region)
    scale = np.array(size or (1, 1)) / 100
    degrees = float(region.get("rotation") or 0)
    if not size and (degrees or "rle" in region):
        raise DataError("has a brush or a rotated region without `original_width`; export it again")
    if size and "rle" in region:
        return Shape.painted(label, Patch(0, 0, _brushed(region["rle"], size)))
    if "points" in region:
        return Shape.polygon(label, coordinates(region["points"]).reshape(-1, 2) * scale)
    anchor = coordinates([region["x"], region["y"]]) * scale
    if "radiusX" in region:
        radii = coordinates([region["radiusX"], region["radiusY"]]) * scale
        return Shape.polygon(label, rotated(ellipse_outline(anchor, radii), anchor, degrees))
    if "height" not in region:  # a key point
        return Shape(label, None)
    corners = np.append(anchor, anchor + coordinates([region["width"], region["height"]]) * scale)
    if degrees:
        return Shape.polygon(label, rotated(box_outline(corners), anchor, degrees))
    return Shape.box(label, corners.round(6))


def _regions(task: dict[str, Any]) -> list[dict[str, Any]] | None:
    """The results of the annotation that is marked as the truth, or else of the latest. None if there is none."""
    if "data" not in task:
        lists = [value for value in task.values() if isinstance(value, list)]
        return [region for regions in lists for region in regions if isinstance(region, dict)]
    finished = [own for own in task.get("annotations") or task.get("completions", ()) if not own.get("was_cancelled")]
    if not finished:
        return None
    chosen = max(reversed(finished), key=lambda own: (bool(own.get("ground_truth")), own.get("updated_at") or ""))
    regions: dict[object, dict[str, Any]] = {}
    for place, result in enumerate(chosen["result"]):  # a region and its labels may be two results with one id
        regions.setdefault(result.get("id", place), {}).update(result | result.get("value", {}))
    return list(regions.values())


def _image_path(task: dict[str, Any]) -> str:
    """The path in the image's address, which may be that of an upload, of local storage or of a bucket."""
    data = task.get("data", task)
    paths = []
    for address in (data.get("image"), *data.values()):
        if isinstance(address, str):
            parts = urlsplit(address)
            paths.append(unquote(parse_qs(parts.query).get("d", [parts.path])[0]))
    named = paths[:1] if isinstance(data.get("image"), str) else [path for path in paths if is_file_name(path)]
    if not named:
        raise DataError(f"task {task.get('id')} names no image file")
    return named[0]


def read(document: Document) -> Iterator[Annotation]:
    """An annotation for each task that has been done."""
    for task in _tasks(document):
        regions = _regions(task)
        if regions is None:
            continue
        drawn = [region for region in regions if region.keys() & {"x", "points", "rle"}]
        size = stated_size(drawn[0].get("original_width"), drawn[0].get("original_height")) if drawn else None
        path = _image_path(task)
        original = _UPLOAD_PREFIX.sub(r"\1", path)
        file_name = original.rpartition("/")[2]  # one project may mix uploads, local files and buckets
        names = [document.beside(name) for name in (path, original, file_name)]
        yield Annotation(document.path, names, [_shape(region, size) for region in drawn], size, relative=not size)
