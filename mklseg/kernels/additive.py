"""Sums over histogram bins, Σ xy/(x + y) and Σ min(x, y), behind the χ² and intersection kernels.

Both terms vanish where x does, so only the non-zero bins of each row are visited. The other side is stored
transposed, a tile at a time, which makes the inner loop run over rows, with no reduction in it.
"""

import numpy as np

from mklseg.support.compiled import subroutine, vectorised

_BINS = 128  # bins in a tile; also how many terms are summed in single precision
_LINE = 16  # values in a cache line
_LEAST = np.float32(2.0**-30)  # stands in for an empty bin; the fourth power of its reciprocal still fits a float32


@subroutine
def _fill_panel(y: np.ndarray, start: int, panel: np.ndarray) -> None:
    """Transpose the tile of bins at `start`."""
    for j in range(len(y)):
        for k in range(min(_BINS, y.shape[1] - start)):
            panel[k, j] = y[j, np.uint64(start + k)]


@subroutine
def _list_filled(row: np.ndarray, start: int, bins: np.ndarray, values: np.ndarray) -> int:
    """List the non-zero bins of the tile at `start`, pad them with the panel's empty one, and return their count."""
    count = 0
    for k in range(min(_BINS, len(row) - start)):
        value = row[np.uint64(start + k)]
        bins[np.uint64(count)] = k
        values[np.uint64(count)] = value
        count += value > _LEAST  # without a branch
    for k in range(4):
        bins[count + k] = _BINS
        values[count + k] = _LEAST
    return count


@vectorised
def _add_harmonic(
    x: np.ndarray,
    y: np.ndarray,
    panel: np.ndarray,
    bins: np.ndarray,
    values: np.ndarray,
    sums: np.ndarray,
    out: np.ndarray,
) -> None:
    """xy/(x + y) = 1/(1/x + 1/y), and four such terms share one division. `y` holds the reciprocals."""
    one = np.float32(1)
    for start in range(0, x.shape[1], _BINS):
        _fill_panel(y, start, panel)
        for i in range(len(x)):
            for k in range(0, _list_filled(x[i], start, bins, values), 4):
                xa = one / values[k]
                xb = one / values[k + 1]
                xc = one / values[k + 2]
                xd = one / values[k + 3]
                ka = bins[k]
                kb = bins[k + 1]
                kc = bins[k + 2]
                kd = bins[k + 3]
                for j in range(len(sums)):
                    a = xa + panel[ka, j]
                    b = xb + panel[kb, j]
                    c = xc + panel[kc, j]
                    d = xd + panel[kd, j]
                    ab = a * b
                    cd = c * d
                    sums[j] += ((a + b) * cd + (c + d) * ab) / (ab * cd)
            for j in range(len(y)):
                out[i, j] += sums[j]
                sums[j] = 0


@vectorised
def _add_minima(
    x: np.ndarray,
    y: np.ndarray,
    panel: np.ndarray,
    bins: np.ndarray,
    values: np.ndarray,
    sums: np.ndarray,
    out: np.ndarray,
) -> None:
    for start in range(0, x.shape[1], _BINS):
        _fill_panel(y, start, panel)
        for i in range(len(x)):
            for k in range(0, _list_filled(x[i], start, bins, values), 4):
                xa = values[k]
                xb = values[k + 1]
                xc = values[k + 2]
                xd = values[k + 3]
                ka = bins[k]
                kb = bins[k + 1]
                kc = bins[k + 2]
                kd = bins[k + 3]
                for j in range(len(sums)):
                    first = min(xa, panel[ka, j]) + min(xb, panel[kb, j])
                    second = min(xc, panel[kc, j]) + min(xd, panel[kd, j])
                    sums[j] += first + second
            for j in range(len(y)):
                out[i, j] += sums[j]
                sums[j] = 0


def _aligned_zeros(rows: int, least_width: int) -> np.ndarray:
    """Rows that each fill whole cache lines, so that no vector straddles two."""
    width = -(-least_width // _LINE) * _LINE
    room = np.zeros(rows * width + _LINE, np.float32)
    start = -(room.ctypes.data // room.itemsize) % _LINE
    return room[start : start + rows * width].reshape(rows, width)


def _sums(x: np.ndarray, y: np.ndarray, harmonic: bool) -> np.ndarray:
    # The largest value becomes 2^20, so that the stand-in for zero lies 50 binary places below it.
    scale = 2.0**20 / max(float(x.max()), float(y.max()), 1e-30)
    y = y * scale
    if harmonic:
        np.divide(1, np.maximum(y, _LEAST, out=y), out=y)
    room = _aligned_zeros(_BINS + 2, len(y))
    sums = room[0]
    panel = room[1:]  # a tile of y's bins, and an empty one to pad with
    panel[:] = 1 / _LEAST if harmonic else 0
    bins = np.empty(_BINS + 4, np.uint32)
    values = np.empty(_BINS + 4, np.float32)
    out = np.zeros((len(x), len(y)))
    add = _add_harmonic if harmonic else _add_minima
    add(x * scale, y, panel, bins, values, sums, out)
    return out / scale


def chi2(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Σ (x − y)²/(x + y) between the rows of two non-negative float32 arrays, as Σx + Σy − 4 Σ xy/(x + y)."""
    masses = x.sum(1, dtype=np.float64)[:, None] + y.sum(1, dtype=np.float64)
    return np.maximum(masses - 4 * _sums(x, y, harmonic=True), 0)


def intersection(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Σ min(x, y) between the rows of two non-negative float32 arrays."""
    return _sums(x, y, harmonic=False)
