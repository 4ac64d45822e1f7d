"""Pictures of numbers, and whether those are the strengths of edges or the names of regions."""

from pathlib import Path

import numpy as np
from PIL import ImageOps

from mklseg.files.images.decoding import opened
from mklseg.files.masks.colours import packed

_WIDEST_LINE = 3  # pixels
_LEAST_SIDE = 16  # in a smaller picture, regions are as narrow as lines
_MANY_LEVELS = 32


def read_numbers(path: Path) -> np.ndarray:
    """A picture as one number a pixel, (height, width): its grey level, its palette index, or its packed colour."""
    with opened(path) as file:
        image = ImageOps.exif_transpose(file)
    if len(image.getbands()) == 1:
        return np.asarray(image).astype(np.float32 if image.mode == "F" else np.int32)
    colours = np.asarray(image.convert("RGB"))
    is_grey = (colours == colours[..., :1]).all()
    return colours[..., 0].astype(np.int32) if is_grey else packed(colours)


def _solid_share(values: np.ndarray, drawn: np.ndarray) -> float:
    """How many squares of one value, wider than a line, there are for each `drawn` pixel."""
    rows = len(values) - _WIDEST_LINE
    columns = values.shape[1] - _WIDEST_LINE
    solid = drawn[:rows, :columns].copy()
    for y, x in np.ndindex(_WIDEST_LINE + 1, _WIDEST_LINE + 1):
        solid &= values[y : y + rows, x : x + columns] == values[:rows, :columns]
    return np.count_nonzero(solid) / np.count_nonzero(drawn)


def _is_shaded(values: np.ndarray, level_count: int) -> bool:
    """Whether each value occurs in many separate places, as grey levels do and region numbers do not."""
    from skimage.measure import label

    return label(values, background=-1).max() > 10 * level_count


def shows_edges(values: np.ndarray) -> bool:
    """Whether a picture of whole numbers, (height, width), has lines on a plain ground, or soft shades of grey."""
    levels, areas = np.unique(values, return_counts=True)
    if len(levels) < 2 or min(values.shape) < _LEAST_SIDE:
        return False
    counts_up = levels[-1] <= len(levels) and levels[-1] not in range(200, 256)  # but 8-bit shades fill their range
    in_colour = levels[-1] >= 2**16
    if len(levels) > 2 and (counts_up or in_colour):
        return False
    ground = int(areas.argmax())
    has_ground = ground in (0, len(levels) - 1) and 2 * areas[ground] >= values.size
    if has_ground and _solid_share(values, values != levels[ground]) < 0.05:
        return True
    return len(levels) > _MANY_LEVELS and _is_shaded(values, len(levels))


def edge_strengths(values: np.ndarray) -> np.ndarray:
    """Grey levels, (height, width), as strengths from 0 to 1. Lines may be light on dark, or dark on light."""
    if len(np.unique(values)) <= 2:
        strengths = (values > values.min()).astype(float)
    else:
        strengths = values / (255 if values.max() <= 255 else 65535)
    return 1 - strengths if np.median(strengths) > 0.5 else strengths
