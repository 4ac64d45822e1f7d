"""`mklseg segment fit`."""

from pathlib import Path

import click
import numpy as np

from mklseg.cli import options
from mklseg.files.images.loading import is_images, load_image
from mklseg.files.images.sets import open_images
from mklseg.files.outputs import check_replaceable, output_stems, write_png
from mklseg.files.sources import read_source
from mklseg.files.streams import check_output, write_text
from mklseg.files.tables.features import Layout
from mklseg.files.text import format_table
from mklseg.grouping.fitting import FITTERS, SHAPES, edge_points
from mklseg.support.errors import DataError, OptionError, some
from mklseg.support.messages import progress
from mklseg.support.threads import imap


def _table_points(name: str, layout: Layout) -> tuple[list[str], np.ndarray]:
    source = read_source(name, layout)
    table = next(iter(source.channels.values()))
    headings = [heading.casefold() for heading in table.columns]
    if not {"x", "y"} <= set(headings) and len(headings) != 2:
        raise DataError(f"{source.name}: needs two numeric columns, or ones named x and y; it has {some(headings, 6)}")
    points = table.values[:, [headings.index("x"), headings.index("y")] if {"x", "y"} <= set(headings) else [0, 1]]
    for row in np.flatnonzero(np.isnan(points).any(1)):
        raise DataError(f"{source.name}: row {source.ids[row]!r} misses a coordinate; fill it in or drop the row")
    return source.ids, points.astype(float)


@click.command()
@click.argument("source", metavar="IMAGES|TABLE")
@click.option("--method", default="hough", type=click.Choice(list(FITTERS)), help="k-lines and em start from ransac.")
@click.option("--shape", default="line", type=click.Choice(list(SHAPES)), help="What to fit.")
@click.option("--count", default=1, type=click.IntRange(1, 200), help="How many shapes.")
@click.option(
    "--tolerance", type=options.positive, help="A member's distance.  [default: 0.4% of an image, 2% of a table]"
)
@click.option("--members", is_flag=True, help="For a table: write each point's shape instead, 0 for none.")
@click.option("--draw", metavar="DIR", help="Write each image with its shapes here.")
@options.only
@options.table_layout
@options.seed
@options.threads
@options.output
def command(
    source: str,
    method: str,
    shape: str,
    count: int,
    tolerance: float | None,
    members: bool,
    draw: str | None,
    only: str | None,
    layout: Layout,
    seed: int,
    output: str,
) -> None:
    """Fit shapes to each image's Canny edges, or to a table of points, and write a row for each shape.

    A line is x·cos(theta) + y·sin(theta) = rho, with theta in degrees; its members reach from x0, y0 to x1, y1.

    \b
    Examples:
      mklseg segment fit coins.png --shape circle --count 24 --draw out/
      mklseg segment fit points.csv --method em --count 3
    """
    check_output(output, [source, only])
    kind = SHAPES[shape]

    def fit(points: np.ndarray, usual: float) -> tuple[list[dict[str, float]], np.ndarray]:
        found = FITTERS[method](kind, points, count, tolerance or usual, np.random.default_rng(seed))
        used, labels = np.unique(np.append(-1, found.labels), return_inverse=True)
        parts = [(found.shapes[k], points[found.labels == k]) for k in used[1:]]
        return [kind.columns(*part) | {"points": len(part[1])} for part in parts], labels[1:]

    if not is_images(source):
        if draw or only:
            raise OptionError("--draw and --only are for images")
        ids, points = _table_points(source, layout)
        shapes, labels = fit(points, 0.02 * np.ptp(points, axis=0).max() or 1)
        if members:
            return write_text(output, format_table(["id", "label"], zip(ids, labels, strict=True)))
        results = {Path(source).name: shapes}
    elif members:
        raise OptionError("--members is for a table of points")
    else:
        image_set = open_images(source, only)
        check_output(output, image_set.paths.values())
        drawn = (
            {n: Path(f"{s}.overlay.png") for n, s in output_stems(draw, image_set.paths, [source]).items()}
            if draw
            else {}
        )
        check_replaceable(drawn.values(), image_set.paths)

        def one(name: str) -> list[dict[str, float]]:
            image = load_image(image_set.paths[name])
            shapes, _ = fit(edge_points(image), max(0.004 * max(image.size), 1))
            if draw:
                from mklseg.reports.pictures import with_shapes

                write_png(drawn[name], with_shapes(image, shapes))
            return shapes

        results = dict(
            zip(
                image_set.paths,
                progress(imap(one, image_set.paths), len(image_set.paths), "image"),
                strict=True,
            )
        )
    header = ["id", "label", *kind.headings, "points"]
    rows = [
        [[name, k, *(f"{value:.7g}" for value in row.values())] for k, row in enumerate(shapes, 1)] or [[name]]
        for name, shapes in results.items()
    ]
    write_text(output, format_table(header, (row for part in rows for row in part)))
