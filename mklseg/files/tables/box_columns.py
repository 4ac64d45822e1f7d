"""The ways in which tables give boxes, all turned into the columns x0, y0, x1 and y1."""

from collections.abc import Sequence
from itertools import product

import numpy as np

from mklseg.files.tables.headings import folded
from mklseg.files.text import check_marks, number
from mklseg.support.errors import DataError

CORNERS = ("x0", "y0", "x1", "y1")
Columns = dict[str, list[str]]

_OTHER_CORNERS = (
    ("xmin", "ymin", "xmax", "ymax"),
    ("minx", "miny", "maxx", "maxy"),
    ("x1", "y1", "x2", "y2"),
    ("left", "top", "right", "bottom"),
)
# A position, and how far into the box it lies. Beside `w` and `h`, `width` and `height` are the image's.
_POSITIONS = (
    *((pair, 0.5) for pair in (("cx", "cy"), ("xc", "yc"), ("xcenter", "ycenter"), ("centerx", "centery"))),
    *((pair, 0.0) for pair in (("xmin", "ymin"), ("left", "top"), ("bboxx", "bboxy"), ("x0", "y0"), ("x", "y"))),
)
_SIZES = (("bboxwidth", "bboxheight"), ("bboxw", "bboxh"), ("boxwidth", "boxheight"), ("w", "h"), ("width", "height"))


def _numbers(columns: Columns, name: str, lines: Sequence[int]) -> np.ndarray:
    """A column's numbers, with NaN in the rows that have no box."""
    values = [number(cell) for cell in columns[name]]
    if None in values:
        row = values.index(None)
        raise DataError(f"line {lines[row]}: {name} is {columns[name][row]!r}, but must be a number")
    return np.array(values)


def corner_cells(values: np.ndarray) -> list[str]:
    """Coordinates as cells, which are empty where there is no box."""
    return ["" if np.isnan(value) else f"{value:.10g}" for value in values]


def with_corners(columns: Columns, lines: Sequence[int]) -> Columns:
    """The columns, with any box that they hold as x0, y0, x1 and y1."""
    names = {folded(name): name for name in columns}
    if names.keys() >= set(CORNERS):
        return columns
    for headings in _OTHER_CORNERS:
        if names.keys() >= set(headings) and "x3" not in names:  # x1, x2, x3… are a polygon's, or features
            renamed = {names[heading]: corner for heading, corner in zip(headings, CORNERS, strict=True)}
            return {renamed.get(name, name): cells for name, cells in columns.items()}
    for (position, share), size in product(_POSITIONS, _SIZES):
        if names.keys() >= {*position, *size}:
            check_marks([columns[names[heading]] for heading in position + size], lines)
            x, y, width, height = (_numbers(columns, names[heading], lines) for heading in position + size)
            left = x - share * width
            top = y - share * height
            corners = map(corner_cells, (left, top, left + width, top + height))
            return columns | dict(zip(CORNERS, corners, strict=True))
    return columns
