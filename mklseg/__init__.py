"""Multiple kernel learning, segmentation and detection for image experiments."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from mklseg.api import load
    from mklseg.api.classifiers import train_classifier, train_regressor
    from mklseg.api.detectors import train_detector
    from mklseg.api.pixels import segment, train_labeller
    from mklseg.estimators import MKLClassifier, MKLNoveltyDetector, MKLRegressor

__all__ = [
    "MKLClassifier",
    "MKLNoveltyDetector",
    "MKLRegressor",
    "load",
    "segment",
    "train_classifier",
    "train_detector",
    "train_labeller",
    "train_regressor",
]

_HOMES = {
    "MKLClassifier": "estimators",
    "MKLNoveltyDetector": "estimators",
    "MKLRegressor": "estimators",
    "load": "api",
    "segment": "api.pixels",
    "train_classifier": "api.classifiers",
    "train_detector": "api.detectors",
    "train_labeller": "api.pixels",
    "train_regressor": "api.classifiers",
}


def __getattr__(name: str) -> Any:
    """Each name loads on first use, so that the command line starts without NumPy."""
    if name not in _HOMES:
        raise AttributeError(f"module 'mklseg' has no attribute {name!r}")
    return getattr(importlib.import_module(f"mklseg.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
