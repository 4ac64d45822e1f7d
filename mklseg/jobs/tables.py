"""`features` on tables: imports tables and arrays as an archive of features."""

from collections.abc import Sequence

import numpy as np

from mklseg.files.archive import write_archive
from mklseg.files.config import config_path, read_config
from mklseg.files.shards import WHOLE, Shard
from mklseg.files.sources import channel_meta, read_sources, write_channel, write_rows
from mklseg.files.streams import check_output
from mklseg.files.tables.labels import read_list
from mklseg.files.tables.roles import DETECT, Layout
from mklseg.jobs.combining import configured, joined
from mklseg.support.errors import DataError
from mklseg.support.messages import note


def import_tables(
    inputs: Sequence[str],
    output: str,
    layout: Layout = DETECT,
    config: str | None = None,
    only: str | None = None,
    shard: Shard = WHOLE,
) -> None:
    """Write each table or array as a channel. Archives of features may be among the inputs; all join by id."""
    check_output(output, [*inputs, config and config_path(config), only, layout.ids], binary=True)
    sources = read_sources(inputs, layout)
    for source in sources:
        if source.columns is not None:
            raise DataError(f"{source.name}: is a kernels archive, but images or tables are needed here")
    source = joined(configured(sources, read_config(config), {}))
    rows = source.rows(read_list(only)).tolist() if only else list(range(len(source.ids)))
    channels = {name: channel_meta(channel) for name, channel in source.channels.items()}
    meta = {"channels": channels, "numbered": source.numbered}
    marks = shard.meta("features", meta, source.hashes, rows)
    source = source.take(np.array(shard.of(rows)))
    with write_archive(output, "features", meta | marks) as writer:
        write_rows(writer, source)
        for name, channel in source.channels.items():
            write_channel(writer, name, channel)
    widths = ", ".join(f"{name} ({channel.values.shape[1]})" for name, channel in source.channels.items())
    note(f"{len(source.ids)} rows; columns: {widths}")
