"""`merge`: joins the shards of a job into what the whole job would have written."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from mklseg.files.archive import Archive, archive_from, is_archive, write_archive
from mklseg.files.models import model_from, write_model
from mklseg.files.shards import in_order, without_marks
from mklseg.files.sources import check_shapes
from mklseg.files.streams import check_output, reading, write_text
from mklseg.files.tables.labels import Labels, labels_from
from mklseg.learning.model import joined_models
from mklseg.support.errors import DataError
from mklseg.support.resources import require

_CHOSEN = "mklseg chose "  # starts the line by which a list of segmentations says how many images it should have


def _read(name: str) -> Archive | Labels:
    with reading(name) as file:
        return archive_from(file, name) if is_archive(file) else labels_from(file, name)


def _members_by_row(archive: Archive) -> set[str]:
    names = {"ids", "hashes", "fingerprints"}
    for name, facts in archive.meta["channels"].items():
        names |= {name, f"own/{name}", f"mirror/{name}"} if facts["paired"] else {name}
    return names


def _merge_rows(parts: Sequence[Archive], output: str) -> None:
    """Features or kernels. Matrices are streamed, so that the whole is never in memory."""
    for part in parts:
        check_shapes(part)
    first = parts[0]
    by_row = _members_by_row(first)
    require("merging", "free some", disk=sum(array.nbytes for part in parts for array in part.arrays.values()))
    meta = {key: value for key, value in first.meta.items() if key != "shard"}
    with write_archive(output, first.kind, meta) as writer:
        for name, array in first.arrays.items():
            if name not in by_row:
                writer.add(name, array)
                continue
            blocks = [part[name] for part in parts]
            if array.dtype.kind == "U":
                writer.add(name, np.concatenate(blocks))
                continue
            for part, block in zip(parts, blocks, strict=True):
                if block.shape[1:] != array.shape[1:] or block.dtype != array.dtype:
                    raise DataError(f"{part.name}: its {name!r} does not fit that of {first.name}; redo it")
            with writer.member(name, (sum(map(len, blocks)), *array.shape[1:]), array.dtype) as member:
                for block in blocks:
                    member.write(block.reshape(-1).view(np.uint8).data)


def _merge_models(parts: Sequence[Archive], output: str) -> None:
    models, lineages = zip(*map(model_from, parts), strict=True)
    write_model(output, joined_models(models), lineages[0])


def _merge_tables(parts: Sequence[Labels], output: str) -> None:
    first = parts[0]
    if any(part.columns.keys() != first.columns.keys() for part in parts):
        raise DataError(f"{first.name}: its columns differ from another shard's; make them with the same options")
    columns = {name: [cell for part in parts for cell in part.columns[name]] for name in first.columns}
    lines = dict.fromkeys(line for part in parts for line in without_marks(part.provenance))
    provenance = [line for line in lines if not line.startswith(_CHOSEN)]
    if len(provenance) < len(lines):
        provenance.insert(0, f"{_CHOSEN}{len(columns['id'])} images")
    write_text(output, replace(first, columns=columns).text(provenance))


def merge(names: Sequence[str], output: str) -> None:
    """Join all the shards of one job, given in any order: features, kernels, models or tables."""
    shards = [_read(name) for name in names]
    check_output(output, names, binary=isinstance(shards[0], Archive))
    marks = [shard.meta.get("shard", ()) if isinstance(shard, Archive) else shard.provenance for shard in shards]
    parts = [shards[place] for place in in_order([shard.name for shard in shards], marks)]
    archives = [part for part in parts if isinstance(part, Archive)]
    if not archives:
        _merge_tables([part for part in parts if isinstance(part, Labels)], output)
    elif archives[0].kind == "model":
        _merge_models(archives, output)
    else:
        _merge_rows(archives, output)
