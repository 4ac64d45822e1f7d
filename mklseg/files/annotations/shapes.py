"""What every annotation format is read into and written from: images with labelled shapes."""

import unicodedata
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from mklseg.files.text import number
from mklseg.support.errors import DataError

Size = tuple[int, int]  # width and height
Corners = tuple[float, float, float, float]
UNNAMED = "object"  # the label of a shape that has none

_FARTHEST = 1e6  # no coordinate of a real image lies beyond this
_ELLIPSE_POINTS = 72  # a multiple of four, so that an upright ellipse reaches its box


@dataclass(frozen=True)
class Patch:
    """Which pixels are set in a part of an image, (height, width), and where that part's first pixel lies."""

    left: int
    top: int
    pixels: np.ndarray

    @property
    def corners(self) -> Corners:
        """The box around the pixels that are set."""
        columns = np.flatnonzero(self.pixels.any(0)) + self.left
        rows = np.flatnonzero(self.pixels.any(1)) + self.top
        if not len(rows):
            return (0, 0, 0, 0)
        return (int(columns[0]), int(rows[0]), int(columns[-1]) + 1, int(rows[-1]) + 1)


def coordinates(values: Any) -> np.ndarray:
    """Numbers, or their text, in lists of any depth, once it is sure that they can be places in an image."""
    given = np.array(values)
    if given.dtype.kind not in "iuf":
        given = np.array([number(str(cell)) for cell in given.ravel()], float).reshape(given.shape)
    if not (abs(given) < _FARTHEST).all():
        raise DataError(f"has the coordinates {str(values)[:60]}, but each must be a number")
    return given.astype(float)


def stated_size(width: Any, height: Any) -> Size | None:
    """The size that a file states. Tools leave it out, or write 0, if they do not know it."""
    sides = [number(str(side)) for side in (width, height)]
    whole = [round(side) for side in sides if side is not None and 1 <= side < _FARTHEST]
    return (whole[0], whole[1]) if len(whole) == 2 else None


def is_yes(value: object) -> bool:
    """Whether a flag is set, however it is spelt."""
    return str(value).strip().casefold() in ("1", "1.0", "true", "yes")


def clean_label(label: object) -> str:
    """A label as label files would give it: trimmed, and with composed accents."""
    text = "" if label is None else unicodedata.normalize("NFC", str(label)).strip()
    return text or UNNAMED


def box_outline(corners: Sequence[float] | np.ndarray) -> np.ndarray:
    """A box's four corners in order, (4, 2)."""
    x0, y0, x1, y1 = corners
    return np.array([(x0, y0), (x1, y0), (x1, y1), (x0, y1)], float)


def ellipse_outline(centre: np.ndarray, radii: np.ndarray | float) -> np.ndarray:
    """Points around an upright ellipse, (points, 2)."""
    angles = np.linspace(0, 2 * np.pi, _ELLIPSE_POINTS, endpoint=False)
    return centre + radii * np.column_stack([np.cos(angles), np.sin(angles)])


def rotated(points: np.ndarray, pivot: np.ndarray, degrees: float) -> np.ndarray:
    """Points, (points, 2), turned clockwise on the screen."""
    cosine = np.cos(np.radians(degrees))
    sine = np.sin(np.radians(degrees))
    return pivot + (points - pivot) @ np.array([[cosine, sine], [-sine, cosine]])


def extent(points: np.ndarray) -> Corners:
    """The box around points, (points, 2)."""
    x0, y0 = points.min(0).tolist()
    x1, y1 = points.max(0).tolist()
    return (x0, y0, x1, y1)


@dataclass(frozen=True)
class Shape:
    """An object, or a part of one. Its `corners` count from 0 and are half-open; a line or a point has none.

    Its pixels are those that `patch` gives in an image of a given size, or else those inside its `polygons`, each
    (points, 2). Shapes with the same label and the same `group` are one object.
    """

    label: str
    corners: Corners | None
    polygons: Sequence[np.ndarray] = ()
    patch: Callable[[Size], Patch] | None = None
    group: str | None = None
    difficult: bool = False
    crowd: bool = False
    score: float | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "label", clean_label(self.label))

    @classmethod
    def box(cls, label: str, corners: Any, **more: Any) -> "Shape":
        """From x0, y0, x1 and y1."""
        x0, y0, x1, y1 = coordinates(corners).tolist()
        return cls(label, (x0, y0, x1, y1), **more)

    @classmethod
    def sized_box(cls, label: str, place_and_size: Any, **more: Any) -> "Shape":
        """From x, y, width and height."""
        x, y, width, height = coordinates(place_and_size).tolist()
        return cls(label, (x, y, x + width, y + height), **more)

    @classmethod
    def polygon(cls, label: str, points: Any, **more: Any) -> "Shape":
        """From x, y, x, y…, flat or in pairs."""
        outline = coordinates(points).reshape(-1, 2)
        return cls(label, extent(outline) if len(outline) else (0, 0, 0, 0), [outline], **more)

    @classmethod
    def painted(cls, label: str, patch: Patch, **more: Any) -> "Shape":
        """From pixels, which are kept packed until they are needed."""
        x0, y0, x1, y1 = map(int, patch.corners)
        pixels = patch.pixels[y0 - patch.top : y1 - patch.top, x0 - patch.left : x1 - patch.left]
        bits = np.packbits(pixels, axis=1)

        def unpacked(size: Size) -> Patch:
            return Patch(x0, y0, np.unpackbits(bits, axis=1, count=x1 - x0).astype(bool))

        return cls(label, patch.corners, patch=unpacked, **more)

    @property
    def has_outline(self) -> bool:
        """Whether it says more of its pixels than a box does."""
        return bool(self.polygons or self.patch)


def object_numbers(shapes: Sequence[Shape]) -> list[int]:
    """For each shape, the number of its object, from 1."""
    numbers: dict[object, int] = {}
    keys = [place if shape.group is None else (shape.label, shape.group) for place, shape in enumerate(shapes)]
    return [numbers.setdefault(key, len(numbers) + 1) for key in keys]


def whole_objects(shapes: Sequence[Shape]) -> list[Shape]:
    """One shape for each object that has a box, with the box around all its parts."""
    objects: dict[int, Shape] = {}
    for key, shape in zip(object_numbers(shapes), shapes, strict=True):
        if shape.corners is None:
            continue
        if key in objects:
            around = extent(np.reshape(np.array([objects[key].corners, shape.corners]), (-1, 2)))
            objects[key] = replace(objects[key], corners=around)
        else:
            objects[key] = shape
    return list(objects.values())


@dataclass(frozen=True)
class Annotation:
    """What the file `source` says of one image. `names` are guesses at the image's path, the likeliest first.

    The shapes were drawn on an image of the stated `size`, or are fractions of its sides if `relative`. `classes` is
    the file's own list of labels, in order.
    """

    source: Path
    names: Sequence[str]
    shapes: Sequence[Shape]
    size: Size | None = None
    classes: Sequence[str] = ()
    relative: bool = False
    ignores_exif: bool = False  # its tool shows the pixels as they are stored
    lists_only_objects: bool = False  # an image beside this one that has no annotation shows no object


@dataclass(frozen=True)
class AnnotatedImage:
    """An image to export, with its shapes inside it. Each has corners, and has polygons if it comes from a mask."""

    id: str
    path: Path
    size: Size
    shapes: Sequence[Shape]


@dataclass(frozen=True)
class Dataset:
    """What is exported. The shapes are `outlined` if they come from masks."""

    images: Sequence[AnnotatedImage]
    classes: Sequence[str]
    outlined: bool = False


Files = Iterator[tuple[str, bytes | Path]]  # each file's path in the exported folder, and its content or its original
