"""Non-maximum suppression for the many boxes of a large image."""

import numpy as np

from mklseg.support.compiled import compiled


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


@compiled
def _keep_in_turn(boxes: np.ndarray, order: np.ndarray, limit: float, most: int, inside: float) -> int:
    """Move the rows that stay to the front of `order`, and count them."""
    count = 0
    for place in range(len(order)):
        if count >= most:
            break
        row = order[place]
        area = (boxes[row, 2] - boxes[row, 0]) * (boxes[row, 3] - boxes[row, 1])
        for earlier in range(count):
            kept = order[earlier]
            kept_area = (boxes[kept, 2] - boxes[kept, 0]) * (boxes[kept, 3] - boxes[kept, 1])
            width = min(boxes[kept, 2], boxes[row, 2]) - max(boxes[kept, 0], boxes[row, 0])
            height = min(boxes[kept, 3], boxes[row, 3]) - max(boxes[kept, 1], boxes[row, 1])
            shared = max(width, 0.0) * max(height, 0.0)
            is_apart = shared <= limit * (kept_area + area - shared)
            if not (is_apart and shared <= inside * min(area, kept_area)):
                break
        else:
            order[count] = row
            count += 1
    return count


def non_maximum_suppression(
    boxes: np.ndarray, scores: np.ndarray, limit: float, most: int, inside: float = 1.0
) -> np.ndarray:
    """The rows of at most `most` boxes, best first.

    A box goes if its IoU with a better one exceeds `limit`, or if they share more than `inside` of the smaller.
    """
    order = np.argsort(-scores, kind="stable")
    count = _keep_in_turn(np.array(boxes, float, order="C"), order, float(limit), int(most), float(inside))
    return order[:count]
