"""The truth of the UIUC cars: lines like `3: (row,column)`, or `3: (row,column,width)` at several scales."""

import re
from collections.abc import Iterator

from mklseg.files.annotations.documents import Document
from mklseg.files.annotations.shapes import Annotation, Shape
from mklseg.support.errors import DataError

_LINE = re.compile(r"(\d+):(\(-?\d+,-?\d+(,\d+)?\))*")
_WINDOW = re.compile(r"\((-?\d+),(-?\d+),?(\d*)\)")
_WIDTH = 100
_ASPECT = 0.4


def recognises(document: Document) -> bool:
    """Whether it starts with such a line."""
    return bool(_LINE.fullmatch("".join(document.head.split())))


def _car(row: str, column: str, given_width: str) -> Shape:
    width = int(given_width or _WIDTH)
    return Shape.sized_box("car", (int(column), int(row), width, _ASPECT * width))


def read(document: Document) -> Iterator[Annotation]:
    """An annotation for each line. The two test sets give their images the same names, in different folders."""
    is_scaled = re.search(r"\([^,)]*,[^,)]*,", document.text)
    folder = "TestImages_Scale" if is_scaled else "TestImages"
    for number, line in document.lines():
        match = _LINE.fullmatch("".join(line.split()))
        if not match:
            raise DataError(f"line {number} is not like `3: (48,26)`")
        cars = [_car(*window) for window in _WINDOW.findall(match[0])]
        yield Annotation(document.path, [document.beside(f"{folder}/test-{match[1]}")], cars)
