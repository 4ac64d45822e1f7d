"""Caltech-101's annotations: a MATLAB file for each image, in a folder for each class."""

import io
from collections.abc import Iterator

import numpy as np

from mklseg.files.annotations.documents import Document
from mklseg.files.annotations.shapes import Annotation, Shape
from mklseg.files.matlab import matlab_arrays
from mklseg.support.errors import DataError

# The classes whose folder of annotations has another name than their folder of images.
_CLASSES = {
    "Faces_2": "Faces",
    "Faces_3": "Faces_easy",
    "Motorbikes_16": "Motorbikes",
    "Airplanes_Side_2": "airplanes",
}


def recognises(document: Document) -> bool:
    """Whether it is named as they are."""
    return document.path.match("annotation_*.mat")


def read(document: Document) -> Iterator[Annotation]:
    """The one image's object. `box_coord` is top, bottom, left and right, from 1; `obj_contour` counts from there."""
    arrays = matlab_arrays(io.BytesIO(document.content))
    if "box_coord" not in arrays:
        raise DataError("has no `box_coord`, so it is no Caltech-101 annotation")
    top, bottom, left, right = arrays["box_coord"].ravel().astype(float).tolist()
    outlines = [np.add(arrays["obj_contour"].T, (left - 1, top - 1))] if "obj_contour" in arrays else []
    folder = document.path.absolute().parent.name
    label = _CLASSES.get(folder, folder)
    name = document.beside(f"../{label}/{document.path.stem.replace('annotation', 'image')}")
    yield Annotation(document.path, [name], [Shape.box(label, (left - 1, top - 1, right, bottom), polygons=outlines)])
