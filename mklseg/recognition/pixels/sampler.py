"""Draws the pixels that machines are trained on."""

from collections.abc import Mapping, Sequence

import numpy as np

from mklseg.recognition.pixels.maps import Map
from mklseg.recognition.pixels.sampling import Pixels, Points, inclusion_chances
from mklseg.recognition.pixels.views import View

_BALANCE = 0.6  # the power of a class's area by which its pixels are drawn less often
_UNLABELLED = 10_000


class Sampler:
    """Draws the views' training pixels, rare classes more often than their share."""

    def __init__(self, views: Sequence[View], count: int, size: int, seed: int) -> None:
        self.views = views
        self.count = count
        self.seed = seed
        self.class_areas = np.sum([view.points.class_areas(count) for view in views], 0)
        wishes = [view.points.areas / self.class_areas[view.points.labels] ** _BALANCE for view in views]
        ends = np.cumsum([len(view.points) for view in views])[:-1]
        self.chances = np.split(inclusion_chances(np.concatenate(wishes), size), ends)

    def draw(self, place: int, maps: Mapping[str, Map], interest: np.ndarray | None = None) -> Pixels:
        """One view's pixels. With an `interest` for each of its points, as many others are drawn by that."""
        view = self.views[place]
        chances = self.chances[place]
        if interest is not None:
            chances = inclusion_chances(chances * interest, chances.sum())
        points = view.points.thinned(chances, np.random.default_rng([self.seed, place, interest is None]))
        return Pixels.at(points, maps, view.group, view.fold, self.count)

    def draw_anywhere(self, place: int, maps: Mapping[str, Map]) -> Pixels:
        """A fair sample of one view's pixels, whose labels mean nothing."""
        view = self.views[place]
        count = _UNLABELLED // len(self.views) + 1
        y, x = np.random.default_rng([self.seed, place]).integers(view.shape, size=(count, 2)).T
        return Pixels.at(Points(y, x, np.zeros(count, int), np.ones(count)), maps, view.group, view.fold, self.count)
