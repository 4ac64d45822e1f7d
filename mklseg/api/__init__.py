"""Models on images in memory: what `import mklseg` offers."""

import importlib
import os
from typing import Any

from mklseg.files.archive import read_archive

_MODULES = {"model": "classifiers", "detector": "detectors", "parser": "pixels"}


def load(path: str | os.PathLike[str]) -> Any:
    """The classifier, regressor, detector or pixel labeller in a file.

    Its `predict` takes a list of Pillow images, arrays or paths, and gives an item for each: its label, its value,
    its detections or its class map.
    """
    name = os.fspath(path)
    kind = read_archive(name).require(*_MODULES).kind
    return importlib.import_module(f"{__name__}.{_MODULES[kind]}").load(name)
