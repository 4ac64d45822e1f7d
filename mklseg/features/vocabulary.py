"""Mirror-symmetric visual vocabularies: a PCA projection, then k-means words or a diagonal Gaussian mixture."""

import warnings
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mklseg.features import mirror
from mklseg.features.picture import Points
from mklseg.support.compiled import vectorised
from mklseg.support.errors import DataError
from mklseg.support.stored import stored

_BLOCK = 256  # descriptors whose scores stay in the cache together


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

    The search runs on the floats' bits, put in order as integers, because integer maxima vectorise.
    """
    row, index = np.empty(len(bias), np.float32), np.empty(len(bias), np.int32)
    keys = row.view(np.int32)
    for k in range(len(bias)):
        index[k] = k
    for n in range(len(scores)):
        for k in range(len(bias)):
            row[k] = scores[n, k] + bias[k]
        for k in range(len(bias)):
            keys[k] ^= (keys[k] >> 31) & 0x7FFFFFFF
        for rank in range(words.shape[1]):
            best, word = np.int32(-(2**31)), np.int32(0)
            for k in range(len(bias)):
                best = max(best, keys[k])
            for k in range(len(bias)):
                word = max(word, np.int32(index[k] * np.int32(keys[k] == best)))
            value = scores[n, word] + bias[word]
            if rank > 0 and value < values[n, 0] - reach:
                break
            words[n, rank], values[n, rank], keys[word] = word, value, -(2**31)


def _project(points: Points, mean: np.ndarray, basis: np.ndarray) -> np.ndarray:
    """The basis has a row for each descriptor value, then one for x and one for y."""
    projected = points.values @ basis[:-2]
    if basis[-2:].any():
        projected[:, -2:] += points.positions * np.diagonal(basis[-2:, -2:])
    projected -= mean @ basis
    return projected


@stored("features.vocabulary", "mean basis signs centres deviations priors")
@dataclass(frozen=True, eq=False)
class Vocabulary:
    """Word k + words/2 is the mirror image of word k, and mirroring multiplies dimension j by `signs[j]`."""

    mean: np.ndarray
    basis: np.ndarray
    signs: np.ndarray
    centres: np.ndarray
    deviations: np.ndarray | None = None
    priors: np.ndarray | None = None

    def word_mirror(self) -> np.ndarray:
        return np.roll(mirror.identity(len(self.centres)), len(self.centres) // 2)

    def dimension_mirror(self) -> np.ndarray:
        return mirror.identity(len(self.signs)) * self.signs.astype(np.int32)

    def project(self, points: Points) -> np.ndarray:
        """Descriptors in the vocabulary's space: (n, dimensions)."""
        return _project(points, self.mean, self.basis)

    @cached_property
    def word_distances(self) -> np.ndarray:
        """Squared distances between words."""
        squares = (self.centres**2).sum(1)
        return squares[:, None] + squares - 2 * self.centres @ self.centres.T

    @cached_property
    def _scorer(self) -> tuple[np.ndarray, np.ndarray]:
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


def _symmetric_pca(values: np.ndarray, flip: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The mean, leading directions and their parities, of the values together with their mirror images."""
    mean = values.mean(0, dtype=np.float64)
    mean = (mean + mirror.reflect(mean, flip)) / 2
    centred = values - mean
    covariance, reflection = centred.T @ centred / len(values), mirror.reflect(np.eye(len(flip)), flip)
    spreads, directions, signs = [], [], []
    for sign in (1, -1):
        parities, vectors = np.linalg.eigh(reflection)
        space = vectors[:, parities * sign > 0]
        spread, rotation = np.linalg.eigh(space.T @ covariance @ space)
        spreads.append(spread)
        directions.append(space @ rotation)
        signs.append(np.full(len(spread), sign))
    keep = np.argsort(-np.concatenate(spreads), kind="stable")[:count]
    return mean, np.hstack(directions)[:, keep], np.concatenate(signs)[keep]


def _half(values: np.ndarray) -> np.ndarray:
    """Round to half precision, which vocabularies are stored in, so that a stored one gives the same features."""
    return values.astype(np.float16).astype(np.float32)


def fit_vocabulary(sample: Points, flip: np.ndarray, design: Design, seed: int = 0) -> Vocabulary:
    """Learn half the words from descriptors folded onto one side of the mirror `flip`, and mirror them."""
    from sklearn.cluster import KMeans
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.mixture import GaussianMixture

    if len(sample.values) < 2 * design.words or not np.ptp(sample.values, axis=0).any():
        raise DataError(f"the images give too few different descriptors for {design.words} words; list more images")
    mean, directions, signs = _symmetric_pca(sample.values, flip, design.dimensions)
    basis = np.pad(directions, ((0, 2), (0, 2 if design.position else 0)))
    if design.position:
        basis[-2:, -2:] = design.position * np.eye(2)
        signs = np.append(signs, [-1, 1])
    mean, basis, signs = _half(np.append(mean, [0.5, 0.5])), _half(basis), signs.astype(np.float32)
    projected = _project(sample, mean, basis)
    folded = np.where(projected[:, [np.argmin(signs)]] < 0, projected * signs, projected)
    half, start = design.words // 2, "k-means++"
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # the iteration limits are deliberate
        for _ in range(4):
            centres = KMeans(half, init=start, n_init=1, max_iter=6, random_state=seed).fit(folded).cluster_centers_
            start, centres = centres, _half(np.vstack([centres, centres * signs]))
            vocabulary = Vocabulary(mean, basis, signs, centres)
            folded = np.where(vocabulary.codes(projected, 1).words >= half, projected * signs, projected)
        if not design.mixture:
            return vocabulary
        floor = 0.01 * float(projected.var(0).mean())
        mixture = GaussianMixture(
            half, covariance_type="diag", reg_covar=floor, max_iter=20, means_init=start, random_state=seed
        ).fit(folded)
    centres = np.vstack([mixture.means_, mixture.means_ * signs])
    deviations, priors = np.tile(np.sqrt(mixture.covariances_), (2, 1)), np.tile(mixture.weights_ / 2, 2)
    return Vocabulary(mean, basis, signs, _half(centres), _half(deviations), _half(np.maximum(priors, 1e-4)))
