"""Detectors and parsers in archives: a JSON tree of our own dataclasses, whose arrays are members.

Reading builds only the classes named here, so a file cannot run code. Their names and fields are part of the format.
"""

import importlib
from collections.abc import Mapping
from dataclasses import dataclass, fields, is_dataclass
from typing import Any

import numpy as np

from mklseg.errors import DataError
from mklseg.files.archive import Archive, read_archive, write_archive
from mklseg.files.hashes import digest

_HOMES = {
    "features.encoders": "Words SoftWords Llc Vlad Fisher PointSet",
    "features.extractor": "Extractor Recipe Sizing",
    "features.geometric_blur": "GeometricBlur",
    "features.network": "Network",
    "features.sift": "Sift ColourPatches",
    "features.similarity": "SelfSimilarity",
    "features.vocabulary": "Vocabulary",
    "features.whole": "Phog Hog Colour Texture Gist Thumbnail",
    "files.region_channels": "Regions",
    "kernels.channels": "Kernel",
    "kernels.forms": "Form",
    "kernels.scaling": "Scaling",
    "learning.combinations": "Sum Product",
    "learning.model": "Model Report",
    "learning.predictor": "Predictor",
    "learning.preparing": "Inputs",
    "learning.targets": "Decoder",
    "recognition.bags": "Bag",
    "recognition.constellation": "Constellation",
    "recognition.detector": "Detector",
    "recognition.exemplars": "Weighted",
    "recognition.hypotheses": "Clutter Component",
    "recognition.matching": "HistogramSearch",
    "recognition.multiplicative": "Family Frame",
    "metrics.poses": "Poses",
    "recognition.parsing": "Parser Presence",
    "recognition.rescoring": "Mover Rescorer",
    "recognition.cropping": "Cropper",
    "recognition.voting": "Exemplar Voters",
    "recognition.windows": "Extent Windows",
}
_MODULES = {name: f"mklseg.{module}" for module, names in _HOMES.items() for name in names.split()}


def _packed(value: Any, arrays: list[np.ndarray]) -> Any:
    if isinstance(value, np.ndarray):
        arrays.append(value)
        return ["array", len(arrays) - 1]
    if is_dataclass(value):
        assert type(value).__name__ in _MODULES, type(value)
        return [
            type(value).__name__,
            {entry.name: _packed(getattr(value, entry.name), arrays) for entry in fields(value)},
        ]
    if isinstance(value, Mapping):
        return ["dict", {key: _packed(item, arrays) for key, item in value.items()}]
    if isinstance(value, list | tuple):
        return [type(value).__name__, [_packed(item, arrays) for item in value]]
    return value.item() if isinstance(value, np.generic) else value


def _unpacked(node: Any, archive: Archive) -> Any:
    if not isinstance(node, list):
        return node
    kind, content = node
    if kind == "array":
        return np.array(archive[f"arrays/{content}"])
    if kind in ("list", "tuple"):
        return (list if kind == "list" else tuple)(_unpacked(item, archive) for item in content)
    items = {key: _unpacked(item, archive) for key, item in content.items()}
    return items if kind == "dict" else getattr(importlib.import_module(_MODULES[kind]), kind)(**items)


@dataclass(frozen=True)
class Record:
    """`seen` has the training images' hashes by id, and `made` tells this file from others."""

    value: Any
    seen: dict[str, str]
    made: str

    def seen_column(self, hashes: Mapping[str, str]) -> list[str]:
        contents = set(self.seen.values())
        return ["yes" if self.seen.get(name) == h else "copy" if h in contents else "no" for name, h in hashes.items()]


def write_record(name: str, kind: str, value: Any, seen: Mapping[str, str], facts: Mapping[str, Any]) -> None:
    """`facts` are for `inspect`."""
    arrays: list[np.ndarray] = []
    tree = _packed(value, arrays)
    made = digest(repr([tree, [digest(array.tobytes()) for array in arrays]]).encode())
    with write_archive(name, kind, {"facts": facts, "made": made, "tree": tree}) as writer:
        writer.update({f"arrays/{k}": array for k, array in enumerate(arrays)})
        writer.add_mapping("seen", seen)


def read_record(name: str, kind: str) -> Record:
    archive = read_archive(name).require(kind)
    try:
        return Record(_unpacked(archive.meta["tree"], archive), archive.mapping("seen"), archive.meta["made"])
    except (KeyError, TypeError, AttributeError, ValueError, RecursionError) as error:
        raise DataError(f"{archive.name}: is damaged ({error!r}); train it again") from None
