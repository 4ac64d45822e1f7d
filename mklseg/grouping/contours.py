"""Learned contours: a small U-shaped network (Ronneberger, Fischer, Brox 2015) over four scales, run in NumPy."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from PIL import Image

from mklseg.features.picture import unit
from mklseg.support.compiled import vectorised

# Each 3×3 layer's inputs and outputs. The network sees 2×2 blocks of colour pixels, and gives a logit for each pixel.
WIDTHS = (
    *((12, 32), (32, 32), (32, 48), (48, 48), (48, 64), (64, 64), (64, 64), (64, 64)),
    *((64, 48), (48, 32), (32, 16), (16, 4)),
)
STRIDE = 16
Weights = Sequence[tuple[np.ndarray, np.ndarray]]  # each layer's taps, (3, 3 × inputs, outputs), and bias
_BAND = 2048  # pixels whose neighbourhoods stay in the cache together


def forward(x: Any, layer: Callable[[int, Any], Any], down: Callable[[Any], Any], up: Callable[[Any], Any]) -> Any:
    """The network's wiring, which training and running share."""
    kept = []
    for scale in range(4):
        x = layer(2 * scale + 1, layer(2 * scale, down(x) if scale else x))
        kept.append(x)
    for k, skipped in enumerate(kept[-2::-1], 8):
        x = layer(k, up(x) + skipped)
    return layer(11, x)


def colour_planes(rgb: np.ndarray) -> np.ndarray:
    """Centred opponent colours of values in [0, 1], (…, 3)."""
    return (rgb - np.float32(0.45)) @ np.array([[1, 3, 1.5], [2, -3, 1.5], [1, 0, -3]], np.float32)


@vectorised
def _neighbourhoods(padded: np.ndarray, top: int, out: np.ndarray) -> None:
    """Lay each pixel's 3×3 neighbours end to end."""
    depth = padded.shape[2]
    for y in range(len(out)):
        for dy in range(3):
            line = padded[top + y + dy].reshape(-1)
            for x in range(out.shape[1]):
                source, target = line[x * depth :], out[y, x, dy]
                for k in range(3 * depth):
                    target[k] = source[k]


def _convolve(x: np.ndarray, taps: np.ndarray, bias: np.ndarray, rectify: bool) -> np.ndarray:
    height, width, depth = x.shape
    padded, out = np.zeros((height + 2, width + 2, depth), np.float32), np.empty((height, width, len(bias)), np.float32)
    padded[1:-1, 1:-1] = x
    band = np.empty((max(_BAND // (4 * width), 1), width, 3, 3 * depth), np.float32)
    for top in range(0, height, len(band)):
        part = band[: height - top]
        _neighbourhoods(padded, top, part)
        target = out[top : top + len(part)].reshape(-1, len(bias))
        np.matmul(part.reshape(len(target), -1), taps.reshape(-1, len(bias)), out=target)
        target += bias
        if rectify:
            np.maximum(target, 0, out=target)
    return out


def _logits(image: Image.Image, weights: Weights) -> np.ndarray:
    pads = [(8, 8 + -side % STRIDE) for side in image.size[::-1]]
    x = colour_planes(np.pad(unit(image), (*pads, (0, 0)), mode="symmetric"))
    rows, columns = len(x) // 2, x.shape[1] // 2
    blocks = forward(
        x.reshape(rows, 2, columns, 2, 3).transpose(0, 2, 4, 1, 3).reshape(rows, columns, 12),
        lambda k, x: _convolve(x, *weights[k], rectify=k < len(WIDTHS) - 1),
        lambda x: np.maximum(np.maximum(x[::2, ::2], x[::2, 1::2]), np.maximum(x[1::2, ::2], x[1::2, 1::2])),
        lambda x: x.repeat(2, 0).repeat(2, 1),
    )
    whole = blocks.reshape(rows, columns, 2, 2).transpose(0, 2, 1, 3).reshape(2 * rows, 2 * columns)
    return whole[8 : 8 + image.height, 8 : 8 + image.width]


def contour_strength(image: Image.Image, weights: Weights, scales: Sequence[float] = (1.0,)) -> np.ndarray:
    """The expected share of people who would draw a boundary near each pixel, averaged over sizes of the image.

    Every second size is mirrored, which averages out more of the network's error.
    """
    total = np.zeros(image.size[::-1], np.float32)
    if all(low == high for low, high in image.getextrema()):  # type: ignore[misc]
        return total
    for k, scale in enumerate(scales):
        view = image.resize((max(round(scale * image.width), 1), max(round(scale * image.height), 1)))
        step = -1 if k % 2 else 1
        logits = _logits(Image.fromarray(np.asarray(view)[:, ::step]), weights)[:, ::step]
        chances = Image.fromarray(1 / (1 + np.exp(-np.clip(logits, -30, 30))))
        total += np.asarray(chances.resize(image.size, Image.Resampling.BILINEAR))
    return total / len(scales)
