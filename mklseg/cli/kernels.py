"""`mklseg kernels`."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import click
import numpy as np

from mklseg.cli import options
from mklseg.files.archive import write_archive
from mklseg.files.config import config_path, read_config
from mklseg.files.shards import Shard
from mklseg.files.sources import Source, channel_meta, configured, joined, read_source, write_channel
from mklseg.files.streams import check_output, is_stream
from mklseg.files.tables.features import Layout
from mklseg.files.tables.labels import read_list
from mklseg.kernels.channels import Channel, fit_kernel, fit_scalings, measured, pairs_for, scaled
from mklseg.kernels.forms import Form
from mklseg.support.errors import DataError, OptionError, about
from mklseg.support.messages import progress
from mklseg.support.resources import bands, empty, require, spills


def _features(names: tuple[str, ...], layout: Layout, config: str | None, form: dict[str, Any]) -> Source:
    sources = [read_source(name, layout) for name in names]
    for source in sources:
        if source.columns is not None:
            raise DataError(f"{source.name}: is a kernels archive, but features are needed here; see `mklseg features`")
    return joined(configured(sources, read_config(config), form))


def _matched(source: Source, others: Source) -> Source:
    """The new rows under the channel names of `others`, once it is sure that both were made alike."""
    if len(source.channels) != len(others.channels):
        raise DataError(
            f"{source.name} has {len(source.channels)} channels, but {others.name} has {len(others.channels)}"
        )
    same_names = source.channels.keys() == others.channels.keys()
    channels = source.channels if same_names else dict(zip(others.channels, source.channels.values(), strict=True))
    for name, channel in channels.items():
        if channel.signature != others.channels[name].signature:
            raise DataError(
                f"{source.name}: channel {name!r} was not made as in {others.name}; "
                f"use the same columns, or `mklseg features -c {others.name}`"
            )
    return replace(
        source, channels={name: replace(c, values=channels[name].values) for name, c in others.channels.items()}
    )


def _measures(source: Source, others: Source, mirror: bool) -> Iterator[tuple[str, Channel]]:
    for name, channel in source.channels.items():
        if channel.needs_fitting or others.channels[name].needs_fitting:
            yield name, channel
            continue
        with about(f"{source.name}: channel {name!r}"):
            yield name, measured(channel, None if others is source else others.channels[name].values, mirror)


def _grams(source: Source, others: Source, rows: np.ndarray) -> Iterator[tuple[str, Channel]]:
    """Finished Gram matrices, with all their settings fitted on the `rows` of `others`."""
    scalings = fit_scalings({name: channel.take(rows) for name, channel in others.channels.items()})
    for name, channel in others.channels.items():
        left, right = (scaled({name: side.channels[name]}, scalings) for side in (source, others))
        forms = channel.take(rows).forms(name)
        wanted = [(name, form, False) for form in forms.values()]
        whole = pairs_for(wanted, left, {} if others is source else {name: right[name].values})
        trained = None if others is source else iter(pairs_for(wanted, {name: right[name].take(rows)}, {}))
        for title, pairs in zip(forms, whole, strict=True):
            square, gram = next(trained) if trained else pairs.take(rows, rows), empty(pairs.values.shape, np.float32)
            kernel = fit_kernel(title, name, square, "diagonal", empty(square.values.shape, square.values.dtype))
            for band in bands(gram):
                gram[band] = kernel.gram(pairs.take(band))
            yield title, Channel(gram, Form("gram"), paired=True, signature=channel.signature)


def _check_room(source: Source, others: Source, mirror: bool, finished: bool, output: str) -> None:
    size, channels = 4 * len(source.ids) * len(others.ids), source.channels.items()
    count = sum(
        len(c.forms(n)) if finished else (1 + (mirror and c.mirror is not None)) * (not c.needs_fitting)
        for n, c in channels
    )
    remedy = "use --no-mirror or --shard, or give the features to `train-mkl --landmarks 5000`"
    require(
        f"{source.name}: comparing its rows",
        remedy,
        disk=size * (count * (not is_stream(output)) + 2 * spills(size) * bool(count)),
    )


@click.command()
@click.argument("inputs", metavar="FEATURES...", nargs=-1, required=True)
@click.option("-c", "--config", metavar="NAME|FILE", help="Kernels by channel, or a [bank] for tables.")
@click.option("--against", metavar="FEATURES", multiple=True, help="Compare with these rows, not with each other.")
@options.kernel_form
@click.option("--fit-on", metavar="LIST", help="Write finished Gram matrices, with γ and scaling from these rows.")
@click.option("--mirror/--no-mirror", default=True, help="Also compare with mirror images, for `train-mkl` to use.")
@options.table_layout
@options.shard
@options.threads
@options.output
def command(
    inputs: tuple[str, ...],
    config: str | None,
    against: tuple[str, ...],
    form: dict[str, Any],
    fit_on: str | None,
    mirror: bool,
    layout: Layout,
    shard: Shard,
    output: str,
) -> None:
    """Compare every row with every other, channel by channel.

    For chi2, exp(−γ Σ (x − y)²/(x + y)), and rbf, exp(−γ‖x − y‖²), the archive holds the distance; for linear, poly
    and sigmoid it holds x·y. `train-mkl` finishes them from its training rows. Intersection is Σ min(x, y), and
    hellinger is Σ √(xy). A table that needs scaling passes through as features.

    \b
    Examples:
      mklseg features photos/ | mklseg kernels - -o kernels.npz
      mklseg kernels new.npz --against features.npz -o new-kernels.npz
    """
    check_output(output, [*inputs, *against, config and config_path(config), fit_on], binary=True)
    if [*inputs, *against, fit_on].count("-") > 1:
        raise OptionError("only one input can be standard input")
    source = others = _features(inputs, layout, config, form)
    if against:
        others = _features(against, layout, config, form)
        source = _matched(source, others)
    made = [{name: channel_meta(c) for name, c in source.channels.items()}, source.hashes, others.hashes, mirror]
    if shard.count > 1:
        with about(source.name):
            span, ids = shard.span(len(source.ids)), shard.of(source.ids)
        source = replace(
            source, ids=ids, hashes=source.hashes[span], channels={n: c.take(span) for n, c in source.channels.items()}
        )
    _check_room(source, others, mirror and not fit_on, bool(fit_on), output)
    fitted, channels = dict(others.fitted), _measures(source, others, mirror)
    if fit_on:
        rows = others.rows(read_list(fit_on))
        fitted, channels = fitted | {others.ids[row]: others.hashes[row] for row in rows}, _grams(source, others, rows)
    meta: dict[str, Any] = {"channels": {}, "numbered": source.numbered} | shard.meta("kernels", made, fitted)
    with write_archive(output, "kernels", meta) as writer:
        writer.update(
            {"ids": source.ids, "hashes": source.hashes, "columns": others.ids, "column_hashes": others.hashes}
        )
        writer.add_mapping("fitted", fitted)
        for name, channel in progress(channels, len(source.channels), "channel"):
            write_channel(writer, name, channel)
            meta["channels"][name] = channel_meta(channel)
            del channel  # frees its disk before the next one is made
