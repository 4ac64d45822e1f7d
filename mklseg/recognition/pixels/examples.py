"""What a pixel labeller learns from."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from PIL import Image


@dataclass(frozen=True)
class Example:
    """An image with a mask, or only with the `classes` that it shows.

    `load(side)` gives the RGB image, which may be shrunk to no less than `side` pixels a side; None keeps its `size`.
    `mask()` gives each pixel's class, (height, width), with −1 for none. Images of one `group` are held out together.
    """

    load: Callable[[int | None], Image.Image]
    size: tuple[int, int]
    group: int
    mask: Callable[[], np.ndarray] | None = None
    classes: Sequence[int] = ()
