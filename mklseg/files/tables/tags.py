"""Several labels a row: lists in a cell, and one-hot columns."""

import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from itertools import compress

import numpy as np

LIST_MARK = "|"  # what we write between the labels of one row

_MARKS = (LIST_MARK, ";", ",")
_BRACKETED = re.compile(r"\[(.*)\]|\{(.*)\}")
_FLAGS = {"0": False, "0.0": False, "false": False, "1": True, "1.0": True, "true": True}


def is_flag_column(cells: Sequence[str]) -> bool:
    """Whether every cell is 0 or 1."""
    return all(cell.casefold() in _FLAGS for cell in cells)


def flag_matrix(columns: Mapping[str, Sequence[str]]) -> np.ndarray:
    """One-hot columns as booleans, (rows, columns)."""
    return np.array([[_FLAGS[cell.casefold()] for cell in cells] for cells in columns.values()]).T


def listed_labels(names: Sequence[str], flags: np.ndarray) -> list[str]:
    """For each row of `flags`, (rows, names), a cell that lists the names that it has."""
    return [LIST_MARK.join(compress(names, row)) for row in flags]


def _split(cell: str, mark: str | None) -> list[str]:
    if bracketed := _BRACKETED.fullmatch(cell):  # as Python or JSON writes a list
        items = [item.strip().strip("'\"") for item in (bracketed[1] or bracketed[2] or "").split(",")]
    else:
        items = cell.split(mark) if mark else [cell]
    return [item.strip() for item in items if item.strip()]


def split_lists(cells: Sequence[str], whole: Collection[str] = (), blanks: bool = True) -> list[list[str]]:
    """Each cell's labels. Bars, semicolons or commas divide them, or, if `blanks` and there are none, blanks do.

    A cell that is in `whole`, in lower case, is one label.
    """
    joined = "".join(cell for cell in set(cells) if cell.casefold() not in whole)
    mark = next((mark for mark in _MARKS if mark in joined), " " if blanks else None)
    return [[cell] if cell and cell.casefold() in whole else _split(cell, mark) for cell in cells]


def likely_list(cells: Sequence[str]) -> str | None:
    """A cell that the others show to be a list of labels, and not one label of several words; None if none does."""
    distinct = sorted(set(cells))
    lists = dict(zip(distinct, split_lists(distinct), strict=True))
    several = {cell: frozenset(labels) for cell, labels in lists.items() if len(set(labels)) > 1}
    alone = {labels[0] for labels in lists.values() if len(labels) == 1}
    uses = Counter(label for labels in lists.values() for label in set(labels))
    # Names such as `potato late blight` and `tomato healthy` combine words too, but none just adds one to another.
    sets = {frozenset(labels) for labels in lists.values()}
    is_extended = any(labels - {label} in sets for labels in several.values() for label in labels)
    combine_freely = len(distinct) > len(uses) and is_extended
    earlier = set()
    for cell, labels in several.items():
        is_reordered = labels in earlier
        if _BRACKETED.fullmatch(cell) or is_reordered or combine_freely or labels <= alone:
            return cell
        # Names such as `pear, green` share a word with others too, so a comma needs more evidence than a bar.
        recurs = any(uses[label] > 1 for label in labels)
        if (recurs and (LIST_MARK in cell or ";" in cell)) or ("," in cell and labels & alone):
            return cell
        earlier.add(labels)
    return None
