"""Scores segmentations, hierarchies and edge maps as the Berkeley benchmark does."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mklseg.files.listings import read_listing
from mklseg.files.segmentations import RESULTS, Meaning, read_result, read_truth
from mklseg.files.streams import check_output
from mklseg.jobs.evaluate.common import Scoring, evenly_spread, groups_of, screen, with_interval
from mklseg.metrics import regions
from mklseg.metrics.regions import Counts, Result, Truth
from mklseg.reports.evaluation import Evaluation, Json, packed_map, preview
from mklseg.support.errors import DataError
from mklseg.support.messages import progress
from mklseg.support.threads import imap


@dataclass(frozen=True)
class RegionPair:
    """An image's result and its truth."""

    result: Result
    truth: Truth


def _on_the_same_levels(ids: Sequence[str], images: list[Counts]) -> list[Counts]:
    """A blank picture among edge maps was read as one region; it is blank at every threshold."""
    longest = max(images, key=lambda image: len(image.boundary))
    levels = len(longest.boundary)
    alike = []
    for name, image in zip(ids, images, strict=True):
        blank = len(image.boundary) == 1 and not image.boundary[0, 3]
        if len(image.boundary) == levels:
            alike.append(image)
        elif blank and longest.regions is None:
            alike.append(Counts(image.boundary.repeat(levels, 0), None))
        else:
            raise DataError(
                f"the result for {name!r} has {len(image.boundary)} levels, but others have {levels}; "
                "give one kind, or say which with --results-are"
            )
    return alike


def _lines(result: Result, shape: tuple[int, ...], level: int, count: int) -> np.ndarray:
    """A result's boundaries at one of its `count` levels, at the size that a report shows."""
    if not isinstance(result, np.ndarray):
        return regions.boundary_of(preview(result[min(level, len(result) - 1)]))
    threshold = regions.thresholds(count)[level]
    if result.shape == shape:
        return preview(result >= threshold)
    return regions.boundary_of(preview(regions.regions_under(result, threshold)))


def _example(pair: RegionPair, level: int, count: int) -> Json:
    """For the report: the first annotator's boundaries and the result's."""
    truth = pair.truth
    true = regions.boundary_of(preview(truth.regions[0])) if truth.regions else preview(truth.boundaries[0])
    return {"true": packed_map(true), "found": packed_map(_lines(pair.result, truth.shape, level, count))}


def score_regions(
    ids: Sequence[str], read: Callable[[int], RegionPair], thresholds: int = 99, groups: Sequence[str] | None = None
) -> Evaluation:
    """Score the results that `read` gives for each place in `ids`; it is called twice for a few of them."""

    def count(image: int) -> Counts:
        pair = read(image)
        return regions.image_counts(pair.result, pair.truth, thresholds)

    images = _on_the_same_levels(ids, list(progress(imap(count, range(len(ids))), len(ids), "image")))
    figures = regions.region_scores(images)
    recall, precision = regions.boundary_curve(images)
    best_level = int(regions.f_measure(recall, precision).argmax())
    shown = evenly_spread(np.argsort(ids))
    details = {
        "covering_threshold": figures.pop("covering_threshold"),
        "recall": recall.tolist(),
        "precision": precision.tolist(),
        "examples": [{"id": ids[image]} | _example(read(image), best_level, len(recall)) for image in shown],
    }

    def best_f_measure(kept: np.ndarray) -> float:
        return regions.best_f_measure(*regions.boundary_curve([images[image] for image in np.flatnonzero(kept)]))

    return with_interval(Evaluation("regions", figures, details), ids, groups, best_f_measure)


def evaluate_regions(
    scoring: Scoring, thresholds: int = 99, results_are: Meaning = None, truth_is: Meaning = None, output: str = "-"
) -> Evaluation:
    """Score a list or a folder of results against a folder of truth. None of the results may be the `output`."""
    only = scoring.read_only()
    listing = read_listing(scoring.predictions, RESULTS, scoring.truth, only)
    check_output(output, listing.paths)
    screening = screen(listing.rows.ids, listing.rows, only, scoring.allow_seen)
    listing = listing.take(screening.kept)
    ids = listing.rows.ids
    paths = listing.paths

    def read(image: int) -> RegionPair:
        truth = read_truth(Path(scoring.truth), ids[image], truth_is)
        meaning: Meaning = "regions" if listing.stamps[image] else results_are
        return RegionPair(read_result(paths[image], truth.shape, meaning), truth)

    return screening.recorded(score_regions(ids, read, thresholds, groups_of(ids, only)))
