"""The small grey pictures in which copies are looked for, and the filters that apply to them.

A thumbnail shows its image, so it stays in memory. Files hold a fingerprint instead.
"""

from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from PIL import Image

SIDE = 48
SOURCE_SIDE = 2 * SIDE  # an image may be decoded this small
THUMBNAIL_BYTES = SIDE * SIDE + 4
ORIENTATIONS = 8  # quarter turns, each with or without mirroring
QUARTER_TURNS = 4  # the orientations from this one on swap the axes
INVERSES = (0, 1, 2, 3, 4, 6, 5, 7)  # the two quarter turns undo each other; the rest undo themselves
_TINT_SIDE = 12


def _tint(view: "Image.Image") -> np.ndarray:
    """Cb and Cr, (2,), averaged so that the most colourful places count most. Grey is 128."""
    from PIL import Image

    sampled = view.resize((SIDE, SIDE), Image.Resampling.NEAREST).convert("RGB").reduce(SIDE // _TINT_SIDE)
    chroma = np.frombuffer(sampled.convert("YCbCr").tobytes(), np.uint8).reshape(-1, 3)[:, 1:] - 128.0
    weights = (chroma**2).sum(1) + 1
    return np.rint(weights @ chroma / weights.sum()) + 128


def thumbnail(*views: "Image.Image") -> np.ndarray:
    """The thumbnail of an image, from its views: (THUMBNAIL_BYTES,) bytes. All zeros stand for none."""
    from PIL import Image

    small = [view.convert("L").resize((SIDE, SIDE), Image.Resampling.BILINEAR, reducing_gap=2) for view in views]
    pixels = np.array([np.frombuffer(picture.tobytes(), np.uint8) for picture in small]).sum(0) // len(small)
    size = np.minimum(views[0].size, 255)
    return np.concatenate([pixels, size, _tint(views[0])]).astype(np.uint8)


@dataclass(frozen=True)
class Thumbnails:
    """Images squeezed to `pixels`, (images, SIDE, SIDE), and their widths and heights up to 255, (images, 2).

    `tints`, (images, 2), are their main colours as Cb and Cr, in which grey is 0.
    """

    pixels: np.ndarray
    sizes: np.ndarray
    tints: np.ndarray

    @classmethod
    def unpacked(cls, rows: np.ndarray) -> "Thumbnails":
        """From what `thumbnail` gave: (images, THUMBNAIL_BYTES)."""
        pixels = rows[:, : SIDE * SIDE].reshape(-1, SIDE, SIDE)
        return cls(pixels, sizes=rows[:, -4:-2], tints=rows[:, -2:] - 128.0)

    def __len__(self) -> int:
        return len(self.pixels)

    def take(self, rows: np.ndarray | slice) -> "Thumbnails":
        """These images."""
        return Thumbnails(self.pixels[rows], self.sizes[rows], self.tints[rows])

    def oriented(self, orientations: np.ndarray) -> "Thumbnails":
        """Each image in an orientation of its own."""
        pixels = np.array(list(map(oriented, self.pixels, orientations)))
        sizes = np.where(orientations[:, None] & QUARTER_TURNS, self.sizes[:, ::-1], self.sizes)
        return Thumbnails(pixels, sizes, self.tints)


def oriented(pictures: np.ndarray, orientation: int) -> np.ndarray:
    """A view of (…, side, side) in one of the eight orientations. Orientation 0 changes nothing."""
    if orientation & 1:
        pictures = pictures[..., ::-1]
    if orientation & 2:
        pictures = pictures[..., ::-1, :]
    return pictures.swapaxes(-1, -2) if orientation & QUARTER_TURNS else pictures


@cache
def gaussian_rows(side: int, sigma: float) -> np.ndarray:
    """The matrix, (side, SIDE), that blurs a line of a thumbnail by `sigma` pixels and resamples it to `side`."""
    centres = (np.arange(side) + 0.5) * SIDE / side - 0.5
    weights = np.exp(-0.5 * ((np.arange(SIDE) - centres[:, None]) / sigma) ** 2)
    weights[weights < 1e-6] = 0  # subnormal numbers are slow
    return (weights / weights.sum(1, keepdims=True)).astype(np.float32)


def blurred(pictures: np.ndarray, sigma: float, side: int = SIDE) -> np.ndarray:
    """Pictures, (n, SIDE, SIDE), blurred and resampled to (n, side, side)."""
    rows = gaussian_rows(side, sigma)
    return rows @ pictures.astype(np.float32, copy=False) @ rows.T


@cache
def pixel_grid(side: int) -> np.ndarray:
    """Each pixel's x, y and 1, with the picture's edges at ±1: (3, side²)."""
    places = (np.arange(side) + 0.5) * 2 / side - 1
    y, x = np.meshgrid(places, places, indexing="ij")
    return np.stack([x.ravel(), y.ravel(), np.ones(side * side)]).astype(np.float32)


def unit_rows(values: np.ndarray, least: float = 1e-3) -> np.ndarray:
    """Vectors, (…, n), scaled to unit length. Those shorter than `least` stay shorter."""
    lengths = np.sqrt(np.einsum("...i,...i->...", values, values))
    return values / np.maximum(lengths, least)[..., None]


def sampled(pictures: np.ndarray, places: np.ndarray) -> np.ndarray:
    """Square pictures, (n, side, side), read bilinearly at places, (n, 2, m), in pixels across and down: (n, m)."""
    count, side, _ = pictures.shape
    places = np.clip(places, 0, side - 1.001)
    corners = np.floor(places)
    across, down = (places - corners).swapaxes(0, 1)
    starts = (corners[:, 1] * side + corners[:, 0]).astype(np.intp) + side * side * np.arange(count)[:, None]
    pixels = pictures.ravel()
    top, right, bottom, far = (pixels[shift:].take(starts) for shift in (0, 1, side, side + 1))
    top += across * (right - top)
    bottom += across * (far - bottom)
    return top + down * (bottom - top)
