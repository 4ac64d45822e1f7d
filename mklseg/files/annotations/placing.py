"""Moves shapes from the image that they were drawn on to the image as we show it: resized, or turned by its EXIF."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image

from mklseg.files.annotations.drawing import numbered_shapes
from mklseg.files.annotations.shapes import Annotation, Shape, Size, extent
from mklseg.files.images.decoding import check_image, opened
from mklseg.files.images.pages import displayed_size, upright
from mklseg.support.errors import DataError, some
from mklseg.support.messages import note

_DECIMALS = 2  # of a coordinate that we have computed
_OVERHANG = 1.2  # boxes that reach this far past the stated size were not drawn at that size


@dataclass(frozen=True)
class Placement:
    """Shapes are drawn on a `frame`. That is turned by an EXIF `orientation`, and then stretched to the `size`."""

    frame: Size
    size: Size
    orientation: int = 1

    @property
    def moves(self) -> bool:
        """Whether anything changes."""
        return self.frame != self.size or self.orientation != 1

    def points(self, points: np.ndarray) -> np.ndarray:
        """Points in the frame, (points, 2), as points in the image."""
        x, y = (points / self.frame).T
        if self.orientation in (2, 3, 7, 8):
            x = 1 - x
        if self.orientation in (3, 4, 6, 7):
            y = 1 - y
        fractions = np.column_stack([y, x] if self.orientation in (5, 6, 7, 8) else [x, y])
        return (fractions * self.size).round(_DECIMALS)

    def shape(self, shape: Shape) -> Shape:
        """A shape's box and polygons in the image."""
        if not self.moves:
            return shape
        corners = extent(self.points(np.reshape(shape.corners, (2, 2)))) if shape.corners else None
        return replace(shape, corners=corners, polygons=[self.points(own) for own in shape.polygons], patch=None)

    def numbered_shapes(self, shapes: list[Shape]) -> np.ndarray:
        """Each pixel's object in the image, from 1, or 0: (height, width)."""
        if not self.moves or not any(shape.patch for shape in shapes):
            return numbered_shapes([self.shape(shape) for shape in shapes], self.size)
        numbers = upright(numbered_shapes(shapes, self.frame), self.orientation)
        return np.asarray(Image.fromarray(numbers).resize(self.size, Image.Resampling.NEAREST))


def _orientation(path: Path | None) -> int:
    if path is None:
        return 1
    try:
        with opened(path) as file:
            return file.getexif().get(ExifTags.Base.Orientation) or 1
    except DataError:  # a kind of TIFF that Pillow does not know
        return 1


def _is_resized(first: Size, second: Size) -> bool:
    """Whether two sizes have the same shape, but for rounding the smaller one's sides."""
    small, large = sorted(np.array([first, second]), key=sum)
    return bool(((small - 1) / large).max() <= ((small + 1) / large).min())


def _overflows(annotation: Annotation, frame: Size) -> bool:
    ends = [shape.corners[2:] for shape in annotation.shapes if shape.corners]
    return bool(ends) and bool((np.array(ends) > _OVERHANG * np.array(frame)).any())


def placement(annotation: Annotation, path: Path | None, size: Size | None = None) -> Placement | None:
    """How the shapes get onto the image at `path`, or onto one of this `size`. None if neither size is known."""
    stated = annotation.size
    size = size or (check_image(path).size if path else stated)
    if size is None:
        return None
    if annotation.relative:
        return Placement((1, 1), size)
    if stated in (None, size) and not annotation.ignores_exif:
        return Placement(size, size)
    orientation = _orientation(path)
    stored = displayed_size(size, orientation)
    stated = stated or stored
    frames = [(size, 1), (stored, orientation)]
    for shown, turn in reversed(frames) if annotation.ignores_exif else frames:
        if stated == shown or (_is_resized(stated, shown) and not _overflows(annotation, stated)):
            return Placement(stated, size, turn)
    raise DataError(
        f"{annotation.source}: states the size {stated[0]}×{stated[1]}, but {path or 'its image'} is "
        f"{size[0]}×{size[1]}, and neither resizing nor EXIF explains that; use the images that were annotated, "
        "or correct the size"
    )


def note_fitted(source: str, moved: Sequence[str]) -> None:
    """Name the images, if any, whose boxes had to be moved."""
    if moved:
        note(f"{source}: fitted the boxes of {some(moved)}, which were drawn at another size or before EXIF rotation")
