"""Turns a table into the columns of a label file, under our own headings."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from mklseg.files.tables import headings, tags
from mklseg.files.tables.box_columns import Columns, with_corners
from mklseg.files.tables.reader import Table
from mklseg.files.tables.roles import Roles, ids_in
from mklseg.files.text import MISSING, number
from mklseg.rows.groups import is_copies, linked_groups
from mklseg.rows.ids import clean_id
from mklseg.rows.parts import PARTS, settled_parts
from mklseg.support.errors import DataError, some

_PATHS = ("better", "worse", "path", "mask")  # columns in which a blank may be part of a name
_NOT_CLASSES = ("group", "seen", "difficult", "crowd", "ignore")
_NOT_LABELS = ("id", "part", *_PATHS, *_NOT_CLASSES)


def _lower_case(given: Sequence[str]) -> list[str]:
    """The headings in lower case, but for the probabilities of classes that only case tells apart, as `A` and `a`."""
    counts = Counter(heading.casefold() for heading in given)
    cased = {heading for heading in given if heading.startswith("probability:") and counts[heading.casefold()] > 1}
    return [heading if heading in cased else heading.casefold() for heading in given]


def _named(table: Table, roles: Roles) -> Columns:
    names = _lower_case(table.headings)
    for role, place in (("id", roles.id), ("label", roles.label)):
        if place is not None:
            if names[place] != role:  # the user has chosen another column than the one of this name
                names = ["" if name == role else name for name in names]
            names[place] = role
    if repeated := [name for name, count in Counter(names).items() if name and count > 1]:
        raise DataError(f"the header names {some(repeated)} twice; rename one")
    columns: Columns = {} if roles.id is None else {"id": ids_in(table, roles.id)}
    for name, cells in zip(names, table.columns, strict=True):
        if name in ("better", "worse"):
            columns[name] = [clean_id(cell) for cell in cells]
        elif name and name != "id":
            columns[name] = list(cells) if name in _PATHS else [cell.strip() for cell in cells]
    return columns


def _one_hot(table: Table, roles: Roles) -> dict[str, Sequence[str]]:
    """The columns of 0 and 1 that stand for classes. Beside other data, each row must have exactly one."""
    reserved = roles.reserved.union(headings.places(table.headings, (*_NOT_CLASSES, *headings.PART)))
    others = {name: table.columns[k] for k, name in enumerate(table.headings) if name and k not in reserved}
    flags: dict[str, Sequence[str]] = {name: cells for name, cells in others.items() if tags.is_flag_column(cells)}
    if len(flags) < 2:
        return {}
    rest = [name for name in others if name not in flags and headings.folded(name) not in headings.GROUP]
    if rest and not (tags.flag_matrix(flags).sum(1) == 1).all():
        return {}
    return flags


def _with_parts(columns: Columns, lines: Sequence[int]) -> Columns:
    """A column that says train, val and test becomes `part`, unless `part` names the parts of objects."""
    for name in headings.PART:
        cells = [cell.casefold() for cell in columns.get(name, ())]
        known = [cell in PARTS for cell in cells]
        if 2 * sum(known) > len(cells):
            if not all(known):
                row = known.index(False)
                raise DataError(f"line {lines[row]}: {name} is {columns[name][row]!r}, but must be train, val or test")
            kept = {key: column for key, column in columns.items() if key != name}
            return kept | {"part": settled_parts([PARTS[cell] for cell in cells])}
        if name == "part" and cells:
            break
    return columns


def group_names(cells: Sequence[str]) -> list[str]:
    """A column as groups. A missing value puts its row into none."""
    return ["" if cell.casefold() in MISSING else cell for cell in cells]


def _with_groups(columns: Columns, classes: Sequence[str]) -> Columns:
    """A column such as `patient` fills `group`, unless that gives every row a group already."""
    given = group_names(columns.get("group", ()))
    if given:
        columns = columns | {"group": given}
        if all(given) and not any(map(is_copies, given)):
            return columns
    names = [name for name in columns if name != "group" and name not in classes]
    for place in headings.places(names, headings.GROUP):
        groups = group_names(columns[names[place]])
        return columns | {"group": linked_groups(groups, given) if given else groups}
    return columns


def _with_only_label(columns: Columns) -> Columns:
    """A single column of recurring words beside the ids, such as `species`, also serves as `label`."""
    others = [name for name in columns if name not in _NOT_LABELS and headings.folded(name) not in headings.GROUP]
    if "id" not in columns or "label" in columns or len(others) != 1:
        return columns
    cells = columns[others[0]]
    words = set(cells)
    are_classes = "" not in words and len(words) < len(cells) and all(number(word) is None for word in words)
    return columns | {"label": cells} if are_classes else columns


def label_columns(table: Table, roles: Roles) -> Columns:
    """The columns by lower-case heading, with `id`, `label`, `part`, `group` and corners wherever they can be had."""
    columns = _with_parts(with_corners(_named(table, roles), table.lines), table.lines)
    flags = {}
    if table.has_header and columns.keys().isdisjoint({"label", "value", "x0", "better"}):
        flags = _one_hot(table, roles)
    if flags:
        columns["label"] = tags.listed_labels(list(flags), tags.flag_matrix(flags))
    return _with_only_label(_with_groups(columns, [name.casefold() for name in flags]))


def with_label_headings(table: Table) -> Table:
    """A table without a header, as a label file: one column of labels, or ids and labels."""
    filled = [k for k, cells in enumerate(table.columns) if any(cells)]
    if len(filled) > 2:
        raise DataError("has no header with an `id` column; add one, or convert a table with `mklseg labels`")
    names = dict(zip(filled, ["id", "label"][-len(filled) :], strict=True))
    table = replace(table, headings=[names.get(k, "") for k in range(len(table.headings))])
    labels = set(table.columns[filled[-1]])
    if table.separator == " " and "-1" in labels and labels <= {"-1", "0", "1"}:
        # In PASCAL VOC's image sets, 0 marks an image with only difficult objects, which its protocol leaves out.
        return replace(table, rows=[row for row in table.rows if row.cells[-1] != "0"])
    return table
