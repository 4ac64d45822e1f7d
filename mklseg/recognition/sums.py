"""The box of largest plain sum: branch on rows, and bound by the best run of columns (An et al. 2009)."""

import heapq

import numpy as np

from mklseg.support.compiled import compiled


@compiled
def _signed_sums(plane: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Running sums down each column, of the positive and of the negative values: both (height + 1, width)."""
    height, width = plane.shape
    positive = np.zeros((height + 1, width))
    negative = np.zeros((height + 1, width))
    for y in range(height):
        for x in range(width):
            positive[y + 1, x] = positive[y, x] + max(plane[y, x], 0)
            negative[y + 1, x] = negative[y, x] + min(plane[y, x], 0)
    return positive, negative


@compiled
def _best_run_sum(values: np.ndarray) -> float:
    """The largest sum of a run. It is a prefix sum less the least earlier one, which needs no branch."""
    best = -np.inf
    prefix = 0.0
    least_prefix = 0.0
    for x in range(len(values)):
        prefix += values[x]
        best = max(best, prefix - least_prefix)
        least_prefix = min(least_prefix, prefix)
    return best


@compiled
def _best_run(values: np.ndarray) -> tuple[int, int]:
    """Where the first run of largest sum starts and stops."""
    best = -np.inf
    run = (0, 0)
    prefix = 0.0
    least_prefix = 0.0
    start = 0
    for x in range(len(values)):
        prefix += values[x]
        if prefix - least_prefix > best:
            best = prefix - least_prefix
            run = (start, x + 1)
        if prefix < least_prefix:
            least_prefix = prefix
            start = x + 1
    return run


@compiled
def _halves(state: tuple[int, int, int, int]) -> tuple[tuple[int, int, int, int], tuple[int, int, int, int]]:
    """Split the wider of a state's intervals. A state is the least and the most top, and the same for the bottom."""
    least_top, most_top, least_bottom, most_bottom = state
    if most_top - least_top >= most_bottom - least_bottom:
        middle = (least_top + most_top) // 2
        return (middle + 1, most_top, least_bottom, most_bottom), (least_top, middle, least_bottom, most_bottom)
    middle = (least_bottom + most_bottom) // 2
    return (least_top, most_top, middle + 1, most_bottom), (least_top, most_top, least_bottom, middle)


@compiled
def best_sum(plane: np.ndarray, floor: float) -> tuple[float, np.ndarray]:
    """The largest sum above `floor` in a (height, width) plane and its box, (4,), or `floor` and an empty box."""
    height, width = plane.shape
    positive, negative = _signed_sums(plane)
    box = np.zeros(4, np.int64)
    columns = np.empty(width)
    queue = [(-np.inf, (0, height - 1, 1, height))]  # negated bounds, with their states

    while queue and -queue[0][0] > floor:
        _, state = heapq.heappop(queue)
        for half in _halves(state):
            least_top, most_top, least_bottom, most_bottom = half
            if least_top >= most_bottom or least_top > most_top:
                continue
            inner_bottom = max(least_bottom, most_top)
            for x in range(width):
                gains = positive[most_bottom, x] - positive[least_top, x]
                columns[x] = gains + negative[inner_bottom, x] - negative[most_top, x]
            value = _best_run_sum(columns)
            if value <= floor:
                continue
            if least_top == most_top and least_bottom == most_bottom:
                left, right = _best_run(columns)
                box[:] = (left, least_top, right, most_bottom)
                floor = value
            else:
                heapq.heappush(queue, (-value, half))
    return floor, box
