"""Runs a vision transformer on ONNX Runtime, at any size and aspect. Its graph is built once, and kept on disk."""

import threading
from collections.abc import Collection
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from mklseg.features.networks.checkpoints import Checkpoint
from mklseg.features.networks.families import Architecture, Interpolation, Outputs
from mklseg.features.networks.preprocessing import Preprocessing
from mklseg.features.networks.runners import EMBEDDING, Activations, layer_number, token_layer
from mklseg.features.networks.sessions import cached_session
from mklseg.support.errors import OptionError

_GRAPH_VERSION = 4  # raise it whenever graph.py writes something else
_NARROWEST_QUANTISED = 192  # below this width, eight bits save no time


@lru_cache(256)
def _resizing(source: int, target: int, interpolation: Interpolation) -> np.ndarray:
    """The (target, source) matrix that resizes an axis as PyTorch does."""
    if interpolation != "bicubic":  # with antialiasing, PyTorch follows Pillow
        resample = Image.Resampling.BICUBIC if interpolation == "antialiased bicubic" else Image.Resampling.BILINEAR
        return np.asarray(Image.fromarray(np.eye(source, dtype=np.float32)).resize((source, target), resample))
    places = (np.arange(target) + 0.5) * source / target - 0.5
    taps = np.floor(places)[:, None] + np.arange(-1, 3)
    distance = np.abs(taps - places[:, None])
    near = (1.25 * distance - 2.25) * distance**2 + 1  # Keys' cubic, with a = −0.75
    far = -0.75 * (((distance - 5) * distance + 8) * distance - 4)
    matrix = np.zeros((target, source), np.float32)
    clamped = np.clip(taps, 0, source - 1).astype(int)
    np.add.at(matrix, (np.arange(target)[:, None], clamped), np.where(distance <= 1, near, far))
    return matrix


class VisionTransformer:
    """A Runner for the families in families.py. A pass stops at the deepest layer that is asked for."""

    def __init__(self, checkpoint: Checkpoint, architecture: Architecture, quantised: bool) -> None:
        self.patch = architecture.patch
        self.depth = architecture.depth
        self._checkpoint = checkpoint
        self._architecture = architecture
        self._quantised = quantised and architecture.width >= _NARROWEST_QUANTISED
        self._preprocessing = Preprocessing(
            checkpoint.name, {**architecture.family.preprocessor, **checkpoint.preprocessor}
        )
        self._sessions: dict[Outputs, Any] = {}
        self._lock = threading.Lock()

    def framed(self, image: Image.Image) -> np.ndarray:
        return self.normalised(self._preprocessing.framed(image))

    def normalised(self, image: Image.Image) -> np.ndarray:
        return self._preprocessing.normalised(image)

    def _open(self, outputs: Outputs) -> Any:
        checkpoint = self._checkpoint

        def write(path: Path) -> None:
            from mklseg.features.networks.graph import write_graph

            write_graph(path, checkpoint, self._architecture, outputs, self._quantised)

        key = (_GRAPH_VERSION, checkpoint.sha256, checkpoint.settings_hash, outputs, self._quantised)
        return cached_session(repr(key), write)

    def _session(self, outputs: Outputs) -> Any:
        with self._lock:
            if outputs not in self._sessions:
                self._sessions[outputs] = self._open(outputs)
            return self._sessions[outputs]

    def _inputs(self, pixels: np.ndarray, rows: int, columns: int) -> dict[str, np.ndarray]:
        patch = self.patch
        blocks = pixels[: rows * patch, : columns * patch].reshape(rows, patch, columns, 3 * patch)
        grid = self._architecture.trained_grid
        interpolation = self._architecture.family.interpolation
        return {
            "patches": blocks.transpose(0, 2, 1, 3).reshape(1, rows * columns, -1),
            "down": _resizing(grid, rows, interpolation),
            "across": _resizing(grid, columns, interpolation),
        }

    def run(self, pixels: np.ndarray, layers: Collection[int]) -> Activations:
        name = self._checkpoint.name
        rows, columns = (length // self.patch for length in pixels.shape[:2])
        if not rows * columns:
            raise OptionError(f"{name} needs at least {self.patch} pixels a side; raise `side` in the config")
        numbers = {layer: layer_number(name, layer, self.depth) for layer in layers if layer != EMBEDDING}
        distinct = tuple(sorted(set(numbers.values())))
        session = self._session(Outputs(distinct, embedding=EMBEDDING in layers or self.depth in distinct))
        names = [output.name for output in session.get_outputs()]
        values = dict(zip(names, session.run(names, self._inputs(pixels, rows, columns)), strict=True))
        found = {layer: token_layer(values[str(number)][0], rows, columns) for layer, number in numbers.items()}
        return Activations(found, values["embedding"].ravel() if "embedding" in values else None)
