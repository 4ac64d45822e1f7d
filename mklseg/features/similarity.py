"""Local self-similarity (Shechtman, Irani 2007): how a patch resembles its surroundings, in log-polar bins."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from mklseg.features import mirror
from mklseg.features.filters import blur
from mklseg.features.picture import Picture, Points, centred_grid, grid_positions
from mklseg.support.compiled import vectorised
from mklseg.support.stored import stored

RINGS, SECTORS = 3, 12
_NOISE = 0.002  # a squared difference, per pixel, that counts as no difference


@cache
def _bins(radius: int, stride: int) -> tuple[np.ndarray, np.ndarray]:
    """Offsets into a region `stride` wide, sorted by bin, and where each bin starts."""
    dy, dx = np.mgrid[-radius : radius + 1, -radius : radius + 1]
    distance = np.hypot(dy, dx)
    ring = np.digitize(distance, radius * np.array([0.25, 0.55]))
    turn = np.arctan2(dy, dx) / (2 * np.pi) * SECTORS
    # An offset on a border between sectors goes to both, which keeps the bins mirror-symmetric.
    apart = np.abs((turn - np.arange(SECTORS)[:, None, None] + SECTORS / 2) % SECTORS - SECTORS / 2)
    inside = (distance > 1.5) & (distance <= radius)
    offsets = (dy + radius) * stride + dx + radius
    members = [offsets[inside & (ring == r) & (apart[s] < 0.62)] for r in range(RINGS) for s in range(SECTORS)]
    return np.concatenate(members).astype(np.uint32), np.cumsum([0, *map(len, members)])


@vectorised
def _describe(
    padded: np.ndarray, rows: np.ndarray, columns: np.ndarray, radius: int, offsets: np.ndarray, starts: np.ndarray
) -> np.ndarray:
    side = 2 * radius + 3
    span, centre = (2 * radius + 1) * side - 2, radius * side + radius
    region, errors = np.empty(side * side, np.float32), np.empty(span, np.float32)
    out = np.empty((len(rows) * len(columns), len(starts) - 1), np.float32)
    for n in range(len(out)):
        top, left = rows[n // len(columns)], columns[n % len(columns)]
        for y in range(side):
            source, target = padded[top + y, left:], region[y * side :]
            for x in range(side):
                target[x] = source[x]
        for i in range(span):
            errors[i] = 0
        for y in range(3):  # the region is one flat line, so that each shift is one long loop
            a, b, c = region[y * side :], region[y * side + 1 :], region[y * side + 2 :]
            p, q, r = a[centre], b[centre], c[centre]
            for i in range(span):
                errors[i] += (a[i] - p) * (a[i] - p) + (b[i] - q) * (b[i] - q) + (c[i] - r) * (c[i] - r)
        variance = max(errors[centre - 1], errors[centre + 1], errors[centre - side], errors[centre + side])
        scale = np.float32(-1 / max(variance, 9 * _NOISE))
        for k in range(out.shape[1]):
            least = np.float32(1e9)
            for offset in offsets[starts[k] : starts[k + 1]]:
                least = min(least, np.float32(errors[offset]))
            out[n, k] = least * scale
    return out


@stored("features.self-similarity", "radius step")
@dataclass(frozen=True)
class SelfSimilarity:
    """At half resolution, 3×3 patches against a disc; `radius` and `step` count full-resolution pixels."""

    radius: int = 24
    step: int = 4

    def mirror(self) -> np.ndarray:
        return mirror.nested(mirror.identity(RINGS), mirror.angles(SECTORS))

    def points(self, picture: Picture) -> Points:
        half = blur(picture.grey, 0.8)[::2, ::2]
        radius = max(self.radius // 2, 12)
        rows, columns = (centred_grid(length, 1, max(self.step // 2, 1)) for length in half.shape)
        padded = np.pad(half, radius + 1, mode="symmetric")
        exponents = _describe(padded, rows, columns, radius, *_bins(radius, 2 * radius + 3))
        values = np.exp(np.maximum(exponents - exponents.max(1, keepdims=True), -20))
        return Points(values, grid_positions(rows, columns, half.shape))
