"""YOLO: a text file for each image, with a class number and fractions of the image's sides on each line."""

import json
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np

from mklseg.files.annotations.documents import Document
from mklseg.files.annotations.shapes import Annotation, Dataset, Files, Shape, Size, coordinates
from mklseg.files.masks.class_lists import names_by_number, parsed_structure
from mklseg.rows.ids import without_extension
from mklseg.rows.parts import PARTS
from mklseg.support.errors import DataError, about

_LINE = re.compile(r"\d+(\.0*)?(\s+[-+]?[\d.,]+(e[-+]?\d+)?){4,}\s*\S*", re.IGNORECASE)
_NAME_LISTS = ("data.yaml", "*.yaml", "*.yml", "obj.names", "classes.txt", "*.names", "_darknet.labels", "labels.txt")
_OVERHANG = 0.5  # fractions further outside than this are not fractions


@dataclass(frozen=True)
class _Names:
    """A data set's class names by number. `described` says that a YAML file or Darknet's `obj.data` defines it."""

    by_number: dict[int, str]
    described: bool = False
    has_key_points: bool = False


def recognises(document: Document) -> bool:
    """Whether it is a text file that is empty, or that starts with a class number and four more numbers."""
    return document.path.suffix.lower() == ".txt" and (not document.head or bool(_LINE.fullmatch(document.head)))


@lru_cache(16)
def _names_in(path: Path, content: bytes) -> _Names | None:
    """The content is part of the cache's key, since one list serves thousands of files but may be edited."""
    document = Document(path, content)
    if path.suffix.lower() in (".yaml", ".yml"):
        settings = parsed_structure(document.text) if b"names" in content else None
        if not isinstance(settings, dict) or "names" not in settings:
            return None
        return _Names(names_by_number(settings["names"]), True, "kpt_shape" in settings)
    if _LINE.fullmatch(document.head):
        return None
    names = [line.strip() for line in document.text.splitlines()]
    return _Names(dict(enumerate(filter(None, names))), path.with_suffix(".data").is_file())


@lru_cache(64)
def _name_lists(folder: Path, changed: int) -> list[Path]:
    """The files in a folder that may name classes. `changed` is the folder's time, so that new ones are noticed."""
    return list(dict.fromkeys(path for pattern in _NAME_LISTS for path in sorted(folder.glob(pattern))))


def _folders_of_set(path: Path) -> list[Path]:
    """The folders from a file's own up to its data set's, which lies above any `labels`, `train` and the like."""
    folders = list(Path(os.path.abspath(path)).parents)
    top = next((place for place, folder in enumerate(folders) if folder.name == "labels"), 0)
    while folders[top].name.casefold() in PARTS or folders[top].name == "labels":
        top += 1
    return folders[: max(top, 1) + 1]


def _names_for(document: Document) -> _Names:
    """The list that the user named, or else the nearest one in the data set's folders."""
    folders = _folders_of_set(document.path)
    nearby = (path for folder in folders for path in _name_lists(folder, folder.stat().st_mtime_ns))
    is_named = document.description and document.description.suffix != ".data"
    for candidate in filter(None, [document.description] if is_named else nearby):
        with about(candidate):
            names = _names_in(candidate, candidate.read_bytes())
        if names and names.by_number:
            return names
    return _Names({})


def _shape(line: str, names: _Names) -> Shape:
    first, *cells = line.split()
    if not _LINE.fullmatch(line):
        raise DataError("is not a class number and four or more fractions")
    number = int(float(first))
    if names.by_number and number not in names.by_number:
        raise DataError(f"has the class {number}, but the list of names has only {len(names.by_number)}")
    label = names.by_number.get(number, str(number))
    values = coordinates(cells[:4] if names.has_key_points else cells)
    score = float(values[-1]) if len(values) % 2 else None
    points = values[: len(values) // 2 * 2].reshape(-1, 2)
    if (abs(points - 0.5) > 0.5 + _OVERHANG).any():
        raise DataError("has numbers above 1, but YOLO's are fractions of the image (key points need data.yaml)")
    if len(points) > 2:
        return Shape.polygon(label, points, score=score)
    centre, sides = points
    return Shape.box(label, np.append(centre - sides / 2, centre + sides / 2), score=score)


def read(document: Document) -> Iterator[Annotation]:
    """The one image's annotation. The image lies beside it, or where `images` stands for `labels` in its path."""
    names = _names_for(document)
    shapes = []
    for number, line in document.lines():
        with about(f"line {number}"):
            shapes.append(_shape(line, names))
    own = document.own_names()[0]
    guesses = ["/images/".join(own.rsplit("/labels/", 1)), own]
    classes = [names.by_number[number] for number in sorted(names.by_number)]
    yield Annotation(document.path, guesses, shapes, None, classes, relative=True, lists_only_objects=names.described)


def _joined(polygons: Sequence[np.ndarray]) -> np.ndarray:
    """One outline that visits each polygon and comes back the same way, since a line holds only one."""
    whole = polygons[0]
    for polygon in polygons[1:]:
        nearest = np.linalg.norm(whole - polygon[0], axis=1).argmin()
        whole = np.concatenate([whole[: nearest + 1], polygon, polygon[:1], whole[nearest:]])
    return whole


def _line(shape: Shape, number: int, size: Size) -> str:
    if shape.polygons:
        points = _joined(shape.polygons)
    else:
        first, last = np.reshape(np.array(shape.corners), (2, 2))
        points = np.array([(first + last) / 2, last - first])
    return " ".join([str(number), *(f"{fraction:.8f}" for fraction in (points / size).ravel())]) + "\n"


def write(dataset: Dataset) -> Files:
    """`images/`, `labels/`, and the names as `data.yaml` and `classes.txt`. YOLO has no scores and no flags."""
    numbers = {name: number for number, name in enumerate(dataset.classes)}
    for image in dataset.images:
        lines = [_line(shape, numbers[shape.label], image.size) for shape in image.shapes]
        yield f"images/{image.id}", image.path
        yield f"labels/{without_extension(image.id)}.txt", "".join(lines).encode()
    names = [f"  {number}: {json.dumps(name, ensure_ascii=False)}\n" for name, number in numbers.items()]
    yield "data.yaml", "".join(["train: images\nval: images\nnames:\n", *names]).encode()
    yield "classes.txt", "".join(f"{name}\n" for name in dataset.classes).encode()
