"""`mklseg segment fit`."""

from typing import Any

import click

from mklseg.cli import image_options, options
from mklseg.files.images.finding import is_images
from mklseg.files.images.rendering import Rendering
from mklseg.files.tables.roles import Layout
from mklseg.grouping.fitting import FITTERS
from mklseg.grouping.shapes import SHAPES
from mklseg.jobs.segment.batch import Selection
from mklseg.jobs.segment.fit import Fitting, fit_images, fit_table
from mklseg.support.errors import OptionError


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
@image_options.rendering
@options.seed
@options.threads
@options.output
def command(
    source: str,
    members: bool,
    draw: str | None,
    only: str | None,
    layout: Layout,
    rendering: Rendering,
    output: str,
    **flags: Any,
) -> None:
    """Fit shapes to each image's Canny edges, or to a table of points, and write a row for each shape.

    A line is x·cos(theta) + y·sin(theta) = rho, with theta in degrees; its members reach from x0, y0 to x1, y1.

    \b
    Examples:
      mklseg segment fit coins.png --shape circle --count 24 --draw out/
      mklseg segment fit points.csv --method em --count 3
    """
    if is_images(source):
        if members:
            raise OptionError("--members is for a table of points")
        fit_images(Selection(source, only, rendering=rendering), Fitting(**flags), output, draw)
    else:
        if draw or only:
            raise OptionError("--draw and --only are for images")
        fit_table(source, Fitting(**flags), output, layout, members)
