"""One part of a job that is divided among tasks, and the mark by which `merge` knows it."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from mklseg.support.errors import DataError, some
from mklseg.support.hashes import digest

T = TypeVar("T")


@dataclass(frozen=True)
class Shard:
    """Part `index` of `count`, from 1. Parts are runs, so that joining them in order gives the whole."""

    index: int = 1
    count: int = 1

    def span(self, length: int) -> slice:
        return slice((self.index - 1) * length // self.count, self.index * length // self.count)

    def of(self, items: Sequence[T]) -> list[T]:
        if len(items) < self.count:
            raise DataError(f"{len(items)} items cannot fill {self.count} shards; use fewer")
        return list(items[self.span(len(items))])

    def marks(self, *job: Any) -> list[str]:
        """Provenance lines: none for a whole job. `job` is all that the shards must have in common."""
        made = digest(json.dumps(job, sort_keys=True, default=str).encode())
        return [f"mklseg shard {self.index}/{self.count} of {made}"] * (self.count > 1)

    def meta(self, *job: Any) -> dict[str, list[str]]:
        """The same, for an archive."""
        return {"shard": self.marks(*job)} if self.count > 1 else {}


WHOLE = Shard()


def in_order(names: Sequence[str], provenances: Sequence[Sequence[str]]) -> list[int]:
    """The files' order as shards, once it is sure that they are all the shards of one job."""
    found = []
    for name, lines in zip(names, provenances, strict=True):
        marks = [mark for line in lines if (mark := re.fullmatch(r"mklseg shard (\d+)/(\d+) of (\w+)", line))]
        if not marks:
            raise DataError(f"{name}: is no shard; make it with --shard I/N")
        found.append((int(marks[0][1]), (int(marks[0][2]), marks[0][3])))
    jobs = [job for _, job in found]
    usual = max(jobs, key=jobs.count)
    owners: dict[int, int] = {}
    for place, (name, (index, job)) in enumerate(zip(names, found, strict=True)):
        if job != usual:
            raise DataError(f"{name}: was made with other settings or inputs than {names[jobs.index(usual)]}; redo it")
        if index in owners:
            raise DataError(f"{name}: repeats shard {index}/{usual[0]}, which {names[owners[index]]} holds")
        owners[index] = place
    if absent := [f"{index}/{usual[0]}" for index in range(1, usual[0] + 1) if index not in owners]:
        raise DataError(f"shard {some(absent, 20)} is missing; run it, then merge again")
    return [owners[index] for index in sorted(owners)]
