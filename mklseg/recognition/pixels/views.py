"""Training images as views: tiles at the working resolution, with labelled points, dealt into folds."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product

import numpy as np
from PIL import Image

from mklseg.grouping.scene import shrunk
from mklseg.learning.selection.splits import folds
from mklseg.recognition.pixels.examples import Example
from mklseg.recognition.pixels.sampling import Points, draw_points
from mklseg.recognition.pixels.tiles import Resolution, Tiling
from mklseg.support.threads import each

_POINTS = 20_000  # that a view keeps
FOLDS = 4
_LEAST_GROUPS = 3
_SCRIBBLED = 0.2
_BLOCKS = 8  # a side, where a view is held out in parts
# Whether a turn swaps the axes, and then reverses the rows, and the columns.
TURNS = {
    Image.Transpose.FLIP_LEFT_RIGHT: (False, False, True),
    Image.Transpose.ROTATE_90: (True, True, False),
    Image.Transpose.FLIP_TOP_BOTTOM: (False, True, False),
}


@dataclass(frozen=True)
class View:
    """An RGB tile with its labelled `points`, and the classes that it `shows`. A weak image has no points.

    `coverage` is the share of its pixels that the mask labels. `in_parts` says that other parts of the same image lie
    in other folds.
    """

    image: Image.Image
    points: Points
    shows: tuple[int, ...]
    group: int
    coverage: float = 0.0
    fold: int = 0
    in_parts: bool = False

    @property
    def shape(self) -> tuple[int, int]:
        """The height and the width."""
        return self.image.height, self.image.width

    def turned(self, turn: Image.Transpose) -> "View":
        """The view after one of the `TURNS`."""
        swap, flip_y, flip_x = TURNS[turn]
        image = self.image.transpose(turn)
        y = self.points.x if swap else self.points.y
        x = self.points.y if swap else self.points.x
        if flip_y:
            y = image.height - 1 - y
        if flip_x:
            x = image.width - 1 - x
        return replace(self, image=image, points=replace(self.points, y=y, x=x))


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
        no_points = draw_points(np.full((1, 1), -1), (1, 1), 0, rng)
        return [View(shrunk(image, Tiling().side), no_points, tuple(example.classes), example.group)]
    mask = example.mask()
    tiling = Tiling(overlap=0)
    views = []
    for rows, columns in product(tiling.spans(image.height), tiling.spans(image.width)):
        box = (columns.start, rows.start, columns.stop, rows.stop)
        left, top, right, bottom = np.rint(box * np.tile(np.divide(example.size, size), 2)).astype(int)
        shape = (rows.stop - rows.start, columns.stop - columns.start)
        part = mask[top:bottom, left:right]
        points = draw_points(part, shape, _POINTS, rng)
        if len(points):
            shows = tuple(np.unique(points.labels).tolist())
            views.append(View(image.crop(box), points, shows, example.group, points.areas.sum() / part.size))
    if not views:
        return []
    return [views[place] for place in _richest([view.points for view in views], round(budget / tiling.side**2), rng)]


def _in_parts(view: View) -> list[View]:
    """A copy of the view for each fold, which holds the points of some of its blocks."""
    points = view.points
    rows = ((points.y + 0.5) * _BLOCKS / view.image.height).astype(int)
    columns = ((points.x + 0.5) * _BLOCKS / view.image.width).astype(int)
    _, blocks = np.unique(rows * _BLOCKS + columns, return_inverse=True)
    parts = folds(points.labels.astype(int), blocks, FOLDS, np.random.default_rng(0))
    return [
        replace(view, points=points.take(parts == part), fold=part, in_parts=True) for part in np.unique(parts).tolist()
    ]


def _dealt(views: list[View], rng: np.random.Generator) -> list[View]:
    """Give each view a fold, by its group; among too few groups, by itself.

    One that alone shows some class goes in parts, so that the class can be held out.
    """
    by_tiles = len({view.group for view in views if len(view.points)}) < _LEAST_GROUPS
    units = [place if by_tiles else view.group for place, view in enumerate(views)]
    labelled = [(unit, view) for unit, view in zip(units, views, strict=True) if len(view.points)]
    labels, owners = np.unique([(label, unit) for unit, view in labelled for label in view.shows], axis=0).T
    distinct, places = np.unique(owners, return_inverse=True)
    lonely = owners[np.bincount(labels)[labels] == 1] if len(distinct) >= _LEAST_GROUPS else distinct
    fold_of = dict(zip(owners.tolist(), folds(labels, places, FOLDS, rng).tolist(), strict=True))
    dealt = []
    for unit, view in zip(units, views, strict=True):
        if unit in lonely and len(view.points):
            dealt += _in_parts(view)
        else:
            dealt.append(replace(view, fold=fold_of.get(unit, unit % FOLDS), in_parts=by_tiles))
    used = sorted({view.fold for view in dealt if len(view.points)})
    return [replace(view, fold=used.index(view.fold) if view.fold in used else 0) for view in dealt]


def are_scribbles(views: Sequence[View]) -> bool:
    """Whether so little is labelled that it is no fair sample of the images."""
    return bool(np.median([view.coverage for view in views if len(view.points)]) < _SCRIBBLED)


def cut_views(examples: Sequence[Example], resolution: Resolution, budget: float, seed: int) -> list[View]:
    """The views of all examples. Of large images, only enough tiles are kept for `budget` pixels in all."""

    def cut(place: int) -> list[View]:
        return _views_of(examples[place], resolution, budget / len(examples), np.random.default_rng([seed, place]))

    views = [view for own in each(cut, range(len(examples))) for view in own]
    if not any(len(view.points) for view in views):
        return []
    return _dealt(views, np.random.default_rng(seed))
