"""The distance between two sets of descriptors (Zhang, Berg, Maire, Malik 2006).

Each descriptor finds its nearest in the other set; the distance is the mean of those, taken both ways.
"""

import numpy as np

from mklseg.support.compiled import vectorised

_SETS = 8  # sets compared with one set in a single matrix product


@vectorised
def _mean_nearest(squares: np.ndarray, out: np.ndarray) -> None:
    """`squares` is (sets × points, points). Floats of one sign order as their bits do, and integer minima vectorise."""
    points = squares.shape[1]
    bits = squares.view(np.int32)
    least = np.empty(2 * points, np.int32)
    values = least.view(np.float32)
    for s in range(len(out)):
        least[:] = 2**31 - 1
        for i in range(points):
            row = bits[s * points + i]
            best = np.int32(2**31 - 1)
            for j in range(points):
                best = min(best, row[j])
                least[j] = min(least[j], row[j])
            least[points + i] = best
        total = np.float32(0)
        for k in range(2 * points):
            total += np.sqrt(max(values[k], np.float32(0)))
        out[s] = total / (2 * points)


def matching(x: np.ndarray, y: np.ndarray, points: int) -> np.ndarray:
    """Distances, (len(x), len(y)), between rows that each hold `points` descriptors, end to end."""
    x = np.asarray(x, np.float32).reshape(len(x), points, -1)
    y = np.asarray(y, np.float32).reshape(len(y), points, -1)
    # With these two more dimensions, a dot product is a squared distance.
    left = np.dstack([-2 * x, (x**2).sum(2), np.ones_like(x[..., 0])])
    right = np.dstack([y, np.ones_like(y[..., 0]), (y**2).sum(2)]).reshape(len(y) * points, -1)
    out = np.empty((len(x), len(y)), np.float32)
    for start in range(0, len(y), _SETS):
        others = right[start * points : (start + _SETS) * points]
        for row, descriptors in zip(out, left, strict=True):
            _mean_nearest(others @ descriptors.T, row[start : start + _SETS])
    return out
