"""Sequential minimal optimisation with second-order pair selection (Fan, Chen, Lin 2005), for every dual of ours.

It maximises tᵀβ − ½βᵀQβ within a box, keeping the sum of β over each group. Variable v stands for training row
`rows[v]`, less row `minus[v]` if there is one, in the function `outputs[v]`. A residual is tᵥ − (Qβ)ᵥ.

The searches pack a value and its index into one integer, because integer maxima vectorise. The loops allocate nothing
and call next to nothing, not even `max`, which keeps them quick to compile.
"""

import numpy as np

from mklseg.support.compiled import subroutine, vectorised

_BLOCKED = 1e30  # moves a variable at its bound out of a search
_INDEX = 2**24 - 1
_FLAT = 1e-12
_MOST_SWEEPS = 20  # over the violators, before all variables are looked at again


@subroutine
def _gathered(
    source: np.ndarray, size: int, rows: np.ndarray, outputs: np.ndarray, output: int, mixed: bool, out: np.ndarray
) -> np.ndarray:
    """A row of Q from a row of the kernel. If the variables are `mixed`, only those of this `output` count."""
    for u in range(size):
        out[u] = source[rows[u]]
    for u in range(size if mixed else 0):
        out[u] *= outputs[u] == output
    return out


@subroutine
def _pair_steps(
    kernel: np.ndarray,
    size: int,
    plain: bool,
    mixed: bool,
    places: np.ndarray,
    state: np.ndarray,
    entries: np.ndarray,
    tolerance: float,
    budget: int,
) -> int:
    """Improve the `size` variables in the scratch arrays, two at a time; return the number of steps.

    If `plain`, they are the kernel's rows in order, so that a row of the kernel is a row of Q.
    """
    rows = places[1]
    outputs = places[2]
    beta = state[0]
    residual = state[1]
    lower = state[2]
    upper = state[3]
    diagonal = entries[2]
    first = diagonal
    second = diagonal
    step = 0.0
    count = 0
    while True:
        best: int | np.int64 = -(2**63)
        for u in range(size):
            residual[u] -= step * (np.float64(first[u]) - second[u])
            bits = np.float64(residual[u] if beta[u] < upper[u] else -_BLOCKED).view(np.int64)
            key = (bits ^ ((bits >> 63) & (2**63 - 1))) & ~_INDEX | u  # negative floats order backwards
            best = key if key > best else best
        i = best & _INDEX
        first = kernel[rows[i]]
        if not plain:
            first = _gathered(first, size, rows, outputs, outputs[i], mixed, entries[0])
        top = residual[i] if beta[i] < upper[i] else -_BLOCKED
        own = diagonal[i]
        floor = np.float32(1e-7 * own + _FLAT)
        best = 0
        violators = 0
        for u in range(size):
            gap = top - residual[u]
            gap = gap if (gap > 0) & (beta[u] > lower[u]) else 0.0
            violators += gap > tolerance
            bend = np.float32(own + diagonal[u] - first[u] - first[u])
            gain = np.float32(gap * gap) / (bend if bend > floor else floor)
            key = np.float64(gain).view(np.int64) & ~_INDEX | u
            best = key if key > best else best
        j = best & _INDEX
        if violators == 0 or count == budget:
            return count
        second = kernel[rows[j]]
        if not plain:
            second = _gathered(second, size, rows, outputs, outputs[j], mixed, entries[1])
        curve = np.float64(first[i]) + second[j] - 2.0 * first[j]
        room = upper[i] - beta[i]
        stock = beta[j] - lower[j]
        step = (residual[i] - residual[j]) / (curve if curve > _FLAT else _FLAT)
        step = room if room < step else step
        step = stock if stock < step else step
        beta[i] = upper[i] if step == room else beta[i] + step
        beta[j] = lower[j] if step == stock else beta[j] - step
        count += 1


@vectorised
def solve_groups(
    kernel: np.ndarray,
    rows: np.ndarray,
    outputs: np.ndarray,
    edges: np.ndarray,
    box: np.ndarray,
    beta: np.ndarray,
    fitted: np.ndarray,
    offsets: np.ndarray,
    places: np.ndarray,
    state: np.ndarray,
    entries: np.ndarray,
    tolerance: float,
    limit: int,
) -> bool:
    """Solve in place, and say whether `limit` steps were enough. Group g is the variables edges[g]:edges[g + 1].

    `box` holds the targets, the lower and the upper bounds. `fitted`, (outputs, rows), holds the functions' values at
    `beta`, and `offsets` gets each group's bias. The scratch arrays have a column for each variable that is being
    improved: `places` for its number, row and output; `state` for its value, residual and bounds; `entries` for its
    entries in two rows of Q and on the diagonal.
    """
    width = fitted.shape[1]
    groups = len(offsets)
    steps = 0
    while True:
        before = steps
        for g in range(groups):
            top = -_BLOCKED  # the largest residual among the variables that can rise
            bottom = _BLOCKED  # the least among those that can fall
            total = 0.0
            free = 0
            for v in range(edges[g], edges[g + 1]):
                residual = box[0, v] - fitted[outputs[v], rows[v]]
                can_fall = beta[v] > box[1, v]
                can_rise = beta[v] < box[2, v]
                top = residual if can_rise & (residual > top) else top
                bottom = residual if can_fall & (residual < bottom) else bottom
                total += residual * (can_rise & can_fall)
                free += can_rise & can_fall
            if free:
                offsets[g] = total / free
            else:
                offsets[g] = bottom if top == -_BLOCKED else top if bottom == _BLOCKED else (top + bottom) / 2
            if top - bottom <= tolerance or steps > limit:
                continue
            size = 0
            for v in range(edges[g], edges[g + 1]):  # the others sit at a bound and are pushed against it
                residual = box[0, v] - fitted[outputs[v], rows[v]]
                places[0, size] = v
                size += (beta[v] < box[2, v]) & (residual >= bottom) | (beta[v] > box[1, v]) & (residual <= top)
            whole = 3 * size > width == edges[g + 1] - edges[g]  # then gathering costs more than it saves
            size = width if whole else size
            plain = whole
            for u in range(size):
                v = edges[g] + u if whole else places[0, u]
                places[0, u] = v
                places[1, u] = rows[v]
                places[2, u] = outputs[v]
                plain &= (rows[v] == u) & (outputs[v] == places[2, 0])
                state[0, u] = beta[v]
                state[1, u] = box[0, v] - fitted[outputs[v], rows[v]]
                state[2, u] = box[1, v]
                state[3, u] = box[2, v]
                entries[2, u] = kernel[rows[v], rows[v]]
            enough = 0.9 * tolerance
            if groups > 1 and enough < 0.2 * (top - bottom):  # the other groups will move this one's optimum
                enough = 0.2 * (top - bottom)
            budget = 200 + size // 2 + steps // 4 * (groups == 1)
            steps += _pair_steps(kernel, size, plain, len(fitted) > 1, places, state, entries, enough, budget)
            for u in range(size):
                v = places[0, u]
                change = state[0, u] - beta[v]
                beta[v] = state[0, u]
                if change != 0:
                    function = fitted[outputs[v]]
                    source = kernel[rows[v]]
                    for k in range(width):
                        function[k] += change * source[k]
        if steps == before:
            return steps <= limit


@vectorised
def solve_differences(
    kernel: np.ndarray,
    rows: np.ndarray,
    minus: np.ndarray,
    box: np.ndarray,
    beta: np.ndarray,
    fitted: np.ndarray,
    chosen: np.ndarray,
    tolerance: float,
    limit: int,
) -> bool:
    """The same for differences of rows, whose variables keep no sum and so move one at a time, worst first.

    `fitted` is (rows,), and `chosen` is scratch for the variables' numbers.
    """
    steps = 0
    while steps <= limit:
        count = 0
        worst = 0.0
        for v in range(len(beta)):
            residual = box[0, v] - fitted[rows[v]] + fitted[minus[v]]
            can_fall = beta[v] > box[1, v]
            can_rise = beta[v] < box[2, v]
            pull = residual * can_rise if residual > 0 else -residual * can_fall
            worst = pull if pull > worst else worst
            chosen[count] = v
            count += (pull > 0) | can_rise & can_fall
        if worst <= tolerance:
            return True
        sweeps = len(beta) // count
        for _ in range(sweeps if sweeps < _MOST_SWEEPS else _MOST_SWEEPS):
            for u in range(count):
                v = chosen[u]
                a = rows[v]
                b = minus[v]
                residual = box[0, v] - fitted[a] + fitted[b]
                curve = np.float64(kernel[a, a]) + kernel[b, b] - 2.0 * kernel[a, b]
                moved = beta[v] + residual / (curve if curve > _FLAT else _FLAT)
                moved = box[1, v] if moved < box[1, v] else box[2, v] if moved > box[2, v] else moved
                change = moved - beta[v]
                if change != 0 and abs(residual) > 0.3 * worst:
                    for k in range(len(fitted)):
                        fitted[k] += change * (np.float64(kernel[a, k]) - kernel[b, k])
                    beta[v] = moved
                    steps += 1
        steps += 1
    return False
