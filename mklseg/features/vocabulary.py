"""Mirror-symmetric visual vocabularies: a PCA projection, then k-means words or a diagonal Gaussian mixture."""

from dataclasses import dataclass

import numpy as np

from mklseg.features import mirror
from mklseg.features.picture import Points
from mklseg.support.compiled import vectorised
from mklseg.support.lazy import cached_property
from mklseg.support.stored import stored

_BLOCK = 2**17  # scores that stay in the cache together
_NO_SCORE = np.float32(-1e30)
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
    """Each descriptor's best words and their scores, best first: both (n, most). A word of −1 ends a row.

    They lie in memory rank by rank, which keeps NumPy's inner loops long.
    """

    words: np.ndarray
    scores: np.ndarray


@vectorised
def _rank(
    scores: np.ndarray, bias: np.ndarray, reach: float, start: int, words: np.ndarray, values: np.ndarray
) -> None:
    """Rank the highest of `scores + bias` for each descriptor, as long as they lie within `reach` of the first.

    `scores` is (words, descriptors), so that the search vectorises over descriptors; it is used up. `words` and
    `values`, (most, all descriptors), are filled from column `start` on.

    Rounding never chooses between a word and its mirror twin, which tie for a symmetric descriptor: a tie is always
    within reach, and where only one of the two fits, it is the later.
    """
    count, length = scores.shape
    for rank in range(len(words)):
        chosen = words[rank, start:]
        best = values[rank, start:]
        for k in range(count):
            offset = bias[k]
            for n in range(length):
                value = scores[k, n] + offset
                chosen[n] = np.int32(k) if value >= best[n] else chosen[n]
                best[n] = max(value, best[n])
        for n in range(length):
            word = np.uint32(chosen[n])
            tie = _TIE * max(abs(scores[word, n]), 1.0)
            if best[n] < values[0, start + n] - max(reach, tie):
                chosen[n] = -1
                best[n] = _NO_SCORE
            elif rank < len(words) - 1:
                scores[word, n] = _NO_SCORE
            else:
                twin = word + count // 2
                if twin < count and scores[twin, n] + bias[twin] > best[n] - tie:
                    chosen[n] = twin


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
        if self._uses_position:
            projected[:, -2:] += points.positions * np.diagonal(self.basis[-2:, -2:])
        projected -= self._projected_mean
        return projected

    @cached_property
    def _uses_position(self) -> bool:
        return bool(self.basis[-2:].any())

    @cached_property
    def _projected_mean(self) -> np.ndarray:
        return self.mean @ self.basis

    @cached_property
    def scales(self) -> np.ndarray:
        """What a residual to each word is multiplied by: (words, dimensions)."""
        return np.ones_like(self.centres) if self.deviations is None else 1 / self.deviations

    @cached_property
    def word_distances(self) -> np.ndarray:
        """Squared distances between words."""
        squares = (self.centres**2).sum(1)
        return squares[:, None] + squares - 2 * self.centres @ self.centres.T

    @cached_property
    def _scorer(self) -> tuple[np.ndarray, np.ndarray]:
        """The weights and biases that score every word by one product; for a mixture, with x and x² side by side."""
        if self.deviations is None or self.priors is None:
            return 2 * self.centres, -(self.centres**2).sum(1)
        precision = self.deviations**-2
        bias = np.log(self.priors) - (np.log(self.deviations) + self.centres**2 * precision / 2).sum(1)
        return np.hstack([self.centres * precision, -precision / 2]), bias

    def codes(self, projected: np.ndarray, most: int, reach: float = 1e20) -> Codes:
        """Scores are log posteriors for a mixture, else negated squared distances; both up to a constant a row."""
        weights, bias = self._scorer
        words = np.zeros((min(most, len(bias)), len(projected)), np.int32)
        scores = np.full(words.shape, _NO_SCORE)
        step = max(_BLOCK // len(bias), 256)
        for start in range(0, len(projected), step):
            block = projected[start : start + step]
            if self.priors is not None:
                block = np.concatenate([block, block * block], axis=1)
            _rank(weights @ block.T, bias, float(reach), start, words, scores)
        return Codes(words.T, scores.T)
