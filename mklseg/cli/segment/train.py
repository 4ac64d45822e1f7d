"""`mklseg segment train`."""

from typing import Any

import click

from mklseg.cli import image_options, options
from mklseg.jobs.segment.train import Sources, train


@click.command()
@click.argument("images")
@click.option("--masks", required=True, metavar="DIR", help="A PNG or BMP for each image, named by its id.")
@click.option("--classes", metavar="FILE", help="`label r g b ignore`.  [default: the masks' colours]")
@options.only
@click.option("--labels", metavar="FILE", help="Images without masks: `id label`, a row for each class shown.")
@click.option("-c", "--config", default="parse", metavar="NAME|FILE", help="The channels; `pretrained` uses a network.")
@image_options.rendering
@options.seed
@options.threads
@options.output
def command(config: str, seed: int, output: str, **sources: Any) -> None:
    """Learn to label every pixel, from the regions of many segmentations.

    \b
    Example:
      mklseg segment train photos/ --only train.tsv --masks masks/ --classes classes.tsv -o parser.npz
    """
    train(Sources(**sources), output, config, seed)
