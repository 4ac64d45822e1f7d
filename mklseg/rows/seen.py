"""What training saw, and the marking of new rows that it saw in one way or another."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import chain

import numpy as np

from mklseg.learning.selection.splits import merge_groups
from mklseg.rows.fingerprints import FINGERPRINT_BYTES
from mklseg.rows.groups import USUAL, Grouping, is_copies
from mklseg.support.hashes import digest, row_hashes


def joint_hashes(hashes: Sequence[list[str]]) -> list[str]:
    """One hash a row from those of several files, in whatever order these come."""
    return hashes[0] if len(hashes) == 1 else row_hashes(np.sort(hashes, 0).T)


def _comparable(fingerprints: np.ndarray | None) -> np.ndarray | None:
    """Fingerprints of another length were made in another way, and can tell nothing."""
    return fingerprints if fingerprints is not None and fingerprints.shape[1:] == (FINGERPRINT_BYTES,) else None


@dataclass(frozen=True)
class Contents:
    """What tells some rows from all others.

    `hashes` has a list for each file that the rows came from. `fingerprints`, (rows, bytes), tell near copies.
    """

    ids: list[str]
    hashes: list[list[str]]
    fingerprints: np.ndarray | None = None

    @classmethod
    def joined(cls, parts: Sequence["Contents"]) -> "Contents":
        """The rows of all these, one part after another."""
        ids = [name for part in parts for name in part.ids]
        hashes = [list(chain(*lists)) for lists in zip(*(part.hashes for part in parts), strict=True)]
        fingerprints = [part.fingerprints for part in parts if part.fingerprints is not None]
        return cls(ids, hashes, np.vstack(fingerprints) if len(fingerprints) == len(parts) else None)

    def take(self, rows: np.ndarray) -> "Contents":
        """These rows."""
        hashes = [[column[row] for row in rows] for column in self.hashes]
        fingerprints = None if self.fingerprints is None else self.fingerprints[rows]
        return Contents([self.ids[row] for row in rows], hashes, fingerprints)

    def copy_groups(self) -> np.ndarray:
        """A number for each row, (rows,), which its copies and near copies share."""
        identical = joint_hashes(self.hashes)
        fingerprints = _comparable(self.fingerprints)
        if fingerprints is None:
            return merge_groups(identical)
        from mklseg.rows.copies import copy_groups
        from mklseg.rows.fingerprint_check import BY_FINGERPRINTS

        return merge_groups(identical, copy_groups(fingerprints, BY_FINGERPRINTS).tolist())


def group_hash(group: str) -> str:
    """What is recorded of a group, since its name may be a patient's."""
    return digest(group.encode())


@dataclass(frozen=True)
class Seen:
    """Training's rows as `pairs` of an id and a content hash, with their `fingerprints` and their `groups`' hashes.

    `grouping` is how training found its groups, and so how to find those of new rows. `copies` are its groups that
    `labels` made of copies, which it finds more surely than fingerprints can.
    """

    pairs: frozenset[tuple[str, str]]
    groups: frozenset[str] = frozenset()
    grouping: Grouping = USUAL
    fingerprints: np.ndarray | None = field(default=None, compare=False)
    copies: frozenset[str] = frozenset()

    @classmethod
    def of(cls, contents: Contents, groups: Iterable[str] = (), grouping: Grouping = USUAL) -> "Seen":
        """The record of training on these rows, which belong to these groups."""
        every = [*contents.hashes, joint_hashes(contents.hashes)]  # new rows may come in one file, or in several
        pairs = frozenset(pair for hashes in every for pair in zip(contents.ids, hashes, strict=True))
        names = frozenset(filter(None, groups))
        copies = frozenset(filter(is_copies, names))
        hashed = frozenset(map(group_hash, names - copies))
        return cls(pairs, hashed, grouping, _comparable(contents.fingerprints), copies)

    def has_group(self, group: str) -> bool:
        """Whether training saw a row of this group."""
        return group_hash(group) in self.groups

    def _near_copies(self, contents: Contents, rows: list[int]) -> list[int]:
        """Those of these rows that are near copies of training rows."""
        new = _comparable(contents.fingerprints)
        known = _comparable(self.fingerprints)
        if not rows or new is None or known is None:
            return []
        from mklseg.rows.copies import copies_among
        from mklseg.rows.fingerprint_check import BY_FINGERPRINTS

        originals = copies_among(new[rows], known, BY_FINGERPRINTS)
        return [row for row, original in zip(rows, originals, strict=True) if original >= 0]

    def marks(self, contents: Contents, groups: Sequence[str] | None = None) -> list[str]:
        """Whether training saw each row: `yes` under this id, another of its `group`, a `copy` of it, or `no`."""
        owners = defaultdict(set)
        for name, content in self.pairs:
            owners[content].add(name)
        nobody: set[str] = set()
        marks = []
        for row, (name, joint) in enumerate(zip(contents.ids, joint_hashes(contents.hashes), strict=True)):
            in_every_file = set.intersection(*(owners.get(hashes[row], nobody) for hashes in contents.hashes))
            originals = in_every_file | owners.get(joint, nobody)
            if name in originals:
                marks.append("yes")
            elif groups and self.has_group(groups[row]):
                marks.append("group")
            elif originals or (groups and groups[row] in self.copies):
                marks.append("copy")
            else:
                marks.append("no")
        for row in self._near_copies(contents, [row for row, mark in enumerate(marks) if mark == "no"]):
            marks[row] = "copy"
        return marks
