"""Training images as views: tiles at the working resolution, with labelled points, dealt into folds."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product

import numpy as np
from PIL import Image

from mklseg.learning.selection.splits import folds
from mklseg.recognition.pixels.examples import Example
from mklseg.recognition.pixels.sampling import Points, draw_points
from mklseg.recognition.pixels.tiles import Resolution, Tiling
from mklseg.support.threads import each

_POINTS = 20_000  # that a view keeps
_FOLDS = 4
_LEAST_GROUPS = 3
_BLOCKS = 8  # a side, where a view is held out in parts


@dataclass(frozen=True)
class View:
    """An RGB tile with its labelled `points`, and the classes that it `shows`. A weak image has no points.

    `in_parts` says that other parts of the same image lie in other folds.
    """

    image: Image.Image
    points: Points
    shows: tuple[int, ...]
    group: int
    fold: int = 0
    in_parts: bool = False

    @property
    def shape(self) -> tuple[int, int]:
        """The height and the width."""
        return self.image.height, self.image.width


def _richest(tiles: Sequence[Points], most: int, rng: np.random.Generator) -> list[int]:
    """The places of the tiles to keep: each class's best, and then a random choice of the others."""
    count = max(points.labels.max() for points in tiles) + 1
    areas = np.array([points.class_areas(count) for points in tiles])
    best = areas.argmax(0)[areas.any(0)].tolist()
    order = list(dict.fromkeys(best + rng.permutation(len(tiles)).tolist()))
    return order[: max(most, len(set(best)))]


def _views_of(example: Example, resolution: Resolution, budget: float, rng: np.random.Generator) -> list[View]:
    size = resolution.working_size(example.size)
    image = example.load(min(size)).resize(size, reducing_gap=3)
    if example.mask is None:
        return [View(image, draw_points(np.full((1, 1), -1), (1, 1), 0, rng), tuple(example.classes), example.group)]
    mask = example.mask()
    tiling = Tiling(overlap=0)
    tiles = []
    for rows, columns in product(tiling.spans(image.height), tiling.spans(image.width)):
        box = (columns.start, rows.start, columns.stop, rows.stop)
        left, top, right, bottom = np.rint(box * np.tile(np.divide(example.size, size), 2)).astype(int)
        shape = (rows.stop - rows.start, columns.stop - columns.start)
        points = draw_points(mask[top:bottom, left:right], shape, _POINTS, rng)
        if len(points):
            tiles.append((box, points))
    if not tiles:
        return []
    kept = [tiles[place] for place in _richest([points for _, points in tiles], round(budget / tiling.side**2), rng)]
    return [View(image.crop(box), points, tuple(np.unique(points.labels)), example.group) for box, points in kept]


def _in_parts(view: View, first_group: int) -> list[View]:
    """A copy of the view for each fold, which holds the points of some of its blocks."""
    points = view.points
    rows = ((points.y + 0.5) * _BLOCKS / view.image.height).astype(int)
    columns = ((points.x + 0.5) * _BLOCKS / view.image.width).astype(int)
    _, blocks = np.unique(rows * _BLOCKS + columns, return_inverse=True)
    parts = folds(points.labels.astype(int), blocks, _FOLDS, np.random.default_rng(0))
    return [
        replace(view, points=points.take(parts == part), group=first_group + part, fold=part, in_parts=True)
        for part in np.unique(parts).tolist()
    ]


def _dealt(views: list[View], rng: np.random.Generator) -> list[View]:
    """Give each view a fold. One that alone shows some class goes in parts, so that the class can be held out."""
    pairs = np.array(sorted({(label, view.group) for view in views if len(view.points) for label in view.shows}))
    labels, groups = pairs.T
    distinct, places = np.unique(groups, return_inverse=True)
    lonely = groups[np.bincount(labels)[labels] == 1] if len(distinct) >= _LEAST_GROUPS else distinct
    fold_of = dict(zip(groups.tolist(), folds(labels, places, _FOLDS, rng).tolist(), strict=True))
    spare_group = max(view.group for view in views) + 1
    dealt = []
    for view in views:
        if view.group in lonely and len(view.points):
            dealt += _in_parts(view, spare_group)
            spare_group += _FOLDS
        else:
            dealt.append(replace(view, fold=fold_of.get(view.group, view.group % _FOLDS)))
    used = sorted({view.fold for view in dealt if len(view.points)})
    return [replace(view, fold=used.index(view.fold) if view.fold in used else 0) for view in dealt]


def cut_views(examples: Sequence[Example], resolution: Resolution, budget: float, seed: int) -> list[View]:
    """The views of all examples. Of large images, only enough tiles are kept for `budget` pixels in all."""

    def cut(place: int) -> list[View]:
        return _views_of(examples[place], resolution, budget / len(examples), np.random.default_rng([seed, place]))

    views = [view for own in each(cut, range(len(examples))) for view in own]
    if not any(len(view.points) for view in views):
        return []
    return _dealt(views, np.random.default_rng(seed))
