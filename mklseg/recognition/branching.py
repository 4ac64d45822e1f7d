"""Efficient subwindow search (Lampert, Blaschko, Hofmann 2008): branch and bound over sets of boxes.

A box is x0, y0, x1, y1 in cells, half-open. A state is a set of boxes: the least of each of the four, then the most.
Its outer box is the union of its boxes, and its inner box, which may be empty, is their intersection.
"""

import heapq

import numpy as np

from mklseg.support.compiled import compiled, subroutine, vectorised

_LEAST_X0, _LEAST_Y0, _LEAST_X1, _LEAST_Y1, _MOST_X0, _MOST_Y0, _MOST_X1, _MOST_Y1 = range(8)  # places in a state
_LEAST_AREA, _MOST_AREA, _LEAST_ASPECT, _MOST_ASPECT, _MOST_IOU = range(5)  # places in the limits
_KNOTS, _POSITIVE, _NEGATIVE = (0, 1, 3)  # rows of an intersection SVM's table; slopes follow each row of intercepts
_QUEUE = 200_000  # states that wait; beyond them the search goes depth first, in constant memory
_SMALL = 7  # a state whose sides vary by no more cells than this is finished depth first, which spares the queue


@vectorised
def _pyramid_bound(state: np.ndarray, sums: np.ndarray, grids: np.ndarray, edges: np.ndarray) -> float:
    """Each cell's positive weights in its largest extent, and its negative ones in its smallest."""
    total = 0.0
    plane = np.uint32(0)  # unsigned, so that indexing need not check for negative places
    for grid in grids:
        # The rows of `edges` get each line between cells: its least x, its least y, its most x and its most y.
        for side in range(4):
            first = side % 2 + 4 * (side // 2)
            start = state[first]
            length = np.float64(state[first + 2] - start) / grid
            for line in range(grid + 1):
                edges[side, line] = np.uint32(start + length * line + 0.500001)
        for row in range(grid):
            top = edges[1, row]
            bottom = edges[3, row + 1]
            inner_top = edges[3, row]
            inner_bottom = edges[1, row + 1]
            for column in range(grid):
                left = edges[0, column]
                right = edges[2, column + 1]
                total += (
                    sums[plane, bottom, right, 0]
                    - sums[plane, top, right, 0]
                    - sums[plane, bottom, left, 0]
                    + sums[plane, top, left, 0]
                )
                inner_left = edges[2, column]
                inner_right = edges[0, column + 1]
                if inner_top < inner_bottom and inner_left < inner_right:
                    total += (
                        sums[plane, inner_bottom, inner_right, 1]
                        - sums[plane, inner_top, inner_right, 1]
                        - sums[plane, inner_bottom, inner_left, 1]
                        + sums[plane, inner_top, inner_left, 1]
                    )
                plane += np.uint32(1)
    return total


@subroutine
def _histogram_bound(state: np.ndarray, counts: np.ndarray, tables: np.ndarray) -> float:
    """Each bin of the normalised histogram lies between its smallest count over the largest total, and the reverse."""
    x0 = state[_LEAST_X0]  # the outer box
    y0 = state[_LEAST_Y0]
    x1 = state[_MOST_X1]
    y1 = state[_MOST_Y1]
    u0 = state[_MOST_X0]  # the inner box
    v0 = state[_MOST_Y0]
    u1 = state[_LEAST_X1]
    v1 = state[_LEAST_Y1]
    if u0 >= u1 or v0 >= v1:
        u0 = u1 = v0 = v1 = 0
    outer_area = (x1 - x0) * (y1 - y0)
    inner_area = max((u1 - u0) * (v1 - v0), 1)

    total = 0.0
    for word in range(counts.shape[2]):
        inner_count = counts[v1, u1, word] - counts[v0, u1, word] - counts[v1, u0, word] + counts[v0, u0, word]
        outer_count = counts[y1, x1, word] - counts[y0, x1, word] - counts[y1, x0, word] + counts[y0, x0, word]
        least_share = inner_count / outer_area
        most_share = min(outer_count / inner_area, 1.0)
        if tables.shape[1] == 1:  # χ², whose table is the query
            query = tables[word, 0, 0]
            nearest = min(max(query, least_share), most_share)
            total -= (query - nearest) ** 2 / (query + nearest + 1e-30)
            continue
        for row, share in ((_POSITIVE, most_share), (_NEGATIVE, least_share)):
            piece = 0
            last = tables.shape[2] - 1 if share else 0
            while piece < last:  # bisect for the first knot that is not below the share
                middle = (piece + last) // 2
                below = tables[word, _KNOTS, middle] < share
                piece = middle + 1 if below else piece
                last = last if below else middle
            total += tables[word, row, piece] + tables[word, row + 1, piece] * share
    return total


@subroutine
def _shared_length(start: int, stop: int, other_start: float, other_stop: float) -> float:
    return max(min(np.float64(stop), other_stop) - max(np.float64(start), other_start), 0.0)


@subroutine
def _least_iou(state: np.ndarray, boxes: np.ndarray) -> float:
    """A bound from below on the IoU with the best-matching of `boxes`."""
    outer_area = (state[_MOST_X1] - state[_LEAST_X0]) * (state[_MOST_Y1] - state[_LEAST_Y0])
    best = 0.0
    for k in range(len(boxes)):
        x0 = boxes[k, 0]
        y0 = boxes[k, 1]
        x1 = boxes[k, 2]
        y1 = boxes[k, 3]
        inner_width = _shared_length(state[_MOST_X0], state[_LEAST_X1], x0, x1)
        inner_height = _shared_length(state[_MOST_Y0], state[_LEAST_Y1], y0, y1)
        outer_width = _shared_length(state[_LEAST_X0], state[_MOST_X1], x0, x1)
        outer_height = _shared_length(state[_LEAST_Y0], state[_MOST_Y1], y0, y1)
        largest_union = outer_area + (x1 - x0) * (y1 - y0) - outer_width * outer_height
        best = max(best, inner_width * inner_height / largest_union)
    return best


@subroutine
def bound(
    state: np.ndarray,
    sums: np.ndarray | None,
    grids: np.ndarray,
    counts: np.ndarray | None,
    tables: np.ndarray,
    limits: np.ndarray,
    truths: np.ndarray,
    taken: np.ndarray,
    edges: np.ndarray,
) -> float:
    """At least the best score in a state, and exactly that of a single box; −∞ if the state allows no box.

    `sums` to `tables` are a `search.BoundTables`, and `limits` is (5,). A box loses its best IoU with `truths`, and
    must keep clear of `taken`; both are (n, 4). `edges` is room to work in, (4, largest grid + 1).
    """
    most_width = state[_MOST_X1] - state[_LEAST_X0]
    most_height = state[_MOST_Y1] - state[_LEAST_Y0]
    least_width = max(state[_LEAST_X1] - state[_MOST_X0], 1)
    least_height = max(state[_LEAST_Y1] - state[_MOST_Y0], 1)
    if min(most_width, most_height) < 1:
        return -np.inf
    if most_width * most_height < limits[_LEAST_AREA] or least_width * least_height > limits[_MOST_AREA]:
        return -np.inf
    if most_width < limits[_LEAST_ASPECT] * least_height or least_width > limits[_MOST_ASPECT] * most_height:
        return -np.inf
    if len(taken) and _least_iou(state, taken) > limits[_MOST_IOU]:
        return -np.inf

    value = 0.0
    if sums is not None:  # a branch on None is not even compiled
        value = _pyramid_bound(state, sums, grids, edges)
    if counts is not None:
        value = _histogram_bound(state, counts, tables)
    if len(truths):
        value -= _least_iou(state, truths)
    return value


@subroutine
def _packed(x0: int, y0: int, x1: int, y1: int) -> int:
    """Four coordinates in one integer, which keeps the queue small."""
    return x0 | y0 << 16 | x1 << 32 | y1 << 48


@compiled
def branch_and_bound(
    width: int,
    height: int,
    floor: float,
    sums: np.ndarray | None,
    grids: np.ndarray,
    counts: np.ndarray | None,
    tables: np.ndarray,
    limits: np.ndarray,
    truths: np.ndarray,
    taken: np.ndarray,
    edges: np.ndarray,
    state: np.ndarray,
) -> tuple[float, tuple[int, int, int, int]]:
    """The best score above `floor` and its box, or `floor` and an empty box.

    See `bound` for the arguments. `state`, (8,), is room to work in.
    """
    box = (0, 0, 0, 0)
    # An entry is a state's negated bound, its least coordinates and its most.
    queue = [(-np.inf, _packed(0, 0, 1, 1), _packed(width - 1, height - 1, width, height))]
    stack = [queue[0] for _ in range(0)]  # empty, but with a type

    while stack or (queue and -queue[0][0] > floor):
        negated, least, most = stack.pop() if stack else heapq.heappop(queue)
        value = -negated
        for k in range(4):
            state[k] = (least >> 16 * k) & 0xFFFF
            state[k + 4] = (most >> 16 * k) & 0xFFFF

        while value > floor:  # halve the widest interval, dive into the better half, and let the other wait
            axis = 0
            for k in range(1, 4):
                if state[k + 4] - state[k] > state[axis + 4] - state[axis]:
                    axis = k
            low = state[axis]
            high = state[axis + 4]
            if low == high:  # a single box
                value = bound(state, sums, grids, counts, tables, limits, truths, taken, edges)
                if value > floor:
                    floor = value
                    box = (state[0], state[1], state[2], state[3])
                break

            middle = (low + high) // 2
            state[axis + 4] = middle
            lower = bound(state, sums, grids, counts, tables, limits, truths, taken, edges)
            state[axis] = middle + 1
            state[axis + 4] = high
            upper = bound(state, sums, grids, counts, tables, limits, truths, taken, edges)
            upper_is_better = lower < upper

            if min(lower, upper) > floor:
                state[axis] = low if upper_is_better else middle + 1
                state[axis + 4] = middle if upper_is_better else high
                least = _packed(state[0], state[1], state[2], state[3])
                most = _packed(state[4], state[5], state[6], state[7])
                entry = (-min(lower, upper), least, most)
                is_large = state[_MOST_X0] - state[_LEAST_X0] > _SMALL or state[_MOST_Y1] - state[_LEAST_Y1] > _SMALL
                if is_large and not stack and len(queue) < _QUEUE:
                    heapq.heappush(queue, entry)
                else:
                    stack.append(entry)
            state[axis] = middle + 1 if upper_is_better else low
            state[axis + 4] = high if upper_is_better else middle
            value = max(lower, upper)
    return floor, box
