"""`kernels`: compares rows with each other, or with other rows, channel by channel."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from mklseg.files.archive import Writer, write_archive
from mklseg.files.config import config_path, plain, read_config
from mklseg.files.shards import WHOLE, Shard
from mklseg.files.sources import Source, channel_meta, read_sources, write_channel, write_rows
from mklseg.files.streams import check_output, is_stream
from mklseg.files.tables.labels import read_list
from mklseg.files.tables.roles import DETECT, Layout
from mklseg.jobs.combining import configured, joined
from mklseg.jobs.matching import Earlier, matched
from mklseg.jobs.new_rows import FINISHED
from mklseg.kernels.channels import Channel, Features, features_among, measured
from mklseg.kernels.fitted import finished_grams
from mklseg.support.errors import DataError, OptionError, about, some
from mklseg.support.hashes import digest
from mklseg.support.messages import progress
from mklseg.support.resources import require, spills
from mklseg.support.threads import thread_count


@dataclass(frozen=True)
class Comparison:
    """How to compare.

    `config` and `form` choose the kernels; `form` holds fields of a `Form` for every channel. With `fit_on`, a list of
    training rows, finished Gram matrices are written. Otherwise `mirror` adds the measures against mirror images.
    """

    config: str | None = None
    form: Mapping[str, Any] = field(default_factory=dict)
    fit_on: str | None = None
    mirror: bool = True


def _read_features(names: Sequence[str], layout: Layout, comparison: Comparison) -> Source:
    sources = read_sources(names, layout)
    for source in sources:
        if source.columns is not None:
            raise DataError(f"{source.name}: is a kernels archive, but features are needed here; see `mklseg features`")
    return joined(configured(sources, read_config(comparison.config), comparison.form))


def _read_new_rows(names: Sequence[str], layout: Layout, others: Source) -> Source:
    """The new rows with the channel names and kernels of `others`, once it is sure that both were made alike."""
    source = _read_features(names, layout, Comparison())
    earlier = {name: Earlier(channel.signature, channel.columns) for name, channel in others.channels.items()}
    with about(source.name):
        (source,) = matched([source], earlier)
    if odd := source.channels.keys() ^ others.channels.keys():
        raise DataError(f"only one of {source.name} and {others.name} has the channel {some(sorted(odd))}")
    channels = {}
    for name, channel in others.channels.items():
        if source.channels[name].signature != channel.signature:
            raise DataError(
                f"{source.name}: channel {name!r} was not made as in {others.name}; "
                f"use the same columns, or `mklseg features -c {others.name}`"
            )
        channels[name] = replace(channel, values=source.channels[name].values)
    return replace(source, channels=channels)


def _measures(source: Source, others: Source, mirror: bool) -> Iterator[tuple[str, Channel]]:
    """Each channel's measures, or its features if those depend on the training rows."""
    earlier = features_among(others.channels)
    for name, channel in features_among(source.channels).items():
        if channel.needs_fitting or earlier[name].needs_fitting:
            yield name, channel
            continue
        with about(f"{source.name}: channel {name!r}"):
            yield name, measured(channel, None if others is source else earlier[name].values, mirror)


def _grams(source: Source, others: Source, rows: np.ndarray) -> Iterator[tuple[str, Channel]]:
    """Finished Gram matrices, with all their settings fitted on the `rows` of `others`."""
    new = {} if others is source else features_among(source.channels)
    fitted_on = sorted(others.hashes[row] for row in rows)
    for name, channel in features_among(others.channels).items():
        finish = digest(json.dumps([plain(channel.form), plain(channel.bank), fitted_on], sort_keys=True).encode())
        for title, gram in finished_grams(name, new.get(name), channel, rows):
            yield title, replace(gram, signature=channel.signature + FINISHED + finish)


def _matrix_count(name: str, channel: Features, comparison: Comparison) -> int:
    if comparison.fit_on:
        return len(channel.forms(name))
    if channel.needs_fitting:
        return 0
    return 2 if comparison.mirror and channel.mirror is not None else 1


def _check_room(source: Source, others: Source, comparison: Comparison, output: str) -> None:
    size = 4 * len(source.ids) * len(others.ids)
    count = sum(_matrix_count(name, channel, comparison) for name, channel in features_among(source.channels).items())
    written = 0 if is_stream(output) else count
    in_progress = 2 if count and spills(size) else 0
    remedy = "use --no-mirror or --shard, or give the features to `train-mkl --landmarks 5000`"
    require(f"{source.name}: comparing its rows", remedy, disk=size * (written + in_progress))


def _write_channels(writer: Writer, channels: Iterable[tuple[str, Channel]]) -> dict[str, Any]:
    """Write each channel while the next one is computed, and return their entries for `meta`."""
    entries = {}
    with ThreadPoolExecutor(1) as background:
        written = None
        for name, channel in channels:
            entries[name] = channel_meta(channel)
            if written:
                written.result()
            written = background.submit(write_channel, writer, name, channel)
            if thread_count() == 1 or spills(channel.values.nbytes):
                written.result()
            del channel  # frees its disk before the next one is made
        if written:
            written.result()
    return entries


def compare(
    inputs: Sequence[str],
    output: str,
    comparison: Comparison | None = None,
    against: Sequence[str] = (),
    layout: Layout = DETECT,
    shard: Shard = WHOLE,
) -> None:
    """Write a kernels archive of the `inputs`' rows against themselves, or against the rows of `against`."""
    comparison = comparison or Comparison()
    files = [*inputs, *against, comparison.fit_on, layout.ids]
    check_output(output, [*files, comparison.config and config_path(comparison.config)], binary=True)
    if files.count("-") > 1:
        raise OptionError("only one input can be standard input")
    if against:
        others = _read_features(against, replace(layout, ids=None), comparison)
        source = _read_new_rows(inputs, layout, others)
    else:
        source = others = _read_features(inputs, layout, comparison)
    forms = {name: channel_meta(channel) for name, channel in source.channels.items()}
    job = [forms, source.hashes, others.hashes, comparison.mirror]
    if shard.count > 1:
        with about(source.name):
            source = source.take(np.array(shard.of(range(len(source.ids)))))
    _check_room(source, others, comparison, output)

    fitted = dict(others.fitted)
    if comparison.fit_on:
        rows = others.rows(read_list(comparison.fit_on))
        fitted |= {others.ids[row]: others.hashes[row] for row in rows}
        channels = _grams(source, others, rows)
    else:
        channels = _measures(source, others, comparison.mirror)
    meta: dict[str, Any] = {"channels": {}, "numbered": source.numbered} | shard.meta("kernels", job, fitted)
    with write_archive(output, "kernels", meta) as writer:
        write_rows(writer, replace(source, columns=others.ids, column_hashes=others.hashes, fitted=fitted))
        meta["channels"] |= _write_channels(writer, progress(channels, len(source.channels), "channel"))
