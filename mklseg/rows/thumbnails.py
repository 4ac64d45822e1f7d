"""The small grey pictures inside fingerprints, and the filters that the search for copies applies to them."""

from dataclasses import dataclass
from functools import cache

import numpy as np

SIDE = 48
ORIENTATIONS = 8  # quarter turns, each with or without mirroring
QUARTER_TURNS = 4  # the orientations from this one on swap the axes


@dataclass(frozen=True)
class Thumbnails:
    """Images squeezed to `pixels`, (images, SIDE, SIDE), and their widths and heights up to 255, (images, 2).

    `tints`, (images, 2), are their main colours as Cb and Cr, in which grey is 0.
    """

    pixels: np.ndarray
    sizes: np.ndarray
    tints: np.ndarray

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
