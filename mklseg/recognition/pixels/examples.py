"""What a pixel labeller learns from, and what its training gives."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from PIL import Image

from mklseg.features.extractor import Extractor
from mklseg.features.networks.backbone import Backbone
from mklseg.grouping.contours import Weights


@dataclass(frozen=True)
class Example:
    """An image with a mask, or only with the `classes` that it shows.

    `load(side)` gives the RGB image, which may be shrunk to no less than `side` pixels a side; None keeps its `size`.
    `mask()` gives each pixel's class, (height, width), with −1 for none, and `instances()` its object, from 1.
    Images of one `group` are held out together.
    """

    load: Callable[[int | None], Image.Image]
    size: tuple[int, int]
    group: int
    mask: Callable[[], np.ndarray] | None = None
    classes: Sequence[int] = ()
    instances: Callable[[], np.ndarray] | None = None


@dataclass(frozen=True)
class Tools:
    """The contour network, the regions' channels, and a pretrained network if one is asked for."""

    contours: Weights
    extractor: Extractor
    backbone: Backbone | None = None


@dataclass(frozen=True)
class Trained:
    """A model, the kernel `weights` of its channels, and in words the `choices` that training made.

    `tables` has a table as by `metrics.pixels.confusion` for each group that was held out. `in_parts` says that some
    images were held out in parts, which flatters them.
    """

    model: Any
    tables: dict[int, np.ndarray]
    weights: dict[str, float]
    choices: dict[str, str]
    in_parts: bool = False
