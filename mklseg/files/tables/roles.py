"""Which columns of a table hold its ids, labels, groups and parts, for every command alike."""

from collections.abc import Sequence
from dataclasses import dataclass

from mklseg.files.tables import headings
from mklseg.files.tables.reader import Table
from mklseg.rows.ids import clean_id
from mklseg.support.errors import DataError, some


@dataclass(frozen=True)
class Layout:
    """What the user says about a table. A column is a heading, or a position from 0 (negative: from the end).

    `ids` names a list with an id for each row, for a table or an array that has none.
    """

    id_column: str | None = None
    label_column: str | None = None
    drop: tuple[str, ...] = ()
    header: bool | None = None
    ids: str | None = None


DETECT = Layout()


@dataclass(frozen=True)
class Roles:
    """The places of the ids and the labels, and of all the columns that are `reserved`: never features or classes."""

    id: int | None
    label: int | None
    reserved: frozenset[int]


def place_of(column: str, table: Table) -> int:
    """The place of a column that the user names."""
    names = [heading.casefold() for heading in table.headings]
    if names.count(column.casefold()) == 1:
        return names.index(column.casefold())
    try:
        return range(len(names))[-1 if column == "last" else int(column)]
    except (ValueError, IndexError):
        raise DataError(f"has no column {column!r}; name one of {some(table.headings, 6)}, or count from 0") from None


def _are_file_names(cells: Sequence[str]) -> bool:
    return all(headings.is_file_name(cell.strip()) for cell in cells)


def _indexes(table: Table) -> list[int]:
    """The columns of row names that pandas or R wrote. Only the first column can do without a heading."""
    found = [k for k, heading in enumerate(table.headings) if headings.is_index(heading) and (heading or k == 0)]
    return [k for k in found if len(set(table.columns[k])) > 1 or table.columns[k][0]]


def _counters(table: Table) -> list[int]:
    """The columns such as `No.` that number the rows. In a table that is sorted by class, they would give it away."""
    places = headings.places(table.headings, headings.COUNTER)
    named = {k: [cell.removesuffix(".0") for cell in table.columns[k]] for k in places}
    return [k for k, cells in named.items() if all(map(str.isdecimal, cells)) and len(set(cells)) == len(cells)]


def find_roles(table: Table, layout: Layout = DETECT) -> Roles:
    """The ids are the column with a usual heading, or else that of file names, one like `scan_id`, or the index."""
    ids = headings.places(table.headings, headings.ID)
    labels = headings.places(table.headings, headings.LABEL)
    if layout.id_column is not None:
        ids.insert(0, place_of(layout.id_column, table))
    if layout.label_column is not None:
        labels.insert(0, place_of(layout.label_column, table))
    if table.has_header or len(table.headings) > 1:
        ids += [k for k, cells in enumerate(table.columns) if _are_file_names(cells)]
    other_ids = [k for k, heading in enumerate(table.headings) if headings.is_other_id(heading)]
    indexes = _indexes(table) + _counters(table)
    ids += [k for k in other_ids + indexes if k not in labels and len(set(table.columns[k])) == len(table.rows)]

    dropped = {place_of(column, table) for column in layout.drop}
    reserved = frozenset({*ids, *labels, *indexes, *other_ids, *dropped})
    if layout.id_column is None:
        ids = [k for k in ids if k not in dropped and k not in labels[:1]]
    labels = [k for k in labels if k not in ids[:1]]
    return Roles(next(iter(ids), None), next(iter(labels), None), reserved)


def ids_in(table: Table, place: int) -> list[str]:
    """A column as ids, of which none may be empty."""
    ids = [clean_id(cell) for cell in table.columns[place]]
    if "" in ids:
        raise DataError(f"line {table.lines[ids.index('')]} has no id; fill it in or drop the row")
    return ids
