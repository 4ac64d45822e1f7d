"""Non-maximum suppression for the many boxes of a large image."""

import numpy as np

from mklseg.support.compiled import compiled


@compiled
def _follow(
    boxes: np.ndarray, order: np.ndarray, by_left: np.ndarray, reach: np.ndarray, limit: float, leaders: np.ndarray
) -> None:
    """Fill in the `leaders`, which start as −1. A box is compared with the part of `by_left` within its `reach`."""
    for best in order:
        if leaders[best] >= 0:
            continue
        leaders[best] = best
        area = (boxes[best, 2] - boxes[best, 0]) * (boxes[best, 3] - boxes[best, 1])
        for place in range(reach[0, best], reach[1, best]):
            other = by_left[place]
            width = min(boxes[best, 2], boxes[other, 2]) - max(boxes[best, 0], boxes[other, 0])
            height = min(boxes[best, 3], boxes[other, 3]) - max(boxes[best, 1], boxes[other, 1])
            if leaders[other] < 0 and width > 0 and height > 0:
                shared = width * height
                other_area = (boxes[other, 2] - boxes[other, 0]) * (boxes[other, 3] - boxes[other, 1])
                if shared > limit * (area + other_area - shared):
                    leaders[other] = best


def leaders(boxes: np.ndarray, scores: np.ndarray, limit: float) -> np.ndarray:
    """Non-maximum suppression at an IoU of `limit`: the row that suppresses each box, or its own, (count,).

    It compares only boxes that are near in x, so that a large image's many boxes do not cost their number squared.
    """
    order = np.argsort(-scores, kind="stable")
    boxes = np.array(boxes, float, order="C")
    lefts, _, rights, _ = boxes.T
    by_left = lefts.argsort()
    furthest = rights - (rights - lefts) / limit  # a box that starts further left is too wide for this IoU
    reach = lefts[by_left].searchsorted([furthest, rights])
    found = np.full(len(boxes), -1)
    _follow(boxes, order, by_left, reach, float(limit), found)
    return found


def survivors(boxes: np.ndarray, scores: np.ndarray, limit: float) -> np.ndarray:
    """The rows that `leaders` keeps, best first."""
    rows = np.unique(leaders(boxes, scores, limit))
    return rows[np.argsort(-scores[rows], kind="stable")]


@compiled
def _keep_in_turn(
    boxes: np.ndarray, groups: np.ndarray, order: np.ndarray, limit: float, most: int, inside: float
) -> int:
    """Move the rows that stay to the front of `order`, which keeps each group together, and count them."""
    count = 0
    first = 0  # of the rows that stay in the current group
    for place in range(len(order)):
        row = order[place]
        if first < count and groups[order[first]] != groups[row]:
            first = count
        if count - first >= most:
            continue
        area = (boxes[row, 2] - boxes[row, 0]) * (boxes[row, 3] - boxes[row, 1])
        for earlier in range(first, count):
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
    boxes: np.ndarray,
    scores: np.ndarray,
    limit: float,
    most: int,
    inside: float = 1.0,
    groups: np.ndarray | None = None,
) -> np.ndarray:
    """The rows of at most `most` boxes, best first.

    A box goes if its IoU with a better one exceeds `limit`, or if they share more than `inside` of the smaller.
    With `groups`, (count,) numbers, each group is thinned alone, and their rows follow in turn.
    """
    groups = np.zeros(len(scores), int) if groups is None else np.array(groups, int)
    order = np.lexsort([-scores, groups])
    count = _keep_in_turn(np.array(boxes, float, order="C"), groups, order, float(limit), int(most), float(inside))
    return order[:count]
