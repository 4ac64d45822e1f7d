"""Features and kernels as the commands meet them: our archives, other people's matrices, and tables."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from mklseg.files.archive import RESERVED, Archive, Writer, archive_from, is_archive
from mklseg.files.config import Config, check_channel_name, plain
from mklseg.files.streams import reading, shown
from mklseg.files.tables.features import Layout, feature_table
from mklseg.files.tables.labels import Labels
from mklseg.files.tables.reader import parse_table
from mklseg.files.text import clean_id, decode
from mklseg.kernels.channels import Channel
from mklseg.kernels.forms import Bank, Form
from mklseg.support import settings
from mklseg.support.errors import DataError, OptionError, about, some, unknown
from mklseg.support.hashes import row_hashes


@dataclass(frozen=True)
class Source:
    """One file's channels. `columns` are the ids that paired channels compare with; None if they are not known.

    `hashes` tell the rows' content, and are empty for other people's matrices. If `numbered`, ids are row numbers.
    """

    name: str
    ids: list[str]
    channels: dict[str, Channel]
    hashes: list[str] = field(default_factory=list)
    numbered: bool = False
    columns: list[str] | None = None
    column_hashes: list[str] = field(default_factory=list)
    fitted: Mapping[str, str] = field(default_factory=dict)
    archive: Archive | None = None

    def rows(self, wanted: Labels) -> np.ndarray:
        return wanted.find_in(self.ids, self.name, self.numbered)


def _numbers(count: int) -> list[str]:
    return [str(row) for row in range(count)]


def _distinct(ids: list[str], name: str) -> list[str]:
    values, counts = np.unique(ids, return_counts=True)
    if counts.max() > 1:
        raise DataError(f"{name}: duplicate id {some(values[counts > 1])}; give every row its own")
    return ids


def _table_source(name: str, values: np.ndarray, headings: Sequence[str], ids: list[str] | None) -> Source:
    if not values.size:
        raise DataError(f"{shown(name)}: has no numeric column; check its separator, and --header")
    channel = "table" if name == "-" else Path(name).stem
    check_channel_name(channel)
    signature = row_hashes(np.array([[heading.casefold() for heading in headings]]))[0]
    made = Channel(values, Form(scale="standard"), signature=signature, columns=tuple(headings))
    rows = _distinct(ids or _numbers(len(values)), shown(name))
    return Source(shown(name), rows, {channel: made}, row_hashes(values), numbered=ids is None)


def _foreign_ids(archive: Archive, member: str, count: int) -> list[str] | None:
    if member not in archive.arrays:
        return None
    values = archive[member].ravel()
    if values.dtype.kind == "f" and (values == np.rint(values)).all():  # MATLAB's numbers
        values = values.astype(np.int64)
    if len(values) != count:
        raise DataError(f"{archive.name}: has {len(values)} {member} for {count}; they must agree")
    texts = np.char.decode(values) if values.dtype.kind == "S" else values.astype(str)
    return _distinct([clean_id(text.strip()) for text in texts.tolist()], archive.name)


def _foreign_arrays(archive: Archive) -> dict[str, np.ndarray]:
    """The matrices in someone else's file. A stack of square ones is split, along its first axis or its last."""
    found: dict[str, np.ndarray] = {}
    for name, array in archive.arrays.items():
        if name in RESERVED or array.dtype.kind not in "fiub" or not array.size:
            continue
        array = array if array.dtype in (np.float32, np.float64) else array.astype(np.float32)
        if array.ndim == 3:
            last = array.shape[1] != array.shape[2] and (array.shape[0] == array.shape[1] or np.isfortran(array))
            found |= {f"{name}.{k}": part for k, part in enumerate(np.moveaxis(array, 2, 0) if last else array)}
        elif array.ndim == 2:
            found[name] = array
    found = {name: array for name, array in found.items() if array.shape[1] > 1} or found  # a column of labels
    if not found:
        raise DataError(f"{archive.name}: holds no numeric matrix")
    return found


def _foreign_features(archive: Archive, name: str) -> Source:
    arrays = list(archive.arrays.values())
    if len(arrays) == 1 and arrays[0].ndim == 1 and arrays[0].dtype.kind in "fiub":
        archive = replace(archive, arrays={"column": arrays[0][:, None]})
    elif len(arrays) == 1 and arrays[0].ndim > 2:
        archive = replace(archive, arrays={"rows": arrays[0].reshape(len(arrays[0]), -1)})
    matrices, sources = _foreign_arrays(archive), []
    for member, values in matrices.items():
        if np.isinf(values).any():
            raise DataError(f"{archive.name}: row {np.isinf(values).any(1).argmax()} holds an infinity; mend it")
        source = _table_source(name, values, _numbers(values.shape[1]), _foreign_ids(archive, "ids", len(values)))
        sources.append(
            source if len(matrices) == 1 else replace(source, channels={member: next(iter(source.channels.values()))})
        )
    return joined(sources)


def _foreign_matrices(archive: Archive, distances: bool) -> Source:
    matrices = _foreign_arrays(archive)
    if len(shapes := {matrix.shape for matrix in matrices.values()}) > 1:
        raise DataError(f"{archive.name}: its matrices differ in shape: {some(sorted(shapes))}; keep only the kernels")
    rows, width = shapes.pop()
    ids, columns = _foreign_ids(archive, "ids", rows), _foreign_ids(archive, "columns", width)
    form = Form("distance" if distances else "gram")
    channels = {name: Channel(matrix, form, paired=True) for name, matrix in matrices.items()}
    return Source(archive.name, ids or _numbers(rows), channels, numbered=ids is None, columns=columns)


def channel_meta(channel: Channel) -> dict[str, Any]:
    """What an archive's JSON member says about a channel."""
    facts = {"form": plain(channel.form), "signature": channel.signature, "paired": channel.paired}
    return facts | {"columns": channel.columns, "bank": plain(channel.bank)}


def write_channel(writer: Writer, name: str, channel: Channel) -> None:
    members = {name: channel.values, f"mirror/{name}": channel.mirror, f"own/{name}": channel.own}
    narrow = np.float32 if channel.paired else None
    writer.update({key: np.asarray(array, narrow) for key, array in members.items() if array is not None})


def stored_channel(archive: Archive, member: str, facts: Mapping[str, Any]) -> Channel:
    mirror, own = archive.arrays.get(f"mirror/{member}"), archive.arrays.get(f"own/{member}")
    form, bank = settings.build(Form, facts["form"]), settings.build(Bank, facts["bank"]) if facts["bank"] else None
    return Channel(
        archive[member], form, facts["paired"], mirror, own, facts["signature"], tuple(facts["columns"]), bank
    )


def _stored(archive: Archive) -> Source:
    channels = {name: stored_channel(archive, name, facts) for name, facts in archive.meta["channels"].items()}
    ids, hashes, fitted = archive["ids"].tolist(), archive["hashes"].tolist(), archive.mapping("fitted")
    source = Source(archive.name, ids, channels, hashes, archive.meta["numbered"], fitted=fitted, archive=archive)
    if archive.kind == "features":
        return source
    return replace(source, columns=archive["columns"].tolist(), column_hashes=archive["column_hashes"].tolist())


def read_source(name: str, layout: Layout | None = None, foreign: str = "features") -> Source:
    """Read any file of rows. `foreign` says what other people's arrays are: features, grams or distances."""
    with reading(name) as file:
        if not is_archive(file):
            if foreign != "features":
                raise DataError(
                    f"{shown(name)}: is no archive of kernels or features; import a table with `mklseg features`"
                )
            layout = layout or Layout()
            with about(shown(name)):
                table = feature_table(parse_table(decode(file), layout.header), layout)
            return _table_source(name, table.values, table.columns, table.ids)
        archive = archive_from(file, name).require("kernels", "features", "arrays")
    if archive.kind != "arrays":
        return _stored(archive)
    return (
        _foreign_features(archive, name)
        if foreign == "features"
        else _foreign_matrices(archive, foreign == "distances")
    )


def named_apart(sources: Sequence[Source]) -> list[Source]:
    """Where files use one channel name, put the files' own names in front."""
    names = [name for source in sources for name in source.channels]
    if len(set(names)) == len(names):
        return list(sources)
    stems = [Path(source.name).stem for source in sources]
    if len(set(stems)) < len(stems):
        raise OptionError(f"{some(source.name for source in sources)} have the same name and channels; rename one")
    return [
        replace(s, channels={f"{stem}.{name}" if names.count(name) > 1 else name: c for name, c in s.channels.items()})
        for stem, s in zip(stems, sources, strict=True)
    ]


def joined(sources: Sequence[Source]) -> Source:
    """Files of features as one, in the first one's order. They must have the same ids."""
    first, *others = named_apart(sources)
    if not others:
        return first
    channels, hashes, fitted = dict(first.channels), [first.hashes], dict(first.fitted)
    for other in others:
        if odd := set(first.ids) ^ set(other.ids):
            raise DataError(
                f"{first.name} has {len(first.ids)} rows and {other.name} has {len(other.ids)}, "
                f"and id {some(sorted(odd))} is in one only; every file must have the same rows"
            )
        if first.numbered != other.numbered and first.ids != other.ids:
            raise DataError(f"only one of {first.name} and {other.name} has ids; give ids to both")
        places = {name: place for place, name in enumerate(other.ids)}
        order = np.array([places[name] for name in first.ids])
        channels |= {name: c if first.ids == other.ids else c.take(order) for name, c in other.channels.items()}
        hashes.append([other.hashes[place] for place in order])
        fitted |= other.fitted
    name = " + ".join(source.name for source in sources)
    return Source(name, first.ids, channels, row_hashes(np.sort(hashes, 0).T), first.numbered, fitted=fitted)


def configured(sources: Sequence[Source], config: Config, flags: Mapping[str, Any]) -> list[Source]:
    """Give each channel of features its kernel: the flags override the config, which overrides what was stored."""
    names = [name for source in sources for name in source.channels]
    for name, table in config.channels.items():
        if name not in names and "descriptor" not in table:
            raise OptionError(f"{config.name}: {unknown('channel', name, names)}")

    def update(name: str, channel: Channel) -> Channel:
        if channel.paired:
            return channel
        form = settings.build(Form, plain(config.form(name, plain(channel.form))) | dict(flags))
        if form.kind.measure is None and channel.form.kernel != form.kernel:
            raise OptionError(f"the {form.kernel} kernel cannot be computed from channel {name!r}")
        if form.kind.measure and form.kind.measure.histograms:
            form = replace(form, scale="none")
        bank = config.bank if config.bank and channel.columns else None if "kernel" in flags else channel.bank
        return replace(channel, form=form, bank=bank)

    return [
        replace(source, channels={name: update(name, c) for name, c in source.channels.items()}) for source in sources
    ]
