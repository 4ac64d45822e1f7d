"""Polygons and painted regions in annotations, as the masks of their images."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from mklseg.files.annotations.matching import Images
from mklseg.files.annotations.placing import placement
from mklseg.files.annotations.reading import annotations_of, every_annotation
from mklseg.files.annotations.scanning import Scan, folder_of, read_document, scan_document, scan_folder
from mklseg.files.annotations.shapes import Annotation, Size, object_numbers
from mklseg.files.masks.classes import VOID_NAME, is_background_name
from mklseg.files.masks.colours import BLACK
from mklseg.files.masks.mask import VOID, Kind, Legend, Mask, Value
from mklseg.support.errors import DataError, about

_OUTSIDE = Value(0, BLACK)


def _value(label: str, number: int) -> Value:
    if label == VOID_NAME:
        return VOID
    return _OUTSIDE if is_background_name(label) else Value(number, name=label)


@dataclass(frozen=True)
class Outlines:
    """The mask that an annotation gives to the image at `image`, if we have that. Each object has its own value."""

    annotation: Annotation
    image: Path | None = None

    @property
    def path(self) -> Path:
        """The annotation's file."""
        return self.annotation.source

    def _values(self) -> dict[int, Value]:
        shapes = self.annotation.shapes
        numbered = zip(object_numbers(shapes), shapes, strict=True)
        drawn = {number: _value(shape.label, number) for number, shape in numbered if shape.corners or shape.patch}
        return {0: _OUTSIDE} | drawn

    def legend(self) -> Legend:
        """The values that the mask may have; some may lie hidden under others."""
        return Legend(Kind.NAMED, list(self._values().values()), order=self.annotation.classes)

    def mask(self, size: Size | None) -> Mask:
        """The shapes drawn at this width and height, or else at the image's, or else at the stated ones."""
        placed = placement(self.annotation, self.image, size)
        if placed is None:
            raise DataError(f"{self.path}: does not state the size of its image; export it as COCO")
        with about(self.path):
            numbers = placed.numbered_shapes(list(self.annotation.shapes))
        return Mask.of(numbers, Kind.NAMED, self._values().__getitem__)


def _has_outlines(scan: Scan) -> bool:
    return any(shape.has_outline for annotation in scan.annotations for shape in annotation.shapes)


def outlined_scan(source: str) -> Scan | None:
    """The annotations in a file or a folder, if they have outlines. A file that has only boxes is an error."""
    scans = scan_folder(source) if folder_of(source) else scan_document(read_document(source))
    scan = next(filter(_has_outlines, scans), None)
    if scans and not scan and not Path(source).is_dir():
        raise DataError(f"{source}: has only boxes, but masks need polygons or painted regions")
    return scan


def outlines_of(scan: Scan, images: Images, source: str) -> dict[str, Outlines]:
    """The masks of those images that the scan annotates."""
    paths = images if isinstance(images, Mapping) else {}
    return {name: Outlines(own, paths.get(name)) for name, own in annotations_of(scan, images, source).items()}


def outlined_ids(source: str, ids: Sequence[str]) -> list[str] | None:
    """Every image that has outlines in `source`, named as in `ids` if it is there. None if `source` has none."""
    scan = outlined_scan(source)
    return list(every_annotation(scan, ids, source)) if scan else None
