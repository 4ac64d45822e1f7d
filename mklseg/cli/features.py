"""`mklseg features`."""

import click
import numpy as np

from mklseg.cli import image_options, options
from mklseg.files.archive import write_archive
from mklseg.files.config import config_path, read_config
from mklseg.files.images.finding import is_images
from mklseg.files.images.rendering import AUTOMATIC, Rendering
from mklseg.files.shards import Shard
from mklseg.files.sources import channel_meta, configured, joined, read_source, write_channel
from mklseg.files.streams import check_output
from mklseg.files.tables.features import Layout
from mklseg.files.tables.labels import read_list
from mklseg.support.errors import DataError, OptionError
from mklseg.support.messages import note


def _from_tables(
    inputs: tuple[str, ...], layout: Layout, config: str | None, only: str | None, shard: Shard, output: str
) -> None:
    source = joined(configured([read_source(name, layout) for name in inputs], read_config(config), {}))
    if any(channel.paired for channel in source.channels.values()):
        raise DataError(f"{source.name}: is a kernels archive, but images or tables are needed here")
    rows = source.rows(read_list(only)) if only else np.arange(len(source.ids))
    meta = {"channels": {name: channel_meta(c) for name, c in source.channels.items()}, "numbered": source.numbered}
    marks, rows = shard.meta("features", meta, source.hashes, rows.tolist()), np.array(shard.of(rows.tolist()))
    with write_archive(output, "features", meta | marks) as writer:
        writer.update({"ids": np.array(source.ids)[rows], "hashes": np.array(source.hashes)[rows]})
        writer.add_mapping("fitted", source.fitted)
        for name, channel in source.channels.items():
            write_channel(writer, name, channel.take(rows))
    widths = ", ".join(f"{name} ({channel.values.shape[1]})" for name, channel in source.channels.items())
    note(f"{len(rows)} rows; columns: {widths}")


@click.command()
@click.argument("inputs", metavar="IMAGES...|TABLE...", nargs=-1, required=True)
@click.option(
    "-c", "--config", metavar="NAME|FILE", help="default, phow, fast, pretrained, a TOML file, or earlier features."
)
@options.only
@click.option("--fit-on", metavar="LIST", help="Learn vocabularies from these images.  [default: generic vocabularies]")
@options.crop
@click.option(
    "--reuse", metavar="OLD.npz", help="Keep rows whose content and settings are unchanged; may be the output."
)
@image_options.rendering
@options.table_layout
@options.shard
@options.skip_bad
@options.seed
@options.threads
@options.output
def command(
    inputs: tuple[str, ...],
    config: str | None,
    only: str | None,
    fit_on: str | None,
    crop: str | None,
    reuse: str | None,
    rendering: Rendering,
    layout: Layout,
    shard: Shard,
    skip_bad: bool,
    seed: int,
    output: str,
) -> None:
    """Describe a folder of images, or import tables and .npy files as one channel each.

    \b
    Examples:
      mklseg features photos/ -o features.npz
      mklseg features photos/ -c phow --fit-on train.tsv -o features.npz
      mklseg features tiles/ --bands 4,3,2 -o features.npz
      mklseg features sonar.csv --label-column -1 -o features.npz
    """
    if not any(map(is_images, inputs)):
        if fit_on or crop or reuse or rendering != AUTOMATIC:
            raise OptionError(
                "--fit-on, --crop, --reuse, --bands, --page and --range are for images; `train-mkl` scales a table"
            )
        check_output(output, [*inputs, config and config_path(config), only], binary=True)
        _from_tables(inputs, layout, config, only, shard, output)
        return
    from mklseg.jobs.describe import DescribeOptions, describe_images

    chosen = DescribeOptions(config or "default", only, fit_on, crop, reuse, rendering, shard, skip_bad, seed)
    describe_images(inputs, output, chosen)
