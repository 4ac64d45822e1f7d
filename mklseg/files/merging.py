"""Joins the shards of a job into what the whole job would have written."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from mklseg.files.archive import Archive, write_archive
from mklseg.files.models import model_from, write_model
from mklseg.files.shards import in_order
from mklseg.files.streams import write_text
from mklseg.files.tables.labels import Labels
from mklseg.learning.model import joined_models
from mklseg.support.errors import DataError
from mklseg.support.resources import require


def _rows(parts: Sequence[Archive], output: str) -> None:
    first, by_row = parts[0], {"ids", "hashes"}
    for name, facts in first.meta["channels"].items():
        by_row |= {name, f"own/{name}", f"mirror/{name}"} if facts["paired"] else {name}
    require("merging", "free some", disk=sum(a.nbytes for part in parts for a in part.arrays.values()))
    with write_archive(
        output, first.kind, {key: value for key, value in first.meta.items() if key != "shard"}
    ) as writer:
        for name, array in first.arrays.items():
            arrays = [part[name] for part in parts] if name in by_row else [array]
            if array.dtype.kind == "U" or name not in by_row:
                writer.add(name, np.concatenate(arrays) if name in by_row else array)
                continue
            with writer.member(name, (sum(map(len, arrays)), *array.shape[1:]), array.dtype) as member:
                for block in arrays:
                    member.write(block.reshape(-1).view(np.uint8).data)


def _models(parts: Sequence[Archive], output: str) -> None:
    (models, lineages), first = zip(*map(model_from, parts), strict=True), parts[0]
    meta = {key: first.meta[key] for key in ("config", "parts") if key in first.meta}
    vocabularies = {f"vocabulary/{name}": array for name, array in first.under("vocabulary").items()}
    write_model(output, joined_models(models), replace(lineages[0], described=(meta, vocabularies)))


def _tables(parts: Sequence[Labels], output: str) -> None:
    columns = {name: [cell for part in parts for cell in part.columns[name]] for name in parts[0].columns}
    chosen = any(line.startswith("mklseg chose") for line in parts[0].provenance)
    write_text(output, replace(parts[0], columns=columns).text([f"mklseg chose {len(columns['id'])} images"] * chosen))


def merge(shards: Sequence[Archive | Labels], output: str) -> None:
    marks = [shard.meta.get("shard", ()) if isinstance(shard, Archive) else shard.provenance for shard in shards]
    parts = [shards[place] for place in in_order([shard.name for shard in shards], marks)]
    archives, tables = [p for p in parts if isinstance(p, Archive)], [p for p in parts if isinstance(p, Labels)]
    if any(table.columns.keys() != tables[0].columns.keys() for table in tables):
        raise DataError(f"{tables[0].name}: its columns differ from another shard's; make them with the same options")
    if tables:
        return _tables(tables, output)
    (_models if archives[0].kind == "model" else _rows)(archives, output)
