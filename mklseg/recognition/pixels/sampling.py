"""Labelled pixels that stand for all: each is drawn with a known chance, and carries the area that it stands for."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields

import numpy as np

from mklseg.recognition.pixels.maps import Map
from mklseg.support.threads import each


def inclusion_chances(wishes: np.ndarray, count: float) -> np.ndarray:
    """Chances of at most 1 that go with the `wishes`, and add up to about `count`."""
    chances = wishes
    for _ in range(4):  # what is cut off at 1 goes to the others
        chances = np.minimum(chances * count / max(chances.sum(), 1e-30), 1)
    return chances


@dataclass(frozen=True)
class Points:
    """Places in a view, in its pixels, with their classes and the `areas` that they stand for. All are (points,)."""

    y: np.ndarray
    x: np.ndarray
    labels: np.ndarray
    areas: np.ndarray

    def __len__(self) -> int:
        return len(self.labels)

    def take(self, rows: np.ndarray) -> "Points":
        """Some of the points, which stand for the same areas as before."""
        return Points(*(getattr(self, field.name)[rows] for field in fields(self)))

    def thinned(self, chances: np.ndarray, rng: np.random.Generator) -> "Points":
        """Keep each point with its chance, so that it stands for more."""
        rows = np.flatnonzero(rng.random(len(self)) < chances)
        return Points(self.y[rows], self.x[rows], self.labels[rows], self.areas[rows] / chances[rows])

    def class_areas(self, count: int) -> np.ndarray:
        """The area of each of `count` classes."""
        return np.bincount(self.labels, self.areas, count)


def draw_points(mask: np.ndarray, shape: tuple[int, int], most: int, rng: np.random.Generator) -> Points:
    """About `most` labelled pixels of a mask, at their places in a view of this height and width.

    They are drawn at the mask's own size, so that no thin stroke is lost. Small classes get more than their share.
    """
    places = np.flatnonzero(mask.ravel() >= 0)
    labels = mask.ravel()[places]
    sizes = np.bincount(labels, minlength=1)
    quotas = most * np.sqrt(sizes) / max(np.sqrt(sizes).sum(), 1)
    chances = np.minimum(quotas / np.maximum(sizes, 1), 1).astype(np.float32)
    drawn = rng.random(len(labels), np.float32) < chances[labels]
    y, x = np.divmod(places[drawn], mask.shape[1])
    y = (y + 0.5) * (shape[0] / mask.shape[0]) - 0.5
    x = (x + 0.5) * (shape[1] / mask.shape[1]) - 0.5
    return Points(y.astype(np.float32), x.astype(np.float32), labels[drawn], 1 / chances[labels[drawn]])


@dataclass(frozen=True)
class Pixels:
    """Training pixels of `count` classes. `features` are (pixels, depth) by channel, and the rest is (pixels,)."""

    features: Mapping[str, np.ndarray]
    labels: np.ndarray
    areas: np.ndarray
    groups: np.ndarray
    folds: np.ndarray
    count: int

    def __len__(self) -> int:
        return len(self.labels)

    @classmethod
    def at(cls, points: Points, maps: Mapping[str, Map], group: int, fold: int, count: int) -> "Pixels":
        """The features of one view's points."""
        features = {name: part.at(points.y, points.x) for name, part in maps.items()}
        return cls(
            features, points.labels, points.areas, np.full(len(points), group), np.full(len(points), fold), count
        )

    @classmethod
    def joined(cls, parts: Sequence["Pixels"]) -> "Pixels":
        """The pixels of several views."""
        names = parts[0].features
        stacks = each(lambda name: np.concatenate([part.features[name] for part in parts]), names)
        features = dict(zip(names, stacks, strict=True))
        labels, areas, groups, folds = (
            np.concatenate([getattr(part, name) for part in parts]) for name in ("labels", "areas", "groups", "folds")
        )
        return cls(features, labels, areas, groups, folds, parts[0].count)
