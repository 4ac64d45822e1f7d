"""The LabelMe web tool's XML: a file of polygons for each image."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from xml.etree.ElementTree import Element

from mklseg.files.annotations.documents import Document
from mklseg.files.annotations.shapes import UNNAMED, Annotation, Patch, Shape, Size, is_yes, stated_size
from mklseg.files.masks.decoding import read_mask
from mklseg.files.masks.instances import object_pixels
from mklseg.support.errors import DataError


def recognises(document: Document) -> bool:
    """Whether it has the web tool's elements. VOC's files have the same root."""
    root = document.xml
    is_outlined = any(root.find(path) is not None for path in ("imagesize", "object/polygon/pt", "object/segm"))
    return root.tag == "annotation" and is_outlined and root.find("object/bndbox") is None


def _painted(folder: Path, name: str, size: Size) -> Patch:
    for path in (folder / name, folder / "Masks" / name, folder.parent / "Masks" / name):
        if path.is_file():
            return Patch(0, 0, object_pixels(read_mask(path)))
    raise DataError(f"its mask {name!r} is neither beside it nor in Masks/")


def _shape(thing: Element, folder: Path) -> Shape:
    label = thing.findtext("name", "").strip() or UNNAMED
    if thing.find("segm") is None:
        return Shape.polygon(label, [(pt.findtext("x"), pt.findtext("y")) for pt in thing.findall("polygon/pt")])
    corners = [thing.findtext(f"segm/box/{tag}") for tag in ("xmin", "ymin", "xmax", "ymax")]
    mask = Path(thing.findtext("segm/mask", "").strip()).name
    return Shape.box(label, corners, patch=partial(_painted, folder, mask))


def read(document: Document) -> Iterator[Annotation]:
    """The one image's annotation. Deleted objects stay in these files, and are left out."""
    root = document.xml
    things = [thing for thing in root.findall("object") if not is_yes(thing.findtext("deleted"))]
    shapes = [_shape(thing, document.path.parent) for thing in things]
    size = stated_size(root.findtext("imagesize/ncols"), root.findtext("imagesize/nrows"))
    yield Annotation(document.path, document.own_names(root.findtext("filename")), shapes, size)
