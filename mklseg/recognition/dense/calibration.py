"""From evidence to detections, whose scores are the chances of a hit. Both steps are fitted on held-out images."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from mklseg.learning.selection.calibration import sigmoid
from mklseg.recognition.dense.channels import log_aspects
from mklseg.recognition.dense.refining import Evidence
from mklseg.recognition.dense.views import Course, Lessons, ramp
from mklseg.recognition.examples import IGNORED, Detections
from mklseg.recognition.held_out import verdicts
from mklseg.recognition.suppression import leaders
from mklseg.support.boxes import areas, intersections
from mklseg.support.stored import stored

_RIVALS = 4  # the classes of each box that the ranker learns from
_TARGETS = (0.4, 0.7)  # the IoUs between which its target rises from 0 to 1
_LEAST_SPREAD = 0.1  # added to the spread of a class's log size and log aspect
_CHUNK = 512

_HELPS = (0, None)
_HURTS = (None, 0)
_EITHER = (None, None)
Bounds = Sequence[tuple[float | None, float | None]]

# The ranker's cues, in order: the weight that each has until held-out images say otherwise, and its bounds.
_CUES = {
    "class's score": (1.5, (0.2, None)),
    "its root": (1, _HELPS),
    "score for any class": (0, _EITHER),
    "first stage's score": (0, _HELPS),
    "expected IoU": (0, _HELPS),
    "best class's lead": (0, _HURTS),
    "last move": (0, _HURTS),
    "odd size": (-2.5, _HURTS),
    "odd aspect": (-1, _HURTS),
    "constant": (-6, _EITHER),
}


def _logistic(
    rows: np.ndarray, targets: np.ndarray, weights: np.ndarray, start: np.ndarray, pull: np.ndarray, bounds: Bounds
) -> np.ndarray:
    """Logistic regression on soft targets. Each coefficient has its bounds, and its `pull` towards its `start`."""
    from scipy.optimize import minimize

    def loss(coefficients: np.ndarray) -> tuple[float, np.ndarray]:
        logits = rows @ coefficients
        away = coefficients - start
        value = weights @ (np.logaddexp(0, logits) - targets * logits) + pull @ away**2 / 2
        return value, (weights * (sigmoid(logits) - targets)) @ rows + pull * away

    return minimize(loss, start, jac=True, bounds=bounds, options={"maxiter": 200}).x


def _shapes(boxes: np.ndarray) -> np.ndarray:
    """Log size and log aspect, (count, 2)."""
    return np.column_stack([np.log(areas(boxes)) / 2, log_aspects(boxes)])


@stored("detection.ranker", "usual spreads weights floor overlap sharpness")
@dataclass(frozen=True)
class Ranker:
    """Weighs the evidence, and how far a box's shape is from its class's `usual` one, in `spreads`: (classes, 2).

    Boxes whose chance is below `floor` are dropped. Those of a class whose IoU exceeds `overlap` vote for one box.
    A vote goes by how well the box fits, whatever its shape, and counts for more by the exponent `sharpness`.
    """

    usual: np.ndarray
    spreads: np.ndarray
    weights: np.ndarray
    floor: float = 0.002
    overlap: float = 0.55
    sharpness: float = 10.0

    def cues(self, evidence: Evidence, scale: float) -> np.ndarray:
        """(boxes, classes, cues), for a tile with `scale` pixels for each of the image's. All have a spread near 1."""
        scores = evidence.classes
        oddities = np.log1p(((_shapes(evidence.boxes / scale)[:, None] - self.usual) / (2 * self.spreads)) ** 2)
        cues = (
            4 * scores,
            4 * np.sqrt(np.maximum(scores, 0)),
            4 * evidence.anything[:, None],
            4 * evidence.first[:, None],
            8 * evidence.overlaps[:, None] - 5,
            4 * (scores.max(1, keepdims=True) - scores),
            8 * evidence.unrest[:, None],
            oddities[..., 0],
            oddities[..., 1],
            np.ones(1),
        )
        return np.stack(np.broadcast_arrays(*cues), -1)

    def __call__(self, evidence: Evidence, scale: float) -> Detections:
        """One tile's detections, whose scores are logits."""
        logits = self.cues(evidence, scale) @ self.weights
        chances = sigmoid(logits)
        parts = []
        for label in range(logits.shape[1]):
            rows = np.flatnonzero(chances[:, label] >= min(self.floor, chances.max()))
            boxes = evidence.boxes[rows]
            best, clusters = np.unique(leaders(boxes, logits[rows, label], self.overlap), return_inverse=True)
            fits = evidence.classes[rows, label].astype(float) + evidence.overlaps[rows]
            votes = chances[rows, label] * np.exp(self.sharpness * fits.clip(0, 3)) + 1e-30
            sums = np.zeros((len(best), 4))
            np.add.at(sums, clusters, votes[:, None] * boxes)
            voted = sums / np.bincount(clusters, votes)[:, None]
            parts.append(Detections(voted, np.full(len(best), label), logits[rows[best], label]))
        return Detections.joined(parts)


def fit_ranker(course: Course, evidence: Sequence[Evidence], any_size: bool) -> Ranker:
    """Fit to each view's held-out evidence. With `any_size`, objects need not have the training objects' sizes."""
    shapes = np.vstack([_shapes(view.objects / view.tile.scale) for view in course.views])
    classes = np.concatenate([view.classes[view.classes != IGNORED] for view in course.views])
    by_class = [shapes[classes == label] if label in classes else shapes for label in range(course.class_count)]
    # A class with few objects takes some of its spread from all.
    spreads = np.array([np.sqrt((len(own) * own.var(0) + 2 * shapes.var(0)) / (len(own) + 2)) for own in by_class])
    spreads += (1e6 if any_size else _LEAST_SPREAD, _LEAST_SPREAD)
    ranker = Ranker(np.array([np.median(own, 0) for own in by_class]), spreads, np.empty(0))

    pairs = zip(course.views, evidence, strict=True)
    lessons = Lessons.joined([Lessons.of(view, own.boxes, ranker.cues(own, view.tile.scale)) for view, own in pairs])
    labels = np.argsort(-lessons.features[..., 0], 1)[:, :_RIVALS]
    rows = np.take_along_axis(lessons.features, labels[..., None], 1).reshape(labels.size, -1)
    targets = (labels == lessons.classes[:, None]) * ramp(lessons.overlaps, *_TARGETS)[:, None]
    start = np.array([guess for guess, _ in _CUES.values()], float)
    bounds = [bound for _, bound in _CUES.values()]
    pull = np.append(np.ones(len(start) - 1), 0.01)
    weights = _logistic(rows, targets.ravel(), course.class_weights[labels.ravel()], start, pull, bounds)
    return replace(ranker, weights=weights)


@stored("detection.calibrator", "weights offsets likely touching nested")
@dataclass(frozen=True)
class Calibrator:
    """Turns a ranker's logits into chances, with an offset for each class.

    Better boxes, whose chance is above `likely`, count against a box that they overlap as far as they did in training.
    That grows between the two IoUs of `touching`, and the two shares of `nested` by which one lies in the other. So
    objects that merely touch are never held against each other.
    """

    weights: np.ndarray
    offsets: np.ndarray
    likely: float = 0.05
    touching: tuple[float, float] = (0.25, 0.55)
    nested: tuple[float, float] = (0.6, 1)

    def cues(self, found: Detections) -> np.ndarray:
        """(count, 4): the logit, overlap and nesting with better boxes of the class, and overlap with others."""
        cues = np.zeros((len(found.boxes), 4))
        cues[:, 0] = found.scores
        chances = sigmoid(found.scores)
        likely = found.take(np.flatnonzero(chances > self.likely))
        for start in range(0, len(cues), _CHUNK):
            rows = slice(start, start + _CHUNK)
            shared = intersections(found.boxes[rows], likely.boxes)
            own = areas(found.boxes[rows])[:, None]
            others = areas(likely.boxes)
            better = (likely.scores > found.scores[rows, None]) * sigmoid(likely.scores)
            alike = likely.classes == found.classes[rows, None]
            overlaps = better * ramp(shared / (own + others - shared), *self.touching)
            nestings = better * ramp(shared / np.minimum(own, others), *self.nested)
            for column, table in enumerate((overlaps * alike, nestings * alike, overlaps * ~alike), 1):
                cues[rows, column] = 4 * table.max(1, initial=0)
        return cues

    def __call__(self, found: Detections) -> Detections:
        """One tile's detections, with chances for scores."""
        return replace(found, scores=sigmoid(self.cues(found) @ self.weights + self.offsets[found.classes]))


def fit_calibrator(course: Course, detections: Sequence[Detections]) -> Calibrator:
    """Fit to what a ranker finds in each view from held-out evidence."""
    count = course.class_count
    judged = verdicts(course.views, detections, count)
    blank = Calibrator(np.empty(0), np.empty(0))
    cues = np.vstack([blank.cues(found) for found in detections])
    classes = np.concatenate([found.classes for found in detections])
    rows = np.column_stack([cues, np.ones(len(cues)), np.eye(count)[classes]])
    start = np.append([1, -0.5, -0.5, -0.2, 0], np.zeros(count))
    pull = np.append([8, 1, 1, 1, 0.5], np.full(count, 2))
    bounds = [(0.2, None), _HURTS, _HURTS, _HURTS] + [_EITHER] * (count + 1)
    fitted = _logistic(rows, judged.hits, judged.counted.astype(float), start, pull, bounds)
    return Calibrator(fitted[:4], fitted[4] + fitted[5:])
