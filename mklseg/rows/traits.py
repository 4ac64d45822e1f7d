"""A few numbers about a whole picture, which tell apart those that have too little detail to tell by."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from mklseg.rows.thumbnails import SIDE, Thumbnails, gaussian_rows


@dataclass(frozen=True)
class Traits:
    """Each array has a row an image. `brightness` and `contrast` are the mean and the deviation of its grey levels.

    `tints` are as in `Thumbnails`. A `plain` picture is a few edges, or is `striped`; a `two_toned` one is an even
    shape on an even ground.
    """

    brightness: np.ndarray
    contrast: np.ndarray
    tints: np.ndarray
    plain: np.ndarray
    striped: np.ndarray
    two_toned: np.ndarray


@cache
def _slope_rows() -> np.ndarray:
    """The matrix, (SIDE, SIDE), that gives the slope of a lightly blurred line."""
    return np.gradient(gaussian_rows(SIDE, 0.7), axis=0)


def _edges(pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Whether each picture has few edges, and whether they all run one way."""
    smooth = gaussian_rows(SIDE, 0.7)
    down = (_slope_rows() @ pixels @ smooth.T).reshape(len(pixels), -1)
    across = (smooth @ pixels @ _slope_rows().T).reshape(len(pixels), -1)
    squares = down**2 + across**2
    energy = squares.sum(1) + 1e-3
    coverage = np.sqrt(squares).sum(1) ** 2 / (energy * SIDE * SIDE)
    direction = np.hypot(2 * (across**2).sum(1) - energy, 2 * (across * down).sum(1)) / energy
    return coverage < 0.2, direction > 0.97


def _is_two_toned(standard: np.ndarray) -> np.ndarray:
    """Kurtosis exceeds squared skewness by 1 for two levels, by 1.5 for a sine, and by 3 for a normal distribution."""
    squares = standard**2
    kurtosis = (squares**2).sum(1) / (SIDE * SIDE)
    skewness = (squares * standard).sum(1) / (SIDE * SIDE)
    return kurtosis - skewness**2 < 1.35


def traits_of(thumbnails: Thumbnails) -> Traits:
    """Measure the thumbnails."""
    pixels = thumbnails.pixels.astype(np.float32)
    levels = pixels.reshape(len(pixels), -1)
    brightness = levels.sum(1) / (SIDE * SIDE)
    centred = levels - brightness[:, None]
    contrast = np.sqrt((centred**2).sum(1) / (SIDE * SIDE))
    few_edges, striped = _edges(pixels)
    two_toned = _is_two_toned(centred / (contrast[:, None] + 1e-6))
    return Traits(brightness, contrast, thumbnails.tints, few_edges | striped, striped, two_toned)


def log_ratio(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """How far grey levels are from equal, as a logarithm."""
    return np.abs(np.log1p(first) - np.log1p(second))


def _tint_difference(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The distance between tints, (pairs, 2), as a share of the stronger one: up to 2. Faint tints count as equal."""
    stronger = np.linalg.norm([first, second], axis=2).max(0)
    return np.linalg.norm(first - second, axis=1) / np.maximum(stronger, 20)


def are_simple(first: Traits, second: Traits) -> np.ndarray:
    """Whether both of each pair are plain, or both two-toned."""
    return (first.plain & second.plain) | (first.two_toned & second.two_toned)


def tell_apart(first: Traits, second: Traits, turned: np.ndarray) -> np.ndarray:
    """Whether each pair is distinct however well its details agree, given which pairs were `turned` by a quarter."""
    tint = _tint_difference(first.tints, second.tints)
    another_hue = tint > 1.1  # a grey copy differs by 1
    # A plain picture has little to tell it from others but its colours, and stripes little but their direction.
    relit = (log_ratio(first.brightness, second.brightness) > 0.4) | (log_ratio(first.contrast, second.contrast) > 0.4)
    recoloured = are_simple(first, second) & (relit | (tint > 0.3))
    return another_hue | recoloured | (first.striped & second.striped & turned)
