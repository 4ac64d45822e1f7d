"""Detectors and pixel labellers in archives."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from mklseg.files.archive import read_archive, write_archive
from mklseg.files.images.rendering import AUTOMATIC, Rendering, stored_rendering
from mklseg.files.seen import seen_members, seen_meta, stored_seen
from mklseg.files.serialiser import deserialise, serialise
from mklseg.rows.seen import Seen
from mklseg.support.hashes import digest


@dataclass(frozen=True)
class Record:
    """A stored `value`, what its training has `seen`, and how its images were read. `made` tells it from others."""

    value: Any
    seen: Seen
    made: str
    rendering: Rendering = AUTOMATIC


def write_record(
    name: str, kind: str, value: Any, seen: Seen, facts: Mapping[str, Any], rendering: Rendering = AUTOMATIC
) -> None:
    """Store `value` in an archive of this `kind`. `facts` are for `inspect`."""
    packed = serialise(value)
    array_hashes = [digest(array.tobytes()) for array in packed.arrays.values()]
    made = digest(repr([packed.tree, array_hashes]).encode())
    meta = {"facts": facts, "made": made, "tree": packed.tree} | seen_meta(seen) | rendering.meta()
    with write_archive(name, kind, meta) as writer:
        writer.update(packed.arrays)
        writer.update(seen_members(seen))


def read_record(name: str, kind: str) -> Record:
    """Open an archive that must be of this `kind`."""
    archive = read_archive(name).require(kind)
    return Record(deserialise(archive), stored_seen(archive), archive.meta["made"], stored_rendering(archive.meta))
