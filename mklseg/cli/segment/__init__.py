"""`mklseg segment`."""

import click

from mklseg.cli import Commands

ACTIONS = {
    "run": "Divide images into regions, label their pixels, or cluster a table.",
    "train": "Learn to label every pixel, from masks or scribbles.",
    "cutout": "Turn boxes or clicks into masks.",
    "measure": "Count and measure the objects in masks.",
    "fit": "Fit lines or circles to edges or to points.",
}


@click.group("segment", cls=Commands, package=__name__, summaries=ACTIONS)
def command() -> None:
    """Divide images into regions, or label every pixel.

    \b
    Example:
      mklseg segment run photos/ --regions 12 --draw overlay -o out/
    """
