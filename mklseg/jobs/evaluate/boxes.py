"""Scores detections, with their poses and masks."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from mklseg.files.annotations.boxes import boxed_rows
from mklseg.files.annotations.reading import read_boxes
from mklseg.files.masks.sets import open_masks, read_object
from mklseg.files.tables.labels import Labels, read_labels
from mklseg.jobs.evaluate.common import Scoring, evenly_spread, groups_of, places_of, screen, with_interval
from mklseg.metrics.boxes import PROTOCOLS, Boxes, Protocol, is_multi_scale, rows_by_number
from mklseg.metrics.detections import DetectionScores, detection_scores
from mklseg.metrics.masks import MaskCounts, mask_counts, mask_scores
from mklseg.metrics.poses import Poses, pose_scores
from mklseg.reports.evaluation import Evaluation, Json
from mklseg.support.errors import DataError, OptionError, lookup, some
from mklseg.support.messages import note
from mklseg.support.threads import each

_EXAMPLES = 12


@dataclass(frozen=True)
class BoxRule:
    """The protocol's name, any other `iou` for a hit, and the false positives an image for the detection rate."""

    protocol: str = "voc12"
    iou: float | None = None
    fppi: float = 0.3

    def __post_init__(self) -> None:
        lookup(PROTOCOLS, self.protocol, "protocol")
        if self.iou and self.protocol == "uiuc":
            raise OptionError("--protocol uiuc has its own rule for a hit; drop --iou")

    @property
    def matching(self) -> Protocol:
        """The protocol at the chosen overlap."""
        protocol = PROTOCOLS[self.protocol]
        return replace(protocol, levels=(self.iou,)) if self.iou else protocol

    def described(self, truth: Boxes) -> str:
        """The rule in words."""
        if self.protocol == "uiuc":
            return f"protocol uiuc, {'multi-scale' if is_multi_scale(truth) else 'single scale'}"
        levels = self.matching.levels
        return f"protocol {self.protocol}, IoU " + " to ".join(
            f"{level:g}" for level in sorted({levels[0], levels[-1]})
        )


def _per_class(scores: DetectionScores, classes: Sequence[str], false_positives: float) -> dict[str, Json]:
    per_class = {}
    for number, own in scores.per_class.items():
        curve = own.curves[0]
        per_class[classes[number]] = {
            "objects": curve.objects,
            "ap": own.ap,
            "ap50": own.ap50,
            "coco_ap": own.coco_ap,
            "recall_at_equal_error": curve.recall_at_equal_error(),
            "detection_rate": curve.recall_at(false_positives),
            "counted": int(scores.found_counts[:, number].sum()),
            "count_error": own.count_error,
            "errors": own.errors,
            "recall": curve.recall[curve.hits].tolist(),
            "precision": curve.precision[curve.hits].tolist(),
        }
    return dict(sorted(per_class.items()))


def _counts(ids: Sequence[str], classes: Sequence[str], scores: DetectionScores) -> dict[str, Json]:
    """The true and the detected number of objects, by image and class."""
    counts: dict[str, Json] = {name: {} for name in ids}
    for image, number in np.argwhere(scores.true_counts + scores.found_counts):
        true = int(scores.true_counts[image, number])
        counts[ids[image]][classes[number]] = {"true": true, "found": int(scores.found_counts[image, number])}
    return counts


def _example(image: int, classes: Sequence[str], found: Boxes, truth: Boxes, scores: DetectionScores) -> Json:
    """For the report: an image's confident detections, and the objects that they miss."""
    rows = np.flatnonzero((found.images == image) & scores.confident)
    rows = rows[np.lexsort([*found.corners[rows].T, -found.scores[rows]])]
    objects = np.flatnonzero((truth.images == image) & ~truth.ignored)
    objects = objects[np.lexsort(truth.corners[objects].T)]
    return {
        "true": truth.corners[objects].tolist(),
        "missed": np.isin(objects, scores.matches[rows], invert=True).tolist(),
        "found": [[classes[found.classes[k]], float(found.scores[k]), *found.corners[k].tolist()] for k in rows],
        "hits": (scores.matches[rows] >= 0).tolist(),
    }


def _evaluation(
    ids: Sequence[str],
    classes: Sequence[str],
    found: Boxes,
    truth: Boxes,
    scores: DetectionScores,
    rule: BoxRule,
    groups: Sequence[str] | None,
) -> Evaluation:
    per_class = _per_class(scores, classes, rule.fppi * len(ids))
    figures = {"map": scores.map}
    for key in ("ap50", "coco_ap", "recall_at_equal_error", "detection_rate", "count_error"):
        figures[key] = float(np.mean([own[key] for own in per_class.values()]))
    shown = evenly_spread(np.argsort(ids), _EXAMPLES)
    details = {
        "protocol": rule.protocol,
        "iou": None if rule.protocol == "uiuc" else rule.matching.levels,
        "rule": rule.described(truth),
        "fppi": rule.fppi,
        "thresholded": found.accepted is not None,
        "errors": scores.errors,
        "per_class": per_class,
        "counts": _counts(ids, classes, scores),
        "examples": [{"id": ids[image]} | _example(image, classes, found, truth, scores) for image in shown],
    }
    return with_interval(Evaluation("boxes", figures, details), ids, groups, scores.map_within)


def score_boxes(
    ids: Sequence[str],
    classes: Sequence[str],
    found: Boxes,
    truth: Boxes,
    rule: BoxRule | None = None,
    groups: Sequence[str] | None = None,
) -> Evaluation:
    """Score detections whose images and classes are places in `ids` and `classes`. `groups` has one for each id."""
    if truth.ignored.all():
        raise DataError("the test images have no box that counts")
    rule = rule or BoxRule()
    return _evaluation(
        ids, classes, found, truth, detection_scores(found, truth, len(ids), rule.matching), rule, groups
    )


@dataclass(frozen=True)
class _BoxTable:
    """The rows of a label file that have a box in a test image, with their corners and their images' numbers."""

    rows: Labels
    corners: np.ndarray = field(default_factory=lambda: np.empty((0, 4)))
    images: np.ndarray = field(default_factory=lambda: np.empty(0, int))

    @classmethod
    def of(cls, labels: Labels, ids: Sequence[str]) -> "_BoxTable":
        if labels.columns.keys() <= {"id", "seen"}:  # nothing was detected
            return cls(labels.take([]))
        numbers = {name: place for place, name in enumerate(ids)}
        rows, corners = boxed_rows(labels.take([row for row, name in enumerate(labels.ids) if name in numbers]))
        return cls(rows, corners, np.array([numbers[name] for name in rows.ids], int))

    def column(self, name: str) -> list[str]:
        return self.rows.column(name) if len(self.rows) else []

    def numbers(self, names: Sequence[str], rows: np.ndarray) -> np.ndarray:
        """These columns of these rows, (rows, columns)."""
        if not len(rows):
            return np.empty((0, len(names)))
        chosen = self.rows.take(rows)
        return np.column_stack([chosen.numbers(name) for name in names])

    def boxes(self, classes: Sequence[str]) -> Boxes:
        numbers = np.searchsorted(np.array(classes, str), np.array(self.column("label"), str))
        flags = self.rows.flags
        return Boxes(self.images, numbers, self.corners, difficult=flags("difficult"), crowd=flags("crowd"))

    def detections(self, classes: Sequence[str]) -> Boxes:
        """Boxes without scores, such as another annotator's, all tie."""
        scored = "score" in self.rows.columns
        scores = self.rows.numbers("score") if scored else np.ones(len(self.rows))
        accepted = self.rows.flags("accepted") if "accepted" in self.rows.columns else None
        return replace(self.boxes(classes), scores=scores, accepted=accepted)


def _with_poses(
    evaluation: Evaluation, poses: Poses, ours: _BoxTable, theirs: _BoxTable, truth: Boxes, matches: np.ndarray
) -> Evaluation:
    hits = np.flatnonzero(matches >= 0)
    scores = pose_scores(
        poses,
        ours.numbers(poses.names, hits),
        theirs.numbers(poses.names, matches[hits]),
        theirs.numbers(poses.names, np.flatnonzero(~truth.ignored)),
    )
    figures = evaluation.figures | {"view_accuracy": scores.view_accuracy}
    return replace(evaluation, figures=figures, details={"pose_errors": scores.errors} | evaluation.details)


def _mask_figures(
    folder: str, ids: Sequence[str], paths: Sequence[str], found: Boxes, truth: Boxes
) -> dict[str, float]:
    objects = np.bincount(truth.images, minlength=len(ids))
    detections = rows_by_number(found.images, len(ids))
    true_masks = open_masks(folder, [ids[image] for image in np.flatnonzero(objects).tolist()])

    def count(image: int) -> MaskCounts:
        rows = detections[image]
        rows = rows[np.lexsort([*found.corners[rows].T, -found.scores[rows]])]
        if objects[image]:
            true = true_masks.objects(ids[image])
        else:
            first = read_object(Path(paths[rows[0]]))
            true = np.zeros_like(first)
        height, width = true.shape
        masks = (read_object(Path(paths[row]), (width, height)) for row in rows)
        return mask_counts(true, objects[image], masks, found.corners[rows], found.scores[rows])

    return mask_scores(each(count, [image for image in range(len(ids)) if objects[image] or len(detections[image])]))


def _read_truth(scoring: Scoring, images: str | None, predicted: Sequence[str]) -> Labels:
    truth = scoring.narrowed(read_boxes(scoring.truth, images, predicted))
    if "x0" not in truth.columns:
        raise DataError(f"{truth.name}: has no boxes; score images by their labels with `mklseg evaluate values`")
    return truth


def evaluate_boxes(
    scoring: Scoring,
    rule: BoxRule | None = None,
    poses: Poses | None = None,
    masks: str | None = None,
    images: str | None = None,
) -> Evaluation:
    """Score a table of detections, and any `poses` in it. `masks` has the true masks, and `images` their images."""
    rule = rule or BoxRule()
    predicted = read_labels(scoring.predictions)
    offered = list(dict.fromkeys(predicted.ids))
    wanted = _read_truth(scoring, images, offered)
    true_ids = sorted(set(wanted.ids))
    ids = [offered[place] for place in places_of(true_ids, offered, predicted.name, "row")]
    screening = screen(ids, predicted, wanted, scoring.allow_seen)
    ids = [ids[place] for place in screening.kept]
    true_ids = [true_ids[place] for place in screening.kept]

    ours = _BoxTable.of(predicted, ids)
    theirs = _BoxTable.of(wanted, true_ids)
    detected = set(ours.column("label"))
    classes = sorted(detected.union(theirs.column("label")))
    found = ours.detections(classes)
    truth = theirs.boxes(classes)
    if truth.ignored.all() or (detected and detected.isdisjoint(theirs.column("label"))):
        raise DataError(f"{wanted.name}: has no box of the detected classes, {some(sorted(detected))}")
    if others := sorted(detected.difference(theirs.column("label"))):
        note(f"the test has no box of the detected classes {some(others)}, so they have no AP")

    scores = detection_scores(found, truth, len(ids), rule.matching)
    evaluation = _evaluation(ids, classes, found, truth, scores, rule, groups_of(true_ids, wanted))
    if poses and poses.names:
        evaluation = _with_poses(evaluation, poses, ours, theirs, truth, scores.matches)
    if masks:
        figures = _mask_figures(masks, ids, ours.column("mask"), found, truth)
        evaluation = replace(evaluation, figures=evaluation.figures | figures)
    return screening.recorded(evaluation)
