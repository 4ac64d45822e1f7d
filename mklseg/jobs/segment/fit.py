"""Fits lines or circles to images' edges, or to a table of points."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mklseg.files.images.sets import open_images
from mklseg.files.outputs import check_replaceable, write_png
from mklseg.files.sources import read_source
from mklseg.files.streams import check_output, write_text
from mklseg.files.tables.roles import Layout
from mklseg.files.text import format_table
from mklseg.grouping.fitting import FITTERS, edge_points
from mklseg.grouping.shapes import SHAPES
from mklseg.jobs.segment.batch import Selection, planned_files, side_files
from mklseg.support.errors import DataError, some
from mklseg.support.messages import progress
from mklseg.support.processes import imap_forked

Shapes = list[dict[str, float]]  # each shape's columns
_IMAGE_TOLERANCE = 0.004  # of the longer side
_TABLE_TOLERANCE = 0.02


@dataclass(frozen=True)
class Fitting:
    """`count` shapes of a kind are sought by a method. A member lies within `tolerance` of its shape."""

    method: str = "hough"
    shape: str = "line"
    count: int = 1
    tolerance: float | None = None
    seed: int = 0

    def fit(self, points: np.ndarray, usual_tolerance: float) -> tuple[Shapes, np.ndarray]:
        """The shapes that have members among the points, (n, 2), and each point's shape from 1, or 0."""
        kind = SHAPES[self.shape]
        rng = np.random.default_rng(self.seed)
        fitted = FITTERS[self.method](kind, points, self.count, self.tolerance or usual_tolerance, rng)
        shapes: Shapes = []
        labels = np.zeros(len(points), int)
        for row in np.unique(fitted.labels[fitted.labels >= 0]):
            members = fitted.labels == row
            shapes.append(kind.columns(fitted.shapes[row], points[members]) | {"points": members.sum()})
            labels[members] = len(shapes)
        return shapes, labels


def _rows(shapes_by_id: Mapping[str, Shapes]) -> Iterator[list[object]]:
    for name, shapes in shapes_by_id.items():
        if not shapes:
            yield [name]
        for number, shape in enumerate(shapes, 1):
            yield [name, number, *(f"{value:.7g}" for value in shape.values())]


def _write_shapes(output: str, fitting: Fitting, shapes_by_id: Mapping[str, Shapes]) -> None:
    header = ["id", "label", *SHAPES[fitting.shape].headings, "points"]
    write_text(output, format_table(header, _rows(shapes_by_id)))


def _read_points(name: str, layout: Layout) -> tuple[list[str], np.ndarray]:
    source = read_source(name, layout)
    table = next(iter(source.channels.values()))
    headings = [heading.casefold() for heading in table.columns]
    if {"x", "y"} <= set(headings):
        points = table.values[:, [headings.index("x"), headings.index("y")]]
    elif len(headings) == 2:
        points = table.values
    else:
        raise DataError(f"{source.name}: needs two numeric columns, or ones named x and y; it has {some(headings, 6)}")
    incomplete = np.flatnonzero(np.isnan(points).any(1))
    if len(incomplete):
        raise DataError(f"{source.name}: row {source.ids[incomplete[0]]!r} misses a coordinate; fill it in or drop it")
    return source.ids, points.astype(float)


def fit_table(source: str, fitting: Fitting, output: str, layout: Layout, members: bool = False) -> None:
    """Write a row for each shape or, with `members`, each point's shape."""
    check_output(output, [source])
    ids, points = _read_points(source, layout)
    extent = np.ptp(points, axis=0).max()
    shapes, labels = fitting.fit(points, _TABLE_TOLERANCE * extent or 1)
    if members:
        write_text(output, format_table(["id", "label"], zip(ids, labels, strict=True)))
    else:
        _write_shapes(output, fitting, {Path(source).name: shapes})


def fit_images(selection: Selection, fitting: Fitting, output: str, draw: str | None = None) -> None:
    """Write a row for each shape in each image. With `draw`, also write the images with their shapes to that folder."""
    images = open_images(selection.images, selection.only, rendering=selection.rendering)
    check_output(output, [selection.only, *images.paths.values()])
    files = planned_files(draw, images.everyone, side_files(["overlay"]), [selection.images]) if draw else {}
    check_replaceable((kinds["overlay"] for kinds in files.values()), images.paths)

    def fit(name: str) -> Shapes:
        image = images.image(name)
        shapes, _ = fitting.fit(edge_points(image), max(_IMAGE_TOLERANCE * max(image.size), 1))
        if draw:
            from mklseg.reports.pictures import with_shapes

            write_png(files[name]["overlay"], with_shapes(image, shapes))
        return shapes

    found = progress(imap_forked(fit, images.paths), len(images.paths), "image")
    _write_shapes(output, fitting, dict(zip(images.paths, found, strict=True)))
