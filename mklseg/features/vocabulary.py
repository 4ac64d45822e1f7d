"""Mirror-symmetric visual vocabularies: a PCA projection, then k-means words or a diagonal Gaussian mixture."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mklseg.features import mirror
from mklseg.features.picture import Points
from mklseg.support.compiled import vectorised
from mklseg.support.stored import stored

_BLOCK = 256  # descriptors whose scores stay in the cache together
_TIE = 1e-6  # scores this close, for their size, differ only by rounding


@dataclass(frozen=True)
class Design:
    """What a vocabulary is to be. `position` weighs x and y, as two more dimensions, against the descriptor."""

    words: int
    dimensions: int
    mixture: bool = False
    position: float = 0.0


@dataclass(frozen=True)
class Codes:
    """Each descriptor's best words and their scores, best first: both (n, most). A word of −1 ends a row."""

    words: np.ndarray
    scores: np.ndarray


@vectorised
def _best(scores: np.ndarray, bias: np.ndarray, reach: float, words: np.ndarray, values: np.ndarray) -> None:
    """The highest of `scores + bias` in each row, as long as they lie within `reach` of the first.

    Rounding never chooses between a word and its mirror twin, which tie for a symmetric descriptor: a tie is always
    within reach, and where only one of the two fits, it is the later. The search runs on the floats' bits, put in
    order as integers, because integer maxima vectorise.
    """
    count = len(bias)
    most = words.shape[1]
    taken = np.int32(-(2**31))
    row = np.empty(count, np.float32)
    keys = row.view(np.int32)
    index = np.empty(count, np.int32)
    for k in range(count):
        index[k] = k
    for n in range(len(scores)):
        for k in range(count):
            row[k] = scores[n, k] + bias[k]
        for k in range(count):
            keys[k] ^= (keys[k] >> 31) & 0x7FFFFFFF
        for rank in range(most):
            best = taken
            for k in range(count):
                best = max(best, keys[k])
            word = np.int32(0)
            for k in range(count):
                word = max(word, np.int32(index[k] * np.int32(keys[k] == best)))
            value = scores[n, word] + bias[word]
            tie = _TIE * max(abs(scores[n, word]), 1)
            if rank > 0 and value < values[n, 0] - max(reach, tie):
                break
            twin = np.int32(word + count // 2)
            if rank == most - 1 and twin < count and keys[twin] != taken and scores[n, twin] + bias[twin] > value - tie:
                word = twin
            words[n, rank] = word
            values[n, rank] = value
            keys[word] = taken


@stored("features.vocabulary", "mean basis signs centres deviations priors")
@dataclass(frozen=True, eq=False)
class Vocabulary:
    """Word k + words/2 is the mirror image of word k, and mirroring multiplies dimension j by `signs[j]`.

    `basis` has a row for each descriptor value, then one for x and one for y. `centres` and, for a mixture,
    `deviations` are (words, dimensions).
    """

    mean: np.ndarray
    basis: np.ndarray
    signs: np.ndarray
    centres: np.ndarray
    deviations: np.ndarray | None = None
    priors: np.ndarray | None = None

    def word_mirror(self) -> np.ndarray:
        """The mirror of a histogram of words."""
        return np.roll(mirror.identity(len(self.centres)), len(self.centres) // 2)

    def dimension_mirror(self) -> np.ndarray:
        """The mirror of a projected descriptor."""
        return mirror.identity(len(self.signs)) * self.signs.astype(np.int32)

    def project(self, points: Points) -> np.ndarray:
        """Descriptors in the vocabulary's space: (n, dimensions)."""
        projected = points.values @ self.basis[:-2]
        if self.basis[-2:].any():
            projected[:, -2:] += points.positions * np.diagonal(self.basis[-2:, -2:])
        projected -= self.mean @ self.basis
        return projected

    @cached_property
    def word_distances(self) -> np.ndarray:
        """Squared distances between words."""
        squares = (self.centres**2).sum(1)
        return squares[:, None] + squares - 2 * self.centres @ self.centres.T

    @cached_property
    def _scorer(self) -> tuple[np.ndarray, np.ndarray]:
        """The weights and biases that score every word by one product; for a mixture, with x and x² side by side."""
        if self.deviations is None or self.priors is None:
            return np.ascontiguousarray(2 * self.centres.T), -(self.centres**2).sum(1)
        precision = self.deviations**-2
        bias = np.log(self.priors) - (np.log(self.deviations) + self.centres**2 * precision / 2).sum(1)
        return np.ascontiguousarray(np.hstack([self.centres * precision, -precision / 2]).T), bias

    def codes(self, projected: np.ndarray, most: int, reach: float = 1e20) -> Codes:
        """Scores are log posteriors for a mixture, else negated squared distances; both up to a constant a row."""
        weights, bias = self._scorer
        words = np.full((len(projected), min(most, len(bias))), -1, np.int32)
        scores = np.full(words.shape, -1e30, np.float32)
        for start in range(0, len(projected), _BLOCK):
            part = slice(start, start + _BLOCK)
            block = projected[part] if self.priors is None else np.hstack([projected[part], projected[part] ** 2])
            _best(block @ weights, bias, reach, words[part], scores[part])
        return Codes(words, scores)
