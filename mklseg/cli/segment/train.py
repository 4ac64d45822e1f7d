"""`mklseg segment train`."""

from typing import Any

import click

from mklseg.cli import image_options, options
from mklseg.jobs.segment.train import USUAL_CONFIG, Sources, train
from mklseg.recognition.pixels.methods import METHODS
from mklseg.support.errors import OptionError


@click.command()
@click.argument("images")
@click.option("--masks", metavar="PATH", help="A folder with a mask for each image, or annotations with polygons.")
@click.option("--scribbles", metavar="PATH", help="Instead: strokes for some of the images, where 0 is unlabelled.")
@click.option(
    "--classes", metavar="FILE", help="The classes' names, and which to ignore.  [default: the masks' values]"
)
@click.option("--instances", metavar="PATH", help="Masks that number each object, to learn where touching ones part.")
@options.only
@click.option("--labels", metavar="FILE", help="Images without masks: `id label`, a row for each class shown.")
@click.option("--method", default="pixels", type=click.Choice(list(METHODS)), help="`regions` classifies regions only.")
@click.option(
    "-c",
    "--config",
    default=USUAL_CONFIG,
    metavar="NAME|FILE",
    show_default=False,
    help="`pretrained` adds a network's maps to the usual channels.",
)
@options.grouping
@image_options.rendering
@options.seed
@options.threads
@options.output
def command(
    masks: str | None, scribbles: str | None, method: str, config: str, seed: int, output: str, **sources: Any
) -> None:
    """Learn to label every pixel, and print each class's IoU on held-out images.

    \b
    Examples:
      mklseg segment train photos/ --only train.tsv --masks masks/ --classes classes.tsv -o labeller.npz
      mklseg segment train slides/ --scribbles strokes/ -c pretrained -o labeller.npz
    """
    given = masks or scribbles
    if not given or (masks and scribbles):
        raise OptionError("give either --masks or --scribbles")
    train(Sources(masks=given, scribbles=bool(scribbles), **sources), output, config, seed, method)
