"""Fits a table's boxes to their images, where its columns state the size at which they were drawn."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from mklseg.files.annotations.boxes import refuse_fractions
from mklseg.files.annotations.placing import note_fitted, placement
from mklseg.files.annotations.shapes import UNNAMED, Annotation, Shape, stated_size
from mklseg.files.tables.box_columns import CORNERS, corner_cells
from mklseg.files.tables.headings import folded
from mklseg.files.tables.labels import Labels
from mklseg.files.text import number
from mklseg.rows.join import find
from mklseg.support.boxes import sizes
from mklseg.support.errors import about

_SIZE_HEADINGS = (("imagewidth", "imageheight"), ("imgwidth", "imgheight"), ("width", "height"))


def size_columns(table: Labels) -> list[str]:
    """The two columns of a table of boxes that may give its images' width and height, or none."""
    names = {folded(name): name for name in table.columns}
    if table.positional or not table.columns.keys() >= set(CORNERS):
        return []
    return next(([names[side] for side in pair] for pair in _SIZE_HEADINGS if names.keys() >= set(pair)), [])


def _are_image_sizes(stated: np.ndarray, boxes: np.ndarray) -> bool:
    """Whether these sizes, (boxes, 2), are whole numbers, and not just the boxes' own."""
    return bool((abs(stated - sizes(boxes)) > 1).any() and not (stated % 1).any())


def fitted_table(table: Labels, images: Mapping[str, Path]) -> Labels:
    """The table with its boxes in the pixels of the `images`, and without the sizes that it stated."""
    headings = size_columns(table)
    rows = [row for row, cell in enumerate(table.columns.get("x0", ())) if cell]
    if not headings or not rows:
        return table
    boxed = table.take(rows)
    boxes = np.column_stack([boxed.numbers(corner) for corner in CORNERS])
    refuse_fractions(table.name, boxes)
    stated = np.array([[number(cell) for cell in boxed.columns[heading]] for heading in headings], float).T
    if not _are_image_sizes(stated, boxes):
        return table

    with about(table.name):
        places = find(boxed.ids, list(images))
    paths = list(images.values())
    drawn_on = defaultdict(list)
    for box in np.flatnonzero(places >= 0).tolist():
        drawn_on[boxed.ids[box], stated_size(*stated[box])].append(box)
    columns = {name: list(cells) for name, cells in table.columns.items() if name not in headings}
    moved = []
    for (name, size), own in drawn_on.items():
        shapes = [Shape.box(UNNAMED, boxes[box]) for box in own]
        placed = placement(Annotation(Path(table.name), [name], shapes, size), paths[places[own[0]]])
        if placed and placed.moves:
            moved.append(name)
            for box, shape in zip(own, shapes, strict=True):
                for corner, cell in zip(CORNERS, corner_cells(np.array(placed.shape(shape).corners)), strict=True):
                    columns[corner][rows[box]] = cell
    note_fitted(table.name, moved)
    return replace(table, columns=columns)
