"""Local self-similarity (Shechtman, Irani 2007): how a patch resembles its surroundings, in log-polar bins."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from mklseg.features import mirror
from mklseg.features.constants import constant
from mklseg.features.filters import blur
from mklseg.features.picture import Picture, Points, centred_grid, grid_positions
from mklseg.support.compiled import vectorised
from mklseg.support.errors import OptionError
from mklseg.support.stored import stored

_LEAST_RADIUS = 12  # at half resolution; a smaller disc would leave bins empty


@cache
def _bins(radius: int, borders: tuple[float, ...], sectors: int) -> tuple[np.ndarray, np.ndarray]:
    """Offsets into a flattened region of side 2·radius + 3, sorted by bin, and where each bin starts."""
    dy, dx = np.mgrid[-radius : radius + 1, -radius : radius + 1]
    distance = np.hypot(dy, dx)
    rings = np.digitize(distance, radius * np.array(borders))
    inside = (distance > 1.5) & (distance <= radius)
    offsets = (dy + radius) * (2 * radius + 3) + dx + radius
    direction = np.arctan2(dy, dx) / (2 * np.pi) * sectors
    members = []
    for ring in range(len(borders) + 1):
        for sector in range(sectors):
            # An offset on a border between sectors goes to both, which keeps the bins mirror-symmetric.
            apart = np.abs((direction - sector + sectors / 2) % sectors - sectors / 2)
            members.append(offsets[inside & (rings == ring) & (apart < 0.62)])
    return np.concatenate(members).astype(np.uint32), np.cumsum([0, *map(len, members)])


@vectorised
def _patch_errors(region: np.ndarray, side: int, centre: int, errors: np.ndarray) -> None:
    """The squared distance of each 3×3 patch from the one at `centre`. A flat region makes each shift one long loop."""
    for i in range(len(errors)):
        errors[i] = 0
    for y in range(3):
        left = region[y * side :]
        middle = region[y * side + 1 :]
        right = region[y * side + 2 :]
        own_left = left[centre]
        own_middle = middle[centre]
        own_right = right[centre]
        for i in range(len(errors)):
            a = left[i] - own_left
            b = middle[i] - own_middle
            c = right[i] - own_right
            errors[i] += a * a + b * b + c * c


@vectorised
def _exponents(
    padded: np.ndarray,
    rows: np.ndarray,
    columns: np.ndarray,
    radius: int,
    noise: float,
    offsets: np.ndarray,
    starts: np.ndarray,
) -> np.ndarray:
    """Minus each bin's least error, over the larger of `noise` and the errors one pixel away: (points, bins)."""
    side = 2 * radius + 3
    centre = radius * side + radius
    region = np.empty(side * side, np.float32)
    errors = np.empty((2 * radius + 1) * side - 2, np.float32)
    out = np.empty((len(rows) * len(columns), len(starts) - 1), np.float32)
    for n in range(len(out)):
        top = rows[n // len(columns)]
        left = columns[n % len(columns)]
        for y in range(side):
            source = padded[top + y, left:]
            target = region[y * side :]
            for x in range(side):
                target[x] = source[x]
        _patch_errors(region, side, centre, errors)
        variance = max(errors[centre - 1], errors[centre + 1], errors[centre - side], errors[centre + side])
        scale = np.float32(-1 / max(variance, noise))
        for k in range(out.shape[1]):
            least = np.float32(1e9)
            for offset in offsets[starts[k] : starts[k + 1]]:
                least = min(least, np.float32(errors[offset]))
            out[n, k] = least * scale
    return out


@stored("features.self-similarity", "radius step borders sectors noise")
@dataclass(frozen=True)
class SelfSimilarity:
    """At half resolution, 3×3 patches against a disc; `radius` and `step` count full-resolution pixels.

    The disc is cut into rings at these `borders`, as shares of its radius, and into `sectors`. `noise` is the squared
    difference, per pixel, that counts as no difference.
    """

    radius: int = 24
    step: int = 4
    borders: tuple[float, ...] = constant((0.25, 0.55))
    sectors: int = constant(12)
    noise: float = constant(0.002)

    def __post_init__(self) -> None:
        if self.sectors % 2 or not self.noise or list(self.borders) != sorted(self.borders):
            raise OptionError("sectors must be even, noise above 0, and borders in rising order")

    def mirror(self) -> np.ndarray:
        """How a descriptor changes when the image is mirrored."""
        return mirror.nested(mirror.identity(len(self.borders) + 1), mirror.angles(self.sectors))

    def points(self, picture: Picture) -> Points:
        """Descriptors whose largest value is 1: (points, rings·sectors)."""
        half = blur(picture.grey, 0.8)[::2, ::2]
        radius = max(self.radius // 2, _LEAST_RADIUS)
        rows, columns = (centred_grid(length, 1, max(self.step // 2, 1)) for length in half.shape)
        padded = np.pad(half, radius + 1, mode="symmetric")
        offsets, starts = _bins(radius, self.borders, self.sectors)
        exponents = _exponents(padded, rows, columns, radius, 9 * self.noise, offsets, starts)
        exponents -= exponents.max(1, keepdims=True)
        return Points(np.exp(np.maximum(exponents, -20)), grid_positions(rows, columns, half.shape))
