"""What the sections share: the method in focus, the images, and the tables by class."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from PIL import Image

from mklseg.reports import figures, tables
from mklseg.reports.evaluation import Evaluation, Json
from mklseg.reports.parts import Chart, Gallery, Part, Picture, Table
from mklseg.reports.pooling import pooled
from mklseg.reports.summary import Summary
from mklseg.rows.ids import without_extension
from mklseg.support.lazy import cached_property

# For each id, what loads the image: at full size, or shrunk to no less than the side that it is given.
Images = Mapping[str, Callable[[int | None], Image.Image]]
_THUMBNAIL_SIDE = 200


def thumbnail(image: Image.Image, side: int) -> Image.Image:
    """The image with its longer side at this length."""
    scale = side / max(image.size)
    size = (max(round(scale * image.width), 1), max(round(scale * image.height), 1))
    return image.resize(size, reducing_gap=3)


def with_images(entries: Sequence[Json], images: Images) -> list[Json]:
    """The entries whose images are there, under those images' ids. A mask's name does not tell the extension."""
    by_stem = {without_extension(name): name for name in images}
    found = []
    for entry in entries:
        name = entry["id"]
        name = name if name in images else by_stem.get(name) or by_stem.get(without_extension(name))
        if name:
            found.append(entry | {"id": name})
    return found


def captioned_rows(
    title: str, note: str, header: Sequence[str], rows: Sequence[Sequence[str]], caption: str, images: Images
) -> Part:
    """Rows that start with an id: as thumbnails, each with its other cells in the `caption`, or else as a table."""
    shown = with_images([{"id": name, "cells": cells} for name, *cells in rows], images)
    if not shown:
        return Table(title, [header, *rows], note, text_columns=3)

    def picture(entry: Json) -> Picture:
        image = thumbnail(images[entry["id"]](_THUMBNAIL_SIDE), _THUMBNAIL_SIDE)
        return Picture([image], caption.format(*entry["cells"]), entry["id"])

    return Gallery(title, lambda: [picture(entry) for entry in shown], note)


@dataclass(frozen=True)
class Focus:
    """The method that a report shows in detail, among the others of its summary."""

    summary: Summary
    images: Images

    @cached_property
    def evaluation(self) -> Evaluation:
        """Its splits as one."""
        return pooled([run.evaluation for run in self.summary.main.runs])

    @property
    def first(self) -> Evaluation:
        """Its first split, from which the examples come."""
        return self.summary.main.runs[0].evaluation

    @property
    def name(self) -> str:
        """The method's name, with its size if there are several."""
        return self.summary.name(self.summary.main)

    @property
    def first_name(self) -> str:
        """The method's name and, if it has several, its first split's."""
        runs = self.summary.main.runs
        return f"{self.name}, split {runs[0].split}" if len(runs) > 1 else self.name

    def over_splits(self, sentence: str) -> str:
        """The sentence, with the number of splits in its braces; empty for one split."""
        count = len(self.summary.main.runs)
        return sentence.format(count) if count > 1 else ""


def _class_by_method(focus: Focus, key: str) -> Table:
    metric = tables.class_figures(focus.evaluation)[key]
    estimates = [estimate for estimate in focus.summary.largest if "@" not in estimate.method]
    columns = [pooled([run.evaluation for run in estimate.runs]).by_class for estimate in estimates]
    names = list(focus.evaluation.by_class)
    values = [[column.get(name, {}).get(key, math.nan) for column in columns] for name in names]
    rows = [[name, *map(metric.number, own)] for name, own in zip(names, values, strict=True)]
    header = ["", *(estimate.method for estimate in estimates)]
    best = [[float(value == max(own)) for value in own] for own in values]
    title = f"{metric.heading} by class and method{focus.summary.at_largest}"
    return Table(title, [header, *rows], focus.over_splits("Over {} splits."), best)


def by_class(focus: Focus, key: str, note: str) -> Iterator[Part]:
    """The method's figures for each class; and, if there are other methods, everyone's figure `key`."""
    evaluation = focus.evaluation
    if not evaluation.by_class:
        return
    yield Table(f"By class: {focus.name}", tables.class_table(evaluation, list(evaluation.by_class)), note.strip())
    if sum("@" not in estimate.method for estimate in focus.summary.largest) > 1:
        yield _class_by_method(focus, key)


def precision_recall(title: str, curves: Mapping[str, Json], note: str) -> Chart:
    """A chart of the `recall` and `precision` lists in each of the named entries."""
    lines = {name: (own["recall"], own["precision"]) for name, own in curves.items()}
    settings = {"xlabel": "recall", "ylabel": "precision", "xlim": (0, 1.01), "ylim": (0, 1.02)}
    return Chart(title, lambda: figures.curves(lines, **settings), note.strip())
