"""Which images to label next: those that best stand for the uncertain ones, and that are unlike each other.

This is facility location with the more doubtful images counting for more, solved by Minoux's (1978) lazy greedy rule.
"""

import heapq

import numpy as np

from mklseg.learning.gallery import squared_distances

_POOL = 3000  # the most doubtful images, which are compared with each other


def doubts(scores: np.ndarray, multilabel: bool) -> np.ndarray:
    """How near each row of `scores`, (rows, classes), is to another answer; more is nearer."""
    if multilabel:
        return -np.abs(scores).min(1)
    ranked = np.sort(scores, 1)
    return ranked[:, -2] - ranked[:, -1]


def label_next(points: np.ndarray, labelled: np.ndarray, doubt: np.ndarray, count: int) -> np.ndarray:
    """The places of up to `count` of the `points`, (rows, width), the most useful first.

    `labelled` are the training images' points, and `doubt`, (rows,), ranks the rows.
    """
    pool = np.argsort(-doubt, kind="stable")[: max(_POOL, count)]
    judges = points[pool[:_POOL]]
    weights = np.linspace(1, 0, len(judges), endpoint=False)
    similarities = np.exp(-squared_distances(points[pool], judges))
    covered = np.exp(-squared_distances(judges, labelled).min(1))

    def gain(candidate: int) -> float:
        return float(np.maximum(similarities[candidate] - covered, 0) @ weights)

    # Gains only fall as more is covered, so a candidate that still leads after its update is the best.
    queue = sorted((-gain(candidate), candidate) for candidate in range(len(pool)))
    chosen: list[int] = []
    while queue and len(chosen) < count:
        _, candidate = heapq.heappop(queue)
        updated = (-gain(candidate), candidate)
        if queue and updated > queue[0]:
            heapq.heappush(queue, updated)
            continue
        chosen.append(candidate)
        covered = np.maximum(covered, similarities[candidate])
    return pool[chosen]
