"""dlib's XML, as its tool imglab writes it."""

from collections.abc import Iterator
from xml.etree.ElementTree import Element

from mklseg.files.annotations.documents import Document
from mklseg.files.annotations.shapes import UNNAMED, Annotation, Shape, is_yes, stated_size


def recognises(document: Document) -> bool:
    """Whether its root is dlib's."""
    return document.xml.tag == "dataset"


def _shape(box: Element) -> Shape:
    label = box.findtext("label", "").strip() or UNNAMED
    place_and_size = [box.attrib[key] for key in ("left", "top", "width", "height")]
    return Shape.sized_box(label, place_and_size, difficult=is_yes(box.get("ignore")) or is_yes(box.get("difficult")))


def read(document: Document) -> Iterator[Annotation]:
    """An annotation for each listed image."""
    for image in document.xml.findall("images/image"):
        shapes = [_shape(box) for box in image.findall("box")]
        size = stated_size(image.get("width"), image.get("height"))
        yield Annotation(document.path, [document.beside(image.attrib["file"])], shapes, size, ignores_exif=True)
