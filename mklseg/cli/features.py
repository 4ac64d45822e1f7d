"""`mklseg features`."""

import shutil
from contextlib import ExitStack
from itertools import groupby

import click
import numpy as np

from mklseg.cli import options
from mklseg.files.archive import read_archive, write_archive
from mklseg.files.config import config_path, read_config
from mklseg.files.images.loading import is_images
from mklseg.files.images.sets import open_images
from mklseg.files.shards import Shard
from mklseg.files.sources import channel_meta, configured, joined, read_source, write_channel
from mklseg.files.streams import check_output, scratch
from mklseg.files.tables.features import Layout
from mklseg.files.tables.labels import read_list
from mklseg.kernels.channels import Channel
from mklseg.support.errors import DataError, OptionError
from mklseg.support.messages import note, progress
from mklseg.support.resources import require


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


def _earlier(name: str | None, signatures: dict[str, str]) -> tuple[dict[str, int], dict[str, np.ndarray]]:
    """From the archive to reuse: each row's place by its hash, and the channels that were made in the same way."""
    if name is None:
        return {}, {}
    archive = read_archive(name).require("features")
    by_signature = {facts["signature"]: archive[channel] for channel, facts in archive.meta["channels"].items()}
    places = {content: place for place, content in enumerate(archive["hashes"].tolist())}
    return places, {channel: by_signature[made] for channel, made in signatures.items() if made in by_signature}


def _from_images(
    folder: str,
    config: str,
    only: str | None,
    fit_on: str | None,
    crop: str | None,
    reuse: str | None,
    shard: Shard,
    skip_bad: bool,
    seed: int,
    output: str,
) -> None:
    from mklseg.files.describing import for_images, new_describer

    read_config(config).recipes()
    image_set = open_images(folder, only, crop, shard, skip_bad)
    check_output(output, image_set.paths.values())
    describer = for_images(
        new_describer(config, open_images(folder, fit_on, crop, skip_bad=skip_bad) if fit_on else None, seed), image_set
    )
    signatures = {channel: describer.signature(channel) for channel in describer.channels}
    places, kept = _earlier(reuse, signatures)
    new_channels = [channel for channel in signatures if channel not in kept]
    known = {name: content in places for name, content in image_set.hashes.items()}
    # One stream for all new images and one for all known ones would each start threads; runs of them take turns.
    runs = [
        (list(names), new_channels if is_known else list(signatures)) for is_known, names in groupby(known, known.get)
    ]
    rows = (
        row
        for ids, wanted in runs
        for row in (describer.describe(image_set, ids, wanted) if wanted else [{}] * len(ids))
    )
    with ExitStack() as stack:
        spools = {channel: stack.enter_context(scratch(output)) for channel in signatures}
        for row, content in zip(progress(rows, len(known), "image"), image_set.hashes.values(), strict=True):
            vectors = {
                channel: row[channel] if channel in row else kept[channel][places[content]] for channel in spools
            }
            if not next(iter(spools.values())).tell():
                sizes = [vector.nbytes for vector in vectors.values()]
                require(
                    f"{folder}: describing it", "use -c fast or --shard", disk=len(known) * (sum(sizes) + max(sizes))
                )
            for channel, vector in vectors.items():
                spools[channel].write(vector.data)
        made = {name: Channel(vectors[name], describer.form(name), signature=signatures[name]) for name in spools}
        meta = {"channels": {name: channel_meta(channel) for name, channel in made.items()}, "numbered": False}
        with write_archive(
            output, "features", meta | describer.meta() | shard.meta("features", meta, image_set.everyone)
        ) as writer:
            writer.update(
                {"ids": list(image_set.hashes), "hashes": list(image_set.hashes.values()), **describer.arrays()}
            )
            writer.add_mapping("fitted", describer.fitted)
            for channel, vector in vectors.items():
                with (
                    spools[channel] as spool,
                    writer.member(channel, (len(known), len(vector)), vector.dtype) as member,
                ):
                    spool.seek(0)
                    shutil.copyfileobj(spool, member, 1 << 22)
                if (flip := describer.extractor.mirror(describer.channels[channel][1])) is not None:
                    writer.add(f"mirror/{channel}", flip)
    if reuse:
        note(f"reused {len(kept)} of {len(signatures)} channels for {sum(known.values())} of {len(known)} images")


@click.command()
@click.argument("inputs", metavar="IMAGES|TABLE...", nargs=-1, required=True)
@click.option(
    "-c", "--config", metavar="NAME|FILE", help="default, phow, fast, pretrained, a TOML file, or earlier features."
)
@options.only
@click.option("--fit-on", metavar="LIST", help="Learn vocabularies from these images.  [default: generic vocabularies]")
@options.crop
@click.option(
    "--reuse", metavar="OLD.npz", help="Keep rows whose content and settings are unchanged; may be the output."
)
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
      mklseg features sonar.csv --label-column -1 -o features.npz
    """
    check_output(output, [*inputs, config and config_path(config), only, fit_on, crop], binary=True)
    if not any(map(is_images, inputs)):
        if fit_on or crop or reuse:
            raise OptionError("--fit-on, --crop and --reuse are for images; a table is scaled by `train-mkl`")
        _from_tables(inputs, layout, config, only, shard, output)
    elif len(inputs) > 1:
        raise OptionError("give one folder of images; choose among them with --only")
    else:
        _from_images(inputs[0], config or "default", only, fit_on, crop, reuse, shard, skip_bad, seed, output)
