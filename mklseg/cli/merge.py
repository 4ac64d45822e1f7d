"""`mklseg merge`."""

import click

from mklseg.cli import options
from mklseg.jobs.merge import merge


@click.command()
@click.argument("shards", nargs=-1, required=True)
@options.output
def command(shards: tuple[str, ...], output: str) -> None:
    """Join features, kernels, models, detections or lists of segmentations that were made with --shard, in any order.

    \b
    Example:
      mklseg merge features-*.npz -o features.npz
    """
    merge(shards, output)
