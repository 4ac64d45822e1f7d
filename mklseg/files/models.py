"""Model archives."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from mklseg.files.archive import Archive, read_archive, write_archive
from mklseg.files.seen import seen_members, seen_meta, stored_seen
from mklseg.files.serialiser import HalfPrecision, deserialise, serialise
from mklseg.files.shards import check_whole
from mklseg.learning.model import Model
from mklseg.rows.seen import Seen
from mklseg.support.errors import DataError, about

Description = tuple[dict[str, Any], Mapping[str, np.ndarray]]
_DESCRIBING = ("config", "parts")  # the entries of `meta` that say how images are described


@dataclass(frozen=True)
class Lineage:
    """Where a model came from.

    `ids` are all its training rows. `channels` says, for every channel that it was offered, how that was made.
    `described` is the JSON and the arrays that describe new images, if any.
    """

    ids: list[str]
    channels: dict[str, dict[str, Any]]
    seen: Seen
    described: Description = field(default_factory=lambda: ({}, {}))


def description_in(archive: Archive | None) -> Description:
    """What features or a model say about describing images; nothing if they came from tables."""
    if archive is None or "config" not in archive.meta:
        return {}, {}
    meta = {key: archive.meta[key] for key in _DESCRIBING if key in archive.meta}
    return meta, {f"vocabulary/{name}": array for name, array in archive.under("vocabulary").items()}


def write_model(name: str, model: Model, lineage: Lineage, more: Mapping[str, Any] | None = None) -> None:
    """Write a model. `more` joins its `meta`."""
    vectors: dict[str, Any] = {
        channel: values if lineage.channels[channel]["table"] else HalfPrecision(values)
        for channel, values in model.vectors.items()
    }
    packed = serialise(replace(model, vectors=vectors))
    described_meta, described_arrays = lineage.described
    meta = {"settings": model.settings, "channels": lineage.channels, "tree": packed.tree}
    with write_archive(name, "model", meta | seen_meta(lineage.seen) | described_meta | dict(more or {})) as writer:
        writer.add("ids", lineage.ids)
        writer.update(seen_members(lineage.seen))
        writer.update(packed.arrays)
        writer.update(described_arrays)


def model_from(archive: Archive) -> tuple[Model, Lineage]:
    """The model in an open archive, and where it came from."""
    model: Model = deserialise(archive)
    ids = archive["ids"].tolist()
    if model.support.max(initial=0) >= len(ids):
        raise DataError(
            f"{archive.name}: is damaged: it uses more training rows than its {len(ids)} ids; make it again"
        )
    return model, Lineage(ids, archive.meta["channels"], stored_seen(archive), description_in(archive))


def read_model(name: str) -> tuple[Model, Lineage, Archive]:
    """Open a whole model, not a shard of one."""
    archive = read_archive(name).require("model")
    with about(archive.name):
        check_whole(archive.meta.get("shard", ()))
    model, lineage = model_from(archive)
    return model, lineage, archive
