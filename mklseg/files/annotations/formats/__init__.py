"""The annotation formats. To add one, write a module like these, and list it in `FORMATS`.

A module has `recognises(document) -> bool` and `read(document) -> Iterable[Annotation]`, which may fail on a
malformed file with any of Python's usual errors. If it also has `write(dataset) -> Files`, `mklseg export` offers it.
"""

from importlib import import_module
from types import ModuleType

# In order of preference, for a folder that holds several.
FORMATS = ("coco", "cvat", "label_studio", "labelme", "labelme_web", "voc", "via", "dlib", "yolo", "caltech", "uiuc")


def format_modules() -> dict[str, ModuleType]:
    """Each format's module, by its name."""
    return {name: import_module(f"{__name__}.{name}") for name in FORMATS}


def writable_formats() -> dict[str, ModuleType]:
    """The formats that can be exported."""
    return {name: module for name, module in format_modules().items() if hasattr(module, "write")}
