"""The first stage: scores boxes of one shape, at every place and size, for an object of any class."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from mklseg.recognition.dense.channels import Channel, Describer, log_aspects
from mklseg.recognition.dense.geometry import around, clipped, jittered, shifted, with_aspect
from mklseg.recognition.dense.pooling import Pooler
from mklseg.recognition.dense.ridge import Ridge, fit_ridges
from mklseg.recognition.dense.symmetry import SYMMETRIES
from mklseg.recognition.dense.views import Course, Lessons, View
from mklseg.recognition.dense.weighting import Weighting, learn_weighting
from mklseg.recognition.examples import Detections
from mklseg.recognition.sampling import drawn
from mklseg.recognition.suppression import survivors
from mklseg.support.boxes import areas, iou
from mklseg.support.stored import stored

_TARGETS = (0.25, 0.7)  # the IoUs between which an anchor's target rises from 0 to 1
_LANDMARKS = 700
_HINGE_STEPS = 6
_MINED = 80_000  # anchors that are searched for hard background
_CLEAR_GAIN = 0.3  # in log error: a class that is confused with its own mirror image, not one that merely faces one way


@stored("detection.anchors", "smallest aspect ratio steps")
@dataclass(frozen=True)
class Anchors:
    """Boxes of one `aspect`, whose sizes, as roots of areas, grow by `ratio` from `smallest` to the image's.

    `steps` has the number of strides that span a box, for the first few sizes; larger boxes are few, so they can
    afford more.
    """

    smallest: float
    aspect: float
    ratio: float = 2**0.5
    steps: tuple[float, ...] = (3, 3.5, 4, 4.5, 5)

    def within(self, size: tuple[int, int]) -> np.ndarray:
        """All anchors of an image of this width and height, (count, 4)."""
        room = np.sqrt(size[0] * size[1]) / self.smallest
        parts = []
        for level in range(max(round(np.log(room) / np.log(self.ratio)), 0) + 1):
            side = self.smallest * self.ratio**level
            stride = side / self.steps[min(level, len(self.steps) - 1)]
            counts = np.maximum(np.rint(np.divide(size, stride)), 1)
            places = (np.indices(counts.astype(int).tolist()).T.reshape(-1, 2) + 0.5) * size / counts
            parts.append(around(places, side * np.sqrt([self.aspect, 1 / self.aspect])))
        return np.vstack(parts)


@stored("detection.proposer", "anchors describer scorer mover threshold least spare reach overlap")
@dataclass(frozen=True)
class Proposer:
    """Keeps all anchors that score at least `threshold`, and never fewer than `least`, and moves them onto objects.

    No shift exceeds `reach`. Of boxes whose IoU then exceeds `overlap` only the best stays, so `spare` times the least
    number are moved.
    """

    anchors: Anchors
    describer: Describer
    scorer: Ridge
    mover: Ridge
    threshold: float = np.inf
    least: int = 30
    spare: int = 3
    reach: float = 1.0
    overlap: float = 0.6

    def __call__(self, pooler: Pooler) -> Detections:
        """The proposals in one image, best first, all of class 0."""
        size = pooler.maps.size
        anchors = self.anchors.within(size)
        features = self.describer(pooler, anchors)
        scores = self.scorer(features)[:, 0]
        best = np.argsort(-scores)[: max(np.count_nonzero(scores >= self.threshold), self.spare * self.least)]
        shifts = self.mover(features[best])[:, :4].clip(-self.reach, self.reach)
        boxes = clipped(shifted(anchors[best], shifts), size)
        found = Detections(boxes, np.zeros(len(boxes), int), scores[best])
        return self.likely(found.take(survivors(found.boxes, found.scores, self.overlap)))

    def likely(self, found: Detections) -> Detections:
        """Those to keep of proposals that come best first."""
        count = max(np.count_nonzero(found.scores >= self.threshold), self.least)
        return found.take(np.arange(len(found.boxes))[:count])


@dataclass(frozen=True)
class TrainedProposer:
    """The proposer, its channels' weights, and for each view the `proposals` of a model that had not seen it."""

    proposer: Proposer
    weighting: Weighting
    proposals: list[Detections]


def anchors_for(course: Course, smallest: float) -> Anchors:
    """Anchors of the objects' usual aspect. Objects that may be turned have none."""
    turned = course.turn_count == SYMMETRIES["any turn"]
    return Anchors(smallest, 1.0 if turned else float(np.exp(np.median(log_aspects(course.objects)))))


def _sample(course: Course, anchors: Anchors, near: float, far: float, rng: np.random.Generator) -> list[np.ndarray]:
    """For each view, its share of so many anchor-shaped boxes `near` objects, and of so many anchors anywhere."""
    sample = []
    for view in course.views:
        copies = with_aspect(course.copies(view, near, rng), anchors.aspect)
        close = with_aspect(jittered(copies, (0.1, 0.15, 0.3), rng), anchors.aspect)
        everywhere = anchors.within(view.maps.size)
        count = int(far / len(course.views) + rng.random())
        sample.append(np.vstack([close, everywhere[drawn(areas(everywhere) ** 0.35, count, rng)]]))
    return sample


def choose_symmetry(course: Course, smallest: float, channels: Mapping[str, Channel]) -> str:
    """The key of `SYMMETRIES` under which a small model best tells the classes and places of held-out objects.

    Cells and defects may lie any way round, and animals face either way; letters and arrows do neither.
    """
    anchors = Anchors(smallest, 1.0)
    boxes = _sample(course, anchors, min(course.lesson_count, 2400), 600, np.random.default_rng(course.seed))
    rng = np.random.default_rng(course.seed)
    describer = replace(course, turn_count=max(SYMMETRIES.values())).describer(channels, boxes, rng)
    kernel = Weighting.even(describer.columns).kernel(describer.columns)
    errors = {}
    turned = {}
    for name, turn_count in SYMMETRIES.items():
        lessons = replace(course, turn_count=turn_count).lessons(describer, boxes, rng, anchors.aspect)
        turned[name] = lessons.for_scoring(*_TARGETS, course.class_count)
    plain = turned["none"]
    for name, rows in turned.items():
        ridges = fit_ridges(rows, kernel, course.fold_count, 600, np.random.default_rng(course.seed))
        residuals = [
            ridges[fold](plain.features[plain.folds == fold]) - plain.targets[plain.folds == fold]
            for fold in range(course.fold_count)
        ]
        errors[name] = np.square(np.vstack(residuals)).sum(0)
    gains = {name: _gains(errors["mirror"], own) for name, own in errors.items()}
    if gains["none"].max() > _CLEAR_GAIN:
        return "none"
    turning_helps = errors["any turn"].sum() < errors["mirror"].sum() and gains["any turn"].min() > -_CLEAR_GAIN
    return "any turn" if turning_helps else "mirror"


def _gains(before: np.ndarray, after: np.ndarray) -> np.ndarray:
    """By how much each output's log error falls. A rare class's small error counts for less."""
    floor = before.mean() / 4 + 1e-9
    return np.log((before + floor) / (after + floor))


def _hard_background(
    course: Course, anchors: Anchors, describer: Describer, scorers: list[Ridge], rng: np.random.Generator
) -> Lessons:
    """The anchors that the models without each fold like best there."""

    def of_view(number: int, rng: np.random.Generator) -> Lessons:
        view = course.views[number]
        boxes = rng.permutation(anchors.within(view.maps.size))[: _MINED // len(course.views) + 1]
        turns = course.turns(boxes[:1], rng).repeat(len(boxes))
        features = describer(Pooler(view.maps), boxes, turns)
        count = int(0.6 * course.lesson_count / len(course.views)) + 1
        best = np.argsort(-scorers[view.fold](features)[:, 0])[:count]
        return Lessons.of(view, boxes[best], features[best], turns[best], with_aspect(view.boxes, anchors.aspect))

    return Lessons.joined(course.each(of_view, rng))


def _wanted(view: View) -> int:
    """The proposals that the second stage can afford in a view."""
    return 70 + 8 * len(view.objects)


def _threshold(course: Course, proposals: list[Detections]) -> float:
    """As low as the budget allows, but not far below the score that finds nearly every object."""
    scores = np.sort(np.concatenate([found.scores for found in proposals]))
    affordable = scores[-min(sum(map(_wanted, course.views)), len(scores))]
    best = [
        np.where(iou(view.objects, found.boxes) >= 0.5, found.scores, 0).max(1)
        for view, found in zip(course.views, proposals, strict=True)
    ]
    return float(max(affordable, np.quantile(np.concatenate(best), 0.02) / 3, 0.02))


def train_proposer(
    course: Course, anchors: Anchors, channels: Mapping[str, Channel], rng: np.random.Generator
) -> TrainedProposer:
    """Learn from anchors near objects and anywhere, and then from hard background too."""
    wide = course.describer(channels, _sample(course, anchors, 1400, 600, rng), rng)
    count = 0.7 * course.lesson_count
    lessons = course.lessons(wide, _sample(course, anchors, count, max(count, 2000), rng), rng, anchors.aspect)
    landmarks = min(_LANDMARKS, len(lessons.folds) // 10)
    kernel = Weighting.even(wide.columns).kernel(wide.columns)
    scorers = fit_ridges(lessons.for_scoring(*_TARGETS), kernel, course.fold_count, landmarks, rng, _HINGE_STEPS)
    lessons = Lessons.joined([lessons, _hard_background(course, anchors, wide, scorers, rng)])

    weighting = learn_weighting(lessons.for_scoring(*_TARGETS), wide.columns, course.fold_count, rng)
    describer = wide.only(weighting.weights)
    lessons = replace(lessons, features=describer.taken_from(wide, lessons.features))
    kernel = weighting.kernel(describer.columns)
    scorers = fit_ridges(lessons.for_scoring(*_TARGETS), kernel, course.fold_count, landmarks, rng, _HINGE_STEPS)
    kernel = Weighting.even(describer.columns).kernel(describer.columns)
    movers = fit_ridges(lessons.for_moving(0), kernel, course.fold_count, landmarks, rng)
    *without, whole = (Proposer(anchors, describer, *pair) for pair in zip(scorers, movers, strict=True))

    def propose(number: int, _: np.random.Generator) -> Detections:
        view = course.views[number]
        return replace(without[view.fold], least=3 * _wanted(view))(Pooler(view.maps))

    proposals = course.each(propose, rng)
    whole = replace(whole, threshold=_threshold(course, proposals))
    return TrainedProposer(whole, weighting, [whole.likely(found) for found in proposals])
