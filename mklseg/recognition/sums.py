"""The box of largest plain sum: branch on rows, and bound by the best run of columns (An et al. 2009).

A state is a set of spans of rows: the least and the most top, and the same for the bottom.
"""

import heapq

import numpy as np

from mklseg.support.compiled import subroutine, vectorised

_State = tuple[int, int, int, int]
_HUGE = 1e300  # stands for ∞, which vectorised loops must not meet


@subroutine
def _integrate(plane: np.ndarray, positive: np.ndarray, negative: np.ndarray) -> None:
    """Fill both arrays, (height + 1, width), with running sums down each column, of the values of their sign."""
    height, width = plane.shape
    for x in range(width):
        positive[0, x] = 0
        negative[0, x] = 0
    for y in range(height):
        for x in range(width):
            positive[y + 1, x] = positive[y, x] + max(plane[y, x], 0.0)
            negative[y + 1, x] = negative[y, x] + min(plane[y, x], 0.0)


@subroutine
def _halves(state: _State) -> tuple[_State, _State]:
    """Split the wider of a state's intervals."""
    least_top, most_top, least_bottom, most_bottom = state
    if most_top - least_top >= most_bottom - least_bottom:
        middle = (least_top + most_top) // 2
        return (least_top, middle, least_bottom, most_bottom), (middle + 1, most_top, least_bottom, most_bottom)
    middle = (least_bottom + most_bottom) // 2
    return (least_top, most_top, least_bottom, middle), (least_top, most_top, middle + 1, most_bottom)


@subroutine
def _bound_columns(positive: np.ndarray, negative: np.ndarray, state: _State, columns: np.ndarray) -> None:
    """Give each column all the gains that the state's spans may have, and only the losses that they must."""
    least_top, most_top, least_bottom, most_bottom = state
    inner_bottom = max(least_bottom, most_top)
    for x in range(len(columns)):
        gains = positive[most_bottom, x] - positive[least_top, x]
        losses = negative[inner_bottom, x] - negative[most_top, x]
        columns[x] = gains + losses


@subroutine
def _best_run_sums(first: np.ndarray, second: np.ndarray) -> tuple[float, float]:
    """The largest sum of a run in each array: a prefix sum, less the least earlier one.

    Each step waits for the one before, so two arrays together take little longer than one.
    """
    first_best = second_best = -_HUGE
    first_prefix = second_prefix = 0.0
    first_least = second_least = 0.0
    for x in range(len(first)):
        first_prefix += first[x]
        first_best = max(first_best, first_prefix - first_least)
        first_least = min(first_least, first_prefix)
        second_prefix += second[x]
        second_best = max(second_best, second_prefix - second_least)
        second_least = min(second_least, second_prefix)
    return first_best, second_best


@subroutine
def _best_run(values: np.ndarray) -> tuple[float, int, int]:
    """The largest sum of a run, and where the first such run starts and stops."""
    best = (-_HUGE, 0, 0)
    total = 0.0
    start = 0
    for x in range(len(values)):
        total += values[x]
        if total > best[0]:
            best = (total, start, x + 1)
        if total < 0:
            total = 0.0
            start = x + 1
    return best


@vectorised
def _search(
    plane: np.ndarray, floor: float, positive: np.ndarray, negative: np.ndarray, first: np.ndarray, second: np.ndarray
) -> tuple[float, int, int, int, int]:
    """Best first, so the first single span to leave the queue is the answer. The last four are room to work in."""
    _integrate(plane, positive, negative)
    queue = [(-_HUGE, (0, len(plane) - 1, 1, len(plane)))]  # negated bounds, with their states
    while queue:
        _, state = heapq.heappop(queue)
        top, most_top, bottom, most_bottom = state
        if top == most_top and bottom == most_bottom:
            _bound_columns(positive, negative, state, first)
            value, left, right = _best_run(first)
            return value, left, top, right, bottom

        halves = _halves(state)
        _bound_columns(positive, negative, halves[0], first)
        _bound_columns(positive, negative, halves[1], second)
        bounds = _best_run_sums(first, second)
        for k in range(2):
            least_top, _, _, most_bottom = halves[k]
            if least_top < most_bottom and bounds[k] > floor:
                heapq.heappush(queue, (-bounds[k], halves[k]))
    return -_HUGE, 0, 0, 0, 0


def best_sum(plane: np.ndarray, floor: float) -> tuple[float, list[int]] | None:
    """The largest sum in a (height, width) plane, and its box; or None if no sum is above `floor`."""
    height, width = plane.shape
    floor = max(float(floor), -_HUGE)
    sums = [np.empty((height + 1, width)) for _ in range(2)]
    columns = [np.empty(width) for _ in range(2)]
    value, *box = _search(np.ascontiguousarray(plane, float), floor, *sums, *columns)
    return (value, box) if value > floor else None
