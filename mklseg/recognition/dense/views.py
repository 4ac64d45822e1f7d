"""Training images as tiles with their maps and objects, and the boxes that are learned from them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, fields
from typing import TypeVar

import numpy as np

from mklseg.recognition.dense.channels import Channel, Describer, fit_describer
from mklseg.recognition.dense.geometry import LEAST_SIDE, shifts_to, with_aspect
from mklseg.recognition.dense.maps import Maps
from mklseg.recognition.dense.pooling import Pooler
from mklseg.recognition.dense.ridge import Rows
from mklseg.recognition.dense.symmetry import cell_turns, turned_shifts
from mklseg.recognition.examples import IGNORED, Example
from mklseg.recognition.held_out import WHOLE
from mklseg.recognition.tiles import Tile
from mklseg.support.boxes import areas, intersections, iou, sizes
from mklseg.support.lazy import cached_property
from mklseg.support.threads import each

T = TypeVar("T")

NEAR = 0.3  # from this IoU on, a box has to do with an object
_BALANCE = 0.5  # each object counts for its class's size to minus this power


def ramp(values: np.ndarray, low: float, high: float) -> np.ndarray:
    """0 up to `low`, 1 from `high`, and straight between."""
    return np.clip((values - low) / (high - low), 0, 1)


def objects_in(tile: Tile, example: Example) -> tuple[np.ndarray, np.ndarray]:
    """The boxes, in the tile's pixels, and their classes. Objects that it cuts, or is not meant for, are ignored."""
    whole = np.clip(example.boxes, 0, np.tile(example.size, 2))
    shown = np.clip(whole, np.tile(tile.region[:2], 2), np.tile(tile.region[2:], 2))
    boxes = tile.from_image(shown)
    fit = (areas(shown) >= WHOLE * areas(whole)) & tile.suits(whole) & (sizes(boxes).min(1) >= LEAST_SIDE)
    present = areas(boxes) > 0
    return boxes[present], np.where(fit, example.classes, IGNORED)[present]


@dataclass(frozen=True)
class View:
    """A tile of the example numbered `source`, with its maps, its fold, and `objects_in` it."""

    source: int
    tile: Tile
    maps: Maps
    fold: int
    boxes: np.ndarray
    classes: np.ndarray

    @property
    def objects(self) -> np.ndarray:
        """The boxes that count."""
        return self.boxes[self.classes != IGNORED]


@dataclass(frozen=True)
class Lessons:
    """Boxes to learn from: their `features`, and of the nearest object its `overlaps`, `classes` and `shifts`."""

    features: np.ndarray
    overlaps: np.ndarray
    classes: np.ndarray
    shifts: np.ndarray
    folds: np.ndarray

    @classmethod
    def of(
        cls,
        view: View,
        boxes: np.ndarray,
        features: np.ndarray,
        turns: np.ndarray | None = None,
        outlines: np.ndarray | None = None,
    ) -> "Lessons":
        """Match boxes with the view's objects, or with their `outlines`. Those on or in an ignored box are left out."""
        counted = view.classes != IGNORED
        outlines = view.boxes if outlines is None else outlines
        nowhere = [[-2, -2, -1, -1]]  # the nearest object where there is none
        table = iou(boxes, np.vstack([outlines[counted], nowhere]))
        nearest = table.argmax(1)
        overlaps = table.max(1)
        on_ignored = iou(boxes, outlines[~counted]).max(1, initial=0) > np.maximum(overlaps, NEAR)
        in_ignored = intersections(boxes, view.boxes[~counted]).max(1, initial=0) > 0.8 * areas(boxes)
        shifts = shifts_to(boxes, np.vstack([view.objects, nowhere])[nearest])
        if turns is not None:
            shifts = turned_shifts(shifts, turns)
        classes = np.append(view.classes[counted], 0)[nearest]
        lessons = cls(features, overlaps, classes, shifts, np.full(len(boxes), view.fold))
        return lessons.take(~on_ignored & ~(in_ignored & (overlaps < NEAR)))

    @classmethod
    def joined(cls, parts: Sequence["Lessons"]) -> "Lessons":
        """All the lessons of these parts."""
        return cls(*(np.concatenate([getattr(part, field.name) for part in parts]) for field in fields(cls)))

    def take(self, rows: np.ndarray) -> "Lessons":
        """Some of the lessons, by a mask or by their numbers."""
        return Lessons(*(getattr(self, field.name)[rows] for field in fields(self)))

    def for_scoring(self, low: float, high: float, class_count: int = 1) -> Rows:
        """Rows whose targets rise with the overlap from `low` to `high`: one for each class, and last one for any."""
        fits = ramp(self.overlaps, low, high)
        targets = fits[:, None]
        if class_count > 1:
            targets = targets * np.column_stack([np.eye(class_count)[self.classes], np.full(len(fits), 0.5)])
        return Rows(self.features, targets, np.ones(len(fits)), 0.4 + fits, self.folds)

    def for_moving(self, emphasis: float) -> Rows:
        """The rows near objects, whose targets are the shifts and the overlap. They weigh the overlap to `emphasis`."""
        near = self.take(self.overlaps > NEAR)
        targets = np.column_stack([near.shifts, near.overlaps])
        return Rows(near.features, targets, near.overlaps**emphasis, near.overlaps, near.folds)


@dataclass(frozen=True)
class Course:
    """All that both stages train on. `flips` has each map's, and the first `turn_count` turns keep a class the same.

    `lesson_count` is the number of boxes near objects that are worth learning from.
    """

    views: Sequence[View]
    class_count: int
    fold_count: int
    flips: Mapping[str, np.ndarray]
    lesson_count: int
    seed: int
    turn_count: int = 1

    @cached_property
    def objects(self) -> np.ndarray:
        """The boxes that count, of all views."""
        return np.vstack([view.objects for view in self.views])

    @cached_property
    def class_weights(self) -> np.ndarray:
        """What an object of each class counts for, (classes,), so that rare classes count for more. The mean is 1."""
        classes = np.concatenate([view.classes for view in self.views])
        counts = np.bincount(classes[classes != IGNORED], minlength=self.class_count)
        weights = np.maximum(counts, 1) ** -_BALANCE
        return weights * counts.sum() / (weights @ counts)

    def copies(self, view: View, total: float, rng: np.random.Generator) -> np.ndarray:
        """The view's objects, repeated so that all views together give about `total` boxes."""
        expected = total / len(self.objects) * self.class_weights[view.classes[view.classes != IGNORED]]
        return view.objects.repeat((expected + rng.random(len(expected))).astype(int), 0)

    def turns(self, boxes: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """A random turn for each box."""
        return rng.integers(self.turn_count, size=len(boxes))

    def each(self, work: Callable[[int, np.random.Generator], T], rng: np.random.Generator) -> list[T]:
        """Do the work for each view's number, over threads, with random numbers that do not depend on them."""
        return each(lambda job: work(*job), enumerate(rng.spawn(len(self.views))))

    def describer(
        self, channels: Mapping[str, Channel], boxes: Sequence[np.ndarray], rng: np.random.Generator
    ) -> Describer:
        """A describer with those of the `channels` whose maps there are, fitted to some `boxes` of each view."""
        channels = {name: channel for name, channel in channels.items() if channel.map in self.flips}
        matrices = {name: cell_turns(flips) for name, flips in self.flips.items()}

        def values(number: int, rng: np.random.Generator) -> dict[str, np.ndarray]:
            pooler = Pooler(self.views[number].maps)
            turns = self.turns(boxes[number], rng)
            return {
                name: channel.values(pooler, boxes[number], turns, matrices[channel.map])
                for name, channel in channels.items()
            }

        return fit_describer(channels, self.flips, self.each(values, rng), np.vstack(boxes), rng)

    def lessons(
        self, describer: Describer, boxes: Sequence[np.ndarray], rng: np.random.Generator, aspect: float | None = None
    ) -> Lessons:
        """The lessons in some `boxes` of each view, each under a random turn. Objects may first get an `aspect`."""

        def of_view(number: int, rng: np.random.Generator) -> Lessons:
            view = self.views[number]
            turns = self.turns(boxes[number], rng)
            features = describer(Pooler(view.maps), boxes[number], turns)
            outlines = None if aspect is None else with_aspect(view.boxes, aspect)
            return Lessons.of(view, boxes[number], features, turns, outlines)

        return Lessons.joined(self.each(of_view, rng))
