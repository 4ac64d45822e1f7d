"""Local self-similarity (Shechtman, Irani 2007): how a patch resembles its surroundings, in log-polar bins."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from mklseg.features import mirror
from mklseg.features.constants import constant
from mklseg.features.picture import Picture, Points, centred_grid, grid_positions
from mklseg.support.compiled import vectorised
from mklseg.support.errors import OptionError
from mklseg.support.stored import stored

_LEAST_RADIUS = 12  # at half resolution; a smaller disc would leave bins empty


@cache
def _members(radius: int, borders: tuple[float, ...], sectors: int) -> np.ndarray:
    """The shifts in each bin, as rows of the bin, dy + radius and dx + radius.

    After the log-polar bins come four of one shift each, for the patches that lie one pixel away.
    """
    dy, dx = np.mgrid[-radius : radius + 1, -radius : radius + 1]
    distance = np.hypot(dy, dx)
    rings = np.digitize(distance, radius * np.array(borders))
    inside = (distance > 1.5) & (distance <= radius)
    direction = np.arctan2(dy, dx) / (2 * np.pi) * sectors
    bins = []
    for ring in range(len(borders) + 1):
        for sector in range(sectors):
            # A shift on a border between sectors goes to both, which keeps the bins mirror-symmetric.
            apart = np.abs((direction - sector + sectors / 2) % sectors - sectors / 2)
            bins.append(inside & (rings == ring) & (apart < 0.62))
    bins += [(dy == y) & (dx == x) for y, x in ((0, -1), (0, 1), (-1, 0), (1, 0))]
    return np.ascontiguousarray(np.argwhere(bins))


@vectorised
def _least_errors(
    pixels: np.ndarray, starts: np.ndarray, members: np.ndarray, errors: np.ndarray, out: np.ndarray
) -> None:
    """Lower `out`, (bins, points), to the least squared distance between each point's 3×3 patch and its bin's.

    Pixel (y, x) of the region around point n is `pixels[starts[y, x] + n]`, so the inner loops run over points.
    """
    radius = len(starts) // 2 - 1
    for m in range(len(members)):
        top = members[m, 1]
        left = members[m, 2]
        for n in range(len(errors)):
            errors[n] = 0
        for y in range(3):
            own_left = pixels[starts[radius + y, radius] :]
            own_middle = pixels[starts[radius + y, radius + 1] :]
            own_right = pixels[starts[radius + y, radius + 2] :]
            other_left = pixels[starts[top + y, left] :]
            other_middle = pixels[starts[top + y, left + 1] :]
            other_right = pixels[starts[top + y, left + 2] :]
            for n in range(len(errors)):
                a = own_left[n] - other_left[n]
                b = own_middle[n] - other_middle[n]
                c = own_right[n] - other_right[n]
                errors[n] += a * a + b * b + c * c
        least = out[members[m, 0]]
        for n in range(len(errors)):
            least[n] = min(least[n], errors[n])


def _errors_on_grid(
    padded: np.ndarray, shape: tuple[int, int], step: int, side: int, members: np.ndarray
) -> np.ndarray:
    """Each bin's least error, (bins, *shape), in the regions of `side` pixels that start every `step` pixels."""
    height, width = (-(-length // step) for length in padded.shape)
    whole = np.zeros((height * step, width * step), np.float32)
    whole[: padded.shape[0], : padded.shape[1]] = padded
    phases = whole.reshape(height, step, width, step).transpose(1, 3, 0, 2)  # each holds every step-th pixel
    coarse, phase = np.divmod(np.arange(side), step)
    starts = ((phase * step * height + coarse) * width)[:, None] + phase * height * width + coarse

    rows, columns = shape
    errors = np.empty((rows - 1) * width + columns, np.float32)
    least = np.full((members[-1, 0] + 1, rows * width), 1e9, np.float32)
    _least_errors(phases.ravel(), starts, members, errors, least)
    return least.reshape(-1, rows, width)[..., :columns]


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
        half = picture.blurred(0.8)[::2, ::2]
        radius = max(self.radius // 2, _LEAST_RADIUS)
        step = max(self.step // 2, 1)
        rows, columns = (centred_grid(length, 1, step) for length in half.shape)
        padded = np.pad(half, radius + 1, mode="symmetric")[rows[0] :, columns[0] :]
        members = _members(radius, self.borders, self.sectors)
        errors = _errors_on_grid(padded, (len(rows), len(columns)), step, 2 * radius + 3, members)
        errors = errors.reshape(len(errors), -1)
        variance = np.maximum(errors[-4:].max(0), np.float32(9 * self.noise))
        exponents = (errors[:-4].min(0) - errors[:-4]) / variance
        return Points(np.exp(np.maximum(exponents, -20)).T, grid_positions(rows, columns, half.shape))
