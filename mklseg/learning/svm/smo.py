"""Sequential minimal optimisation with second-order pair selection (Fan, Chen, Lin 2005), for every dual of ours.

It maximises tᵀβ − ½βᵀQβ within a box, keeping the sum of β over each group. Variable v stands for training row
`rows[v]`, less row `minus[v]` if there is one, in the function `outputs[v]`. A residual is tᵥ − (Qβ)ᵥ.

The searches pack a value and its index into one integer, because integer maxima vectorise.
"""

import numpy as np

from mklseg.support.compiled import vectorised

_BLOCKED = 1e30  # moves a variable at its bound out of a search
_INDEX = 2**24 - 1
_FLAT = 1e-12


@vectorised
def _entries(
    kernel: np.ndarray, v: np.int64, rows: np.ndarray, outputs: np.ndarray, plain: bool, mixed: bool, buffer: np.ndarray
) -> np.ndarray:
    """Row v of Q."""
    source = kernel[rows[v]]
    if plain:
        return source
    if mixed:
        for u in range(len(rows)):
            buffer[u] = source[rows[u]] if outputs[u] == outputs[v] else 0
    else:
        for u in range(len(rows)):
            buffer[u] = source[rows[u]]
    return buffer


@vectorised
def _pair_steps(
    kernel: np.ndarray,
    rows: np.ndarray,
    outputs: np.ndarray,
    lower: np.ndarray,
    upper: np.ndarray,
    beta: np.ndarray,
    residual: np.ndarray,
    tolerance: float,
    budget: int,
) -> int:
    """Improve the variables of one group, two at a time; return the number of steps."""
    size = len(beta)
    plain = size == len(kernel)  # the variables are the kernel's rows, in order
    mixed = False  # they belong to several functions
    diagonal = np.empty(size, np.float32)
    full = np.empty(size)
    empty = np.empty(size)
    for u in range(size):
        plain &= rows[u] == u
        mixed |= outputs[u] != outputs[0]
        diagonal[u] = kernel[rows[u], rows[u]]
        full[u] = _BLOCKED if beta[u] >= upper[u] else 0.0
        empty[u] = _BLOCKED if beta[u] <= lower[u] else 0.0
    buffers = np.zeros((2, size), kernel.dtype)
    first = buffers[0]
    second = buffers[1]
    step = 0.0
    for count in range(budget + 1):
        best = np.int64(-(2**63))
        for u in range(size):
            residual[u] -= step * (np.float64(first[u]) - np.float64(second[u]))
            bits = np.float64(residual[u] - full[u]).view(np.int64)
            ordered = bits ^ ((bits >> 63) & (2**63 - 1))  # negative floats order backwards
            best = max(best, (ordered & ~_INDEX) | u)
        i = best & _INDEX
        first = _entries(kernel, i, rows, outputs, plain and not mixed, mixed, buffers[0])
        top = residual[i] - full[i]
        own = diagonal[i]
        widest = np.int32(0)
        best = np.int64(0)
        floor = np.float32(1e-7) * own + np.float32(_FLAT)
        for u in range(size):
            gap = np.float32(top - residual[u] - empty[u])
            gap = gap if gap > 0 else np.float32(0)
            bend = own + diagonal[u] - np.float32(2) * np.float32(first[u])
            gain = np.float32(gap * gap / (bend if bend > floor else floor))
            widest = max(widest, np.float32(gap).view(np.int32))
            best = max(best, (np.int64(gain.view(np.int32)) << 24) | u)
        j = best & _INDEX
        if widest <= np.float32(tolerance).view(np.int32) or count == budget:
            return count
        second = _entries(kernel, j, rows, outputs, plain and not mixed, mixed, buffers[1])
        curve = np.float64(first[i]) + np.float64(second[j]) - 2 * np.float64(first[j])
        room = upper[i] - beta[i]
        stock = beta[j] - lower[j]
        step = min((residual[i] - residual[j]) / max(curve, _FLAT), room, stock)
        beta[i] = upper[i] if step == room else beta[i] + step
        beta[j] = lower[j] if step == stock else beta[j] - step
        for v in (i, j):
            full[v] = _BLOCKED if beta[v] >= upper[v] else 0.0
            empty[v] = _BLOCKED if beta[v] <= lower[v] else 0.0
    return budget


@vectorised
def _add(values: np.ndarray, weight: float, source: np.ndarray) -> None:
    for k in range(len(values)):
        values[k] += weight * source[k]


@vectorised
def solve_groups(
    kernel: np.ndarray,
    rows: np.ndarray,
    outputs: np.ndarray,
    edges: np.ndarray,
    targets: np.ndarray,
    lower: np.ndarray,
    upper: np.ndarray,
    beta: np.ndarray,
    fitted: np.ndarray,
    offsets: np.ndarray,
    tolerance: float,
    limit: int,
) -> bool:
    """Solve in place, and say whether `limit` steps were enough. Group g is the variables edges[g]:edges[g + 1].

    `fitted`, (outputs, rows), comes in as zeros and gets the functions' values; `offsets` gets each group's bias.
    """
    for v in range(len(beta)):
        if beta[v] != 0:
            _add(fitted[outputs[v]], beta[v], kernel[rows[v]])
    residual = np.empty(len(beta))
    chosen = np.empty(len(beta), np.int64)
    steps = 0
    groups = len(edges) - 1
    while True:
        worst = 0.0
        before = steps
        for g in range(groups):
            top = -_BLOCKED  # the largest residual among the variables that can rise
            bottom = _BLOCKED  # the least among those that can fall
            total = 0.0
            free = 0
            for v in range(edges[g], edges[g + 1]):
                r = targets[v] - fitted[outputs[v], rows[v]]
                residual[v] = r
                if beta[v] < upper[v]:
                    top = max(top, r)
                if beta[v] > lower[v]:
                    bottom = min(bottom, r)
                if lower[v] < beta[v] < upper[v]:
                    total += r
                    free += 1
            if free:
                offsets[g] = total / free
            elif top == -_BLOCKED:
                offsets[g] = bottom
            elif bottom == _BLOCKED:
                offsets[g] = top
            else:
                offsets[g] = (top + bottom) / 2
            worst = max(worst, top - bottom)
            if top - bottom <= tolerance or steps > limit:
                continue
            count = 0
            for v in range(edges[g], edges[g + 1]):  # the others sit at a bound and are pushed against it
                chosen[count] = v
                count += (beta[v] < upper[v] and residual[v] >= bottom) or (beta[v] > lower[v] and residual[v] <= top)
            whole = 3 * count > len(kernel) == edges[g + 1] - edges[g]  # then gathering costs more than it saves
            active = np.arange(edges[g], edges[g + 1]) if whole else chosen[:count]
            moved = beta[active]
            enough = 0.9 * tolerance if groups == 1 else max(0.9 * tolerance, 0.2 * (top - bottom))
            budget = 200 + max(len(active) // 2, steps if groups == 1 else 0)
            steps += _pair_steps(
                kernel,
                rows[active],
                outputs[active],
                lower[active],
                upper[active],
                moved,
                residual[active],
                enough,
                budget,
            )
            for k, v in enumerate(active):
                if moved[k] != beta[v]:
                    _add(fitted[outputs[v]], moved[k] - beta[v], kernel[rows[v]])
                    beta[v] = moved[k]
        if worst <= tolerance or steps == before:
            return steps <= limit


@vectorised
def solve_differences(
    kernel: np.ndarray,
    rows: np.ndarray,
    minus: np.ndarray,
    targets: np.ndarray,
    lower: np.ndarray,
    upper: np.ndarray,
    beta: np.ndarray,
    fitted: np.ndarray,
    tolerance: float,
    limit: int,
) -> bool:
    """The same for differences of rows, whose variables keep no sum and so move one at a time, worst first."""
    totals = np.zeros(len(kernel))
    for v in range(len(beta)):
        totals[rows[v]] += beta[v]
        totals[minus[v]] -= beta[v]
    for row in range(len(kernel)):
        _add(fitted, totals[row], kernel[row])
    chosen = np.empty(len(beta), np.int64)
    steps = 0
    while steps <= limit:
        count = 0
        worst = 0.0
        for v in range(len(beta)):
            r = targets[v] - fitted[rows[v]] + fitted[minus[v]]
            movable = beta[v] < upper[v] if r > 0 else beta[v] > lower[v]
            pull = abs(r) if movable else 0.0
            worst = max(worst, pull)
            chosen[count] = v
            count += pull > 0 or lower[v] < beta[v] < upper[v]
        if worst <= tolerance:
            return True
        for _ in range(min(max(len(beta) // count, 1), 20)):
            for v in chosen[:count]:
                a = rows[v]
                b = minus[v]
                r = targets[v] - fitted[a] + fitted[b]
                curve = np.float64(kernel[a, a]) + kernel[b, b] - 2 * kernel[a, b]
                moved = min(max(beta[v] + r / max(curve, _FLAT), lower[v]), upper[v])
                if moved != beta[v] and abs(r) > 0.3 * worst:
                    _add(fitted, moved - beta[v], kernel[a])
                    _add(fitted, beta[v] - moved, kernel[b])
                    beta[v] = moved
                    steps += 1
        steps += 1
    return False
