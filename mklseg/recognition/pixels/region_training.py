"""Trains the regions' voter by kernel ridge regression on landmarks (Williams, Seeger 2001), with held-out folds."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mklseg.learning.cholesky import definite_solve
from mklseg.learning.ridge import kernel_variance
from mklseg.learning.selection.calibration import calibrate_classes
from mklseg.recognition.pixels.descent import column_scales
from mklseg.recognition.pixels.machine import softmax
from mklseg.recognition.pixels.parsing import guessed_areas
from mklseg.recognition.pixels.presence import Presence, train_presence
from mklseg.recognition.pixels.region_votes import Divided, Divider, RegionKernel, RegionVoter
from mklseg.recognition.pixels.views import FOLDS, View
from mklseg.recognition.pixels.weighing import balanced_sample, kernel_weights, weighted_sample
from mklseg.support.threads import each, imap

_LANDMARKS = (600, 2500)  # the least and the most; between them, a tenth of the regions
_RIDGES = (0.1, 0.5, 2.5)  # in units of the kernel's variance
_CALIBRATION_ROWS = 5000
_LEAST_WEIGHT = 0.02
_NARROW = 16  # a channel of fewer columns mixes units, so each column is standardised
_LEAST_IMAGES = 10  # to learn which classes an image shows


@dataclass(frozen=True)
class RegionFit:
    """The voter, and for each view the held-out probabilities of its regions and of each class's presence."""

    voter: RegionVoter
    regions: list[np.ndarray]
    present: Sequence[np.ndarray | None]


def _class_areas(view: View, divided: Divided, count: int) -> np.ndarray:
    """Each region's labelled area by class, (regions, count), in the mask's pixels."""
    points = view.points
    height, width = divided.leaves.shape
    rows = ((points.y + 0.5) * height / view.image.height).astype(int)
    columns = ((points.x + 0.5) * width / view.image.width).astype(int)
    cells = divided.leaves[rows, columns].astype(int) * count + points.labels
    areas = np.bincount(cells, points.areas, len(divided.areas) * count).reshape(-1, count)
    return divided.regions.members @ areas


def _region_weights(class_areas: np.ndarray) -> np.ndarray:
    """Large regions count more, mixed ones less, and classes about equally."""
    labels = class_areas.argmax(1)
    largest = class_areas.max(1)
    weights = largest**0.3 * (largest / (class_areas.sum(1) + 1e-9)) ** 2
    weights /= np.bincount(labels, weights)[labels] ** 0.85 + 1e-30
    return weights / weights[weights > 0].mean()


def _scales(values: np.ndarray) -> np.ndarray:
    """Factors for the columns, which make the mean squared distance 1."""
    deviations = values.std(0)
    scales = column_scales(deviations) if len(deviations) < _NARROW else np.ones_like(deviations)
    return scales / np.sqrt(2 * ((scales * deviations) ** 2).sum() + np.float32(1e-4))


def _kernel(
    divided: Sequence[Divided], class_areas: np.ndarray, groups: np.ndarray, rng: np.random.Generator
) -> RegionKernel:
    names = divided[0].features.regions
    features = {name: np.concatenate([own.features.regions[name] for own in divided]) for name in names}
    labels = class_areas.argmax(1)
    weights = _region_weights(class_areas)
    rows = balanced_sample(labels, weights, rng)
    sample = {name: values[rows].astype(np.float32) for name, values in features.items()}
    scales = {name: _scales(values) for name, values in sample.items()}
    learned = kernel_weights({name: sample[name] * scales[name] for name in sample}, labels[rows], groups[rows])
    # An image's regions are far from independent, so the learned weights are too bold. Their roots are safer.
    total = np.sqrt(list(learned.values())).sum()
    learned = {name: float(weight**0.5 / total) for name, weight in learned.items()}
    kept = [name for name, weight in learned.items() if weight >= min(_LEAST_WEIGHT, max(learned.values()))]
    marks = weighted_sample(weights, int(np.clip(len(labels) // 10, *_LANDMARKS)), rng)
    return RegionKernel(
        {name: learned[name] for name in kept},
        {name: scales[name] for name in kept},
        {name: features[name][marks] for name in kept},
    )


class _Ridge:
    """Weighted ridge regression of the regions' class shares on a `design`, (regions, k), with sums kept by fold."""

    def __init__(self, design: np.ndarray, penalty: np.ndarray, class_areas: np.ndarray, folds: np.ndarray) -> None:
        self.design = design
        self.penalty = penalty
        self.weights = _region_weights(class_areas)
        self.targets = class_areas / (class_areas.sum(1, keepdims=True) + 1e-9) - 1 / class_areas.shape[1]
        self.folds = [np.flatnonzero(folds == fold) for fold in range(folds.max() + 1)]
        self.squares, self.products = zip(*each(self._sums, self.folds), strict=True)
        self.jitter = 1e-5 * sum(square.diagonal().mean() for square in self.squares) + 1e-6  # for single precision

    def _sums(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """These rows' part of both sides of the normal equations."""
        labelled = rows[self.weights[rows] > 0]
        roots = np.sqrt(self.weights[labelled, None]).astype(np.float32)
        weighted = self.design[labelled] * roots
        return weighted.T @ weighted, weighted.T @ (self.targets[labelled] * roots).astype(np.float32)

    def solve(self, ridge: float, without: int | None = None) -> np.ndarray:
        """The coefficients, (k, classes), from all folds but one."""
        matrix = ridge * self.penalty
        matrix.flat[:: len(matrix) + 1] += self.jitter
        right = np.zeros(self.products[0].shape)
        for fold, (square, product) in enumerate(zip(self.squares, self.products, strict=True)):
            if fold != without:
                matrix += square
                right += product
        return definite_solve(matrix, right).astype(np.float32)

    def held_out(self, ridge: float) -> np.ndarray:
        """Each region's scores, (regions, classes), from the other folds."""
        scores = np.empty(self.targets.shape, np.float32)

        def fill(fold: int) -> None:
            rows = self.folds[fold]
            scores[rows] = self.design[rows] @ self.solve(ridge, without=fold)

        each(fill, range(len(self.folds)))
        return scores

    def fit(self) -> tuple[np.ndarray, np.ndarray]:
        """At the best ridge: the coefficients of the log odds, and every region's held-out probabilities."""
        trials = [self.held_out(ridge) for ridge in _RIDGES]
        best = int(np.argmin([self.weights @ ((scores - self.targets) ** 2).sum(1) for scores in trials]))
        rows = weighted_sample(self.weights, _CALIBRATION_ROWS, np.random.default_rng(0))
        factor = calibrate_classes(trials[best][rows].astype(float), self.targets[rows].argmax(1)).factor
        return factor * self.solve(_RIDGES[best]), softmax(factor * trials[best])


def _guessed(view: View, divided: Divided, probabilities: np.ndarray) -> np.ndarray:
    """The class areas of the regions of a view that has no points."""
    shares = divided.regions.members @ divided.areas / divided.leaves.size
    shown = np.isin(np.arange(probabilities.shape[1]), view.shows)
    return guessed_areas(probabilities, shown, shares * np.prod(view.shape))


def _presence(
    views: Sequence[View], divided: Sequence[Divided], count: int
) -> tuple[Presence | None, Sequence[np.ndarray | None]]:
    shown = np.array([np.isin(np.arange(count), view.shows) for view in views])
    if len({view.group for view in views if not view.in_parts}) < _LEAST_IMAGES or shown.all():
        return None, [None] * len(views)
    groups = np.array([view.group for view in views])
    presence, left_out = train_presence([own.features.image for own in divided], shown, groups)
    return presence, list(left_out)


def train_regions(
    divider: Divider, views: Sequence[View], divided: Sequence[Divided], count: int, rng: np.random.Generator
) -> RegionFit:
    """Train on the views' points; then guess the regions of the views that have none, and train again on all."""
    sizes = [len(own.regions.members) for own in divided]
    ends = np.cumsum(sizes)[:-1]
    class_areas = [_class_areas(view, own, count) for view, own in zip(views, divided, strict=True)]
    groups = np.repeat([view.group * FOLDS + view.fold for view in views], sizes)
    kernel = _kernel(divided, np.vstack(class_areas), groups, rng)
    design = np.ones((sum(sizes), len(next(iter(kernel.landmarks.values()))) + 1), np.float32)  # ends with the bias
    for rows, values in zip(
        np.split(design, ends), imap(lambda own: kernel(own.features.regions), divided), strict=True
    ):
        rows[:, :-1] = values
    centre = design[:, :-1].mean(0)
    design[:, :-1] -= centre
    inner = kernel(kernel.landmarks).astype(float)
    penalty = kernel_variance(inner) * np.pad(inner + 1e-2 * np.eye(len(inner)), (0, 1))
    folds = np.repeat([view.fold for view in views], sizes)
    coefficients, held_out = _Ridge(design, penalty, np.vstack(class_areas), folds).fit()

    if not all(len(view.points) for view in views):
        for place, (view, probabilities) in enumerate(zip(views, np.split(held_out, ends), strict=True)):
            if not len(view.points):
                class_areas[place] = _guessed(view, divided[place], probabilities)
        coefficients, held_out = _Ridge(design, penalty, np.vstack(class_areas), folds).fit()
    presence, present = _presence(views, divided, count)
    bias = coefficients[-1] - centre @ coefficients[:-1]
    voter = RegionVoter(divider, kernel, coefficients[:-1], bias, presence)
    return RegionFit(voter, np.split(held_out, ends), present)
