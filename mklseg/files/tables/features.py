"""Numeric tables: one row an example, one column a feature."""

import re
from collections import Counter
from dataclasses import dataclass
from typing import IO

import numpy as np

from mklseg.files import text
from mklseg.files.streams import shown
from mklseg.files.text import Row
from mklseg.support.errors import DataError, about, some


@dataclass(frozen=True)
class Layout:
    """Which columns are not features: each by name, or by position from 0 (negative: from the end)."""

    id_column: str | None = None
    label_column: str | None = None
    drop: tuple[str, ...] = ()
    header: bool | None = None


@dataclass(frozen=True)
class Table:
    """`values` is (rows, columns) with NaN where a cell is missing. `ids` is None where rows go by their numbers."""

    values: np.ndarray
    columns: list[str]
    ids: list[str] | None
    labels: list[str] | None
    groups: list[str] | None
    text_columns: dict[str, list[str]]


def _rows(content: str) -> list[Row]:
    """Split with the separator that gives most lines the same number of cells, and drop titles and comments."""
    lines = ["\n" if line.startswith("#") else line for line in text.lines_of(content)]
    separator, best = "\t", 0.0
    for candidate in text.SEPARATORS:
        widths = Counter(len(row.cells) for row in text.split_rows(lines[:200], candidate))
        for width, count in widths.most_common(1):
            if width > 1 and count > max(1.25 * best, widths.total() / 2):  # earlier separators win near-ties
                separator, best = candidate, count
    rows = text.split_rows(lines, separator)
    if not rows:
        raise DataError("has no rows")
    width = Counter(len(row.cells) for row in rows).most_common(1)[0][0]

    def is_title(row: Row) -> bool:
        filled = [cell for cell in row.cells if cell]
        return text.number(filled[0]) is None and (len(filled) == 1 < width or len(row.cells) < width - 1)

    start = next((index for index, row in enumerate(rows) if not is_title(row)), 0)
    if len(rows[start].cells) == width - 1 and text.number(rows[start].cells[0]) is None:
        rows[start].cells.insert(0, "id")  # R leaves row names without a heading
    for row in rows[start:]:
        if len(row.cells) < width:
            raise DataError(f"line {row.line} has {len(row.cells)} cells, not {width}; mark missing values with NA")
    return [Row(row.line, text.check_width(row, width)) for row in rows[start:]]


def _has_header(rows: list[Row]) -> bool:
    """Text above numbers is a header, and so is the count 0, 1, 2… that pandas writes."""
    first = rows[0].cells
    for k, cell in enumerate(first):
        below = [text.number(row.cells[k]) is not None for row in rows[1:50]]
        if cell.casefold() in ("id", "label") or (text.number(cell) is None and 2 * sum(below) > len(below)):
            return True
    counted = first[1:-1] if first[0] == "" else first[:-1]
    return len(counted) >= 4 and counted == [str(k) for k in range(len(counted))]


def _place(column: str, names: list[str]) -> int:
    folded = [name.casefold() for name in names]
    if folded.count(column.casefold()) == 1:
        return folded.index(column.casefold())
    try:
        return range(len(names))[-1 if column == "last" else int(column)]
    except (ValueError, IndexError):
        raise DataError(f"has no column {column!r}; name one of {some(names, 6)}, or count from 0") from None


def _numeric(rows: list[Row], k: int, name: str) -> np.ndarray | None:
    """A column's values, or None if it holds text. A few stray words among numbers are an error."""
    values = [text.number(row.cells[k]) for row in rows]
    array = np.array(values, float)
    if np.isfinite(array).sum() <= values.count(None):
        return None
    for row, value in zip(rows, values, strict=True):
        if value is None or abs(value) > 1e30:
            raise DataError(
                f"line {row.line}: {row.cells[k]!r} in column {name!r} is no usable number; mend or --drop it"
            )
    return array


def table_from(file: IO[bytes], name: str, layout: Layout) -> Table:
    """Read an open table. Columns named `id`, `label` and `group`, and text columns, never become features."""
    with about(shown(name)):
        rows = _rows(text.decode(file))
        names = [str(k) for k in range(len(rows[0].cells))]
        if _has_header(rows) if layout.header is None else layout.header:
            names = rows[0].cells
            rows = [row for row in rows[1:] if layout.header or row.cells != names or names[0].isdigit()]
        if not rows:
            raise DataError("has a header but no rows")
        if len(rows) > 2 and re.fullmatch(r"(grand )?totals?:?|sum:?", last := rows[-1].cells[0], re.IGNORECASE):
            raise DataError(f"line {rows[-1].line}: {last!r} looks like a row of totals; drop it, or rename or move it")
        folded = [column.casefold() for column in names]
        named = {role: folded.index(role) for role in ("id", "label", "group") if role in folded}
        if names[0] == "":  # an index written by pandas or R
            named.setdefault("id", 0)
        chosen = {"id": layout.id_column, "label": layout.label_column}
        roles = named | {role: _place(column, names) for role, column in chosen.items() if column is not None}
        skipped = {*named.values(), *roles.values(), *(_place(column, names) for column in layout.drop)}
        columns = {k: _numeric(rows, k, names[k]) for k in range(len(names)) if k not in skipped}
        numeric = {k: column for k, column in columns.items() if column is not None}
        text.check_commas(Row(row.line, [row.cells[k] for k in numeric]) for row in rows)
        cells = {role: [row.cells[k] for row in rows] for role, k in roles.items()}
        ids = [text.clean_id(cell) for cell in cells["id"]] if "id" in cells else None
        if ids and "" in ids:
            raise DataError(f"line {rows[ids.index('')].line} has no id")
    values = np.column_stack(list(numeric.values())) if numeric else np.empty((len(rows), 0))
    words = {names[k]: [row.cells[k] for row in rows] for k in columns if k not in numeric}
    words = {column: content for column, content in words.items() if set(map(str.casefold, content)) - text.MISSING}
    return Table(values, [names[k] for k in numeric], ids, cells.get("label"), cells.get("group"), words)
