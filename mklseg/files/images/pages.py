"""What every decoder gives: the layout of an image's pages, and each page's pixels on demand."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from PIL import Image


@dataclass(frozen=True)
class Page:
    """A page's width and height as displayed, and its samples a pixel.

    It is `deep` unless its samples are bytes. With `colour`, the first three are red, green and blue. With `alpha`,
    the last is marked as opacity; writers mark a fourth band so by default, even if it is infrared.
    """

    size: tuple[int, int]
    samples: int
    deep: bool = False
    colour: bool = False
    alpha: bool = False

    def bands(self, alpha_is_band: bool) -> int:
        """How many samples hold data."""
        return self.samples - 1 if self.alpha and not alpha_is_band else self.samples


@dataclass(frozen=True)
class Raster:
    """A page's `values`, (height, width, samples), upright. `no_data` is the value that the file says marks gaps.

    If `premultiplied`, the bands have been multiplied by the opacity.
    """

    values: np.ndarray
    no_data: float | None = None
    premultiplied: bool = False


@dataclass(frozen=True)
class Decoder:
    """An open image. `read` decodes a page, counted from 0; it gives an upright Pillow image if that loses nothing.

    If `whole`, the header shows that the file is not cut short.
    """

    pages: Sequence[Page]
    read: Callable[[int], Image.Image | Raster]
    whole: bool = False


def usual_page(size: tuple[int, int], samples: int, deep: bool) -> Page:
    """A page whose samples mean what they usually do: grey, grey and alpha, RGB, RGBA, or else plain bands."""
    return Page(size, samples, deep, colour=samples in (3, 4), alpha=samples in (2, 4))


def displayed_size(size: tuple[int, int], orientation: object) -> tuple[int, int]:
    """The width and height once an EXIF or TIFF orientation has been applied."""
    return size[::-1] if orientation in (5, 6, 7, 8) else size


def upright(values: np.ndarray, orientation: object) -> np.ndarray:
    """A view of (height, width, samples) with an EXIF or TIFF orientation applied."""
    if orientation in (2, 3, 7, 8):
        values = values[:, ::-1]
    if orientation in (3, 4, 6, 7):
        values = values[::-1]
    if orientation in (5, 6, 7, 8):
        values = values.swapaxes(0, 1)
    return values
