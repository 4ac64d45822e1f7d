"""Learned contours: a small U-shaped network (Ronneberger, Fischer, Brox 2015) over four scales, run in NumPy."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from PIL import Image

from mklseg.features.picture import unit
from mklseg.grouping.convolution import convolve

# Each 3×3 layer's inputs and outputs. The network sees 2×2 blocks of colour pixels, and gives a logit for each pixel.
_DOWNWARD = ((12, 32), (32, 32), (32, 48), (48, 48), (48, 64), (64, 64), (64, 64), (64, 64))
_UPWARD = ((64, 48), (48, 32), (32, 16), (16, 4))
WIDTHS = _DOWNWARD + _UPWARD
STRIDE = 16
MARGIN = 8  # mirrored pixels around the image
Weights = Sequence[tuple[np.ndarray, np.ndarray]]  # each layer's taps, (3, 3 × inputs, outputs), and bias
_OPPONENTS = np.array([[1, 3, 1.5], [2, -3, 1.5], [1, 0, -3]], np.float32)


def forward(x: Any, layer: Callable[[int, Any], Any], down: Callable[[Any], Any], up: Callable[[Any], Any]) -> Any:
    """The network's wiring, which training and running share. `layer(k, x)` applies layer k."""
    skips = []
    for first in range(0, len(_DOWNWARD), 2):
        if first:
            x = down(x)
        x = layer(first, x)
        x = layer(first + 1, x)
        skips.append(x)
    for k, skip in enumerate(reversed(skips[:-1]), len(_DOWNWARD)):
        x = layer(k, up(x) + skip)
    return layer(len(WIDTHS) - 1, x)


def colour_planes(rgb: np.ndarray) -> np.ndarray:
    """Centred opponent colours of values in [0, 1], (…, 3)."""
    return (rgb - np.float32(0.45)) @ _OPPONENTS


def _max_pool(x: np.ndarray) -> np.ndarray:
    upper = np.maximum(x[::2, ::2], x[::2, 1::2])
    lower = np.maximum(x[1::2, ::2], x[1::2, 1::2])
    return np.maximum(upper, lower)


def _doubled(x: np.ndarray) -> np.ndarray:
    """As `repeat` would give it, but that holds the interpreter lock."""
    rows, columns, depth = x.shape
    doubled = np.empty((rows, 2, columns, 2, depth), x.dtype)
    doubled[:] = x[:, None, :, None]
    return doubled.reshape(2 * rows, 2 * columns, depth)


def activations(image: Image.Image, weights: Weights) -> list[np.ndarray]:
    """Every layer's output, (rows, columns, outputs), over the image with its `MARGIN`, padded to the `STRIDE`."""
    pads = [(MARGIN, MARGIN + -side % STRIDE) for side in (image.height, image.width)]
    planes = colour_planes(np.pad(unit(image), (*pads, (0, 0)), mode="symmetric"))
    rows = planes.shape[0] // 2
    columns = planes.shape[1] // 2
    blocks = planes.reshape(rows, 2, columns, 2, 3).transpose(0, 2, 4, 1, 3).reshape(rows, columns, 12)
    outputs = []

    def layer(k: int, x: np.ndarray) -> np.ndarray:
        outputs.append(convolve(x, *weights[k], rectify=k < len(WIDTHS) - 1))
        return outputs[-1]

    forward(blocks, layer, _max_pool, _doubled)
    return outputs


def contours_from(last: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """The contours, (height, width), that the last of the `activations` gives for an image of this width and height."""
    rows, columns, _ = last.shape
    padded = last.reshape(rows, columns, 2, 2).transpose(0, 2, 1, 3).reshape(2 * rows, 2 * columns)
    logits = padded[MARGIN : MARGIN + size[1], MARGIN : MARGIN + size[0]]
    return 1 / (1 + np.exp(-np.clip(logits, -30, 30)))


def scaled_size(size: tuple[int, int], scale: float) -> tuple[int, int]:
    """A width and a height times `scale`, each at least 1."""
    return max(round(scale * size[0]), 1), max(round(scale * size[1]), 1)


def is_blank(image: Image.Image) -> bool:
    """Whether an RGB image has one colour."""
    return image.getcolors(1) is not None


def contour_strength(image: Image.Image, weights: Weights, scales: Sequence[float] = (1.0,)) -> np.ndarray:
    """The expected share of people who would draw a boundary near each pixel, (height, width), averaged over sizes.

    Every second size is mirrored, which averages out more of the network's error.
    """
    total = np.zeros((image.height, image.width), np.float32)
    if is_blank(image):
        return total
    for k, scale in enumerate(scales):
        view = image.resize(scaled_size(image.size, scale))
        if k % 2:
            view = view.transpose(Image.Transpose.FLIP_LEFT_RIGHT)
        contours = Image.fromarray(contours_from(activations(view, weights)[-1], view.size))
        if k % 2:
            contours = contours.transpose(Image.Transpose.FLIP_LEFT_RIGHT)
        total += np.asarray(contours.resize(image.size, Image.Resampling.BILINEAR))
    return total / len(scales)
