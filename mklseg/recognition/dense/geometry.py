"""Moving, jittering and suppressing boxes."""

import numpy as np

from mklseg.support.boxes import areas, centres, sizes
from mklseg.support.compiled import compiled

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


@compiled
def _leaders(boxes: np.ndarray, order: np.ndarray, by_left: np.ndarray, limit: float) -> np.ndarray:
    leaders = np.full(len(boxes), -1)
    lefts = boxes[:, 0][by_left]
    for best in order:
        if leaders[best] >= 0:
            continue
        leaders[best] = best
        x0, y0, x1, y1 = boxes[best]
        # A box that starts further left is too wide for this IoU.
        for place in range(np.searchsorted(lefts, x1 - (x1 - x0) / limit), np.searchsorted(lefts, x1)):
            other = by_left[place]
            left, top, right, bottom = boxes[other]
            shared = max(min(x1, right) - max(x0, left), 0) * max(min(y1, bottom) - max(y0, top), 0)
            union = (x1 - x0) * (y1 - y0) + (right - left) * (bottom - top) - shared
            if leaders[other] < 0 and shared > limit * union:
                leaders[other] = best
    return leaders


def leaders(boxes: np.ndarray, scores: np.ndarray, limit: float) -> np.ndarray:
    """Non-maximum suppression at an IoU of `limit`: the row that suppresses each box, or its own, (count,).

    It compares only boxes that are near in x, so that a large image's many boxes do not cost their number squared.
    """
    order = np.argsort(-scores, kind="stable")
    return _leaders(np.ascontiguousarray(boxes, float), order, np.argsort(boxes[:, 0]), limit)


def survivors(boxes: np.ndarray, scores: np.ndarray, limit: float) -> np.ndarray:
    """The rows that `leaders` keeps, best first."""
    rows = np.unique(leaders(boxes, scores, limit))
    return rows[np.argsort(-scores[rows], kind="stable")]
