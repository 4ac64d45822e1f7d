"""An evaluation as text for the terminal."""

import math
from collections.abc import Iterable

from mklseg.reports import tables
from mklseg.reports.evaluation import METRICS, Evaluation
from mklseg.reports.text import aligned

_MOST = 10  # classes and confusions, unless all are asked for
_REGION_ROWS = {
    "boundary F": ("ods", "ois"),
    "covering": ("covering", "covering_ois", "covering_best"),
    "Rand index": ("pri", "pri_ois"),
    "variation of information": ("vi", "vi_ois"),
    "boundary AP": ("ap",),
}


def _interval(evaluation: Evaluation) -> str:
    text = tables.interval_text(evaluation.interval, METRICS[evaluation.metric])
    return text and f"95% interval {text}"


def _figures(evaluation: Evaluation, keys: Iterable[str], **titles: str) -> list[str]:
    """A line for each of these figures that is defined, with the interval beside the headline."""
    rows = []
    for key in keys:
        value = evaluation.figures.get(key, math.nan)
        if not math.isnan(value):
            row = [titles.get(key, METRICS[key].title), METRICS[key].text(value)]
            rows.append([*row, _interval(evaluation)] if key == evaluation.metric else row)
    return aligned(rows)


def _classes(evaluation: Evaluation, most: int | None) -> list[str]:
    lines = _figures(evaluation, METRICS, top_k_accuracy=f"top-{evaluation.details.get('top_k')} accuracy")
    by_class = evaluation.by_class
    key = "recall" if evaluation.kind == "classes" else "ap"
    worst = sorted(by_class, key=lambda name: by_class[name][key])[:most]
    lines.append(f"{evaluation.size} rows, {len(by_class)} classes; the worst:")
    lines += [f"  {line}" for line in aligned(tables.class_table(evaluation, worst))]
    confusions = evaluation.details.get("confusions", [])[:most]
    if confusions:
        lines += ["confusions:", *aligned([[f"  {true} → {guess}", count] for true, guess, count in confusions])]
    return lines


def _values(evaluation: Evaluation, most: int | None) -> list[str]:
    return [*_figures(evaluation, METRICS), f"{evaluation.size} rows"]


def _boxes(evaluation: Evaluation, most: int | None) -> list[str]:
    details = evaluation.details
    table = tables.class_table(evaluation, list(evaluation.by_class))
    means = ["map" if key == "ap" else key for key in tables.class_figures(evaluation)]
    table.append(["mean", *(METRICS[key].text(evaluation.figures[key]) for key in means)])
    pose_errors = details.get("pose_errors", {})
    return [
        f"{details['rule']}; {evaluation.size} images; found: at {details['fppi']:g} false positives an image",
        *aligned(table),
        *_figures(evaluation, ["map", "view_accuracy", "mask_iou", "pixel_ap", "box_pixel_ap"]),
        *aligned([[f"mean error in {name}", f"{error:.2f}"] for name, error in pose_errors.items()]),
        f"{tables.errors_basis(evaluation)}:",
        *aligned(tables.detection_errors(evaluation)),
    ]


def _pixels(evaluation: Evaluation, most: int | None) -> list[str]:
    thing = evaluation.details.get("object")
    titles = {"accuracy": "pixel accuracy", "object_iou": f"IoU of {thing}", "object_dice": f"Dice of {thing}"}
    table = aligned(tables.class_table(evaluation, list(evaluation.by_class)))
    return [*_figures(evaluation, METRICS, **titles), f"{evaluation.size} images:", *(f"  {line}" for line in table)]


def _regions(evaluation: Evaluation, most: int | None) -> list[str]:
    rows = [[f"{evaluation.size} images", "ODS", "OIS", "best"]]
    for title, keys in _REGION_ROWS.items():
        if not math.isnan(evaluation.figures[keys[0]]):
            rows.append([title, *(f"{evaluation.figures[key]:.4f}" for key in keys)])
    return aligned(rows)


_PRINTERS = {
    "classes": _classes,
    "labels": _classes,
    "values": _values,
    "boxes": _boxes,
    "pixels": _pixels,
    "regions": _regions,
}


def evaluation_text(evaluation: Evaluation, every_class: bool = False) -> str:
    """What `mklseg evaluate` prints."""
    lines = _PRINTERS[evaluation.kind](evaluation, None if every_class else _MOST)
    return "\n".join([*lines, *tables.leak_remarks(evaluation)]) + "\n"
