"""Detectors and pixel labellers in archives."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from mklseg.files.archive import read_archive, write_archive
from mklseg.files.serialiser import deserialise, serialise
from mklseg.support.hashes import digest


@dataclass(frozen=True)
class Record:
    """`seen` has the training images' hashes by id, and `made` tells this file from others."""

    value: Any
    seen: dict[str, str]
    made: str

    def seen_column(self, hashes: Mapping[str, str]) -> list[str]:
        contents = set(self.seen.values())
        return ["yes" if self.seen.get(name) == h else "copy" if h in contents else "no" for name, h in hashes.items()]


def write_record(name: str, kind: str, value: Any, seen: Mapping[str, str], facts: Mapping[str, Any]) -> None:
    """`facts` are for `inspect`."""
    packed = serialise(value)
    made = digest(repr([packed.tree, [digest(array.tobytes()) for array in packed.arrays.values()]]).encode())
    with write_archive(name, kind, {"facts": facts, "made": made, "tree": packed.tree}) as writer:
        writer.update(packed.arrays)
        writer.add_mapping("seen", seen)


def read_record(name: str, kind: str) -> Record:
    archive = read_archive(name).require(kind)
    return Record(deserialise(archive), archive.mapping("seen"), archive.meta["made"])
