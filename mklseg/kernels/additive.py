"""Sums over histogram bins, Σ xy/(x + y) and Σ min(x, y), behind the χ² and intersection kernels.

Both terms vanish where x does, so only the non-zero bins of each row are visited. The other side is stored
transposed, a tile at a time, which makes the inner loop run over rows, with no reduction in it.
"""

import numpy as np

from mklseg.support.compiled import subroutine, vectorised

_BINS = 128  # bins in a tile; also how many terms are summed in single precision
_LEAST = np.float32(2.0**-30)  # stands in for an empty bin; the fourth power of its reciprocal still fits a float32


@subroutine
def _list_filled(row: np.ndarray, start: int, bins: np.ndarray, values: np.ndarray) -> int:
    """List the non-zero bins of the tile at `start`, pad them with the bin past the last, and return their count."""
    count = 0
    for k in range(start, min(start + _BINS, len(row))):
        bins[count] = k
        values[count] = row[k]
        count += row[k] > _LEAST  # without a branch
    for k in range(4):
        bins[count + k] = len(row)
        values[count + k] = _LEAST
    return count


@vectorised
def _add_harmonic(
    x: np.ndarray, reciprocals: np.ndarray, bins: np.ndarray, values: np.ndarray, sums: np.ndarray, out: np.ndarray
) -> None:
    """xy/(x + y) = 1/(1/x + 1/y), and four such terms share one division."""
    one = np.float32(1)
    for start in range(0, x.shape[1], _BINS):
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
                    a = xa + reciprocals[ka, j]
                    b = xb + reciprocals[kb, j]
                    c = xc + reciprocals[kc, j]
                    d = xd + reciprocals[kd, j]
                    ab = a * b
                    cd = c * d
                    sums[j] += ((a + b) * cd + (c + d) * ab) / (ab * cd)
            for j in range(len(sums)):
                out[i, j] += sums[j]
                sums[j] = 0


@vectorised
def _add_minima(
    x: np.ndarray, panel: np.ndarray, bins: np.ndarray, values: np.ndarray, sums: np.ndarray, out: np.ndarray
) -> None:
    for start in range(0, x.shape[1], _BINS):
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
            for j in range(len(sums)):
                out[i, j] += sums[j]
                sums[j] = 0


def _sums(x: np.ndarray, y: np.ndarray, harmonic: bool) -> np.ndarray:
    # The largest value becomes 2^20, so that the stand-in for zero lies 50 binary places below it.
    scale = 2.0**20 / max(float(x.max()), float(y.max()), 1e-30)
    panel = np.zeros((y.shape[1] + 1, len(y)), np.float32)  # y's bins, and an empty one to pad with
    np.multiply(y.T, scale, out=panel[:-1])
    if harmonic:
        np.divide(1, np.maximum(panel, _LEAST, out=panel), out=panel)
    bins = np.empty(_BINS + 4, np.uint32)
    values = np.empty(_BINS + 4, np.float32)
    out = np.zeros((len(x), len(y)))
    add = _add_harmonic if harmonic else _add_minima
    add(x * scale, panel, bins, values, np.zeros(len(y), np.float32), out)
    return out / scale


def chi2(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Σ (x − y)²/(x + y) between the rows of two non-negative float32 arrays, as Σx + Σy − 4 Σ xy/(x + y)."""
    masses = x.sum(1, dtype=np.float64)[:, None] + y.sum(1, dtype=np.float64)
    return np.maximum(masses - 4 * _sums(x, y, harmonic=True), 0)


def intersection(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Σ min(x, y) between the rows of two non-negative float32 arrays."""
    return _sums(x, y, harmonic=False)
