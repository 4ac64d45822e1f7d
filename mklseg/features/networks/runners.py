"""What every way of running a network offers, and what it returns."""

import math
from collections.abc import Collection
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from PIL import Image

from mklseg.features.picture import normalised
from mklseg.support.errors import DataError, OptionError
from mklseg.support.lazy import cached_property

LAST = -1  # the last layer, as the network itself returns it
EMBEDDING = 0  # asks for the embedding alone, which takes less time than the whole last layer
_MOST_EXTRA_TOKENS = 16  # class tokens and registers


@dataclass(frozen=True)
class Layer:
    """One layer's output. `patches` is (rows, columns, width); `token`, (width,), is the class token or their mean."""

    token: np.ndarray
    patches: np.ndarray

    @cached_property
    def unit_patches(self) -> np.ndarray:
        """The patches, each at unit length."""
        return normalised(self.patches)


@dataclass(frozen=True)
class Activations:
    """The layers that were asked for, and the network's own embedding of the image if EMBEDDING or LAST was."""

    layers: dict[int, Layer]
    embedding: np.ndarray | None


class Runner(Protocol):
    """A loaded network. Threads may share it. It takes one image at a time, so no image can affect another."""

    @property
    def patch(self) -> int:
        """The pixels between neighbouring places of its maps."""

    @property
    def depth(self) -> int:
        """The number of its last layer."""

    def framed(self, image: Image.Image) -> np.ndarray:
        """The input, (height, width, 3), that the model's own preprocessing makes of an RGB image."""

    def normalised(self, image: Image.Image) -> np.ndarray:
        """The input for an RGB image at the size that it has."""

    def run(self, pixels: np.ndarray, layers: Collection[int]) -> Activations:
        """One pass. Layers count from 1."""


def layer_number(name: str, layer: int, depth: int) -> int:
    """The number of `layer`, which may be LAST or EMBEDDING, in a network of so many layers."""
    if layer > depth:
        raise OptionError(f"{name} has {depth} layers, so there is no layer {layer}")
    return depth if layer in (LAST, EMBEDDING) else layer


def token_layer(tokens: np.ndarray, rows: int, columns: int) -> Layer:
    """A layer from (count, width) tokens that end with the patches, row by row."""
    patches = tokens[-rows * columns :]
    token = tokens[0] if len(tokens) > len(patches) else patches.mean(0)
    return Layer(token, patches.reshape(rows, columns, -1))


def foreign_layer(name: str, state: np.ndarray, shape: tuple[int, ...]) -> Layer:
    """A layer from a state that is (width, rows, columns) or (tokens, width), for an input of this shape."""
    if state.ndim == 3:
        return Layer(state.mean((1, 2)), state.transpose(1, 2, 0))
    height, width = shape[:2]
    rows = math.isqrt(len(state) * height // width)
    columns = round(rows * width / height)
    if not rows * columns or not 0 <= len(state) - rows * columns <= _MOST_EXTRA_TOKENS:
        raise DataError(f"{name}: its {len(state)} tokens do not form a grid over the image; choose another model")
    return token_layer(state, rows, columns)
