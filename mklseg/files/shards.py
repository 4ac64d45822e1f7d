"""One part of a job that is divided among tasks, and the mark by which `merge` knows it."""

import json
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from mklseg.support.errors import DataError, some
from mklseg.support.hashes import digest

T = TypeVar("T")

_MARK = re.compile(r"mklseg shard (\d+)/(\d+) of (\w+)")
_ROW_COUNT = re.compile(r"mklseg wrote (\d+) rows")


@dataclass(frozen=True)
class Shard:
    """Part `index` of `count`, from 1. Parts are runs, so that joining them in order gives the whole."""

    index: int = 1
    count: int = 1

    def span(self, length: int) -> slice:
        """This part's run among so many items."""
        return slice((self.index - 1) * length // self.count, self.index * length // self.count)

    def of(self, items: Sequence[T]) -> list[T]:
        """This part's items. No part may be empty."""
        if len(items) < self.count:
            raise DataError(f"{len(items)} items cannot fill {self.count} shards; use fewer")
        return list(items[self.span(len(items))])

    def marks(self, *job: Any) -> list[str]:
        """Provenance lines: none for a whole job. `job` is all that the shards must have in common."""
        if self.count == 1:
            return []
        made = digest(json.dumps(job, sort_keys=True, default=str).encode())
        return [f"mklseg shard {self.index}/{self.count} of {made}"]

    def meta(self, *job: Any) -> dict[str, list[str]]:
        """The same, for an archive."""
        return {"shard": self.marks(*job)} if self.count > 1 else {}


WHOLE = Shard()


@dataclass(frozen=True)
class _Mark:
    index: int
    count: int
    job: str


def _marks(provenance: Sequence[str]) -> list[_Mark]:
    matches = filter(None, map(_MARK.fullmatch, provenance))
    return [_Mark(int(match[1]), int(match[2]), match[3]) for match in matches]


def with_row_count(provenance: Sequence[str], count: int) -> list[str]:
    """The provenance of a table. That of a shard also gives its number of rows, so that a cut one is noticed."""
    return [*provenance, f"mklseg wrote {count} rows"] if _marks(provenance) else list(provenance)


def without_marks(provenance: Sequence[str]) -> list[str]:
    """The provenance that a shard shares with the whole."""
    return [line for line in provenance if not _MARK.fullmatch(line) and not _ROW_COUNT.fullmatch(line)]


def check_uncut(provenance: Sequence[str], count: int, ends_in_newline: bool) -> None:
    """Refuse a table's shard that has lost rows, or the end of its last one."""
    written = [int(match[1]) for match in map(_ROW_COUNT.fullmatch, provenance) if match]
    if written and (count != sum(written) or not ends_in_newline):
        raise DataError(f"is a truncated shard: it was written with {sum(written)} whole rows; run it again")


def check_whole(provenance: Sequence[str]) -> None:
    """Refuse a file that holds only some of a job's shards."""
    marks = _marks(provenance)
    if not marks:
        return
    first = marks[0]
    if len(set(marks)) != first.count or len({mark.job for mark in marks}) > 1:
        raise DataError(f"is one shard ({first.index}/{first.count}) of a job; join the shards with `mklseg merge`")


def in_order(names: Sequence[str], provenances: Sequence[Sequence[str]]) -> list[int]:
    """The files' order as shards, once it is sure that they are all the shards of one job."""
    marks = []
    for name, provenance in zip(names, provenances, strict=True):
        if len(_marks(provenance)) != 1:
            raise DataError(f"{name}: is no shard; make it with --shard I/N")
        marks += _marks(provenance)
    jobs = [(mark.count, mark.job) for mark in marks]
    usual = Counter(jobs).most_common(1)[0][0]
    count = usual[0]
    owners: dict[int, int] = {}
    for place, (name, mark) in enumerate(zip(names, marks, strict=True)):
        if jobs[place] != usual:
            raise DataError(f"{name}: was made with other settings or inputs than {names[jobs.index(usual)]}; redo it")
        if mark.index in owners:
            raise DataError(f"{name}: repeats shard {mark.index}/{count}, which {names[owners[mark.index]]} holds")
        owners[mark.index] = place
    if absent := [f"{index}/{count}" for index in range(1, count + 1) if index not in owners]:
        raise DataError(f"shard {some(absent, 20)} is missing; run it, then merge again")
    return [owners[index] for index in sorted(owners)]
