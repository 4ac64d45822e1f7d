"""Marks the classes that archives may hold. A file names a class by its tag, and its state by keys.

Tags and keys are the format, so they never change; classes and attributes may be renamed or moved at will.
"""

import importlib
from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import Any, TypeVar

T = TypeVar("T", bound=type)

# A tag's first word names its family. Importing these modules defines all of that family's classes.
_FAMILIES = {
    "features": ("mklseg.features.extractor", "mklseg.files.region_channels"),
    "kernels": ("mklseg.kernels.fitted",),
    "learning": ("mklseg.learning.model",),
    "detection": (
        "mklseg.recognition.detector",
        "mklseg.recognition.dense.model",
        "mklseg.recognition.rescoring",
        "mklseg.recognition.methods",
    ),
    "pixels": (
        "mklseg.recognition.pixels.labeller",
        "mklseg.recognition.pixels.region_votes",
        "mklseg.recognition.pixels.parsing",
    ),
}


@dataclass(frozen=True)
class Schema:
    """How a class is stored: its tag, and the attribute behind each key."""

    tag: str
    kind: type
    attributes: dict[str, str]


BY_TAG: dict[str, Schema] = {}
BY_CLASS: dict[type, Schema] = {}


def stored(tag: str, keys: str = "", /, **renamed: str) -> Callable[[T], T]:
    """Let archives hold a dataclass, under `tag`.

    `keys` lists, with blanks between them, the attributes that are stored under their own names. Each of `renamed`
    is `key="attribute"`. Together they must name every field, so that no state is lost unnoticed.
    """

    def register(kind: Any) -> Any:
        attributes = {key: key for key in keys.split()} | renamed
        state = [field.name for field in fields(kind) if field.init]
        if sorted(attributes.values()) != sorted(state):
            raise TypeError(f"{tag} stores {sorted(attributes.values())}, but {kind.__name__} has {sorted(state)}")
        BY_TAG[tag] = BY_CLASS[kind] = Schema(tag, kind, attributes)
        return kind

    return register


def schema_for(tag: str) -> Schema:
    """The schema behind a tag, or KeyError. Only the modules of its own family are imported."""
    for module in _FAMILIES[tag.partition(".")[0]]:
        if tag not in BY_TAG:
            importlib.import_module(module)
    return BY_TAG[tag]
