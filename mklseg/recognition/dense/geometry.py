"""Moving, clipping and jittering boxes."""

import numpy as np

from mklseg.support.boxes import areas, centres, sizes

LEAST_SIDE = 3  # of a box, in a tile's pixels


def around(places: np.ndarray, extents: np.ndarray) -> np.ndarray:
    """The boxes with these centres, and these widths and heights: (count, 2) each, to (count, 4)."""
    return np.hstack([places - extents / 2, places + extents / 2])


def with_aspect(boxes: np.ndarray, aspect: float) -> np.ndarray:
    """Boxes of the same centres and areas, and this width over height."""
    return around(centres(boxes), np.sqrt(areas(boxes)[:, None] * (aspect, 1 / aspect)))


def clipped(boxes: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """The boxes within an image of this width and height, none of them empty."""
    least = np.minimum(LEAST_SIDE, size)
    starts = np.clip(boxes[:, :2], 0, size - least)
    return np.hstack([starts, np.clip(boxes[:, 2:], starts + least, size)])


def shifts_to(boxes: np.ndarray, goals: np.ndarray) -> np.ndarray:
    """What takes each box to its goal, (count, 4): its centre's move in half sizes, and its sizes' log ratios."""
    return np.hstack([2 * (centres(goals) - centres(boxes)) / sizes(boxes), np.log(sizes(goals) / sizes(boxes))])


def shifted(boxes: np.ndarray, shifts: np.ndarray) -> np.ndarray:
    """The inverse of `shifts_to`."""
    return around(centres(boxes) + shifts[:, :2] * sizes(boxes) / 2, sizes(boxes) * np.exp(shifts[:, 2:]))


def jittered(boxes: np.ndarray, spreads: tuple[float, ...], rng: np.random.Generator) -> np.ndarray:
    """Each box, off by about one of these shares of its size."""
    noise = rng.normal(size=boxes.shape) * (1.4, 1.4, 1, 1)
    noise[:, 2:] += 0.6 * rng.normal(size=(len(boxes), 1))
    return shifted(boxes, noise * rng.choice(spreads, (len(boxes), 1)))
