"""The classifier of pixels: a Gaussian kernel plus a linear one, on a learned projection of all channels.

The kernel is exp(−‖Σ_c (x_c − z_c) P_c‖²) to a few landmarks z. Each channel c is projected on its own grid, so
coarse channels cost next to nothing a pixel.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import reduce
from operator import iadd

import numpy as np

from mklseg.recognition.pixels.maps import Map, Sum, side_by_side
from mklseg.support.compiled import vectorised
from mklseg.support.stored import stored
from mklseg.support.threads import each

_BAND = 2048  # pixels whose kernel values stay in the cache together
_BANDS = 16  # that one thread takes at a time
Projecting = tuple[Map, np.ndarray]  # a map and its projection, (depth, rank)


@vectorised
def _exponentiate(products: np.ndarray, points: np.ndarray, landmark_squares: np.ndarray) -> None:
    """Turn inner products, (batch, n, k), into exp(−squared distance), as the 64th power of a short series.

    One pass does what NumPy needs four for. Values stop falling at exp(−30), before they turn denormal and slow.
    """
    for batch in range(len(products)):
        for n in range(products.shape[1]):
            own = np.float32(0)
            for k in range(points.shape[2]):
                own += points[batch, n, k] * points[batch, n, k]
            for k in range(products.shape[2]):
                exponent = np.float32(2) * products[batch, n, k] - own - landmark_squares[batch, k]
                t = max(exponent, np.float32(-30)) * np.float32(1 / 64)
                value = np.float32(1 / 24) + t * np.float32(1 / 120)
                value = np.float32(1 / 6) + t * value
                value = np.float32(1 / 2) + t * value
                value = np.float32(1) + t * (np.float32(1) + t * value)
                for _ in range(6):
                    value *= value
                products[batch, n, k] = value


def gaussian_kernel(points: np.ndarray, landmarks: np.ndarray) -> np.ndarray:
    """Between points, (…, n, rank), and landmarks, (…, k, rank): (…, n, k)."""
    kernel = points @ landmarks.swapaxes(-1, -2)
    if kernel.size:
        squares = np.einsum("...i,...i", landmarks, landmarks).reshape(-1, kernel.shape[-1])
        batches = np.ascontiguousarray(points).reshape(len(squares), *points.shape[-2:])
        _exponentiate(kernel.reshape(-1, *kernel.shape[-2:]), batches, squares)
    return kernel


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

    def _on_grids(self, maps: Mapping[str, Map], shape: tuple[int, int]) -> tuple[list[Projecting], Sum]:
        """The maps that have a cell for each pixel, with their projections; and the others' projected sum."""
        grids = side_by_side((maps[name], matrix) for name, matrix in self.projections.items() if matrix.any())
        fine = [(part, matrix) for part, matrix in grids if part.grid == (shape, (1, 1), 0)]
        coarse = [(part, matrix) for part, matrix in grids if part.grid != (shape, (1, 1), 0)]
        projected = each(lambda pair: pair[0].projected(pair[1]), coarse)
        if not projected:
            projected = [Map(np.zeros((1, 1, len(self.centre)), np.float32))]
        smallest = min((part.values for part in projected), key=np.size)
        smallest -= self.centre  # where it costs least
        return fine, Sum(projected, shape)

    def _band_scores(self, fine: list[Projecting], coarse: Sum, top: int, out: np.ndarray) -> None:
        """Fill a band, (rows, width, classes), that starts at this row, with the scores without the votes."""
        rows, width, _ = out.shape
        parts = [part.values[top : top + rows].reshape(rows * width, -1) @ matrix for part, matrix in fine]
        points = reduce(iadd, parts) if parts else np.zeros((rows * width, len(self.centre)), np.float32)
        coarse.add_to(points.reshape(rows, width, -1), top)
        out[:] = self._scores(points).reshape(out.shape)

    def probabilities(self, maps: Mapping[str, Map], shape: tuple[int, int]) -> np.ndarray:
        """Of each class at every pixel of an image of this height and width: (height, width, classes)."""
        fine, coarse = self._on_grids(maps, shape)
        votes = Sum((replace(maps[name], values=gain * maps[name].values) for name, gain in self.votes.items()), shape)
        projects = any(matrix.any() for matrix in self.projections.values())
        probabilities = np.empty((*shape, len(self.bias)), np.float32)
        step = max(_BAND // shape[1], 1)

        def fill(top: int) -> None:
            scores = probabilities[top : top + _BANDS * step]
            if projects:
                for start in range(0, len(scores), step):
                    self._band_scores(fine, coarse, top + start, scores[start : start + step])
            else:
                scores[:] = self._scores(-self.centre[None])
            votes.add_to(scores, top)
            scores[:] = softmax(scores)

        each(fill, range(0, shape[0], _BANDS * step))
        return probabilities
