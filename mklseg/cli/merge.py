"""`mklseg merge`."""

import click

from mklseg.cli import options
from mklseg.files.archive import Archive, archive_from, is_archive
from mklseg.files.merging import merge
from mklseg.files.streams import check_output, reading
from mklseg.files.tables.labels import Labels, labels_from


def _read(name: str) -> Archive | Labels:
    with reading(name) as file:
        return archive_from(file, name) if is_archive(file) else labels_from(file, name)


@click.command()
@click.argument("shards", nargs=-1, required=True)
@options.output
def command(shards: tuple[str, ...], output: str) -> None:
    """Join features, kernels, models, detections or lists of segmentations that were made with --shard, in any order.

    \b
    Example:
      mklseg merge features-*.npz -o features.npz
    """
    parts = [_read(name) for name in shards]
    check_output(output, shards, binary=isinstance(parts[0], Archive))
    merge(parts, output)
