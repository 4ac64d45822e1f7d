"""Numeric tables: one row an example, one column a feature."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from mklseg.files import text
from mklseg.files.tables import headings
from mklseg.files.tables.reader import Table
from mklseg.files.tables.roles import Layout, find_roles, ids_in
from mklseg.support.errors import DataError

_TOTALS = re.compile(r"(grand )?totals?:?|sum:?", re.IGNORECASE)
_LARGEST = 1e30  # kernels are held in single precision


@dataclass(frozen=True)
class FeatureTable:
    """`values` is (rows, columns), with NaN where a cell is missing. `ids` is None where rows go by their numbers.

    `left_out` has the cells, by heading, of the columns that are neither features nor the ids.
    """

    values: np.ndarray
    columns: list[str]
    ids: list[str] | None
    left_out: dict[str, Sequence[str]]

    @property
    def row_names(self) -> list[str]:
        """The first column that was left out and that tells all rows apart; empty if there is none."""
        return next((list(cells) for cells in self.left_out.values() if len(set(cells)) == len(cells)), [])


def _values(cells: Sequence[str]) -> np.ndarray:
    """Each cell's number. Text becomes infinity, which no feature may be."""
    if "_" not in "".join(cells):
        with suppress(ValueError):
            return np.array(cells, float)
    return np.array([np.inf if (value := text.number(cell)) is None else value for cell in cells])


def is_text(cells: Sequence[str]) -> bool:
    """Whether a column holds at least as many words as numbers."""
    return _is_text(_values(cells))


def _is_text(values: np.ndarray) -> bool:
    return bool(np.isfinite(values).sum() <= np.isinf(values).sum())


def _check_rows(table: Table) -> None:
    width = max(k for k, heading in enumerate(table.headings) if heading or k == 0) + 1
    for row in table.rows:
        if len(row.cells) < width:
            raise DataError(f"line {row.line} has {len(row.cells)} cells, not {width}; mark missing values with NA")
    last = table.rows[-1]
    if len(table.rows) > 2 and _TOTALS.fullmatch(last.cells[0]):
        raise DataError(f"line {last.line}: {last.cells[0]!r} looks like a row of totals; drop it, or rename it")


def _check_usable(table: Table, place: int, values: np.ndarray) -> None:
    unusable = np.abs(values) > _LARGEST
    if unusable.any():
        row = int(unusable.argmax())
        cell = table.columns[place][row]
        raise DataError(
            f"line {table.lines[row]}: {cell!r} in column {table.headings[place]!r} is no usable number; "
            "mend it, or --drop the column"
        )


def feature_table(table: Table, layout: Layout) -> FeatureTable:
    """The table's numbers. Ids, labels, groups and text are left out; a stray word among numbers is an error."""
    _check_rows(table)
    roles = find_roles(table, layout)
    reserved = roles.reserved.union(headings.places(table.headings, headings.GROUP))
    candidates = {k: _values(cells) for k, cells in enumerate(table.columns) if k not in reserved}
    numeric = {k: values for k, values in candidates.items() if not _is_text(values)}
    for place, values in numeric.items():
        _check_usable(table, place, values)
    text.check_marks([table.columns[k] for k in numeric], table.lines)

    matrix = np.column_stack(list(numeric.values())) if numeric else np.empty((len(table.rows), 0))
    ids = None if roles.id is None else ids_in(table, roles.id)
    others = [k for k in range(len(table.headings)) if k not in numeric and k != roles.id]
    left_out = {table.headings[k]: table.columns[k] for k in others if any(table.columns[k]) or table.headings[k]}
    return FeatureTable(matrix, [table.headings[k] for k in numeric], ids, dict(left_out))
