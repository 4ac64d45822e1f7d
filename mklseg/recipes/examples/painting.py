"""A canvas on which the example sets are drawn. Places are complex numbers, x + iy, in pixels."""

from collections.abc import Iterable, Mapping

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image, ImageDraw, ImageFilter

from mklseg.files.text import format_table

_MASK_COLOURS = ((0, 0, 0), (0, 160, 255), (255, 120, 0))


class Canvas:
    """An RGB picture in the making. A shape is an array that says how much of each pixel it covers, from 0 to 1."""

    def __init__(self, width: int, height: int, rng: np.random.Generator) -> None:
        self.size = (width, height)
        self.rng = rng
        self.places = np.arange(width) + 1j * np.arange(height)[:, None]
        self.pixels = np.zeros((height, width, 3))

    def anywhere(self, margin: float = 0) -> complex:
        """A random place, at least `margin` from the edges."""
        return complex(*self.rng.uniform(margin, np.subtract(self.size, margin)))

    def direction(self) -> complex:
        """A random step of length 1."""
        return complex(np.exp(2j * np.pi * self.rng.random()))

    def noise(self, grain: float) -> np.ndarray:
        """Smooth noise with a deviation near 1, whose blobs are about `grain` pixels wide."""
        width, height = self.size
        coarse = self.rng.normal(size=(int(height / grain) + 2, int(width / grain) + 2))
        return np.asarray(Image.fromarray(coarse.astype(np.float32)).resize(self.size, Image.Resampling.BICUBIC))

    def disc(self, centre: complex, radius: float | np.ndarray) -> np.ndarray:
        """The shape of a disc; a radius that varies from pixel to pixel makes it ragged."""
        return np.clip(radius + 0.5 - abs(self.places - centre), 0, 1)

    def line(self, points: Iterable[complex], width: int) -> np.ndarray:
        """The shape of a line through `points`."""
        sheet = Image.new("F", self.size)
        ImageDraw.Draw(sheet).line([(point.real, point.imag) for point in points], 1, width, joint="curve")
        return np.asarray(sheet)

    def polygon(self, corners: Iterable[complex]) -> np.ndarray:
        """The shape inside `corners`."""
        sheet = Image.new("F", self.size)
        ImageDraw.Draw(sheet).polygon([(corner.real, corner.imag) for corner in corners], 1)
        return np.asarray(sheet)

    def wander(self, start: complex, step: complex, steps: int, wobble: float) -> np.ndarray:
        """The points of a walk whose every step strays from `step` by about `wobble` radians."""
        turns = np.exp(1j * self.rng.normal(0, wobble, steps))
        return start + np.cumsum(step * turns)

    def paint(self, colour: ArrayLike, shape: float | np.ndarray = 1.0) -> None:
        """Cover a shape, or everything, with a colour."""
        self.pixels += np.asarray(shape)[..., None] * (np.asarray(colour) - self.pixels)

    def shade(self, change: np.ndarray) -> None:
        """Brighten or darken each pixel by a share of its value."""
        self.pixels *= 1 + change[..., None]

    def photograph(self, blur: float, grain: float) -> Image.Image:
        """The picture as a camera would give it: blurred, and with noise of deviation `grain`."""
        sharp = Image.fromarray(_as_bytes(self.pixels))
        blurred = np.asarray(sharp.filter(ImageFilter.GaussianBlur(blur)))
        return Image.fromarray(_as_bytes(blurred + self.rng.normal(0, grain, blurred.shape)))


def _as_bytes(values: np.ndarray) -> np.ndarray:
    return values.clip(0, 255).astype(np.uint8)


def as_mask(classes: np.ndarray) -> Image.Image:
    """Class numbers from 0 to 2 as a palette picture, whose colours can be told apart in any viewer."""
    mask = Image.fromarray(classes.astype(np.uint8))
    mask.putpalette([level for colour in _MASK_COLOURS for level in colour])
    return mask


def class_list(names: Mapping[int, str]) -> str:
    """The table that names the numbers of `as_mask`, with their colours."""
    rows = [(name, number, *_MASK_COLOURS[number]) for number, name in names.items()]
    return format_table(["label", "index", "r", "g", "b"], rows)
