"""Geometric blur (Berg, Malik 2001): oriented edges sampled on rings, blurred more the further out they lie."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from mklseg.features import mirror
from mklseg.features.constants import constant
from mklseg.features.filters import blur, gaussian, orientation_planes, pool
from mklseg.features.picture import Picture, Points, centred_grid, grid_positions, normalised
from mklseg.support.errors import OptionError
from mklseg.support.stored import stored


def _edges(picture: Picture, orientations: int) -> tuple[np.ndarray, np.ndarray]:
    """Oriented edges at half resolution, (height, width, orientations), and their strength, (height, width)."""
    oriented = orientation_planes(picture.blurred(1), orientations, 2)
    height, width = picture.grey.shape
    planes = pool(oriented, np.arange(0, height, 2), np.arange(0, width, 2), gaussian(0.8))
    strength = planes.transpose(2, 0, 1).copy().sum(0)  # a sum over the short last axis is slow
    # Dividing by the local energy makes a faint outline count like a bold one.
    planes /= (blur(strength, 4) + np.float32(0.01))[..., None]
    return planes, strength


@cache
def _samples(distances: tuple[float, ...], counts: tuple[int, ...]) -> np.ndarray:
    """Each sample's ring, and how far down and across it lies: (3, samples)."""
    samples = []
    for ring, (distance, count) in enumerate(zip(distances, counts, strict=True)):
        for angle in 2 * np.pi * np.arange(count) / count:
            # Rounding twice makes a sample and its mirror image fall on the same side of a half.
            dy = round(round(distance * np.sin(angle), 6))
            dx = round(round(distance * np.cos(angle), 6))
            samples.append((ring, dy, dx))
    return np.array(samples).T


@stored("features.geometric-blur", "radius step rings samples orientations blur_growth least_blur")
@dataclass(frozen=True)
class GeometricBlur:
    """Descriptors that reach `radius` pixels, every `step` pixels, from edges at half resolution.

    `rings` are shares of the radius, with so many `samples` on each. A sample at distance r is blurred by
    `blur_growth`·r + `least_blur`, the paper's αr + β.
    """

    radius: int = 30
    step: int = 4
    rings: tuple[float, ...] = constant((0.0, 0.2, 0.45, 1.0))
    samples: tuple[int, ...] = constant((1, 6, 12, 12))
    orientations: int = constant(4)
    blur_growth: float = constant(0.25)
    least_blur: float = constant(0.7)

    def __post_init__(self) -> None:
        if len(self.rings) != len(self.samples) or max(self.rings) > 1:
            raise OptionError("rings must be at most 1, with one entry of `samples` for each")
        if any(ring and count % 2 for ring, count in zip(self.rings, self.samples, strict=True)):
            raise OptionError("samples must be even, so that a ring is its own mirror image")

    def mirror(self) -> np.ndarray:
        """How a descriptor changes when the image is mirrored."""
        samples = mirror.joined(*(mirror.angles(count) for count in self.samples))
        return mirror.nested(samples, mirror.angles(self.orientations, 180))

    def points(self, picture: Picture) -> Points:
        """Descriptors of unit length, (points, samples·orientations), with the edge strength at each."""
        planes, edges = picture.shared(_edges, self.orientations)
        rows, columns = (centred_grid(length, 2, max(self.step // 2, 1)) for length in edges.shape)
        reach = self.radius // 2 + 1
        height, width = edges.shape
        padded = np.zeros((height + 2 * reach, width + 2 * reach, self.orientations), np.float32)
        padded[reach:-reach, reach:-reach] = planes
        distances = [ring * self.radius / 2 for ring in self.rings]
        blurred = np.array([blur(padded, self.blur_growth * distance + self.least_blur) for distance in distances])

        ring, dy, dx = _samples(tuple(distances), self.samples)
        offsets = (ring * padded.shape[0] + dy + reach) * padded.shape[1] + dx + reach
        centres = (rows[:, None] * padded.shape[1] + columns).reshape(-1, 1)
        roots = np.sqrt(blurred, out=blurred).reshape(-1, self.orientations)
        values = roots.take(centres + offsets, axis=0)
        innermost = np.einsum("ij,ij->i", values[:, 0], values[:, 0])
        strength = np.sqrt(edges.take(rows, 0).take(columns, 1).ravel() * innermost)
        return Points(normalised(values.reshape(len(values), -1)), grid_positions(rows, columns, edges.shape), strength)
