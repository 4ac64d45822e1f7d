"""Geometric blur (Berg, Malik 2001): oriented edges sampled on rings, blurred more the further out they lie."""

from dataclasses import dataclass

import numpy as np

from mklseg.features import mirror
from mklseg.features.constants import constant
from mklseg.features.filters import blur, gaussian, orientation_planes, pool
from mklseg.features.picture import Picture, Points, centred_grid, grid_positions, normalised
from mklseg.support.errors import OptionError
from mklseg.support.stored import stored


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

    def _edges(self, picture: Picture) -> np.ndarray:
        """Oriented edge energy at half resolution: (height, width, orientations)."""
        planes = orientation_planes(blur(picture.grey, 1), self.orientations, 2)
        height, width = picture.grey.shape
        return pool(planes, np.arange(0, height, 2), np.arange(0, width, 2), gaussian(0.8))

    def points(self, picture: Picture) -> Points:
        """Descriptors of unit length, (points, samples·orientations), with the edge strength at each."""
        planes = self._edges(picture)
        edges = planes.sum(2)
        # Dividing by the local energy makes a faint outline count like a bold one.
        planes /= (blur(edges, 4) + np.float32(0.01))[..., None]
        rows, columns = (centred_grid(length, 2, max(self.step // 2, 1)) for length in edges.shape)
        reach = self.radius // 2 + 1
        planes = np.pad(planes, ((reach, reach), (reach, reach), (0, 0)))
        samples = []
        for ring, count in zip(self.rings, self.samples, strict=True):
            distance = ring * self.radius / 2
            taps = gaussian(self.blur_growth * distance + self.least_blur)
            blurred = pool(planes, np.arange(len(planes)), np.arange(planes.shape[1]), taps)
            for angle in 2 * np.pi * np.arange(count) / count:
                # Rounding twice makes a sample and its mirror image fall on the same side of a half.
                dy = round(round(distance * np.sin(angle), 6))
                dx = round(round(distance * np.cos(angle), 6))
                samples.append(blurred.take(rows + reach + dy, 0).take(columns + reach + dx, 1))
        values = np.sqrt(np.concatenate(samples, axis=2).reshape(len(rows) * len(columns), -1))
        strength = np.sqrt(edges[rows][:, columns] * samples[0].sum(2)).ravel()
        return Points(normalised(values), grid_positions(rows, columns, edges.shape), strength)
