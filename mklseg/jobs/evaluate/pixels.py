"""Scores class masks."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mklseg.files.edge_maps import read_numbers
from mklseg.files.listings import Listing, read_listing
from mklseg.files.masks.classes import Classes
from mklseg.files.masks.finding import MASK_SUFFIXES
from mklseg.files.masks.sets import MaskSet, open_masks
from mklseg.files.streams import check_output
from mklseg.jobs.evaluate.common import Scoring, evenly_spread, groups_of, screen, with_interval
from mklseg.metrics.pixels import (
    LEVELS,
    area_scores,
    class_areas,
    confidence_counts,
    confusion,
    pixel_precisions,
)
from mklseg.reports.evaluation import Evaluation, Json, packed_map, preview
from mklseg.support.errors import DataError
from mklseg.support.messages import progress
from mklseg.support.threads import imap


@dataclass(frozen=True)
class MaskPair:
    """An image's true and predicted class numbers, with −1 for none, and any 8-bit confidence: (height, width) each."""

    truth: np.ndarray
    predicted: np.ndarray
    confidence: np.ndarray | None = None


def _mean_iou(areas: np.ndarray) -> float:
    return area_scores(areas).mean_iou if areas[1].any() else np.nan


def _examples(ids: Sequence[str], areas: np.ndarray, read: Callable[[int], MaskPair]) -> list[Json]:
    """For the report: images from the best to the worst. In their maps, 0 is no class."""
    overlaps = np.array([_mean_iou(own) for own in areas])
    order = np.lexsort((np.array(ids), -overlaps))[: np.isfinite(overlaps).sum()]
    examples = []
    for image in evenly_spread(order):
        pair = read(image)
        maps = {"true": pair.truth, "found": pair.predicted}
        packed = {key: packed_map(preview(numbers).astype(int) + 1) for key, numbers in maps.items()}
        examples.append({"id": ids[image], "mean_iou": float(overlaps[image])} | packed)
    return examples


def score_masks(
    ids: Sequence[str],
    classes: Classes,
    read: Callable[[int], MaskPair],
    groups: Sequence[str] | None = None,
) -> Evaluation:
    """Score the masks that `read` gives for each place in `ids`; it is called twice for a few of them."""
    names = classes.names
    count = len(names)

    def tally(image: int) -> tuple[np.ndarray, np.ndarray]:
        pair = read(image)
        own = class_areas(confusion(pair.truth, pair.predicted, count))
        if pair.confidence is not None:
            return own, confidence_counts(pair.truth, pair.predicted, pair.confidence, count)
        right, _, claimed = own
        tied = np.zeros((count, LEVELS, 2), int)
        tied[:, 0] = np.column_stack([claimed - right, right])
        return own, tied

    areas = np.zeros((len(ids), 3, count), int)
    ranked = np.zeros((count, LEVELS, 2), int)
    for image, (own, ranks) in enumerate(progress(imap(tally, range(len(ids))), len(ids), "image")):
        areas[image] = own
        ranked += ranks
    sizes = areas[:, 1].sum(0)
    if not sizes.any():
        raise DataError("every pixel of the truth is of an ignored class")

    scores = area_scores(areas.sum(0))
    columns = {"iou": scores.iou, "dice": scores.dice, "accuracy": scores.recall, "ap": pixel_precisions(ranked, sizes)}
    figures = {
        "mean_iou": scores.mean_iou,
        "mean_dice": float(np.nanmean(scores.dice)),
        "accuracy": scores.accuracy,
        "mean_class_accuracy": float(np.nanmean(scores.recall)),
        "pixel_ap": float(np.nanmean(columns["ap"])),
    }
    details: Json = {}
    if count == 2:
        thing = 0 if classes.background == 1 else 1
        figures |= {"object_iou": float(scores.iou[thing]), "object_dice": float(scores.dice[thing])}
        details["object"] = names[thing]
    details["per_class"] = {
        names[number]: {key: float(column[number]) for key, column in columns.items()} | {"pixels": int(sizes[number])}
        for number in np.flatnonzero(sizes).tolist()
    }
    details["colours"] = dict(zip(names, classes.palette.tolist(), strict=True))
    details["examples"] = _examples(ids, areas, read)
    evaluation = Evaluation("pixels", figures, details)
    return with_interval(evaluation, ids, groups, lambda kept: _mean_iou(areas[kept].sum(0)))


def _model_classes(listing: Listing) -> Classes | None:
    """The classes of the model that made the results, with those that its training ignored."""
    return next((stamp.classes for stamp in listing.stamps if stamp and stamp.classes), None)


def evaluate_pixels(scoring: Scoring, class_file: str | None = None, output: str = "-") -> Evaluation:
    """Score a list or a folder of class masks against a folder of true ones. None of them may be the `output`.

    The classes come from `class_file`, or else from the results' model, or else from the truth's colours.
    """
    only = scoring.read_only()
    listing = read_listing(scoring.predictions, MASK_SUFFIXES, scoring.truth, only)
    screening = screen(listing.rows.ids, listing.rows, only, scoring.allow_seen)
    masks = open_masks(scoring.truth, listing.rows.ids)
    check_output(output, [class_file, *masks.paths, *listing.paths])
    listing = listing.take(screening.kept)
    ids = listing.rows.ids
    stated = masks.classes(class_file) if class_file else _model_classes(listing)
    classes = stated or masks.classes()
    read_truth = masks.reader(classes)
    results = MaskSet.of_files(scoring.predictions, dict(zip(ids, listing.paths, strict=True)))
    read_result = results.reader(classes, predicted=True, strict=stated is not None)

    def read(image: int) -> MaskPair:
        predicted = read_result(ids[image], masks.size(ids[image]))
        height, width = predicted.shape
        truth = read_truth(ids[image], (width, height))
        return MaskPair(truth, predicted, _confidence(listing.confidence(image), truth.shape))

    return screening.recorded(score_masks(ids, classes, read, groups_of(ids, only)))


def _confidence(path: Path | None, shape: tuple[int, ...]) -> np.ndarray | None:
    if path is None:
        return None
    levels = read_numbers(path)
    if levels.shape != shape or levels.max() >= LEVELS:
        raise DataError(f"{path}: a confidence map must be 8-bit grey, and as large as its mask")
    return levels
