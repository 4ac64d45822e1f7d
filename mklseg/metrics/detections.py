"""Scores for detections: average precision, counts, and kinds of error (Hoiem, Chodpathumwan, Dai 2012)."""

from dataclasses import dataclass, replace

import numpy as np

from mklseg.metrics.boxes import PROTOCOLS, Boxes, Curve, Matching, Pairs, Protocol, touching_pairs
from mklseg.support.boxes import paired_iou

ERRORS = ("place", "class", "duplicate", "background", "missed")
_NEAR = 0.1  # with less overlap than this, a detection is on background


@dataclass(frozen=True)
class ClassDetections:
    """One class's figures. `ap` follows the protocol, and `curves` has a curve for each of its levels.

    `count_error` is the mean absolute error of the number of objects in an image. `errors` counts each of `ERRORS`.
    """

    ap: float
    ap50: float
    coco_ap: float
    count_error: float
    errors: dict[str, int]
    curves: list[Curve]


@dataclass(frozen=True)
class DetectionScores:
    """Figures by class number, for the classes that have objects.

    `matches`, (detections,), has the true row that each detection hits, or −1. `confident` marks the detections
    whose errors are sorted. `true_counts` and `found_counts` are (images, classes).
    """

    per_class: dict[int, ClassDetections]
    errors: dict[str, int]
    matches: np.ndarray
    confident: np.ndarray
    true_counts: np.ndarray
    found_counts: np.ndarray
    protocol: Protocol

    def mean(self, figure: str) -> float:
        """The mean of one of the classes' figures."""
        return float(np.mean([getattr(scores, figure) for scores in self.per_class.values()]))

    @property
    def map(self) -> float:
        """Mean AP under the protocol."""
        return self.mean("ap")

    @property
    def coco_ap(self) -> float:
        """Mean AP over IoU 0.5 to 0.95."""
        return self.mean("coco_ap")

    def map_within(self, images: np.ndarray) -> float:
        """Mean AP on the images in a mask, (images,); NaN if they have no object."""
        objects = self.true_counts[images].sum(0)
        precisions = [
            curve.within(images, objects[number]).average_precision(self.protocol.recalls)
            for number, scores in self.per_class.items()
            if objects[number]
            for curve in scores.curves
        ]
        return float(np.mean(precisions)) if precisions else np.nan


def _precisions(levels: list[dict[int, Curve]], protocol: Protocol) -> dict[int, float]:
    """Each class's AP, averaged over the levels."""
    return {
        number: float(np.mean([curves[number].average_precision(protocol.recalls) for curves in levels]))
        for number in levels[0]
    }


def _counts(boxes: Boxes, chosen: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    counts = np.zeros(shape, int)
    np.add.at(counts, (boxes.images[chosen], boxes.classes[chosen]), 1)
    return counts


def _confident(found: Boxes, counted: np.ndarray, objects: np.ndarray) -> np.ndarray:
    """The accepted detections. Where none are marked, each class's best, as many as it has `objects`."""
    if found.accepted is not None:
        return counted & found.accepted
    floors = np.full(len(objects), np.inf)
    for number in np.flatnonzero(objects):
        scores = np.sort(found.scores[counted & (found.classes == number)])
        floors[number] = scores[-objects[number] :].min(initial=np.inf)
    return counted & (found.scores >= floors[found.classes])


def _errors(
    matching: Matching, touching: Pairs, matches: np.ndarray, confident: np.ndarray, class_count: int
) -> dict[str, np.ndarray]:
    """How often each class makes each of `ERRORS`, (classes,)."""
    found = matching.found
    truth = matching.truth
    level = matching.protocol.levels[0]
    corners = found.corners[touching.found]
    own = found.classes[touching.found] == truth.classes[touching.true]
    near = paired_iou(corners, truth.corners[touching.true]) >= _NEAR
    fitting = matching.protocol.fit(corners, truth, touching.true) >= level

    kinds = np.full(len(found), ERRORS.index("background"))
    # A later, more exact, explanation replaces an earlier one.
    for kind, pairs in (("class", near), ("place", near & own), ("class", fitting), ("duplicate", fitting & own)):
        kinds[touching.found[pairs]] = ERRORS.index(kind)
    false = confident & (matches < 0)
    missed = ~truth.ignored
    missed[matches[confident & ~false]] = False

    classes = {kind: found.classes[false & (kinds == ERRORS.index(kind))] for kind in ERRORS}
    classes["missed"] = truth.classes[missed]
    return {kind: np.bincount(numbers, minlength=class_count) for kind, numbers in classes.items()}


def _coco_style(protocol: Protocol, true_counts: np.ndarray) -> Protocol:
    """COCO's rule, for use beside another. Its cap on detections is lifted if an image has more objects than that."""
    coco = PROTOCOLS["coco"]
    if protocol.fit is coco.fit:
        return coco
    most = coco.most if true_counts.max() <= (coco.most or 0) else None
    return replace(coco, most=most, file_order=False)


def detection_scores(
    found: Boxes, truth: Boxes, image_count: int, protocol: Protocol = PROTOCOLS["voc12"]
) -> DetectionScores:
    """Score detections in images numbered from 0. The truth must have an object that counts.

    Counts take the accepted detections, or all if none are marked.
    """
    touching = touching_pairs(found, truth, image_count)
    shape = (image_count, int(np.append(found.classes, truth.classes).max()) + 1)
    true_counts = _counts(truth, ~truth.ignored, shape)

    matching = Matching(found, truth, touching, protocol)
    levels = [matching.curves(level) for level in protocol.levels]
    precisions = _precisions(levels, protocol)
    coco = Matching(found, truth, touching, _coco_style(protocol, true_counts))
    coco_precisions = _precisions([coco.curves(level) for level in coco.protocol.levels], coco.protocol)
    at_half = coco if protocol.fit is PROTOCOLS["uiuc"].fit else matching
    half_precisions = _precisions([at_half.curves(0.5)], at_half.protocol)

    matches = matching.matches(protocol.levels[0])
    counted = ~matching.excused(matches)
    found_counts = _counts(found, counted if found.accepted is None else counted & found.accepted, shape)
    count_errors = np.abs(found_counts - true_counts).mean(0)
    confident = _confident(found, counted, true_counts.sum(0))
    errors = _errors(matching, touching, matches, confident, shape[1])

    per_class = {
        number: ClassDetections(
            ap=precisions[number],
            ap50=half_precisions[number],
            coco_ap=coco_precisions[number],
            count_error=float(count_errors[number]),
            errors={kind: int(counts[number]) for kind, counts in errors.items()},
            curves=[curves[number] for curves in levels],
        )
        for number in precisions
    }
    totals = {kind: int(counts.sum()) for kind, counts in errors.items()}
    hits = np.where(counted, matches, -1)
    return DetectionScores(per_class, totals, hits, confident, true_counts, found_counts, protocol)
