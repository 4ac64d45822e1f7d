"""The second stage: moves proposals onto their objects, a few times, and scores them for every class."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from mklseg.recognition.dense.channels import Channel, Describer
from mklseg.recognition.dense.geometry import clipped, jittered, shifted
from mklseg.recognition.dense.pooling import Pooler
from mklseg.recognition.dense.ridge import Ridge, fit_ridges
from mklseg.recognition.dense.views import Course, Lessons
from mklseg.recognition.dense.weighting import Weighting, learn_weighting
from mklseg.recognition.examples import Detections
from mklseg.recognition.sampling import drawn
from mklseg.recognition.suppression import survivors
from mklseg.support.stored import stored
from mklseg.support.threads import each

_TARGETS = (0.3, 0.75)  # the IoUs between which a box's target rises from 0 to 1
_SPREADS = (0.03, 0.07, 0.13, 0.2, 0.3)
_EMPHASIS = 3  # boxes that are nearly right matter most, since they decide where the moves end
_MOVER_LANDMARKS = 1200
_SCORER_LANDMARKS = 2000
_HINGE_STEPS = 6
_MOST_MOVED = 14_000  # of the moved proposals, that the scorer learns from


@dataclass(frozen=True)
class Moved:
    """Proposals where they stand, with their features, the mover's `outputs` (count, 5), and the boxes it points to."""

    proposals: Detections
    features: np.ndarray
    outputs: np.ndarray
    ahead: np.ndarray


@stored("detection.mover", "describer ridge moves reach overlap")
@dataclass(frozen=True)
class Mover:
    """`ridge` gives a box's shifts, which may not exceed `reach`, and its IoU.

    After each of the `moves`, boxes with an IoU above `overlap` merge.
    """

    describer: Describer
    ridge: Ridge
    moves: int = 3
    reach: float = 1.0
    overlap: float = 0.8

    def __call__(self, pooler: Pooler, found: Detections) -> Moved:
        """Move one image's proposals."""
        for _ in range(self.moves):
            found = replace(found, boxes=self._at(pooler, found).ahead)
            found = found.take(survivors(found.boxes, found.scores, self.overlap))
        return self._at(pooler, found)

    def _at(self, pooler: Pooler, found: Detections) -> Moved:
        features = self.describer(pooler, found.boxes)
        outputs = self.ridge(features)
        ahead = shifted(found.boxes, outputs[:, :4].clip(-self.reach, self.reach))
        return Moved(found, features, outputs, clipped(ahead, pooler.maps.size))


@dataclass(frozen=True)
class Evidence:
    """All that is known of one image's `boxes`, (count, 4).

    `classes` is (count, classes). `anything` scores an object of any class, `first` is the first stage's score,
    `overlaps` the expected IoU, and `unrest` the length of the last move.
    """

    boxes: np.ndarray
    classes: np.ndarray
    anything: np.ndarray
    first: np.ndarray
    overlaps: np.ndarray
    unrest: np.ndarray

    @classmethod
    def of(cls, moved: Moved, scorer: Ridge) -> "Evidence":
        """Score moved proposals."""
        scores = scorer(moved.features)
        classes = scores[:, : max(scores.shape[1] - 1, 1)]
        unrest = np.linalg.norm(moved.outputs[:, :4], axis=1)
        return cls(moved.ahead, classes, scores[:, -1], moved.proposals.scores, moved.outputs[:, 4], unrest)


@dataclass(frozen=True)
class TrainedRefiner:
    """The mover and the scorer, their channels' weights, and each view's `evidence` by models that had not seen it."""

    mover: Mover
    scorer: Ridge
    moving: Weighting
    scoring: Weighting
    evidence: list[Evidence]


def _sample(
    course: Course, proposals: list[Detections], near: float, proposed: float, rng: np.random.Generator
) -> list[np.ndarray]:
    """For each view, its share of so many boxes `near` objects, and of so many proposals."""
    share = proposed / sum(len(found.boxes) for found in proposals)
    sample = []
    for view, found in zip(course.views, proposals, strict=True):
        close = jittered(course.copies(view, near, rng), _SPREADS, rng)
        chosen = found.boxes[rng.random(len(found.boxes)) < share]
        sample.append(clipped(np.vstack([close, chosen]), view.maps.size))
    return sample


def _weightings(course: Course, lessons: Lessons, describer: Describer, rng: np.random.Generator) -> list[Weighting]:
    """The channels' weights for moving, and for scoring."""
    aims = (lessons.for_moving(_EMPHASIS), lessons.for_scoring(*_TARGETS, course.class_count))
    rngs = rng.spawn(len(aims))
    return each(lambda k: learn_weighting(aims[k], describer.columns, course.fold_count, rngs[k]), range(len(aims)))


def train_refiner(
    course: Course, proposals: list[Detections], channels: Mapping[str, Channel], rng: np.random.Generator
) -> TrainedRefiner:
    """Learn from boxes near objects and from held-out `proposals`; the scorer also from where the mover takes those."""
    count = course.lesson_count
    folds = course.fold_count
    wide = course.describer(channels, _sample(course, proposals, min(count, 2000), 700, rng), rng)
    lessons = course.lessons(wide, _sample(course, proposals, count, count / 2, rng), rng)
    moving, scoring = _weightings(course, lessons, wide, rng)
    describer = wide.only(moving.weights | scoring.weights)
    lessons = replace(lessons, features=describer.taken_from(wide, lessons.features))
    landmarks = min(_MOVER_LANDMARKS, count // 6)
    ridges = fit_ridges(lessons.for_moving(_EMPHASIS), moving.kernel(describer.columns), folds, landmarks, rng)
    movers = [Mover(describer, ridge) for ridge in ridges]

    def move(number: int, _: np.random.Generator) -> Moved:
        view = course.views[number]
        return movers[view.fold](Pooler(view.maps), proposals[number])

    moved = list(zip(course.views, course.each(move, rng), strict=True))
    ends = Lessons.joined([Lessons.of(view, own.proposals.boxes, own.features) for view, own in moved])
    ends = ends.take(drawn(np.ones(len(ends.folds)), _MOST_MOVED, rng))
    rows = Lessons.joined([lessons, ends]).for_scoring(*_TARGETS, course.class_count)
    landmarks = min(max(_SCORER_LANDMARKS, count // 7), count // 4)
    scorers = fit_ridges(rows, scoring.kernel(describer.columns), folds, landmarks, rng, _HINGE_STEPS)
    evidence = each(lambda pair: Evidence.of(pair[1], scorers[pair[0].fold]), moved)
    return TrainedRefiner(movers[-1], scorers[-1], moving, scoring, evidence)
