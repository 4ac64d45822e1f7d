"""Learns a mirror-symmetric vocabulary from a sample of local descriptors."""

import warnings
from dataclasses import replace

import numpy as np

from mklseg.features import mirror
from mklseg.features.picture import Points
from mklseg.features.vocabulary import Design, Vocabulary
from mklseg.support.errors import DataError

_FOLDINGS = 4  # rounds of k-means, after each of which the descriptors are folded anew


def _half(values: np.ndarray) -> np.ndarray:
    """Round to half precision, which vocabularies are stored in, so that a stored one gives the same features."""
    return values.astype(np.float16).astype(np.float32)


def _symmetric_pca(values: np.ndarray, flip: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The mean, leading directions and their parities, of the values together with their mirror images."""
    mean = values.mean(0, dtype=np.float64)
    mean = (mean + mirror.reflect(mean, flip)) / 2
    centred = values - mean
    covariance = centred.T @ centred / len(values)
    parities, vectors = np.linalg.eigh(mirror.reflect(np.eye(len(flip)), flip))
    variances = []
    directions = []
    signs = []
    for sign in (1, -1):
        space = vectors[:, parities * sign > 0]
        variance, rotation = np.linalg.eigh(space.T @ covariance @ space)
        variances.append(variance)
        directions.append(space @ rotation)
        signs.append(np.full(len(variance), sign))
    keep = np.argsort(-np.concatenate(variances), kind="stable")[:count]
    return mean, np.hstack(directions)[:, keep], np.concatenate(signs)[keep]


def _projection(sample: Points, flip: np.ndarray, design: Design) -> Vocabulary:
    """A vocabulary that has no words yet."""
    mean, directions, signs = _symmetric_pca(sample.values, flip, design.dimensions)
    basis = np.pad(directions, ((0, 2), (0, 2 if design.position else 0)))
    if design.position:
        basis[-2:, -2:] = design.position * np.eye(2)
        signs = np.append(signs, [-1, 1])
    mean = np.append(mean, [0.5, 0.5])
    return Vocabulary(_half(mean), _half(basis), signs.astype(np.float32), np.empty((0, len(signs)), np.float32))


def _with_words(vocabulary: Vocabulary, centres: np.ndarray) -> Vocabulary:
    """The vocabulary with these words, and then their mirror images."""
    return replace(vocabulary, centres=_half(np.vstack([centres, centres * vocabulary.signs])))


def fit_vocabulary(sample: Points, flip: np.ndarray, design: Design, seed: int = 0) -> Vocabulary:
    """Learn half the words from descriptors folded onto one side of the mirror `flip`, and mirror them."""
    from sklearn.cluster import KMeans
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.mixture import GaussianMixture

    if len(sample.values) < 2 * design.words or not np.ptp(sample.values, axis=0).any():
        raise DataError(f"the images give too few different descriptors for {design.words} words; list more images")
    vocabulary = _projection(sample, flip, design)
    projected = vocabulary.project(sample)
    mirrored = projected * vocabulary.signs
    first_odd = np.argmin(vocabulary.signs)
    folded = np.where(projected[:, [first_odd]] < 0, mirrored, projected)
    half = design.words // 2
    centres: np.ndarray | str = "k-means++"
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # the iteration limits are deliberate
        for _ in range(_FOLDINGS):
            clusters = KMeans(half, init=centres, n_init=1, max_iter=6, random_state=seed).fit(folded)
            centres = clusters.cluster_centers_
            vocabulary = _with_words(vocabulary, clusters.cluster_centers_)
            folded = np.where(vocabulary.codes(projected, 1).words >= half, mirrored, projected)
        if not design.mixture:
            return vocabulary
        floor = 0.01 * float(projected.var(0).mean())
        mixture = GaussianMixture(
            half, covariance_type="diag", reg_covar=floor, max_iter=20, means_init=centres, random_state=seed
        ).fit(folded)
    deviations = np.tile(np.sqrt(mixture.covariances_), (2, 1))
    priors = np.maximum(np.tile(mixture.weights_ / 2, 2), 1e-4)
    return replace(_with_words(vocabulary, mixture.means_), deviations=_half(deviations), priors=_half(priors))
