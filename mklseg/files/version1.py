"""Opens the models of format version 1 (release 0.1.0), by rewriting their `meta` in today's terms.

Their arrays, and the other kinds of archive, need no change.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from mklseg.files.version1_constants import CONSTANTS, Part

Arrays = Mapping[str, np.ndarray]

# Version 1 named each class as the code then did.
_TAGS = {
    "Words": "features.words",
    "SoftWords": "features.soft-words",
    "Llc": "features.llc",
    "Vlad": "features.vlad",
    "Fisher": "features.fisher",
    "PointSet": "features.point-set",
    "Extractor": "features.extractor",
    "Recipe": "features.recipe",
    "Sizing": "features.sizing",
    "GeometricBlur": "features.geometric-blur",
    "Network": "features.network",
    "Sift": "features.sift",
    "ColourPatches": "features.colour-patches",
    "SelfSimilarity": "features.self-similarity",
    "Vocabulary": "features.vocabulary",
    "Phog": "features.phog",
    "Hog": "features.hog",
    "Colour": "features.colour",
    "Texture": "features.texture",
    "Gist": "features.gist",
    "Thumbnail": "features.thumbnail",
    "Regions": "features.regions",
    "Kernel": "kernels.kernel",
    "Form": "kernels.form",
    "Scaling": "kernels.scaling",
    "Sum": "learning.sum",
    "Product": "learning.product",
    "Model": "learning.model",
    "Report": "learning.report",
    "Predictor": "learning.predictor",
    "Inputs": "learning.inputs",
    "Decoder": "learning.decoder",
    "Bag": "detection.bag",
    "Constellation": "detection.constellation",
    "Detector": "detection.detector",
    "Weighted": "detection.weighted-regions",
    "Clutter": "detection.clutter",
    "Component": "detection.component",
    "HistogramSearch": "detection.histogram-search",
    "Family": "detection.family",
    "Frame": "detection.frame",
    "Poses": "detection.poses",
    "Parser": "pixels.parser",
    "Presence": "pixels.presence",
    "Mover": "detection.box-regressor",
    "Rescorer": "detection.rescorer",
    "Cropper": "detection.cropper",
    "Exemplar": "detection.exemplar",
    "Voters": "detection.voters",
    "Extent": "detection.extent",
    "Windows": "detection.windows",
}


def _object(tag: str, state: dict[str, Any]) -> list[Any]:
    """The node for an object, with the constants that version 1 did not store."""
    constants = {key: _plain(value) for key, value in CONSTANTS.get(tag, {}).items()}
    return [tag, constants | state]


def _plain(value: Any) -> Any:
    """The node for a value without arrays."""
    if isinstance(value, Part):
        return _object(value.tag, {})
    if isinstance(value, dict):
        return ["dict", {key: _plain(item) for key, item in value.items()}]
    if isinstance(value, list | tuple):
        return [type(value).__name__, [_plain(item) for item in value]]
    return value


def _retagged(node: Any) -> Any:
    """A node of a detector or a parser."""
    if not isinstance(node, list):
        return node
    name, content = node
    if name == "array":
        return ["array", f"arrays/{content}"]
    if name in ("list", "tuple"):
        return [name, [_retagged(item) for item in content]]
    state = {key: _retagged(item) for key, item in content.items()}
    return ["dict", state] if name == "dict" else _object(_TAGS[name], state)


def _folder(arrays: Arrays, folder: str) -> dict[str, Any]:
    """A node for each member of the folder."""
    prefix = f"{folder}/"
    return {name.removeprefix(prefix): ["array", name] for name in arrays if name.startswith(prefix)}


def _inputs(meta: Mapping[str, Any], arrays: Arrays) -> list[Any]:
    kernels = []
    for facts in meta["kernels"]:
        form = {"gamma": None, "variables": None} | facts["form"]
        if form["variables"]:
            form["variables"] = _plain(tuple(form["variables"]))
        kernels.append(_object("kernels.kernel", facts | {"form": _object("kernels.form", form)}))
    scalings = {
        name: _object("kernels.scaling", state)
        for name in meta["inputs"]
        if (state := _folder(arrays, f"scaling/{name}"))
    }
    state = {
        "needs": meta["needs"],
        "channels": _plain(meta["inputs"]),
        "scalings": ["dict", scalings],
        "kernels": ["list", kernels],
        "own": ["array", "own"],
    }
    return _object("learning.inputs", state)


def _model(meta: Mapping[str, Any], arrays: Arrays) -> list[Any]:
    """The tree of a model from `train-mkl`, which version 1 spread over `meta` and the members."""
    combine, arguments = meta["combination"]
    predictor = {"combination": _object(f"learning.{combine}", arguments)} | _folder(arrays, "predictor")
    decoder = {"scheme": meta["scheme"], "classes": _plain(tuple(meta["classes"]))} | _folder(arrays, "decoder")
    report = {"problems": _plain(meta["problems"]), "names": _plain(meta["weight_names"])} | _folder(arrays, "report")
    vectors = _folder(arrays, "vectors")
    for name in _folder(arrays, "lift"):
        vectors[name] = ["half", [f"vectors/{name}", arrays[f"lift/{name}"].item()]]
    planes = {name: ["tuple", [node, ["array", f"peaks/{name}"]]] for name, node in _folder(arrays, "planes").items()}
    state = {
        "inputs": _inputs(meta, arrays),
        "predictor": _object("learning.predictor", predictor),
        "decoder": _object("learning.decoder", decoder),
        "support": ["array", "support"],
        "report": _object("learning.report", report),
        "settings": _plain(meta["settings"]),
        "trials": _plain(meta["trials"]),
        "calibration": ["array", "calibration"] if "calibration" in arrays else None,
        "vectors": ["dict", vectors],
        "planes": ["dict", planes],
    }
    return _object("learning.model", state)


def migrated(meta: dict[str, Any], arrays: Arrays) -> dict[str, Any]:
    """The `meta` of a version 1 archive, as today's readers expect it."""
    if meta["kind"] == "model":
        return meta | {"tree": _model(meta, arrays)}
    if meta["kind"] in ("detector", "parser"):
        return meta | {"tree": _retagged(meta["tree"])}
    return meta
