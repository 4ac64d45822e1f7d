"""Label files that hold boxes."""

from dataclasses import dataclass

import numpy as np

from mklseg.files.tables.labels import Labels, read_labels
from mklseg.support.errors import DataError, some

CORNERS = ("x0", "y0", "x1", "y1")


def boxed_rows(labels: Labels) -> tuple[Labels, np.ndarray]:
    """The rows that have a box, and their boxes, (n, 4). A row with only an id stands for an image without any."""
    if labels.positional or not set(CORNERS) <= labels.columns.keys():
        raise DataError(
            f"{labels.name}: boxes need the columns id, x0, y0, x1 and y1; it has {some(labels.columns, 8)}"
        )
    rows = labels.take([row for row in range(len(labels)) if any(labels.columns[corner][row] for corner in CORNERS)])
    boxes = np.column_stack([rows.numbers(corner) for corner in CORNERS])
    for row in np.flatnonzero((boxes[:, 2:] <= boxes[:, :2]).any(1)):
        raise DataError(
            f"{rows.name}: line {rows.lines[row]}: the box is inverted or empty; x1 and y1 are corners, not sizes"
        )
    return rows, boxes


def check_inside(rows: Labels, boxes: np.ndarray, sizes: dict[str, tuple[int, int]]) -> None:
    """Refuse a box that lies wholly outside its image, whose width and height `sizes` gives."""
    for name, line, box in zip(rows.ids, rows.lines, boxes, strict=True):
        if name in sizes and ((box[2:] <= 0).any() or (box[:2] >= sizes[name]).any()):
            width, height = sizes[name]
            raise DataError(f"{rows.name}: line {line}: the box lies outside {name!r}, which is {width}×{height}")


@dataclass(frozen=True)
class Crops:
    """Each image's box for each part. Where every image has one box, the one part's name is empty."""

    rows: Labels
    corners: np.ndarray
    parts: list[str]
    boxes: dict[str, dict[str, tuple[float, ...]]]


def read_crops(name: str) -> Crops:
    """Read boxes to crop. Several boxes an image are parts, named by a `part` column or else by their labels."""
    rows, corners = boxed_rows(read_labels(name))
    single = "part" not in rows.columns and len(set(rows.ids)) == len(rows)
    parts = [""] * len(rows) if single else rows.column("part" if "part" in rows.columns else "label")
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
