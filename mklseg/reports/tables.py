"""An evaluation's tables and remarks, for the terminal and for reports alike. A table's first row is its header."""

import math
from collections.abc import Sequence

from mklseg.reports.evaluation import METRICS, Evaluation, Metric

Rows = list[list[str]]

_PRECISION_RECALL = {"precision": Metric("precision"), "recall": Metric("recall"), "f1": Metric("F1")}
# For each kind: the classes' figures with the leading one first, and their counts.
_CLASS_FIGURES = {
    "classes": _PRECISION_RECALL,
    "labels": {"ap": Metric("AP")} | _PRECISION_RECALL,
    "boxes": {
        "ap": Metric("AP"),
        "ap50": METRICS["ap50"],
        "coco_ap": METRICS["coco_ap"],
        "recall_at_equal_error": Metric("at equal error"),
        "detection_rate": Metric("found"),
    },
    "pixels": {"iou": Metric("IoU"), "dice": Metric("Dice"), "accuracy": Metric("accuracy"), "ap": Metric("AP")},
}
_CLASS_SIZES = {"classes": "size", "labels": "size", "boxes": "objects", "pixels": "pixels"}


def repeats_headline(evaluation: Evaluation, key: str) -> bool:
    """Whether the figure is the detections' AP under another name."""
    levels = evaluation.details.get("iou") or ()
    if key == "ap50":
        return list(levels) == [0.5]
    return key == "coco_ap" and len(levels) > 1


def class_figures(evaluation: Evaluation) -> dict[str, Metric]:
    """The figures that the evaluation has for each class."""
    present = next(iter(evaluation.by_class.values()), {})
    figures = _CLASS_FIGURES.get(evaluation.kind, {})
    return {key: metric for key, metric in figures.items() if key in present and not repeats_headline(evaluation, key)}


def class_table(evaluation: Evaluation, names: Sequence[str]) -> Rows:
    """The figures and the sizes of these classes."""
    figures = class_figures(evaluation)
    size = _CLASS_SIZES[evaluation.kind]
    rows = [["", *(metric.title for metric in figures.values()), evaluation.noun if size == "size" else size]]
    for name in names:
        own = evaluation.by_class[name]
        rows.append([name, *(metric.text(own[key]) for key, metric in figures.items()), str(own.get(size, ""))])
    return rows


def detection_errors(evaluation: Evaluation) -> Rows:
    """Each class's counts of objects, and of the kinds of error."""
    kinds = list(evaluation.details["errors"])
    rows = [["", "objects", "counted", "count error", *kinds]]
    for name, own in evaluation.by_class.items():
        counts = [str(own["objects"]), str(own["counted"]), f"{own['count_error']:.2f}"]
        rows.append([name, *counts, *(str(own["errors"][kind]) for kind in kinds)])
    return rows


def errors_basis(evaluation: Evaluation) -> str:
    """Which detections were counted, and which were sorted into errors."""
    if evaluation.details["thresholded"]:
        return "counts and errors of the accepted detections"
    return "counts of all detections; errors of each class's best, as many as it has objects"


def interval_text(interval: Sequence[float], metric: Metric, sign: str = "") -> str:
    """Such as `71.20 to 80.15`; empty if there is no interval."""
    low, high = interval
    return "" if math.isnan(low) else f"{metric.number(low, sign)} to {metric.number(high, sign)}"


def leak_remarks(evaluation: Evaluation) -> list[str]:
    """What training had seen of the test, and what became of those rows."""
    noun = evaluation.noun
    remarks = []
    if evaluation.seen:
        remarks.append(f"training saw {evaluation.seen} of the scored {noun}, or their groups")
    if evaluation.copies_left_out:
        remarks.append(f"left out {evaluation.copies_left_out} copies of training {noun}")
    if evaluation.copies > evaluation.copies_left_out:
        remarks.append(f"scored {evaluation.copies - evaluation.copies_left_out} copies of training {noun}")
    return remarks
