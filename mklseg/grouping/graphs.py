"""The borders between neighbouring regions, and sums over regions."""

from dataclasses import dataclass

import numpy as np

from mklseg.support.compiled import compiled


@compiled
def _sums(labels: np.ndarray, values: np.ndarray, count: int) -> np.ndarray:
    out = np.zeros((count, values.shape[1]))
    for n in range(len(labels)):
        for k in range(values.shape[1]):
            out[labels[n], k] += values[n, k]
    return out


def region_sums(labels: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Sum values, (…, depth), over each region: (regions, depth)."""
    return _sums(labels.ravel(), values.reshape(labels.size, -1), labels.max() + 1)


def region_means(labels: np.ndarray, values: np.ndarray) -> np.ndarray:
    return region_sums(labels, values) / np.maximum(np.bincount(labels.ravel()), 1)[:, None]


@dataclass(frozen=True)
class Borders:
    """Border b lies between the two regions `pairs[b]`.

    It is made of cracks: crack c belongs to border `owners[c]`, and lies between the flat pixel places `pixels[:, c]`.
    """

    pairs: np.ndarray
    owners: np.ndarray
    pixels: np.ndarray

    @property
    def lengths(self) -> np.ndarray:
        return np.bincount(self.owners, minlength=len(self.pairs)).astype(float)

    def means(self, by_crack: np.ndarray) -> np.ndarray:
        return np.bincount(self.owners, by_crack, len(self.pairs)) / self.lengths

    def along(self, plane: np.ndarray) -> np.ndarray:
        """The mean of a map of pixels along each border."""
        return self.means(plane.ravel()[self.pixels].mean(0))


def borders_of(labels: np.ndarray) -> Borders:
    places, count = np.arange(labels.size).reshape(labels.shape), np.int64(labels.max() + 1)
    across, down = places[:, :-1][labels[:, :-1] != labels[:, 1:]], places[:-1][labels[:-1] != labels[1:]]
    pixels = np.array([np.append(across, down), np.append(across + 1, down + labels.shape[1])])
    sides = labels.ravel()[pixels]
    keys, owners = np.unique(sides.min(0) * count + sides.max(0), return_inverse=True)
    return Borders(np.column_stack(np.divmod(keys, count)), owners, pixels)
