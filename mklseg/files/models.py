"""Model archives."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from mklseg.files.archive import Archive, read_archive, write_archive
from mklseg.files.serialiser import HalfPrecision, deserialise, serialise
from mklseg.learning.model import Model
from mklseg.support.errors import DataError


@dataclass(frozen=True)
class Lineage:
    """Where a model came from.

    `ids` are all its training rows. `channels` says, for every channel that it was offered, how that was made.
    `seen` pairs ids with content hashes. `described` is the JSON and the arrays that describe new images, if any.
    """

    ids: list[str]
    channels: dict[str, dict[str, Any]]
    seen: list[tuple[str, str]]
    described: tuple[dict[str, Any], Mapping[str, np.ndarray]] = field(default_factory=lambda: ({}, {}))


def write_model(name: str, model: Model, lineage: Lineage, more: Mapping[str, Any] | None = None) -> None:
    """Write a model. `more` joins its `meta`."""
    vectors: dict[str, Any] = {
        channel: values if lineage.channels[channel]["table"] else HalfPrecision(values)
        for channel, values in model.vectors.items()
    }
    packed = serialise(replace(model, vectors=vectors))
    meta = {"settings": model.settings, "channels": lineage.channels, "tree": packed.tree}
    with write_archive(name, "model", meta | lineage.described[0] | dict(more or {})) as writer:
        writer.update({"ids": lineage.ids, "seen": lineage.seen})
        writer.update(packed.arrays)
        writer.update(lineage.described[1])


def model_from(archive: Archive) -> tuple[Model, Lineage]:
    """The model in an open archive, and where it came from."""
    seen = [(name, content) for name, content in archive["seen"].tolist()]
    return deserialise(archive), Lineage(archive["ids"].tolist(), archive.meta["channels"], seen)


def read_model(name: str) -> tuple[Model, Lineage, Archive]:
    archive = read_archive(name).require("model")
    if "shard" in archive.meta:
        raise DataError(f"{archive.name}: is one shard of a model; join the shards with `mklseg merge`")
    return *model_from(archive), archive
