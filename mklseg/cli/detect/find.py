"""`mklseg detect find`."""

import click

from mklseg.cli import image_options, options
from mklseg.cli.detect import run
from mklseg.files.images.rendering import Rendering
from mklseg.jobs.detect.find import find
from mklseg.jobs.detect.run import Outputs, Selection


@click.command()
@click.argument("images")
@click.option("--query", required=True, metavar="IMAGE", help="The patch to find.")
@click.option("--most", default=1, type=click.IntRange(1, 5), help="Boxes in an image.")
@click.option(
    "--min-size", type=click.FloatRange(8), help="The root of the least area to seek.  [default: half the patch]"
)
@run.draw
@image_options.rendering
@options.only
@options.skip_bad
@options.threads
@options.output
def command(
    images: str,
    query: str,
    most: int,
    min_size: float | None,
    draw: str | None,
    rendering: Rendering,
    only: str | None,
    skip_bad: bool,
    output: str,
) -> None:
    """Find the boxes whose visual words are nearest to a patch's. The score is minus the χ² distance, at best 0.

    \b
    Example:
      mklseg detect find photos/ --query logo.png --draw out/
    """
    selection = Selection(images, only, skip_bad=skip_bad)
    find(query, selection, Outputs(output, draw=draw), most, min_size, rendering)
