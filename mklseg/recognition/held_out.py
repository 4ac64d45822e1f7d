"""Scores detections in training images that the detector behind them had not seen, and sets thresholds by them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from mklseg.metrics.boxes import PROTOCOLS, Boxes, Curve, Matching, touching_pairs
from mklseg.metrics.detections import DetectionScores, detection_scores
from mklseg.recognition.examples import IGNORED, Detections, Example

_LEAST_THRESHOLD = 0.25  # a class that was hardly learned must not fill the pictures with guesses


@dataclass(frozen=True)
class Verdicts:
    """For all images' detections, laid end to end: which are `hits`, and which are `counted` at all."""

    hits: np.ndarray
    counted: np.ndarray


def _found(detections: Sequence[Detections]) -> Boxes:
    images = np.repeat(np.arange(len(detections)), [len(found.boxes) for found in detections])
    joined = Detections.joined([Detections(found.boxes, found.classes, found.scores) for found in detections])
    return Boxes(images, joined.classes, joined.boxes, joined.scores)


def _truth(examples: Sequence[Example], class_count: int) -> Boxes:
    """An ignored box has no class, so it stands once for each."""
    images = np.repeat(np.arange(len(examples)), [len(example.boxes) for example in examples])
    classes = np.concatenate([example.classes for example in examples])
    corners = np.vstack([example.boxes for example in examples])
    objects = np.flatnonzero(classes != IGNORED)
    ignored = np.flatnonzero(classes == IGNORED)
    rows = np.append(objects, ignored.repeat(class_count))
    labels = np.append(classes[objects], np.tile(np.arange(class_count), len(ignored)))
    return Boxes(images[rows], labels, corners[rows], difficult=classes[rows] == IGNORED)


def _matching(examples: Sequence[Example], detections: Sequence[Detections], class_count: int) -> Matching:
    found = _found(detections)
    truth = _truth(examples, class_count)
    return Matching(found, truth, touching_pairs(found, truth, len(examples)), PROTOCOLS["voc12"])


def verdicts(examples: Sequence[Example], detections: Sequence[Detections], class_count: int) -> Verdicts:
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
