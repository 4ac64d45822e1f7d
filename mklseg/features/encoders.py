"""Encoders turn an image's local descriptors into one vector on a spatial pyramid."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from mklseg.features import mirror
from mklseg.features.picture import Points, normalised
from mklseg.features.pyramid import Cells, pyramid_mirror
from mklseg.features.vocabulary import Codes, Design, Vocabulary
from mklseg.support.compiled import vectorised
from mklseg.support.errors import OptionError
from mklseg.support.stored import stored


@vectorised
def _pool_weights(
    words: np.ndarray, weights: np.ndarray, cells: np.ndarray, shares: np.ndarray, maximum: bool, out: np.ndarray
) -> None:
    for n in range(len(words)):
        for c in range(cells.shape[1]):
            if shares[n, c] == 0:
                break
            for k in range(words.shape[1]):
                if words[n, k] < 0:
                    break
                old, new = out[cells[n, c], words[n, k]], weights[n, k] * shares[n, c]
                out[cells[n, c], words[n, k]] = max(old, new) if maximum else old + new


@vectorised
def _pool_residuals(
    values: np.ndarray,
    words: np.ndarray,
    weights: np.ndarray,
    cells: np.ndarray,
    shares: np.ndarray,
    centres: np.ndarray,
    scales: np.ndarray,
    out: np.ndarray,
) -> None:
    """Sum scaled residuals u into (cells, words, width), and (u² − 1)/√2 too where the width leaves room."""
    width = values.shape[1]
    term = np.empty(2 * width, np.float32)
    second = term[width:]
    for n in range(len(values)):
        for k in range(words.shape[1]):
            word = words[n, k]
            if word < 0:
                break
            for j in range(width):
                term[j] = (values[n, j] - centres[word, j]) * scales[word, j]
                second[j] = (term[j] * term[j] - np.float32(1)) * np.float32(0.70710678)
            for c in range(cells.shape[1]):
                if shares[n, c] == 0:
                    break
                weight, cell = weights[n, k] * shares[n, c], cells[n, c]
                for j in range(out.shape[2]):
                    out[cell, word, j] += weight * term[j]


@vectorised
def _reconstruct(values: np.ndarray, words: np.ndarray, centres: np.ndarray, distances: np.ndarray) -> np.ndarray:
    """Weights that sum to 1 and best rebuild each value from its words; `distances` are between words, squared."""
    count = words.shape[1]
    weights, system, apart = np.ones(words.shape, np.float32), np.empty((count, count)), np.empty(count)
    for n in range(len(values)):
        for a in range(count):
            total = np.float32(0)
            for j in range(values.shape[1]):
                total += (values[n, j] - centres[words[n, a], j]) ** 2
            apart[a] = total
        ridge = 0.01 * apart.sum() + 1e-9
        for a in range(count):
            for b in range(count):
                system[a, b] = (apart[a] + apart[b] - distances[words[n, a], words[n, b]]) / 2
            system[a, a] += ridge
        for a in range(count):  # Gauss-Jordan: the system is positive definite, so it needs no pivoting
            for b in range(count):
                if b != a:
                    factor = system[b, a] / system[a, a]
                    weights[n, b] -= factor * weights[n, a]
                    for c in range(a, count):
                        system[b, c] -= factor * system[a, c]
        total = np.float32(0)
        for a in range(count):
            weights[n, a] /= system[a, a]
            total += weights[n, a]
        for a in range(count):
            weights[n, a] /= total
    return weights


def signed_root(values: np.ndarray) -> np.ndarray:
    return np.copysign(np.sqrt(np.abs(values)), values)


def _softmax(codes: Codes, sharpness: float = 1) -> np.ndarray:
    return normalised(np.exp(np.maximum(sharpness * (codes.scores - codes.scores[:, :1]), -30)), 1)


@stored("features.words", "words dimensions grids position balance")
@dataclass(frozen=True)
class Words:
    """Counts of the nearest word, as a histogram that sums to 1.

    At a `balance` of 0 the grids' cells have equal sizes; at 1 their rows and columns hold equal shares of edges.
    """

    kernel: ClassVar[str] = "chi2"

    words: int = 600
    dimensions: int = 64
    grids: tuple[int, ...] = (2, 4)
    position: float = 0.0
    balance: float = 0.0

    def __post_init__(self) -> None:
        if self.balance > 1:
            raise OptionError("balance must lie between 0 and 1")
        if self.words % 2:
            raise OptionError("words must be even: they come in mirror pairs")

    def design(self) -> Design:
        return Design(self.words, self.dimensions, position=self.position)

    def mirror(self, vocabulary: Vocabulary) -> np.ndarray:
        return mirror.nested(pyramid_mirror(self.grids), vocabulary.word_mirror())

    def codes(self, projected: np.ndarray, vocabulary: Vocabulary) -> Codes:
        """Each descriptor's words, with their weights in place of scores."""
        # A symmetric patch, a blank one above all, ties between a word and its mirror image: each gets half.
        words = vocabulary.codes(projected, 2, reach=1e-6).words
        return Codes(words, normalised((words >= 0).astype(np.float32), 1))

    def _pooled(self, codes: Codes, cells: Cells, maximum: bool = False) -> np.ndarray:
        out = np.zeros((cells.count, self.words), np.float32)
        _pool_weights(codes.words, codes.scores, cells.index, cells.share, maximum, out)
        return out.ravel()

    def sums(self, projected: np.ndarray, codes: Codes, cells: Cells, vocabulary: Vocabulary) -> np.ndarray:
        """What adds up over cells, before any normalising."""
        return self._pooled(codes, cells)

    def pool(self, projected: np.ndarray, codes: Codes, cells: Cells, vocabulary: Vocabulary) -> np.ndarray:
        return normalised(self._pooled(codes, cells), 1)


@stored("features.soft-words", "words dimensions grids position balance sharpness")
@dataclass(frozen=True)
class SoftWords(Words):
    """Each descriptor is shared among its five nearest words (localised soft assignment; Liu, Wang, Liu 2011)."""

    sharpness: float = 15.0

    def codes(self, projected: np.ndarray, vocabulary: Vocabulary) -> Codes:
        codes = vocabulary.codes(projected, 5)
        return Codes(codes.words, _softmax(codes, self.sharpness))


@stored("features.llc", "words dimensions grids position balance")
@dataclass(frozen=True)
class Llc(Words):
    """Locality-constrained linear coding on five words, with max pooling (Wang et al. 2010)."""

    kernel: ClassVar[str] = "linear"

    def codes(self, projected: np.ndarray, vocabulary: Vocabulary) -> Codes:
        words = vocabulary.codes(projected, 5).words
        return Codes(words, _reconstruct(projected, words, vocabulary.centres, vocabulary.word_distances))

    def pool(self, projected: np.ndarray, codes: Codes, cells: Cells, vocabulary: Vocabulary) -> np.ndarray:
        return normalised(self._pooled(codes, cells, maximum=True))


@stored("features.vlad", "words dimensions grids position balance")
@dataclass(frozen=True)
class Vlad(Words):
    """Sums of residuals to the nearest word, rooted and normalised word by word (Jégou et al. 2010)."""

    kernel: ClassVar[str] = "linear"

    words: int = 64
    grids: tuple[int, ...] = (1, 2)

    def mirror(self, vocabulary: Vocabulary) -> np.ndarray:
        return mirror.nested(super().mirror(vocabulary), vocabulary.dimension_mirror())

    def sums(self, projected: np.ndarray, codes: Codes, cells: Cells, vocabulary: Vocabulary) -> np.ndarray:
        centres, deviations = vocabulary.centres, vocabulary.deviations
        scales, orders = (np.ones_like(centres), 1) if deviations is None else (1 / deviations, 2)
        out = np.zeros((cells.count, self.words, orders * projected.shape[1]), np.float32)
        _pool_residuals(projected, codes.words, codes.scores, cells.index, cells.share, centres, scales, out)
        return out

    def pool(self, projected: np.ndarray, codes: Codes, cells: Cells, vocabulary: Vocabulary) -> np.ndarray:
        sums = signed_root(self.sums(projected, codes, cells, vocabulary))
        return normalised(normalised(sums).ravel())


@stored("features.fisher", "words dimensions grids position balance")
@dataclass(frozen=True)
class Fisher(Vlad):
    """Improved Fisher vectors (Perronnin, Sánchez, Mensink 2010), normalised cell by cell.

    Each word's part is first divided by its length to the power 0.7, so that repeated texture cannot dominate.
    """

    def design(self) -> Design:
        return Design(self.words, self.dimensions, mixture=True, position=self.position)

    def mirror(self, vocabulary: Vocabulary) -> np.ndarray:
        orders = mirror.joined(vocabulary.dimension_mirror(), mirror.identity(len(vocabulary.signs)))
        return mirror.nested(Words.mirror(self, vocabulary), orders)

    def codes(self, projected: np.ndarray, vocabulary: Vocabulary) -> Codes:
        codes = vocabulary.codes(projected, 4, reach=5.0)
        return Codes(codes.words, _softmax(codes))

    def pool(self, projected: np.ndarray, codes: Codes, cells: Cells, vocabulary: Vocabulary) -> np.ndarray:
        sums = signed_root(self.sums(projected, codes, cells, vocabulary))
        sums *= (np.einsum("ijk,ijk->ij", sums, sums)[..., None] + np.float32(1e-9)) ** -0.35
        return normalised(sums.reshape(cells.count, -1)).ravel() / np.float32(cells.count**0.5)


@stored("features.point-set", "points dimensions position")
@dataclass(frozen=True)
class PointSet:
    """The descriptors themselves, end to end, at `points` places spread along the edges; for the matching kernel."""

    kernel: ClassVar[str] = "matching"

    points: int = 128
    dimensions: int = 44
    position: float = 0.0

    def design(self) -> Design:
        return Design(2, self.dimensions, position=self.position)  # only the projection is used

    def mirror(self, vocabulary: Vocabulary) -> None:
        """Matching against mirror images too would double the cost of the dearest kernel."""

    def choose(self, found: Points, vocabulary: Vocabulary) -> np.ndarray:
        strength = np.ones(len(found.values)) if found.strength is None else found.strength.astype(float) ** 2 + 1e-12
        marks = (np.arange(self.points) + 0.5) / self.points * strength.sum()
        return vocabulary.project(found.take(np.searchsorted(np.cumsum(strength), marks))).ravel()
