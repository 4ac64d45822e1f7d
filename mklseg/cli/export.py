"""`mklseg export`."""

from typing import Any

import click

from mklseg.cli import options
from mklseg.files.annotations.formats import writable_formats
from mklseg.jobs.export import Sources, export


@click.command()
@click.argument("images")
@click.option("--boxes", metavar="PATH", help="Detections, a label file, or any tool's annotations.")
@click.option("--masks", metavar="PATH", help="A folder of class or instance masks, or annotations with polygons.")
@click.option(
    "--format", "format_name", default="coco", type=click.Choice(list(writable_formats())), help="The tool's format."
)
@click.option("--threshold", type=float, help="The least score of a detection.  [default: those that are `accepted`]")
@click.option("--classes", metavar="FILE", help="The masks' classes.  [default: their model's, or their values]")
@click.option("--instances", is_flag=True, help="Each value in a mask is one object.  [default: told from the masks]")
@click.option(
    "--simplify", default=0.0, type=click.FloatRange(0), help="Pixels that an outline may stray, for fewer points."
)
@options.only
@options.threads
@click.option("-o", "--output", required=True, metavar="DIR", help="A new folder for the data set.")
def command(format_name: str, output: str, **sources: Any) -> None:
    """Write images with their boxes or masks as a data set, to correct them in an annotation tool and train again.

    \b
    Examples:
      mklseg detect run new/ --model cars.npz | mklseg export new/ --boxes - --format yolo -o review/
      mklseg export new/ --masks labelled/ --format labelme --simplify 1 -o review/
    """
    export(Sources(**sources), format_name, output)
