"""The borders between neighbouring regions, the graph that they form, and sums over regions."""

from dataclasses import dataclass

import numpy as np
import scipy  # its subpackages load on first use

from mklseg.support.compiled import compiled
from mklseg.support.lazy import cached_property

LEAST_BOND = 1e-6  # keeps an image's graph in one piece
_LINKS_PER_PIXEL = 4.0


@compiled
def _add_up(labels: np.ndarray, values: np.ndarray, sums: np.ndarray) -> None:
    for pixel in range(len(labels)):
        for k in range(values.shape[1]):
            sums[labels[pixel], k] += values[pixel, k]


def region_sums(labels: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Sum values, (…, depth), over each region of `labels`, (…): (regions, depth)."""
    values = values.reshape(labels.size, -1)
    sums = np.zeros((labels.max() + 1, values.shape[1]))
    _add_up(labels.ravel().astype(np.int32), np.ascontiguousarray(values), sums)
    return sums


def region_means(labels: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Average values, (…, depth), over each region of `labels`, (…): (regions, depth)."""
    areas = np.bincount(labels.ravel())
    return region_sums(labels, values) / np.maximum(areas, 1)[:, None]


def membership(labels: np.ndarray, count: int, dtype: type = np.float64) -> "scipy.sparse.csr_array":
    """The matrix, (len(labels), count), that has a 1 in each row at that row's label."""
    starts = np.arange(len(labels) + 1, dtype=np.int32)
    return scipy.sparse.csr_array((np.ones(len(labels), dtype), labels, starts), (len(labels), count))


@dataclass(frozen=True)
class Borders:
    """Border b lies between the two regions `pairs[b]`.

    It is made of cracks: crack c belongs to border `owners[c]`, and lies between the flat pixel places `pixels[:, c]`.
    """

    pairs: np.ndarray
    owners: np.ndarray
    pixels: np.ndarray

    @cached_property
    def lengths(self) -> np.ndarray:
        """Each border's number of cracks, (borders,)."""
        return np.bincount(self.owners, minlength=len(self.pairs)).astype(float)

    def means(self, by_crack: np.ndarray) -> np.ndarray:
        """Average values, (cracks,), along each border: (borders,)."""
        return np.bincount(self.owners, by_crack, len(self.pairs)) / self.lengths

    def along(self, plane: np.ndarray) -> np.ndarray:
        """Average a map, (height, width), along each border: (borders,)."""
        return self.means(plane.ravel()[self.pixels].mean(0))


def borders_of(labels: np.ndarray) -> Borders:
    """The borders between the regions of `labels`, (height, width)."""
    places = np.arange(labels.size).reshape(labels.shape)
    left = places[:, :-1][labels[:, :-1] != labels[:, 1:]]
    upper = places[:-1][labels[:-1] != labels[1:]]
    pixels = np.array([np.append(left, upper), np.append(left + 1, upper + labels.shape[1])])
    sides = labels.ravel()[pixels]
    count = np.int64(labels.max() + 1)
    keys, owners = np.unique(sides.min(0) * count + sides.max(0), return_inverse=True)
    return Borders(np.column_stack(np.divmod(keys, count)), owners, pixels)


def border_affinity(borders: Borders, energies: np.ndarray, count: int) -> "scipy.sparse.csr_array":
    """The links, (count, count), between regions whose pixels bind across each border by exp(−energy)."""
    bonds = np.exp(-energies) + LEAST_BOND
    ends = (borders.pairs.T.ravel(), borders.pairs.T[::-1].ravel())
    return scipy.sparse.csr_array((np.tile(bonds * borders.lengths, 2), ends), (count, count))


def with_loops(links: "scipy.sparse.csr_array", areas: np.ndarray) -> "scipy.sparse.csr_array":
    """Add the links inside each region, so that the graph of regions stands for the graph of pixels."""
    return links + scipy.sparse.diags_array(_LINKS_PER_PIXEL * areas)
