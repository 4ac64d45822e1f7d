"""Geometric blur (Berg, Malik 2001): oriented edges sampled on rings, blurred more the further out they lie."""

from dataclasses import dataclass

import numpy as np

from mklseg.features import mirror
from mklseg.features.filters import blur, gaussian, orientation_planes, pool
from mklseg.features.picture import Picture, Points, centred_grid, grid_positions, normalised
from mklseg.support.stored import stored

RINGS = ((0, 1), (0.2, 6), (0.45, 12), (1, 12))  # share of the radius, and samples on the ring
ORIENTATIONS = 4


@stored("features.geometric-blur", "radius step")
@dataclass(frozen=True)
class GeometricBlur:
    """Descriptors that reach `radius` pixels, every `step` pixels, from edges at half resolution."""

    radius: int = 30
    step: int = 4

    def mirror(self) -> np.ndarray:
        samples = mirror.joined(*(mirror.angles(count) for _, count in RINGS))
        return mirror.nested(samples, mirror.angles(ORIENTATIONS, 180))

    def points(self, picture: Picture) -> Points:
        planes = orientation_planes(blur(picture.grey, 1), ORIENTATIONS, 2)
        planes = pool(planes, np.arange(0, planes.shape[0], 2), np.arange(0, planes.shape[1], 2), gaussian(0.8))
        edges = planes.sum(2)
        # Dividing by the local energy makes a faint outline count like a bold one.
        planes /= (blur(edges, 4) + np.float32(0.01))[..., None]
        shape, reach = planes.shape[:2], self.radius // 2 + 1
        rows, columns = (centred_grid(length, 2, max(self.step // 2, 1)) for length in shape)
        planes = np.pad(planes, ((reach, reach), (reach, reach), (0, 0)))
        samples = []
        for share, count in RINGS:
            distance = share * self.radius / 2
            blurred = pool(planes, np.arange(len(planes)), np.arange(planes.shape[1]), gaussian(0.25 * distance + 0.7))
            for angle in 2 * np.pi * np.arange(count) / count:
                dy, dx = (reach + round(round(distance * part, 6)) for part in (np.sin(angle), np.cos(angle)))
                samples.append(blurred.take(rows + dy, 0).take(columns + dx, 1))
        values = np.sqrt(np.concatenate(samples, axis=2).reshape(len(rows) * len(columns), -1))
        strength = np.sqrt(edges[rows][:, columns] * samples[0].sum(2)).ravel()
        return Points(normalised(values), grid_positions(rows, columns, shape), strength)
