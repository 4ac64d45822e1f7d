"""The classifier of pixels: a Gaussian kernel plus a linear one, on a learned projection of all channels.

The kernel is exp(−‖Σ_c (x_c − z_c) P_c‖²) to a few landmarks z. Each channel c is projected on its own grid, so
coarse channels cost next to nothing a pixel.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from mklseg.recognition.pixels.maps import Map, summed
from mklseg.support.stored import stored

_BAND = 2048  # pixels whose kernel values stay in the cache together


def gaussian_kernel(points: np.ndarray, landmarks: np.ndarray) -> np.ndarray:
    """Between points, (…, n, rank), and landmarks, (…, k, rank): (…, n, k)."""
    kernel = points @ (2 * landmarks).swapaxes(-1, -2)
    kernel -= np.einsum("...i,...i", points, points)[..., None]
    kernel -= np.einsum("...i,...i", landmarks, landmarks)[..., None, :]
    np.maximum(kernel, -30, out=kernel)  # smaller values turn denormal, which is slow
    return np.exp(kernel, out=kernel)


def softmax(scores: np.ndarray) -> np.ndarray:
    """Scores, (…, classes), as probabilities. It is several times as fast as SciPy's on few classes."""
    by_class = np.moveaxis(scores, -1, 0).copy()
    by_class -= by_class.max(0)
    np.exp(np.maximum(by_class, -30, out=by_class), out=by_class)
    by_class /= by_class.sum(0)
    return np.ascontiguousarray(np.moveaxis(by_class, 0, -1))


@stored("pixels.machine", "projections centre landmarks coefficients linear bias votes")
@dataclass(frozen=True)
class Machine:
    """A pixel's point is the sum of its channels times their `projections`, (depth, rank), less `centre`, (rank,).

    Its scores are kernel @ `coefficients` + point @ `linear` + `bias`, with `landmarks`, (k, rank). Channels that
    already hold each class's log probability also add to the scores directly, times their `votes`.
    """

    projections: dict[str, np.ndarray]
    centre: np.ndarray
    landmarks: np.ndarray
    coefficients: np.ndarray
    linear: np.ndarray
    bias: np.ndarray
    votes: dict[str, float]

    @property
    def channels(self) -> set[str]:
        """The names of the maps that it reads."""
        return {*self.projections, *self.votes}

    def shifted(self, offsets: np.ndarray) -> "Machine":
        """The same machine with these log odds added, (classes,)."""
        return replace(self, bias=self.bias + offsets.astype(np.float32))

    def _scores(self, points: np.ndarray) -> np.ndarray:
        return gaussian_kernel(points, self.landmarks) @ self.coefficients + points @ self.linear + self.bias

    def scores(self, features: Mapping[str, np.ndarray]) -> np.ndarray:
        """The log odds, (pixels, classes), of sampled features, (pixels, depth) by channel."""
        points = sum(features[name] @ matrix for name, matrix in self.projections.items()) - self.centre
        return self._scores(points) + sum(weight * features[name] for name, weight in self.votes.items())

    def probabilities(self, maps: Mapping[str, Map], shape: tuple[int, int]) -> np.ndarray:
        """Of each class at every pixel of an image of this height and width: (height, width, classes)."""
        height, width = shape
        projected = summed(maps[name].projected(matrix) for name, matrix in self.projections.items())
        votes = summed(replace(maps[name], values=weight * maps[name].values) for name, weight in self.votes.items())
        scores = np.empty((height, width, len(self.bias)), np.float32)
        rows = max(_BAND // width, 1)
        for top in range(0, height, 16 * rows):
            band = scores[top : top + 16 * rows]
            points = np.tile(-self.centre, (len(band), width, 1))
            for part in projected:
                part.add_to(points, top)
            for start in range(0, len(band), rows):
                some = points[start : start + rows]
                band[start : start + rows] = self._scores(some.reshape(-1, some.shape[2])).reshape(len(some), width, -1)
            for part in votes:
                part.add_to(band, top)
            band[:] = softmax(band)
        return scores
