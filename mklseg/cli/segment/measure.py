"""`mklseg segment measure`."""

import click

from mklseg.cli import options
from mklseg.jobs.segment.measure import measure_masks


@click.command()
@click.argument("masks")
@click.option("--classes", metavar="FILE", help="The classes' names, and which to ignore.  [default: the masks' own]")
@click.option("--split/--no-split", default=True, help="Whether touching objects are split where they narrow.")
@click.option("--counts", is_flag=True, help="Write a row of counts for each mask instead.")
@click.option("--instances", metavar="DIR", help="Also write masks here that number each object.")
@options.threads
@options.output
def command(masks: str, classes: str | None, split: bool, counts: bool, instances: str | None, output: str) -> None:
    """Write a row for each object in a mask or a folder of masks: its class, area, centroid, box and shape.

    Every class has objects but the background: the class that is named `background`, is black or is numbered 0.

    \b
    Example:
      mklseg segment measure masks/ --classes classes.tsv -o objects.tsv
    """
    measure_masks(masks, output, classes, split, counts, instances)
