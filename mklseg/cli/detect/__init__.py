"""`mklseg detect`."""

import click

from mklseg.cli import Commands

ACTIONS = {
    "train": "Learn a detector from boxes, or from labelled images.",
    "run": "Write each image's detections.",
    "find": "Find a patch in images, without training.",
}


@click.group("detect", cls=Commands, package=__name__, summaries=ACTIONS)
def command() -> None:
    """Find objects, with their boxes, poses and masks.

    \b
    Example:
      mklseg detect train photos/ --labels train.tsv -o cars.npz
      mklseg detect run photos/ --only test.tsv --model cars.npz | mklseg evaluate boxes - --truth test.tsv
    """
