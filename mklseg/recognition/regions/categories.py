"""Whole images classified by weighted exemplars (Gu, Lim, Arbeláez, Malik 2009), from sets of regions or of points.

χ² between all pairs of regions takes trillions of divisions on Caltech-101. So a matrix product on the leading
components of the histograms' roots picks each region's match, and χ² then measures that match.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from mklseg.recognition.regions.exemplars import learn_distance
from mklseg.support.compiled import vectorised
from mklseg.support.threads import each

_COMPONENTS = 58  # that pick a match
_SAMPLED = 10_000  # about so many descriptors give the components
_BLOCK = 8  # exemplars in one matrix product,
_TARGETS = 512  # and descriptors of images
_COST = 50.0
_TRIPLETS = 600  # fewer than for detection, so that only the classes that are really confused count


@dataclass(frozen=True)
class DescriptorSets:
    """Each image's descriptors: `histograms`, (images, descriptors, bins), and `coordinates`, (the same, dimensions).

    Their squared distance is χ² between the histograms, ½·Σ (p − q)²/(p + q), plus the squared Euclidean distance
    between the coordinates. Either may have a width of 0.
    """

    histograms: np.ndarray
    coordinates: np.ndarray

    def take(self, images: np.ndarray | slice) -> "DescriptorSets":
        """The sets of these images."""
        return DescriptorSets(self.histograms[images], self.coordinates[images])


@vectorised
def _measure(
    ranks: np.ndarray,
    histograms: np.ndarray,
    coordinates: np.ndarray,
    image_histograms: np.ndarray,
    image_coordinates: np.ndarray,
    out: np.ndarray,
) -> None:
    """Each query's distance to its match in each image, the one that `ranks`, (images, descriptors, queries), least."""
    images, descriptors, queries = ranks.shape
    least = np.empty(queries, np.float32)
    matches = np.empty(queries, np.int32)
    for image in range(images):
        for query in range(queries):
            least[query] = 1e30
        for descriptor in range(descriptors):
            row = ranks[image, descriptor]
            for query in range(queries):
                matches[query] = descriptor if row[query] < least[query] else matches[query]
                least[query] = min(least[query], row[query])
        for query in range(queries):
            match = matches[query]
            chi2 = np.float32(0)
            for k in range(histograms.shape[1]):
                p = histograms[query, k]
                q = image_histograms[image, match, k]
                chi2 += (p - q) * (p - q) / (p + q + np.float32(1e-12))
            square = np.float32(0)
            for k in range(coordinates.shape[1]):
                step = coordinates[query, k] - image_coordinates[image, match, k]
                square += step * step
            out[image, query] = np.sqrt(chi2 / 2 + square)


class Matcher:
    """Matches exemplars' descriptors in the sets of `images`. The exemplars may also come `mirrored`.

    Both start with the sets of the `trained` images, which are the exemplars.
    """

    def __init__(self, images: DescriptorSets, trained: int, mirrored: DescriptorSets | None = None) -> None:
        self._images = images
        self._views = [images] if mirrored is None else [images, mirrored]
        roots = np.sqrt(_rows(images.histograms[:trained]))
        sample = roots[:: len(roots) // _SAMPLED + 1]
        centred = sample - sample.mean(0)
        self._components = np.linalg.eigh(centred.T @ centred)[1][:, -_COMPONENTS:]
        points = self._points(images)
        self._targets = np.column_stack([-2 * points, (points**2).sum(1)])

    def _points(self, sets: DescriptorSets) -> np.ndarray:
        """Points whose squared distances are near those of the descriptors: (images × descriptors, dimensions)."""
        return np.hstack([np.sqrt(_rows(sets.histograms)) @ self._components, _rows(sets.coordinates)])

    def distances(self, exemplars: np.ndarray) -> np.ndarray:
        """From each descriptor of these exemplars to its match in every image: (exemplars, images, descriptors)."""
        nearest = np.min([self._distances(view.take(exemplars)) for view in self._views], 0)
        return nearest.reshape(len(nearest), len(exemplars), -1).transpose(1, 0, 2)

    def _distances(self, exemplars: DescriptorSets) -> np.ndarray:
        points = self._points(exemplars)
        queries = np.column_stack([points, np.ones(len(points), np.float32)]).T
        images, descriptors, _ = self._images.histograms.shape
        step = max(_TARGETS // descriptors, 1)
        out = np.empty((images, len(points)), np.float32)
        for start in range(0, images, step):
            part = self._images.take(slice(start, start + step))
            ranks = self._targets[start * descriptors : (start + step) * descriptors] @ queries
            _measure(
                ranks.reshape(-1, descriptors, len(points)),
                _rows(exemplars.histograms),
                _rows(exemplars.coordinates),
                part.histograms,
                part.coordinates,
                out[start : start + step],
            )
        return out


def _rows(sets: np.ndarray) -> np.ndarray:
    images, descriptors, width = sets.shape
    return sets.reshape(images * descriptors, width)


def class_likelihoods(
    matchers: Mapping[str, Matcher], combinations: Mapping[str, Sequence[str]], classes: np.ndarray
) -> dict[str, np.ndarray]:
    """For each combination of matchers, the mean similarity of each test image to each class's exemplars.

    The first images train, with these `classes`, and the rest test. Each result is (test images, classes).
    """
    trained = len(classes)

    def similarity(exemplar: int, distances: np.ndarray) -> np.ndarray:
        others = np.flatnonzero(np.arange(trained) != exemplar)
        same = classes[others] == classes[exemplar]
        learned = learn_distance(distances[others], same, _COST, _TRIPLETS)
        # At even priors, every fair match would count as much as a close one.
        odds = (same.sum() + 1) / ((~same).sum() + 1)
        return learned.at_odds(odds).similarity(distances[trained:])

    def similarities(exemplars: np.ndarray) -> np.ndarray:
        distances = {name: matcher.distances(exemplars) for name, matcher in matchers.items()}
        joined = [np.dstack([distances[name] for name in names]) for names in combinations.values()]
        return np.array([list(map(similarity, exemplars, block)) for block in joined])

    blocks = np.array_split(np.arange(trained), trained // _BLOCK + 1)
    by_exemplar = np.concatenate(each(similarities, blocks), axis=1)
    members = classes[:, None] == np.arange(classes.max() + 1)
    likelihoods = by_exemplar.transpose(0, 2, 1) @ (members / members.sum(0))
    return dict(zip(combinations, likelihoods, strict=True))
