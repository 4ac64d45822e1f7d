"""Efficient subwindow search (Lampert, Blaschko, Hofmann 2008): branch and bound over sets of boxes.

A box is x0, y0, x1, y1 in cells, half-open. A state holds the least of each of the four, then the most.
"""

import heapq

import numpy as np

from mklseg.support.compiled import compiled, vectorised

PYRAMID, INTERSECTION, CHI2 = range(3)
_QUEUE = 200_000  # states that wait; beyond them the search goes depth first, in constant memory


@vectorised
def _pyramid(state: np.ndarray, sums: np.ndarray, grids: np.ndarray, edges: np.ndarray) -> float:
    """Each cell's positive weights in its largest extent, and its negative ones in its smallest."""
    total, plane = 0.0, np.uint32(0)
    for grid in grids:
        for side in range(4):  # the least and the most of each line between cells, across and down
            first = side % 2 + 4 * (side // 2)
            start, length = state[first], np.float64(state[first + 2] - state[first]) / grid
            for k in range(grid + 1):
                edges[side, k] = np.uint32(start + length * k + 0.500001)
        for row in range(grid):
            top, bottom, low, high = edges[1, row], edges[3, row + 1], edges[3, row], edges[1, row + 1]
            for column in range(grid):
                a, b = edges[0, column], edges[2, column + 1]
                total += (
                    sums[plane, bottom, b, 0]
                    - sums[plane, top, b, 0]
                    - sums[plane, bottom, a, 0]
                    + sums[plane, top, a, 0]
                )
                a, b = edges[2, column], edges[0, column + 1]
                if low < high and a < b:
                    total += (
                        sums[plane, high, b, 1]
                        - sums[plane, low, b, 1]
                        - sums[plane, high, a, 1]
                        + sums[plane, low, a, 1]
                    )
                plane += np.uint32(1)
    return total


@compiled
def _histogram(kind: int, state: np.ndarray, counts: np.ndarray, tables: np.ndarray) -> float:
    """Each bin of the normalised histogram lies between its smallest count over the largest total, and the reverse."""
    x0, y0, x1, y1, u0, v0, u1, v1 = state[0], state[1], state[6], state[7], state[4], state[5], state[2], state[3]
    if u0 >= u1 or v0 >= v1:
        u0 = u1 = v0 = v1 = 0
    large, small, total = (x1 - x0) * (y1 - y0), max((u1 - u0) * (v1 - v0), 1), 0.0
    for k in range(counts.shape[2]):
        low = (counts[v1, u1, k] - counts[v0, u1, k] - counts[v1, u0, k] + counts[v0, u0, k]) / large
        high = min((counts[y1, x1, k] - counts[y0, x1, k] - counts[y1, x0, k] + counts[y0, x0, k]) / small, 1.0)
        if kind == INTERSECTION:
            for row, value in ((1, high), (3, low)):  # positive coefficients at the most, negative ones at the least
                piece, last = 0, tables.shape[2] - 1 if value else 0
                while piece < last:
                    middle = (piece + last) // 2
                    piece, last = (middle + 1, last) if tables[k, 0, middle] < value else (piece, middle)
                total += tables[k, row, piece] + tables[k, row + 1, piece] * value
        else:
            query = tables[k, 0, 0]
            nearest = min(max(query, low), high)
            total -= (query - nearest) ** 2 / (query + nearest + 1e-30)
    return total


@compiled
def _least_overlap(state: np.ndarray, boxes: np.ndarray) -> float:
    """A bound from below on the IoU with the best-matching box."""
    best, large = 0.0, (state[6] - state[0]) * (state[7] - state[1])
    for k in range(len(boxes)):
        x0, y0, x1, y1 = boxes[k, 0], boxes[k, 1], boxes[k, 2], boxes[k, 3]
        least = max(min(state[2], x1) - max(state[4], x0), 0) * max(min(state[3], y1) - max(state[5], y0), 0)
        most = max(min(state[6], x1) - max(state[0], x0), 0) * max(min(state[7], y1) - max(state[1], y0), 0)
        best = max(best, least / (large + (x1 - x0) * (y1 - y0) - most))
    return best


@compiled
def bound(
    state: np.ndarray,
    kind: int,
    sums: np.ndarray,
    counts: np.ndarray,
    tables: np.ndarray,
    grids: np.ndarray,
    limits: np.ndarray,
    truths: np.ndarray,
    taken: np.ndarray,
    edges: np.ndarray,
) -> float:
    """At least the best score in a state, and exactly that of a single box; −∞ if the state allows no box."""
    wide, tall = state[6] - state[0], state[7] - state[1]
    narrow, short = max(state[2] - state[4], 1), max(state[3] - state[5], 1)
    if min(wide, tall) < 1 or wide * tall < limits[0] or narrow * short > limits[1]:
        return -np.inf
    if (
        wide < limits[2] * short
        or narrow > limits[3] * tall
        or (len(taken) and _least_overlap(state, taken) > limits[4])
    ):
        return -np.inf
    value = _pyramid(state, sums, grids, edges) if kind == PYRAMID else _histogram(kind, state, counts, tables)
    return value - _least_overlap(state, truths) if len(truths) else value


@compiled
def branch_and_bound(
    width: int,
    height: int,
    floor: float,
    kind: int,
    sums: np.ndarray,
    counts: np.ndarray,
    tables: np.ndarray,
    grids: np.ndarray,
    limits: np.ndarray,
    truths: np.ndarray,
    taken: np.ndarray,
) -> tuple[float, np.ndarray]:
    """The best score above `floor` and its box, or `floor` and an empty box."""
    box, edges, state = np.zeros(4, np.int64), np.empty((4, grids.max() + 1), np.uint32), np.empty(8, np.int64)
    queue, stack = (
        [
            (
                -np.inf,
                np.int64(1 << 32 | 1 << 48),
                np.int64((width - 1) | (height - 1) << 16 | width << 32 | height << 48),
            )
        ],
        [(0.0, np.int64(0), np.int64(0))],
    )
    stack.pop()
    while stack or (queue and -queue[0][0] > floor):
        value, lows, highs = stack.pop() if stack else heapq.heappop(queue)
        value = -value
        for k in range(4):
            state[k], state[k + 4] = lows >> 16 * k & 0xFFFF, highs >> 16 * k & 0xFFFF
        while value > floor:  # dive into the better half, and queue the other
            axis = 0
            for k in range(1, 4):
                axis = k if state[k + 4] - state[k] > state[axis + 4] - state[axis] else axis
            low, high = state[axis], state[axis + 4]
            if low == high:
                value = bound(state, kind, sums, counts, tables, grids, limits, truths, taken, edges)
                if value > floor:
                    floor, box[:] = value, state[:4]
                break
            state[axis + 4] = middle = (low + high) // 2
            lower = bound(state, kind, sums, counts, tables, grids, limits, truths, taken, edges)
            state[axis], state[axis + 4] = middle + 1, high
            upper = bound(state, kind, sums, counts, tables, grids, limits, truths, taken, edges)
            if min(lower, upper) > floor:
                state[axis], state[axis + 4] = (low, middle) if lower < upper else (middle + 1, high)
                lows = state[0] | state[1] << 16 | state[2] << 32 | state[3] << 48
                entry = (-min(lower, upper), lows, state[4] | state[5] << 16 | state[6] << 32 | state[7] << 48)
                if len(queue) < _QUEUE and not stack and (state[4] - state[0] > 7 or state[7] - state[3] > 7):
                    heapq.heappush(queue, entry)
                else:
                    stack.append(entry)
            state[axis], state[axis + 4] = (middle + 1, high) if lower < upper else (low, middle)
            value = max(lower, upper)
    return floor, box


@compiled
def best_sum(plane: np.ndarray, floor: float) -> tuple[float, np.ndarray]:
    """The box of largest plain sum: branch on rows, and bound by the best run of columns (An et al. 2009)."""
    positive, negative = np.zeros((len(plane) + 1, plane.shape[1])), np.zeros((len(plane) + 1, plane.shape[1]))
    for y in range(len(plane)):
        for x in range(plane.shape[1]):
            positive[y + 1, x], negative[y + 1, x] = (
                positive[y, x] + max(plane[y, x], 0),
                negative[y, x] + min(plane[y, x], 0),
            )
    box, queue = np.zeros(4, np.int64), [(-np.inf, 0, len(positive) - 2, 1, len(positive) - 1)]
    column = np.empty(plane.shape[1])
    while queue and -queue[0][0] > floor:
        _, a, b, c, d = heapq.heappop(queue)
        for half in range(2):
            if b - a >= d - c:
                top, high, low, bottom = (a, (a + b) // 2, c, d) if half else ((a + b) // 2 + 1, b, c, d)
            else:
                top, high, low, bottom = (a, b, c, (c + d) // 2) if half else (a, b, (c + d) // 2 + 1, d)
            if top >= bottom or top > high:
                continue
            best, run, least, inner = -np.inf, 0.0, 0.0, max(low, high)
            for x in range(len(column)):
                column[x] = positive[bottom, x] - positive[top, x] + negative[inner, x] - negative[high, x]
            for x in range(len(column)):  # a run is a prefix sum less the least earlier one, which needs no branch
                run += column[x]
                best, least = max(best, run - least), min(least, run)
            if best > floor and top == high and low == bottom:
                sums = np.cumsum(column)
                run, start = 0.0, 0
                for x in range(len(column)):
                    if sums[x] - run > floor:
                        floor, box[:] = sums[x] - run, (start, top, x + 1, bottom)
                    if sums[x] < run:
                        run, start = sums[x], x + 1
            elif best > floor:
                heapq.heappush(queue, (-best, top, high, low, bottom))
    return floor, box
