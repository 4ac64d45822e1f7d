"""Features and kernels as the commands meet them: our archives, other people's matrices, and tables."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

import numpy as np

from mklseg.files import arrays, text
from mklseg.files.archive import Archive, Writer, archive_from, is_archive
from mklseg.files.arrays import Matrices
from mklseg.files.config import check_channel_name, plain
from mklseg.files.members import Members
from mklseg.files.shards import check_whole
from mklseg.files.streams import reading, shown
from mklseg.files.tables import libsvm
from mklseg.files.tables.features import feature_table
from mklseg.files.tables.labels import Labels, ids_for
from mklseg.files.tables.reader import parse_table
from mklseg.files.tables.roles import DETECT, Layout
from mklseg.kernels.channels import Channel, Features, Pairwise
from mklseg.kernels.forms import Bank, Form
from mklseg.rows.ids import are_row_numbers, distinct, row_numbers
from mklseg.rows.seen import joint_hashes
from mklseg.support import settings
from mklseg.support.errors import DataError, about, some
from mklseg.support.hashes import row_hashes
from mklseg.support.messages import note
from mklseg.support.threads import each

Foreign = Literal["features", "grams", "distances"]


@dataclass(frozen=True)
class Source:
    """One file's channels. If `numbered`, its `ids` are row numbers.

    `hashes` tell the rows' content, and are empty for other people's kernels; `fingerprints`, (rows, bytes), tell near
    copies of images. `columns` are the ids that pairwise channels compare with, if they are known. `fitted` has the
    hashes, by id, of rows that vocabularies or finished kernels were fitted on. `row_names` is a column that
    could have served a table as its ids.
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
    fingerprints: np.ndarray | None = None
    row_names: Sequence[str] = ()

    def rows(self, wanted: Labels) -> np.ndarray:
        """The place of each wanted row."""
        if wanted.positional:
            for cells in wanted.columns.values():
                _check_same_order(self, wanted.name, cells)
        return wanted.find_in(self.ids, self.name, self.numbered)

    def take(self, rows: np.ndarray) -> "Source":
        """These rows."""
        return replace(
            self,
            ids=[self.ids[row] for row in rows],
            channels={name: channel.take(rows) for name, channel in self.channels.items()},
            hashes=[self.hashes[row] for row in rows] if self.hashes else [],
            fingerprints=None if self.fingerprints is None else self.fingerprints[rows],
            row_names=(),
        )


def _check_same_order(source: Source, other: str, names: Sequence[str]) -> None:
    """Before two files join by position, see that they do not name the same rows in different orders."""
    if list(names) != list(source.row_names) and sorted(names) == sorted(source.row_names):
        raise DataError(
            f"{source.name} and {other} list {some(names)} in different orders; give that column the heading `id`"
        )


def channel_meta(channel: Channel) -> dict[str, Any]:
    """What an archive's JSON member says about a channel."""
    return {
        "form": plain(channel.form),
        "signature": channel.signature,
        "paired": isinstance(channel, Pairwise),
        "columns": channel.columns,
        "bank": plain(channel.bank) if isinstance(channel, Features) else None,
    }


def write_channel(writer: Writer, name: str, channel: Channel) -> None:
    """Add a channel's arrays to an archive. Pairwise ones are held in single precision."""
    members = {name: channel.values, f"mirror/{name}": channel.mirror}
    dtype = None
    if isinstance(channel, Pairwise):
        members[f"own/{name}"] = channel.own
        dtype = np.float32
    writer.update({key: np.asarray(array, dtype) for key, array in members.items() if array is not None})


def write_rows(writer: Writer, source: Source) -> None:
    """Add all that tells the source's rows apart to an archive."""
    writer.update({"ids": source.ids, "hashes": source.hashes})
    if source.columns is not None:
        writer.update({"columns": source.columns, "column_hashes": source.column_hashes})
    if source.fingerprints is not None:
        writer.add("fingerprints", source.fingerprints)
    writer.add_mapping("fitted", source.fitted)


def _mapped(archive: Archive, member: str) -> np.ndarray:
    """A member whose checksum is left to `check_channels`."""
    members = archive.arrays
    return members.unchecked(member) if isinstance(members, Members) and member in members else archive[member]


def check_channels(source: Source) -> None:
    """Compare the checksums of those members of the source's archive that its channels still hold."""
    archive = source.archive
    if archive is None:
        return
    held = {id(array) for channel in source.channels.values() for array in (channel.values, channel.mirror)}
    each(archive.__getitem__, [member for member in archive.arrays if id(_mapped(archive, member)) in held])


def _stored_channel(archive: Archive, name: str, facts: Mapping[str, Any]) -> Channel:
    form = settings.build(Form, facts["form"])
    mirror = _mapped(archive, f"mirror/{name}") if f"mirror/{name}" in archive.arrays else None
    common = (_mapped(archive, name), form, mirror, facts["signature"], tuple(facts["columns"]))
    if facts["paired"]:
        return Pairwise(*common, own=archive.arrays.get(f"own/{name}"))
    return Features(*common, bank=settings.build(Bank, facts["bank"]) if facts["bank"] else None)


def check_shapes(archive: Archive) -> None:
    """Refuse an archive of features or kernels in which a member does not fit the ids."""
    rows = archive["ids"].size
    columns = archive["columns"].size if archive.kind == "kernels" else 0
    shapes: dict[str, tuple[int | None, ...]] = {
        "ids": (rows,),
        "hashes": (rows,),
        "column_hashes": (columns,),
        "fingerprints": (rows, None),
    }
    for name, facts in archive.meta["channels"].items():
        if facts["paired"]:
            shapes |= {name: (rows, columns), f"mirror/{name}": (rows, columns), f"own/{name}": (rows,)}
        else:
            shapes |= {name: (rows, len(facts["columns"]) or None), f"mirror/{name}": _mapped(archive, name).shape[1:]}
    for name in shapes.keys() & archive.arrays.keys():
        found = _mapped(archive, name).shape
        wanted = shapes[name]
        if len(found) != len(wanted) or any(
            size not in (None, there) for size, there in zip(wanted, found, strict=True)
        ):
            raise DataError(
                f"{archive.name}: is damaged: {name!r} has the shape {found}, for {rows} ids; make it again"
            )


def _stored(archive: Archive) -> Source:
    check_shapes(archive)
    with about(archive.name):
        check_whole(archive.meta.get("shard", ()))
        ids = distinct(archive["ids"].tolist())
    source = Source(
        archive.name,
        ids,
        {name: _stored_channel(archive, name, facts) for name, facts in archive.meta["channels"].items()},
        archive["hashes"].tolist(),
        archive.meta["numbered"],
        fitted=archive.mapping("fitted"),
        archive=archive,
        fingerprints=archive.arrays.get("fingerprints"),
    )
    if archive.kind == "features":
        return source
    return replace(source, columns=archive["columns"].tolist(), column_hashes=archive["column_hashes"].tolist())


def table_channel(values: np.ndarray, headings: Sequence[str]) -> Features:
    """A table's numbers, (rows, columns), as a channel that only tables with the same headings match."""
    signature = row_hashes(np.array([[heading.casefold() for heading in headings]]))[0]
    return Features(values, Form(scale="standard"), signature=signature, columns=tuple(headings))


def _channel_name(name: str) -> str:
    """A table, or a single array, is named after its file."""
    return "table" if name == "-" else Path(name).stem


def _features(name: str, channels: dict[str, Channel], ids: list[str] | None) -> Source:
    for channel in channels:
        check_channel_name(channel)
    hashes = joint_hashes([row_hashes(channel.values) for channel in channels.values()])
    return Source(shown(name), distinct(ids or row_numbers(len(hashes))), channels, hashes, numbered=ids is None)


def _kernels(name: str, found: Matrices, foreign: Foreign) -> Source:
    form = Form("distance" if foreign == "distances" else "gram")
    channels: dict[str, Channel] = {key: Pairwise(matrix, form) for key, matrix in found.arrays.items()}
    ids = distinct(found.ids or row_numbers(len(next(iter(found.arrays.values())))))
    _note_left_out(name, found.left_out)
    return Source(shown(name), ids, channels, numbered=found.ids is None, columns=found.columns)


def _note_left_out(name: str, left_out: Sequence[str]) -> None:
    if left_out:
        note(f"{shown(name)}: left out {some(left_out, 20)}")


def _from_arrays(members: Mapping[str, np.ndarray], name: str, foreign: Foreign) -> Source:
    if foreign != "features":
        return _kernels(name, arrays.kernel_matrices(members), foreign)
    found = arrays.feature_matrices(members)
    _note_left_out(name, found.left_out)
    names = list(found.arrays) if len(found.arrays) > 1 else [_channel_name(name)]
    channels: dict[str, Channel] = {
        key: table_channel(matrix, row_numbers(matrix.shape[1]))
        for key, matrix in zip(names, found.arrays.values(), strict=True)
    }
    return _features(name, channels, found.ids)


def _from_libsvm(content: str, name: str, foreign: Foreign) -> Source:
    matrix = libsvm.libsvm_matrix(content)
    whole = Matrices({_channel_name(name): matrix.values})
    training = arrays.without_serials(whole)
    if matrix.has_serials and foreign != "features":
        bare = replace(whole, arrays={_channel_name(name): matrix.values[:, 1:]})
        return _kernels(name, bare if training is whole else training, foreign)
    if matrix.has_serials and training is not whole:
        raise DataError("holds a precomputed kernel, not features; give it to `mklseg train-mkl`")
    headings = libsvm.index_headings(matrix)
    return _features(name, {_channel_name(name): table_channel(matrix.values, headings)}, None)


def _from_table(content: str, name: str, layout: Layout, foreign: Foreign) -> Source:
    table = parse_table(content, layout.header)
    found = feature_table(table, layout)
    if foreign != "features":
        return _kernels(name, arrays.kernel_table(_channel_name(name), found, table.has_header), foreign)
    if not found.values.size:
        raise DataError("has no numeric column; check its separator, and --header")
    _note_left_out(name, list(found.left_out))
    source = _features(name, {_channel_name(name): table_channel(found.values, found.columns)}, found.ids)
    return replace(source, row_names=found.row_names)


def _read(name: str, layout: Layout, foreign: Foreign) -> Source:
    with reading(name) as file:
        if not is_archive(file):
            with about(shown(name)):
                content = text.decode(file)
                if libsvm.is_libsvm(content):
                    return _from_libsvm(content, name, foreign)
                return _from_table(content, name, layout, foreign)
        archive = archive_from(file, name).require("kernels", "features", "arrays")
        if archive.kind != "arrays":
            return _stored(archive)
        with about(archive.name):
            if arrays.is_sparse_file(archive.arrays):
                return _from_arrays({_channel_name(name): arrays.sparse_from(file)}, name, foreign)
            return _from_arrays(archive.arrays, name, foreign)


def read_source(name: str, layout: Layout = DETECT, foreign: Foreign = "features") -> Source:
    """Read any file of rows. `foreign` says what other people's arrays and tables hold."""
    return read_sources([name], layout, foreign)[0]


def read_sources(
    names: Sequence[str], layout: Layout = DETECT, foreign: Foreign = "features", check: bool = True
) -> list[Source]:
    """Read files of rows. Those without ids get the ones in `layout.ids`, if that is given.

    Without `check`, the caller must drop the channels that it does not need, and then call `check_channels`.
    """
    sources = [_read(name, layout, foreign) for name in names]
    for source in sources if check else ():
        check_channels(source)
    if layout.ids is None:
        return sources
    bare = [source for source in sources if source.columns is None and are_row_numbers(source.ids)]
    first = (bare or sources)[0]
    ids = ids_for(layout.ids, first.name, len(first.ids), numbered=bool(bare))
    check_same_count(bare)
    named = {id(source): replace(source, ids=ids, numbered=False) for source in bare}
    return [named.get(id(source), source) for source in sources]


def check_same_count(sources: Sequence[Source]) -> None:
    """Files whose rows go by their numbers must have equally many, and must not name them in different orders."""
    numbered = [source for source in sources if source.numbered and are_row_numbers(source.ids)]
    for other in numbered[1:]:
        first = numbered[0]
        if len(other.ids) != len(first.ids):
            raise DataError(
                f"{first.name} has {len(first.ids)} rows and {other.name} has {len(other.ids)}, and neither has ids; "
                "every file must have the same rows"
            )
        _check_same_order(first, other.name, other.row_names)
