"""What training saw: made from its label file, stored with its model, and passed on in the predictions."""

import json
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from mklseg.files.archive import Archive
from mklseg.files.tables.labels import Labels
from mklseg.learning.selection.splits import merge_groups
from mklseg.rows.groups import Grouping
from mklseg.rows.join import find
from mklseg.rows.seen import Contents, Seen
from mklseg.support.errors import DataError

_GROUPS_LINE = "mklseg trained on groups "


def _groups_of(ids: list[str], labels: Labels | None) -> list[str]:
    """Each row's group in the label file; empty where it has none."""
    groups = [""] * len(ids)
    if labels is None or "group" not in labels.columns:
        return groups
    for place, group in zip(find(labels.ids, ids), labels.columns["group"], strict=True):
        if place >= 0 and group:
            groups[place] = group
    return groups


def fold_groups(contents: Contents, labels: Labels | None) -> np.ndarray:
    """A number for each row, (rows,), which its copies and the rest of its group share."""
    return merge_groups(contents.copy_groups().tolist(), _groups_of(contents.ids, labels))


def seen_in_training(contents: Contents, labels: Labels | None) -> Seen:
    """The record of training on these rows, with their groups from the label file."""
    if labels is None:
        return Seen.of(contents)
    return Seen.of(contents, _groups_of(contents.ids, labels), labels.grouping)


def seen_meta(seen: Seen) -> dict[str, Any]:
    """The entries for a model's `meta`."""
    return {"grouping": asdict(seen.grouping)}


def seen_members(seen: Seen) -> dict[str, Any]:
    """The arrays for a model's archive."""
    members: dict[str, Any] = {"seen": np.array(sorted(seen.pairs), str).reshape(-1, 2)}
    if seen.groups:
        members["seen_groups"] = sorted(seen.groups)
    if seen.copies:
        members["seen_copies"] = sorted(seen.copies)
    if seen.fingerprints is not None:
        members["fingerprints"] = seen.fingerprints
    return members


def stored_seen(archive: Archive) -> Seen:
    """What a model's archive says that its training saw."""
    # Version 1 detectors and pixel labellers hold the pairs as a mapping.
    pairs = archive["seen"].tolist() if "seen" in archive.arrays else archive.mapping("seen").items()
    groups = archive["seen_groups"].tolist() if "seen_groups" in archive.arrays else []
    copies = archive["seen_copies"].tolist() if "seen_copies" in archive.arrays else []
    return Seen(
        frozenset((name, content) for name, content in pairs),
        frozenset(groups),
        Grouping(**archive.meta.get("grouping", {})),
        archive.arrays.get("fingerprints"),
        frozenset(copies),
    )


def _as_in_training(labels: Labels, grouping: Grouping) -> Labels:
    """The labels with the groups of the column that training used, if they have it."""
    if grouping.column and grouping.column.casefold() in labels.columns:
        return labels.grouped(grouping)
    return labels


@dataclass(frozen=True)
class SeenColumn:
    """The `seen` column of some predictions, and the `provenance` lines that must go with it."""

    marks: list[str]
    provenance: list[str]


def seen_column(seen: Seen, contents: Contents, only: Labels | None = None) -> SeenColumn:
    """Mark new rows. `only` is the list that chose them, which may give their groups.

    Where nothing gives them, training's groups go into the provenance, so that `evaluate` can ask the truth.
    """
    if seen.grouping.pattern:
        return SeenColumn(seen.marks(contents, seen.grouping.of_ids(contents.ids)), [])
    groups = _groups_of(contents.ids, only and _as_in_training(only, seen.grouping))
    marks = seen.marks(contents, groups)
    if any(groups) or not seen.groups:
        return SeenColumn(marks, [])
    return SeenColumn(marks, [_GROUPS_LINE + json.dumps([seen.grouping.column, sorted(seen.groups)])])


def _seen_in_provenance(predicted: Labels) -> Seen | None:
    lines = [line.removeprefix(_GROUPS_LINE) for line in predicted.provenance if line.startswith(_GROUPS_LINE)]
    if not lines:
        return None
    try:
        column, groups = json.loads(lines[0])
        return Seen(frozenset(), frozenset(groups), Grouping(column))
    except (ValueError, TypeError):
        raise DataError(f"{predicted.name}: its line of training groups is damaged; predict again") from None


def seen_marks(predicted: Labels, truth: Labels | None = None) -> dict[str, str]:
    """Each predicted id's mark: yes, group, copy or no. The truth's groups count too."""
    cells = predicted.columns.get("seen", [""] * len(predicted))
    marks = {name: cell.casefold() or "no" for name, cell in zip(predicted.ids, cells, strict=True)}
    seen = _seen_in_provenance(predicted)
    if seen is None or truth is None:
        return marks
    ids = list(marks)
    for name, group in zip(ids, _groups_of(ids, _as_in_training(truth, seen.grouping)), strict=True):
        if marks[name] != "yes" and seen.has_group(group):
            marks[name] = "group"
    return marks
