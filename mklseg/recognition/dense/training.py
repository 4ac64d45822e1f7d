"""Trains the cascade. Each image is read and mapped once; every choice after that is made on held-out images."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from mklseg.metrics.boxes import rows_by_number
from mklseg.recognition.dense.calibration import fit_calibrator, fit_ranker
from mklseg.recognition.dense.crowding import clumps
from mklseg.recognition.dense.design import PROPOSING, REFINING, Resolution, fit_pyramids, for_crops
from mklseg.recognition.dense.maps import Pyramid, maps_of, needed
from mklseg.recognition.dense.model import Cascade
from mklseg.recognition.dense.proposals import anchors_for, choose_symmetry, train_proposer
from mklseg.recognition.dense.refining import train_refiner
from mklseg.recognition.dense.symmetry import SYMMETRIES
from mklseg.recognition.dense.views import Course, View, objects_in
from mklseg.recognition.examples import Example
from mklseg.recognition.held_out import folds_of
from mklseg.recognition.stages import Method, Task, Trained
from mklseg.recognition.tiles import Tiling, merged
from mklseg.support.errors import DataError
from mklseg.support.messages import progress
from mklseg.support.processes import imap_forked
from mklseg.support.resources import require
from mklseg.support.threads import imap

_BYTES = 14  # that the maps and proposals of a tile's pixel take, at most
_WORKSPACE = 1e9


@dataclass(frozen=True)
class Survey:
    """The examples, and any `clumps` pasted from them, as views with their maps; and how to make such maps."""

    resolution: Resolution
    pyramids: list[Pyramid]
    views: list[View]
    clumps: list[View]


def _views(number: int, example: Example, tiling: Tiling, pyramids: Sequence[Pyramid]) -> list[View]:
    image = example.load()
    tiles = list(tiling.tiles(example.size))
    maps = imap(lambda tile: maps_of(tile.cut(image), pyramids), tiles)
    return [View(number, tile, own, 0, *objects_in(tile, example)) for tile, own in zip(tiles, maps, strict=True)]


def survey(task: Task) -> Survey:
    """Choose a resolution for the task's boxes, and map all its images."""
    resolution = Resolution.of(task.examples, task.plan.min_size, task.tools.network is not None)
    tiles = [tile for example in task.examples for tile in resolution.tiling.tiles(example.size)]
    pixels = sum(tile.size[0] * tile.size[1] for tile in tiles)
    require("training on these images", "list fewer with --only", memory=_WORKSPACE + _BYTES * pixels)
    rng = np.random.default_rng(task.plan.seed)
    pyramids = fit_pyramids(task.examples, resolution, task.tools, rng)

    def views_of(numbered: Sequence[tuple[int, Example]]) -> list[View]:
        mapped = imap_forked(lambda job: _views(*job, resolution.tiling, pyramids), numbered)
        return [view for part in progress(mapped, len(numbered), "image") for view in part]

    views = views_of(list(enumerate(task.examples)))
    pasted = [] if task.from_crops else views_of(clumps(task.examples, rng))
    return Survey(resolution, pyramids, views, pasted)


def _lesson_count(surveyed: Survey) -> int:
    """Many shifted copies of few objects, and fewer of many. Pasted objects bring only new surroundings."""
    real, pasted = (sum(len(view.objects) for view in views) for views in (surveyed.views, surveyed.clumps))
    return min(150 * real + 15 * pasted, int(np.clip(10 * real, 8000, 20_000)))


def train_on(surveyed: Survey, task: Task) -> Trained:
    """Train both stages on the views of the task's examples."""
    rng = np.random.default_rng(task.plan.seed)
    folds = folds_of(task.examples, task.class_count, rng)
    views = [replace(view, fold=int(folds[view.source])) for view in surveyed.views + surveyed.clumps]
    flips = {name: part.flips for pyramid in surveyed.pyramids for name, part in pyramid.reductions.items()}
    course = Course(views, task.class_count, int(folds.max()) + 1, flips, _lesson_count(surveyed), task.plan.seed)
    if len({view.fold for view in views if len(view.objects)}) < 2:
        raise DataError("its boxes are too thin to learn from; each side needs a few pixels")
    smallest = surveyed.resolution.smallest_anchor
    proposing = for_crops(PROPOSING) if task.from_crops else PROPOSING
    refining = for_crops(REFINING) if task.from_crops else REFINING
    symmetry = choose_symmetry(course, smallest, proposing)
    course = replace(course, turn_count=SYMMETRIES[symmetry])

    first = train_proposer(course, anchors_for(course, smallest), proposing, rng)
    second = train_refiner(course, first.proposals, refining, rng)
    ranker = fit_ranker(course, second.evidence, any_size=task.from_crops or task.plan.min_size is not None)
    ranked = [ranker(evidence, view.tile.scale) for view, evidence in zip(views, second.evidence, strict=True)]
    calibrator = fit_calibrator(course, ranked)

    tiling = surveyed.resolution.tiling
    pyramids = needed(surveyed.pyramids, first.proposer.describer.maps | second.mover.describer.maps)
    choices = {
        "symmetry": symmetry,
        "scale": round(tiling.scale, 3),
        "weights": second.scoring.shares(),
        "weights_for_moving": second.moving.shares(),
        "weights_for_proposing": first.weighting.shares(),
    }
    cascade = Cascade(tiling, pyramids, first.proposer, second.mover, second.scorer, ranker, calibrator, choices)
    held_out = []
    for numbers in rows_by_number(np.array([view.source for view in surveyed.views]), len(task.examples)):
        found = [calibrator(ranked[number]) for number in numbers]
        held_out.append(merged([views[number].tile for number in numbers], found, ranker.overlap))
    return Trained(cascade, held_out=held_out)


def _train(task: Task) -> Trained:
    return train_on(survey(task), task)


DENSE = Method(_train, ("min_size",), holds_out=True)
