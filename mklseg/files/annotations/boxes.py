"""The boxes in a label file, checked."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from mklseg.files.tables.box_columns import CORNERS
from mklseg.files.tables.labels import Labels, read_labels
from mklseg.support.boxes import sizes
from mklseg.support.errors import DataError, some

_LARGEST_FRACTION = 1.5  # a box may overhang its image


def refuse_fractions(source: str, boxes: np.ndarray) -> None:
    """Refuse boxes, (boxes, 4), whose corners are all fractions of their image and not pixels."""
    if len(boxes) and boxes.max() <= _LARGEST_FRACTION and (boxes % 1).any():
        raise DataError(
            f"{source}: its corners are fractions of the image, but must be pixels; "
            "multiply them by each image's width and height, or give them in YOLO's format"
        )


def boxed_rows(labels: Labels) -> tuple[Labels, np.ndarray]:
    """The rows that have a box, and their boxes, (rows, 4). A row with only an id is an image without any."""
    if labels.positional or not set(CORNERS) <= labels.columns.keys():
        raise DataError(
            f"{labels.name}: boxes need the columns id, x0, y0, x1 and y1; it has {some(labels.columns, 8)}"
        )
    cells = zip(*(labels.columns[corner] for corner in CORNERS), strict=True)
    rows = labels.take([row for row, corners in enumerate(cells) if any(corners)])
    boxes = np.column_stack([rows.numbers(corner) for corner in CORNERS])
    refuse_fractions(rows.name, boxes)
    shortest = sizes(boxes).min(1)
    if (shortest < 0).any():
        line = rows.lines[np.argmax(shortest < 0)]
        raise DataError(f"{rows.name}: line {line}: the box is inverted; x1 and y1 are corners, not sizes")
    if shortest.all():
        return rows, boxes
    lines = [rows.lines[row] for row in np.flatnonzero(shortest == 0)]
    warnings.warn(f"{rows.name}: left out the empty box on line {some(lines)}", stacklevel=2)
    return rows.take(np.flatnonzero(shortest)), boxes[shortest > 0]


def check_inside(rows: Labels, boxes: np.ndarray, image_sizes: Mapping[str, tuple[int, int]]) -> None:
    """Refuse a box that lies wholly outside its image, whose width and height `image_sizes` gives."""
    for name, line, (x0, y0, x1, y1) in zip(rows.ids, rows.lines, boxes.tolist(), strict=True):
        if name not in image_sizes:
            continue
        width, height = image_sizes[name]
        if x1 <= 0 or y1 <= 0 or x0 >= width or y0 >= height:
            raise DataError(f"{rows.name}: line {line}: the box lies outside {name!r}, which is {width}×{height}")


@dataclass(frozen=True)
class Crops:
    """Each image's box for each part. Where every image has one box, the one part's name is empty."""

    rows: Labels
    corners: np.ndarray
    parts: list[str]
    boxes: dict[str, dict[str, tuple[float, ...]]]


def _part_names(rows: Labels) -> list[str]:
    if "part" in rows.columns and rows.parts is None:  # otherwise that column says train or test
        return rows.column("part")
    if len(set(rows.ids)) == len(rows):
        return [""] * len(rows)
    return rows.column("label")


def read_crops(name: str) -> Crops:
    """Read boxes to crop. Several boxes an image are parts, named by a `part` column or else by their labels."""
    rows, corners = boxed_rows(read_labels(name))
    parts = _part_names(rows)
    boxes: dict[str, dict[str, tuple[float, ...]]] = {}
    for image, part, box, line in zip(rows.ids, parts, corners.tolist(), rows.lines, strict=True):
        if part in boxes.setdefault(image, {}):
            raise DataError(f"{rows.name}: line {line}: {image!r} has a second box named {part!r}; name each part once")
        boxes[image][part] = tuple(box)
    for image, found in boxes.items():
        if absent := set(parts) - found.keys():
            raise DataError(
                f"{rows.name}: {image!r} has no box for {some(sorted(absent))}; every image needs every part"
            )
    return Crops(rows, corners, sorted(set(parts)), boxes)
