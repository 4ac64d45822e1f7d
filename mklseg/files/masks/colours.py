"""Colours as single numbers, 0xRRGGBB, and the colours that stand for class numbers."""

import numpy as np
from numpy.typing import ArrayLike

BLACK = 0x000000
WHITE = 0xFFFFFF
GREY_STEP = 0x010101  # times a level, this is that level's grey

_SHIFTS = np.array([16, 8, 0], np.int32)
# PASCAL VOC's colour map deals a number's bits out to red, green and blue in turn, from their highest bits down.
_COLOUR_BITS = [int(_SHIFTS[bit % 3]) + 7 - bit // 3 for bit in range(24)]


def packed(levels: ArrayLike) -> np.ndarray:
    """Red, green and blue, (..., 3), as one number each, (...)."""
    red, green, blue = np.moveaxis(np.asarray(levels), -1, 0)
    return red.astype(np.int32) << 16 | green.astype(np.int32) << 8 | blue.astype(np.int32)


def unpacked(colours: ArrayLike) -> np.ndarray:
    """The reverse of `packed`, in bytes."""
    return (np.asarray(colours, np.int32)[..., None] >> _SHIFTS & 255).astype(np.uint8)


def colour_name(colour: int) -> str:
    """A colour as web pages write it."""
    return f"#{colour:06x}"


def grey_level(colour: int) -> int | None:
    """The level of a grey, or None for any other colour."""
    return None if colour % GREY_STEP else colour // GREY_STEP


def index_colour(number: int) -> int:
    """The colour of a class number in PASCAL VOC's colour map, in which neighbouring numbers differ most."""
    return sum((number >> bit & 1) << place for bit, place in enumerate(_COLOUR_BITS))


def colour_index(colour: int) -> int:
    """The reverse of `index_colour`."""
    return sum((colour >> place & 1) << bit for bit, place in enumerate(_COLOUR_BITS))
