"""Holds training images out, scores what a detector finds in them, and sets thresholds by that."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from mklseg.metrics.boxes import PROTOCOLS, Boxes, Curve, Matching, touching_pairs
from mklseg.metrics.detections import DetectionScores, detection_scores
from mklseg.recognition.examples import IGNORED, Detections, Example
from mklseg.support.boxes import areas

WHOLE = 0.9  # the share of an object that a part of an image must show

_FOLDS = 4
_LEAST_QUARTERED = 3  # objects that must survive the cutting of a single image
_LEAST_THRESHOLD = 0.25  # a class that was hardly learned must not fill the pictures with guesses


class Annotated(Protocol):
    """An image, or a tile of one, with `boxes` (count, 4) and their `classes` (count,)."""

    @property
    def boxes(self) -> np.ndarray: ...

    @property
    def classes(self) -> np.ndarray: ...


@dataclass(frozen=True)
class Verdicts:
    """For all images' detections, laid end to end: which are `hits`, and which are `counted` at all."""

    hits: np.ndarray
    counted: np.ndarray


def _group_numbers(examples: Sequence[Example]) -> np.ndarray:
    """Each example's group, counted from 0. An example without one is a group of its own."""
    names = [example.group or f"/{number}" for number, example in enumerate(examples)]
    return np.unique(names, return_inverse=True)[1]


def _class_counts(examples: Sequence[Example], class_count: int) -> np.ndarray:
    """The objects of each class in each group, (groups, classes)."""
    groups = _group_numbers(examples)
    counts = np.zeros((groups.max() + 1, class_count), int)
    for group, example in zip(groups, examples, strict=True):
        counts[group] += np.bincount(example.classes[example.classes != IGNORED], minlength=class_count)
    return counts


def folds_of(examples: Sequence[Example], class_count: int, rng: np.random.Generator) -> np.ndarray:
    """Each example's fold. Groups stay whole, and each goes where its classes are scarcest so far."""
    counts = _class_counts(examples, class_count)
    shares = counts / counts.sum(0)
    fold_count = min(_FOLDS, int(np.count_nonzero(counts.sum(1))))
    held = np.zeros((fold_count, class_count))
    members = np.zeros(fold_count)
    folds = np.zeros(len(counts), int)
    order = rng.permutation(len(counts))
    for group in order[np.argsort(-shares[order].max(1), kind="stable")]:
        folds[group] = np.lexsort([members, held @ shares[group]])[0]
        held[folds[group]] += shares[group]
        members[folds[group]] += 1
    return folds[_group_numbers(examples)]


def _boxed_groups(examples: Sequence[Example]) -> int:
    boxed = [(example.classes != IGNORED).any() for example in examples]
    return len(np.unique(_group_numbers(examples)[boxed]))


def part_of(example: Example, region: Sequence[int]) -> Example:
    """The part of the example in a box. The objects that it shows only partly are ignored."""
    x0, y0, x1, y1 = region
    size = (x1 - x0, y1 - y0)
    whole = example.boxes.clip(0, np.tile(example.size, 2))
    boxes = (whole - (x0, y0, x0, y0)).clip(0, np.tile(size, 2))
    classes = np.where(areas(boxes) >= WHOLE * areas(whole), example.classes, IGNORED)
    shown = areas(boxes) > 0
    return Example(lambda: example.load().crop((x0, y0, x1, y1)), size, boxes[shown], classes[shown], name=example.name)


def _halves(example: Example, axis: int) -> list[Example]:
    """Two parts with about as many objects each, side by side for axis 0, parted where that cuts few."""
    if len(example.boxes) < 2:
        return [example]
    starts, ends = example.boxes[:, [axis, axis + 2]].T
    lines = np.ceil(np.quantile(ends, np.linspace(0.3, 0.7, 41), method="lower")).clip(1, example.size[axis] - 1)
    before = (ends <= lines[:, None]).sum(1)
    after = (starts >= lines[:, None]).sum(1)
    first = [0, 0, *example.size]
    second = [0, 0, *example.size]
    first[axis + 2] = second[axis] = int(lines[np.argmax(before * after)])
    return [part_of(example, first), part_of(example, second)]


def separable(examples: Sequence[Example]) -> list[Example] | None:
    """The examples in a form that lets some objects be held out, or None if there is no such form.

    The images of a single group are parted, and a single image with many objects is cut into quarters.
    """
    if _boxed_groups(examples) > 1:
        return list(examples)
    apart = [replace(example, group="") for example in examples]
    if _boxed_groups(apart) > 1:
        return apart
    parts = [part for example in apart for half in _halves(example, 0) for part in _halves(half, 1)]
    before, after = (np.concatenate([example.classes for example in side]) for side in (examples, parts))
    kept = after[after != IGNORED]
    enough = len(kept) >= _LEAST_QUARTERED and set(kept) == set(before) - {IGNORED}
    return parts if enough and _boxed_groups(parts) > 1 else None


def _found(detections: Sequence[Detections]) -> Boxes:
    images = np.repeat(np.arange(len(detections)), [len(found.boxes) for found in detections])
    joined = Detections.joined([Detections(found.boxes, found.classes, found.scores) for found in detections])
    return Boxes(images, joined.classes, joined.boxes, joined.scores)


def _truth(examples: Sequence[Annotated], class_count: int) -> Boxes:
    """An ignored box has no class, so it stands once for each."""
    images = np.repeat(np.arange(len(examples)), [len(example.boxes) for example in examples])
    classes = np.concatenate([example.classes for example in examples])
    corners = np.vstack([example.boxes for example in examples])
    objects = np.flatnonzero(classes != IGNORED)
    ignored = np.flatnonzero(classes == IGNORED)
    rows = np.append(objects, ignored.repeat(class_count))
    labels = np.append(classes[objects], np.tile(np.arange(class_count), len(ignored)))
    return Boxes(images[rows], labels, corners[rows], difficult=classes[rows] == IGNORED)


def _matching(examples: Sequence[Annotated], detections: Sequence[Detections], class_count: int) -> Matching:
    found = _found(detections)
    truth = _truth(examples, class_count)
    return Matching(found, truth, touching_pairs(found, truth, len(examples)), PROTOCOLS["voc12"])


def verdicts(examples: Sequence[Annotated], detections: Sequence[Detections], class_count: int) -> Verdicts:
    """Judge each example's detections at an IoU of 0.5."""
    matching = _matching(examples, detections, class_count)
    matches = matching.matches(0.5)
    return Verdicts(matches >= 0, ~matching.excused(matches))


def _best_f1(curve: Curve) -> float:
    sizes = np.arange(1, len(curve.hits) + 1) + curve.objects
    return float(np.max(2 * np.cumsum(curve.hits) / sizes, initial=0))


def thresholds(examples: Sequence[Example], detections: Sequence[Detections], class_count: int) -> np.ndarray:
    """The probability from which each class's detections are accepted, (classes,).

    For calibrated scores, F1 is best at a threshold of half its best value (Lipton, Elkan, Naryanaswamy 2014). That
    is steadier than the score at which a few held-out objects happen to peak.
    """
    curves = _matching(examples, detections, class_count).curves(0.5)
    return np.array([max(_best_f1(curves[label]) / 2, _LEAST_THRESHOLD) for label in range(class_count)])


def scores(examples: Sequence[Example], detections: Sequence[Detections], limits: np.ndarray) -> DetectionScores:
    """AP, counts and errors, where each class accepts the scores from its entry in `limits`."""
    found = _found(detections)
    found = replace(found, accepted=found.scores >= limits[found.classes])
    return detection_scores(found, _truth(examples, len(limits)), len(examples))


def sample(examples: Sequence[Example], most: int, rng: np.random.Generator) -> list[Example]:
    """At `most` so many examples, shared evenly among the classes of their first boxes and the background."""
    shuffled = [examples[place] for place in rng.permutation(len(examples))]
    kinds = np.array([example.classes[0] if len(example.classes) else IGNORED for example in shuffled])
    ranks = np.zeros(len(kinds), int)
    for kind in np.unique(kinds):
        ranks[kinds == kind] = np.arange(np.count_nonzero(kinds == kind))
    return [shuffled[place] for place in np.argsort(ranks, kind="stable")[:most]]
