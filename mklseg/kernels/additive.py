"""Sums over histogram bins, Σ xy/(x + y) and Σ min(x, y), behind the χ² and intersection kernels.

Both terms vanish where x does, so only the non-zero bins of each row are visited. The other side is stored
transposed, a tile at a time, which makes the inner loop run over rows, with no reduction in it.
"""

import numpy as np

from mklseg.support.compiled import vectorised

_BINS = 128  # bins in a tile; also how many terms are summed in single precision
_EMPTY = np.float32(2.0**30)  # the reciprocal of an empty bin; its fourth power still fits a float32


@vectorised
def _add_tile(x: np.ndarray, y: np.ndarray, scale: float, harmonic: bool, out: np.ndarray) -> None:
    unit = np.float32(scale)
    one = np.float32(1)
    least = one / _EMPTY
    panel = np.empty((_BINS + 1, len(y)), np.float32)  # y's bins, and an empty one to pad with
    sums = np.empty(len(y), np.float32)
    bins = np.empty(_BINS + 4, np.uint32)
    values = np.empty(_BINS + 4, np.float32)
    for j in range(len(y)):
        panel[_BINS, j] = _EMPTY if harmonic else 0
    for start in range(0, x.shape[1], _BINS):
        width = min(_BINS, x.shape[1] - start)
        for j in range(len(y)):
            source = y[j, start:]
            for k in range(width):
                panel[k, j] = source[k] * unit
        if harmonic:  # xy/(x + y) = 1/(1/x + 1/y)
            for k in range(width):
                for j in range(len(y)):
                    panel[k, j] = one / max(panel[k, j], least)
        for i in range(len(x)):
            source = x[i, start:]
            count = 0
            for k in range(width):
                bins[count] = k
                values[count] = source[k] * unit
                count += values[count] > least  # keeps the non-zero bins, without a branch
            for k in range(count, count + 4):
                bins[k] = _BINS
                values[k] = least
            for j in range(len(y)):
                sums[j] = 0
            for k in range(0, count, 4):
                ya = panel[bins[k]]
                yb = panel[bins[k + 1]]
                yc = panel[bins[k + 2]]
                yd = panel[bins[k + 3]]
                xa = values[k]
                xb = values[k + 1]
                xc = values[k + 2]
                xd = values[k + 3]
                if harmonic:  # four terms to a division
                    xa = one / xa
                    xb = one / xb
                    xc = one / xc
                    xd = one / xd
                    for j in range(len(y)):
                        a = xa + ya[j]
                        b = xb + yb[j]
                        c = xc + yc[j]
                        d = xd + yd[j]
                        ab = a * b
                        cd = c * d
                        sums[j] += ((a + b) * cd + (c + d) * ab) / (ab * cd)
                else:
                    for j in range(len(y)):
                        a = xa if xa < ya[j] else ya[j]
                        b = xb if xb < yb[j] else yb[j]
                        c = xc if xc < yc[j] else yc[j]
                        d = xd if xd < yd[j] else yd[j]
                        sums[j] += (a + b) + (c + d)
            for j in range(len(y)):
                out[i, j] += sums[j]


def _sums(x: np.ndarray, y: np.ndarray, harmonic: bool) -> np.ndarray:
    # The largest value becomes 2^20, so that the stand-in for zero lies 50 binary places below it.
    scale = 2.0**20 / max(float(x.max()), float(y.max()), 1e-30)
    out = np.zeros((len(x), len(y)))
    _add_tile(x, y, scale, harmonic, out)
    return out / scale


def chi2(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Σ (x − y)²/(x + y) between the rows of two non-negative float32 arrays, as Σx + Σy − 4 Σ xy/(x + y)."""
    masses = x.sum(1, dtype=np.float64)[:, None] + y.sum(1, dtype=np.float64)
    return np.maximum(masses - 4 * _sums(x, y, harmonic=True), 0)


def intersection(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Σ min(x, y) between the rows of two non-negative float32 arrays."""
    return _sums(x, y, harmonic=False)
