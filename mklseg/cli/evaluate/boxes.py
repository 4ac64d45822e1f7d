"""`mklseg evaluate boxes`."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import click
import numpy as np

from mklseg.cli import options
from mklseg.cli.evaluate import common
from mklseg.files.annotations.boxes import boxed_rows
from mklseg.files.masks import mask_path, read_object
from mklseg.files.tables.labels import Labels
from mklseg.metrics.boxes import PROTOCOLS, Boxes, Curve
from mklseg.metrics.pixels import ranked_precision
from mklseg.metrics.poses import Poses
from mklseg.reports.text import aligned, percent
from mklseg.support.errors import DataError, OptionError, some
from mklseg.support.threads import each

_FIGURES = {"ap": "AP", "recall_at_equal_error": "at equal error", "detection_rate": "found"}


def _boxes(labels: Labels, numbers: dict[str, int], scored: bool) -> tuple[Labels, Boxes]:
    rows, corners = boxed_rows(labels)
    scores = rows.numbers("score") if scored and len(rows) else np.zeros(len(rows))
    images = np.array([numbers[name] for name in rows.ids], int)
    return rows, Boxes(images, corners, scores, rows.flags("difficult"), rows.flags("crowd"))


def _pose_scores(poses: Poses, found: Labels, truth: Labels, everyone: Labels) -> dict[str, Any]:
    """The errors of matched detections. A view is right if no other true pose is nearer to the estimate."""
    if not len(found):
        return {"pose_errors": dict.fromkeys(poses.names, np.nan), "view_accuracy": 0.0}
    ours, theirs, views = (
        np.column_stack([rows.numbers(name) for name in poses.names]) for rows in (found, truth, everyone)
    )
    errors, views = poses.apart(ours, theirs), np.unique(views, axis=0)
    nearest = np.array([(poses.apart(pose, views) ** 2).sum(1).min() for pose in ours])
    right = np.count_nonzero((errors**2).sum(1) <= nearest + 1e-9)
    return {
        "pose_errors": dict(zip(poses.names, errors.mean(0).tolist(), strict=True)),
        "view_accuracy": right / len(everyone),
    }


def _mask_scores(folder: str, ids: list[str], rows: Labels, found: Boxes, truth: Boxes) -> dict[str, float]:
    """IoU takes as many of an image's best detections as it has objects. In AP, a pixel has its best score."""
    paths, order = rows.column("mask") if len(rows) else [], np.argsort(-found.scores, kind="stable")
    levels = np.unique(-found.scores, return_inverse=True)[1]

    def one(image: int) -> tuple[float, int, list[tuple[Any, ...]]]:
        own, count, counts = order[found.images[order] == image], np.count_nonzero(truth.images == image), []
        if not count and not len(own):
            return np.nan, 0, []
        true = read_object(mask_path(folder, ids[image])) if count else read_object(Path(paths[own[0]])) & False
        covered, union = np.zeros((2, *true.shape), bool), np.zeros(true.shape, bool)
        for rank, row in enumerate(own):
            x0, y0, x1, y1 = np.maximum(np.rint(found.corners[row]), 0).astype(int)
            pixels = np.array([read_object(Path(paths[row]), (true.shape[1], len(true))), np.zeros_like(true)])
            pixels[1, y0:y1, x0:x1] = True
            counts += [
                (k, levels[row], np.count_nonzero(new & true), np.count_nonzero(new))
                for k, new in enumerate(pixels & ~covered)
            ]
            covered |= pixels
            union |= pixels[0] & (rank < count)
        return (union & true).sum() / max((union | true).sum(), 1) if count else np.nan, int(true.sum()), counts

    overlaps, areas, parts = zip(*each(one, range(len(ids))), strict=True)
    table = np.zeros((2, 2, len(levels) + 1))
    for kind, level, right, claimed in (entry for part in parts for entry in part):
        table[kind, :, level] += right, claimed
    masks, boxes = (ranked_precision(right, claimed, sum(areas)) for right, claimed in table)
    return {"mask_iou": float(np.nanmean(overlaps)), "pixel_ap": masks, "box_pixel_ap": boxes}


def _examples(ids: list[str], labels: np.ndarray, found: Boxes, truth: Boxes) -> list[dict[str, Any]]:
    """For the report: a spread of images, with the detections that score as high as the best len(truth) do."""
    floor = np.sort(found.scores)[-len(truth.images) :].min(initial=np.inf)
    rows = {
        image: np.flatnonzero((found.images == image) & (found.scores >= floor))
        for image in range(0, len(ids), -(-len(ids) // 12))
    }
    return [
        {
            "id": ids[image],
            "true": truth.corners[truth.images == image].tolist(),
            "found": [[labels[k], found.scores[k], *found.corners[k]] for k in own],
        }
        for image, own in rows.items()
    ]


def _thinned(curve: Curve) -> dict[str, list[float]]:
    corners = curve.matches >= 0
    return {"recall": curve.recall[corners].tolist(), "precision": curve.precision[corners].tolist()}


@click.command()
@common.scoring
@click.option("--protocol", default="voc12", type=click.Choice(list(PROTOCOLS)), help="How to match and average.")
@click.option(
    "--iou", type=click.FloatRange(0, 1, min_open=True), help="The overlap of a hit.  [default: 0.5; coco: 0.5 to 0.95]"
)
@click.option("--fppi", default=0.3, type=click.FloatRange(0), help="False positives an image, for the detection rate.")
@options.pose
@click.option("--masks", metavar="DIR", help="True masks, to score those of `detect run --write-masks`.")
def command(
    predictions: str,
    truth: str,
    only: str | None,
    allow_seen: bool,
    as_json: bool,
    output: str,
    protocol: str,
    iou: float | None,
    fppi: float,
    pose: dict[str, float],
    masks: str | None,
) -> None:
    """Average precision, recall at equal error, and the detection rate. --json adds precision-recall curves.

    Every image of the truth needs a row, if only its id. Difficult and crowd boxes are neither hits nor misses.

    \b
    Example:
      mklseg detect run photos/ --only test.tsv --model cars.npz | mklseg evaluate boxes - --truth test.tsv
    """
    if iou and protocol == "uiuc":
        raise OptionError("--protocol uiuc has its own rule for a hit; drop --iou")
    found, wanted = common.read_both(predictions, truth, only, output)
    if "x0" not in wanted.columns:
        raise DataError(f"{wanted.name}: has no boxes; score images by their labels with `mklseg evaluate values`")
    numbers = {name: place for place, name in enumerate(sorted(set(wanted.ids)))}
    if absent := sorted(numbers.keys() - set(found.ids)):
        raise DataError(f"{found.name}: has no row for {some(absent)}; run on them, or narrow the truth with --only")
    found = found.take([row for row, name in enumerate(found.ids) if name in numbers])
    if "x0" not in found.columns and found.columns.keys() <= {"id", "seen"}:
        found = replace(found, columns={key: [""] * len(found) for key in wanted.columns} | found.columns)
    (ours, boxes), (theirs, true) = _boxes(found, numbers, True), _boxes(wanted, numbers, False)
    guessed, labels, counted = (
        np.array(ours.column("label"), str),
        np.array(theirs.column("label"), str),
        ~(true.difficult | true.crowd),
    )
    if not counted.any() or (len(guessed) and set(guessed).isdisjoint(labels)):
        raise DataError(f"{wanted.name}: has no box of the detected classes, {some(sorted(set(guessed)))}")
    rule, classes, pairs = PROTOCOLS[protocol], dict[str, dict[str, Any]](), []
    scaled = np.ptp(true.corners[:, 2] - true.corners[:, 0]) > 0.5  # UIUC's second test set
    levels = (float(scaled),) if protocol == "uiuc" else (iou,) if iou else rule.levels
    for name in np.unique(labels[counted]).tolist():
        mine, own = np.flatnonzero(guessed == name), np.flatnonzero(labels == name)
        curves = [rule.curve(boxes.take(mine), true.take(own), level) for level in levels]
        first, hits = curves[0], curves[0].matches >= 0
        pairs.append([mine[first.rows[hits]], own[first.matches[hits]]])
        figures = (
            float(np.mean([curve.average_precision(rule.points) for curve in curves])),
            first.recall_at_equal_error(),
            first.recall_at(fppi * len(numbers)),
        )
        classes[name] = {"objects": first.objects, **dict(zip(_FIGURES, figures, strict=True)), **_thinned(first)}
    means = {key: float(np.mean([facts[key] for facts in classes.values()])) for key in _FIGURES}
    result: dict[str, Any] = {
        "kind": "boxes",
        "protocol": protocol,
        "iou": None if protocol == "uiuc" else levels,
        "fppi": fppi,
        "images": len(numbers),
    }
    result |= common.check_seen(found, allow_seen) | {
        "map" if key == "ap" else key: mean for key, mean in means.items()
    }
    rule_text = (
        ("multi-scale" if scaled else "single scale")
        if protocol == "uiuc"
        else "IoU " + " to ".join(f"{v:g}" for v in sorted({levels[0], levels[-1]}))
    )
    table = [[name, *(percent(facts[key]) for key in _FIGURES)] for name, facts in (*classes.items(), ("mean", means))]
    lines = [
        f"protocol {protocol}, {rule_text}; {len(numbers)} images; found: at {fppi:g} false positives an image",
        *aligned([["", *_FIGURES.values()], *table]),
    ]
    more: dict[str, Any] = {}
    if pose:
        matched = np.hstack(pairs)
        more |= _pose_scores(
            Poses(tuple(pose), tuple(pose.values())),
            ours.take(matched[0]),
            theirs.take(matched[1]),
            theirs.take(np.flatnonzero(counted)),
        )
    if masks:
        more |= _mask_scores(masks, list(numbers), ours, boxes, true)
    lines += aligned([[f"mean error in {name}", f"{error:.2f}"] for name, error in more.get("pose_errors", {}).items()])
    lines += aligned([[key.replace("_", " "), percent(value)] for key, value in more.items() if key != "pose_errors"])
    common.finish(
        result | more | {"per_class": classes, "examples": _examples(list(numbers), guessed, boxes, true)},
        lines,
        as_json,
        output,
    )
