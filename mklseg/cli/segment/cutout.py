"""`mklseg segment cutout`."""

from typing import Any

import click

from mklseg.cli import image_options, options
from mklseg.files.streams import write_text
from mklseg.grouping.cutouts import METHODS
from mklseg.jobs.segment.batch import Selection
from mklseg.jobs.segment.cutout import cut_out
from mklseg.jobs.segment.masks import Extras


@click.command()
@click.argument("images")
@click.option(
    "--boxes", "--clicks", "prompts", required=True, metavar="FILE", help="`id label x0 y0 x1 y1`, or `id label x y`."
)
@click.option("--method", default="graph-cut", type=click.Choice(list(METHODS)), help="What parts object from ground.")
@click.option("--objects", metavar="FILE", help="Also write this table of each object's measures.")
@click.option("--draw", metavar="overlay", multiple=True, help="Also write each image with its objects tinted.")
@options.only
@image_options.rendering
@options.shard
@options.skip_bad
@options.threads
@click.option("-o", "--output", required=True, metavar="DIR", help="The folder for the masks.")
def command(
    prompts: str, method: str, objects: str | None, draw: tuple[str, ...], output: str, **selection: Any
) -> None:
    """Turn boxes or clicks into class masks and instance masks, with no training, and list the files.

    Each click is an object, unless a column `object` joins several. A click labelled `background` lies outside them.

    \b
    Examples:
      mklseg segment cutout photos/ --boxes boxes.tsv --draw overlay -o masks/
      mklseg detect run photos/ --model detector.npz | mklseg segment cutout photos/ --boxes - -o masks/
    """
    write_text("-", cut_out(Selection(**selection), prompts, output, method, Extras(options.listed(draw), objects)))
