"""Tells the format of a file or a folder of annotations, and reads all that it holds."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from mklseg.files.annotations.documents import Document
from mklseg.files.annotations.formats import FORMATS, format_modules
from mklseg.files.annotations.shapes import Annotation
from mklseg.files.masks.class_lists import parsed_structure
from mklseg.files.streams import reading, shown
from mklseg.support.errors import DataError, about

_SUFFIXES = (".json", ".xml", ".txt", ".csv", ".mat")
_YAML = (".yaml", ".yml")
_STAND_FOR_FOLDER = (*_YAML, ".data", ".names")  # YOLO's descriptions of a data set
_MALFORMED = (LookupError, TypeError, ValueError, AttributeError, OverflowError, OSError)
_modules = cache(format_modules)


@dataclass(frozen=True)
class Scan:
    """The annotations in one format, and the `strays`: files of the same kind beside them that are in no format."""

    format: str
    annotations: list[Annotation]
    strays: list[Document] = field(default_factory=list)


def read_document(name: str) -> Document:
    """A file, or standard input. Only YOLO's files may be empty."""
    if name.lower().endswith(".txt") and os.path.isfile(name):
        return Document(Path(name), Path(name).read_bytes())
    with reading(name) as file:
        return Document(Path(shown(name)), file.read())


def _format_of(document: Document) -> str | None:
    with about(document.path):
        return next((name for name, module in _modules().items() if module.recognises(document)), None)


def _annotations_in(document: Document, name: str) -> list[Annotation]:
    with about(document.path):
        try:
            return list(_modules()[name].read(document))
        except DataError:
            raise
        except _MALFORMED as error:
            problem = f"it lacks {error}" if isinstance(error, KeyError) else error
            raise DataError(f"is not a valid file of the format `{name}`: {problem}") from None


def scan_document(document: Document) -> list[Scan]:
    """The annotations in one file, or nothing if it is in no known format."""
    name = _format_of(document)
    return [Scan(name, _annotations_in(document, name))] if name else []


def folder_of(name: str) -> Path | None:
    """The folder that `name` is, or that it describes, as `data.yaml` does."""
    path = Path(name)
    if path.is_dir():
        return path
    if path.suffix.lower() not in _STAND_FOR_FOLDER or not path.is_file():
        return None
    with about(name):
        settings = parsed_structure(Document(path, path.read_bytes()).text) if path.suffix.lower() in _YAML else None
    root = path.parent / str(settings.get("path", "")) if isinstance(settings, dict) else path.parent
    return root if root.is_dir() and not (path.parent / "labels").is_dir() else path.parent


def _documents(name: str) -> Iterator[Document]:
    description = None if os.path.isdir(name) else Path(name)
    for place, children, files in os.walk(folder_of(name) or name):
        children[:] = sorted(child for child in children if not child.startswith((".", "__MACOSX")))
        for file in sorted(files):
            path = Path(place, file)
            if file.lower().endswith(_SUFFIXES) and not file.startswith(".") and path.is_file():
                yield Document(path, path.read_bytes(), description)


def scan_folder(source: str) -> list[Scan]:
    """The annotations under the folder that `source` is or describes, for each format in order of preference."""
    found: dict[str, list[Annotation]] = {name: [] for name in FORMATS}
    strays = []
    for document in _documents(source):
        if name := _format_of(document):
            found[name] += _annotations_in(document, name)
        else:
            strays.append(Document(document.path, b""))
    scans = []
    for name, annotations in found.items():
        suffixes = {annotation.source.suffix for annotation in annotations}
        if annotations:
            scans.append(Scan(name, annotations, [stray for stray in strays if stray.path.suffix in suffixes]))
    return scans
