"""Label files: text tables keyed by id. Any of them also serves as a list of ids, and a folder of images as one."""

import os
import warnings
from collections.abc import Collection, Hashable, Sequence
from dataclasses import dataclass, replace
from typing import IO

import numpy as np

from mklseg.files import text
from mklseg.files.archive import archive_from, is_archive
from mklseg.files.arrays import label_vector
from mklseg.files.shards import check_whole
from mklseg.files.streams import reading, shown
from mklseg.files.tables import headings, libsvm, tags
from mklseg.files.tables.box_columns import CORNERS
from mklseg.files.tables.label_columns import group_names, label_columns, with_label_headings
from mklseg.files.tables.reader import FROM_ZERO, Table, parse_table
from mklseg.files.tables.roles import find_roles
from mklseg.rows.groups import NO_COLUMN, USUAL, Grouping, is_copies, linked_groups
from mklseg.rows.ids import are_row_numbers, clean_id, row_numbers
from mklseg.rows.join import join
from mklseg.rows.parts import PARTS
from mklseg.support.errors import DataError, about, some

_YES = ("yes", "y", "true")
_NO = ("", "no", "n", "false")


@dataclass(frozen=True)
class Labels:
    """Columns of text by lower-case name. Without an `id` column, rows stand for rows 0, 1, 2… of something else.

    `lines` are the rows' lines in the file. A `plain` file has one column and no header: it gives labels where labels
    are wanted, and ids where ids are. `grouping` says how the column `group` was made. `cut_at` is the mark at
    which lines without a header were cut into ids and labels, if it could also be part of an id.
    """

    name: str
    columns: dict[str, list[str]]
    lines: list[int]
    provenance: tuple[str, ...] = ()
    plain: bool = False
    grouping: Grouping = USUAL
    cut_at: str = ""

    @classmethod
    def of(cls, name: str, ids: Sequence[str], **columns: list[str]) -> "Labels":
        """A list of ids that came from no label file, with any further columns."""
        return cls(name, {"id": list(ids), **columns}, list(range(1, len(ids) + 1)), (FROM_ZERO,))

    def __len__(self) -> int:
        return len(self.lines)

    @property
    def positional(self) -> bool:
        """Whether the rows have no ids."""
        return "id" not in self.columns

    @property
    def ids(self) -> list[str]:
        """Each row's id, or its number from 0."""
        return row_numbers(len(self)) if self.positional else self.columns["id"]

    @property
    def parts(self) -> list[str] | None:
        """Each row's part of the user's own split (train, val or test), if there is one."""
        cells = self.columns.get("part")
        return cells if cells and PARTS.keys() >= set(cells) else None

    def cells(self, name: str) -> list[str]:
        """A column that must be there. The labels answer to any of their usual headings."""
        key = name.casefold()
        if key not in self.columns and headings.folded(name) in headings.LABEL:
            key = "label"
        if key not in self.columns:
            raise DataError(f"{self.name}: has no column {name!r}; its columns are {some(self.columns, 8)}")
        return self.columns[key]

    def column(self, name: str) -> list[str]:
        """A column that must be there and have no empty cell."""
        cells = self.cells(name)
        if "" in cells:
            line = self.lines[cells.index("")]
            raise DataError(f"{self.name}: line {line} has no {name}; fill it in or drop the row")
        return cells

    def numbers(self, name: str) -> np.ndarray:
        """A column of finite numbers, (rows,)."""
        cells = self.column(name)
        values = np.array([text.number(cell) for cell in cells], float)
        with about(self.name):
            if not np.isfinite(values).all():
                row = int(np.isfinite(values).argmin())
                raise DataError(f"line {self.lines[row]}: {name} is {cells[row]!r}, but must be a number")
            text.check_marks([cells], self.lines, [self.columns[key] for key in CORNERS if key in self.columns])
        return values

    def flags(self, name: str) -> np.ndarray:
        """A column of yes and no, (rows,), which may be absent; an empty cell is no."""
        cells = [cell.casefold() for cell in self.columns.get(name, [""] * len(self))]
        for line, cell in zip(self.lines, cells, strict=True):
            if cell not in _YES + _NO and text.number(cell) not in (0, 1):
                raise DataError(f"{self.name}: line {line}: {name} is {cell!r}, but must be 0 or 1")
        return np.array([cell in _YES or text.number(cell) == 1 for cell in cells], bool)

    def by_class(self, kind: str) -> tuple[list[str], np.ndarray]:
        """The classes that have a column such as `score:cat`, and those columns' numbers, (rows, classes)."""
        names = [name for name in self.columns if name.startswith(f"{kind}:")]
        values = np.array([self.numbers(name) for name in names]).reshape(len(names), len(self))
        return [name.removeprefix(f"{kind}:") for name in names], values.T

    def label_sets(self, column: str = "label", known: Collection[str] = ()) -> dict[str, list[str]]:
        """Each id's labels, sorted, from repeated rows or from lists in a cell. A `known` class is never split up."""
        ids = self.ids
        whole = {name.casefold() for name in (*known, *self.columns)}
        lists = tags.split_lists(self.cells(column), whole, blanks=len(set(ids)) == len(ids))
        sets: dict[str, set[str]] = {}
        for name, labels in zip(ids, lists, strict=True):
            sets.setdefault(name, set()).update(labels)
        return {name: sorted(labels) for name, labels in sets.items()}

    def take(self, rows: Sequence[int] | np.ndarray) -> "Labels":
        """These rows, which keep their ids."""
        rows = np.asarray(rows, int).tolist()
        columns = {"id": self.ids} | self.columns
        taken = {name: [cells[row] for row in rows] for name, cells in columns.items()}
        provenance = (*self.provenance, FROM_ZERO) if self.positional else self.provenance
        return replace(self, columns=taken, lines=[self.lines[row] for row in rows], provenance=provenance, plain=False)

    def narrowed(self, only: str | None) -> "Labels":
        """The rows for the ids in the list `only`."""
        if only is None:
            return self
        distinct = list(dict.fromkeys(self.ids))
        kept = {distinct[place] for place in read_list(only).find_in(distinct, self.name, self.positional)}
        return self.take([row for row, name in enumerate(self.ids) if name in kept])

    def for_training(self) -> "Labels":
        """The rows that are not in the user's test part, if there are both kinds."""
        return self._side(testing=False)

    def for_testing(self) -> "Labels":
        """The rows of the user's test part, if there are both kinds."""
        return self._side(testing=True)

    def _side(self, testing: bool) -> "Labels":
        rows = [row for row, part in enumerate(self.parts or ()) if (part == "test") == testing]
        return self.take(rows) if 0 < len(rows) < len(self) else self

    def grouped(self, grouping: Grouping) -> "Labels":
        """These labels with the groups that the user asks for. Copies stay together, unless there are to be none."""
        if grouping.column == NO_COLUMN:
            columns = {name: cells for name, cells in self.columns.items() if name != "group"}
            return replace(self, columns=columns, grouping=grouping)
        if grouping.pattern:
            with about(self.name):
                groups = grouping.of_every_id(self.columns["label"] if self.plain else self.ids)
        elif grouping.column:
            groups = group_names(self.cells(grouping.column))
        else:
            return self
        copies = [group if is_copies(group) else "" for group in self.columns.get("group", groups)]
        return replace(self, columns=self.columns | {"group": linked_groups(groups, copies)}, grouping=grouping)

    def unique(self) -> "Labels":
        """These labels, once it is sure that no id repeats."""
        return self._with_distinct(self.ids)

    def without_repeats(self) -> "Labels":
        """These labels, once it is sure that an id repeats only to give it another label."""
        return self._with_distinct(list(zip(self.ids, self.columns.get("label", self.ids), strict=True)))

    def _with_distinct(self, keys: Sequence[Hashable]) -> "Labels":
        first: dict[Hashable, int] = {}
        for line, name, key in zip(self.lines, self.ids, keys, strict=True):
            if key in first:
                raise DataError(f"{self.name}: duplicate id {name!r} on lines {first[key]} and {line}; keep one")
            first[key] = line
        return self

    def as_list(self) -> "Labels":
        """One row for each distinct id, in order."""
        if self.plain:
            listed = replace(self, columns={"id": [clean_id(cell) for cell in self.columns["label"]]}, plain=False)
        elif self.positional and {"better", "worse"} <= self.columns.keys():
            listed = replace(self, columns={"id": self.column("better") + self.column("worse")}, lines=self.lines * 2)
        elif self.positional:
            return self
        else:
            listed = self
        last_rows = {name: row for row, name in enumerate(listed.ids)}
        return listed.take(list(last_rows.values()))

    def find_in(self, ids: Sequence[str], source: str, numbered: bool = False) -> np.ndarray:
        """Each row's place among `ids`, which come from the file `source` and are row numbers if `numbered`."""
        with about(self.name):
            if self.positional:
                if not (numbered or are_row_numbers(ids)):
                    raise DataError(f"has no `id` column, but the rows of {source} have ids; add one, with a header")
                if len(self) != len(ids):
                    raise DataError(f"has {len(self)} rows and no ids, but {source} has {len(ids)} rows")
                return np.arange(len(ids))
            places = join(self.ids, ids, source, numbered)
        if numbered and "0" not in self.ids and FROM_ZERO not in self.provenance:
            warnings.warn(f"{self.name}: has no id 0; note that the rows of {source} count from 0", stacklevel=2)
        return places

    def text(self, provenance: Sequence[str] = ()) -> str:
        """The labels as a tab-separated table, below these provenance lines."""
        return text.format_table(list(self.columns), zip(*self.columns.values(), strict=True), provenance)


def _of_table(table: Table, name: str) -> Labels:
    plain = False
    if not table.has_header:
        table = with_label_headings(table)
        plain = "id" not in table.headings
    columns = label_columns(table, find_roles(table))
    if plain:
        columns = {"label": list(table.columns[table.headings.index("label")])}
    is_sure = table.has_header or plain or table.separator == "\t" or all(map(headings.is_file_name, columns["id"]))
    return Labels(name, columns, table.lines, table.provenance, plain, cut_at="" if is_sure else table.separator)


def libsvm_labels(content: str, name: str) -> Labels:
    """The labels of a LIBSVM file, whose rows go by their numbers."""
    lines = libsvm.libsvm_lines(content)
    labels = [line.label.replace(",", tags.LIST_MARK) for line in lines]
    return Labels(name, {"label": labels}, [line.number for line in lines])


def labels_from(file: IO[bytes], name: str) -> Labels:
    """Read an open label file, which may be a shard, or someone else's arrays."""
    archive = archive_from(file, name) if is_archive(file) else None
    file.seek(0)
    with about(shown(name)):
        if archive and archive.kind == "arrays":
            columns = label_vector(archive.arrays)
            plain = "id" not in columns
            return Labels(archive.name, columns, list(range(1, len(columns["label"]) + 1)), plain=plain)
        content = text.decode(file)
        if libsvm.is_libsvm(content):
            return libsvm_labels(content, shown(name))
        return _of_table(parse_table(content), shown(name))


def labels_of_images(folder: str, ids: Sequence[str]) -> Labels:
    """The classes and parts that the folders in these images' ids give them, if any."""
    from mklseg.files.images.folders import folder_labels

    with about(folder):
        found = folder_labels(ids)
    columns = {"label": found.labels, "part": found.parts}
    return Labels.of(folder, found.ids, **{name: cells for name, cells in columns.items() if cells})


def _image_ids(folder: str) -> list[str]:
    from mklseg.files.images.finding import find_images

    return list(find_images(folder))


def read_labels(name: str) -> Labels:
    """Read a label file, or a folder of images, by name; `-` is standard input."""
    if os.path.isdir(name):
        return labels_of_images(name, _image_ids(name))
    with reading(name) as file:
        labels = labels_from(file, name)
    with about(labels.name):
        check_whole(labels.provenance)
    return labels


def read_list(name: str) -> Labels:
    """Read any label file, or one id a line, as a list of distinct ids."""
    return Labels.of(name, _image_ids(name)) if os.path.isdir(name) else read_labels(name).as_list()


def ids_for(name: str, source: str, count: int, numbered: bool) -> list[str]:
    """The ids that the list `name` gives, in order, to the `count` rows of `source`, which must be `numbered`."""
    if not numbered:
        raise DataError(f"{source}: has ids of its own; drop --ids")
    labels = read_labels(name)
    if labels.positional and not labels.plain:
        raise DataError(f"{labels.name}: has no `id` column; give one id a line")
    if labels.cut_at:
        raise DataError(
            f"{labels.name}: {labels.cut_at!r} may be part of its ids, or end them; "
            f"add the header `id` for whole lines, or `id{labels.cut_at}label`"
        )
    if len(labels) != count:
        raise DataError(f"{labels.name}: has {len(labels)} ids, but {source} has {count} rows; give one for each")
    if labels.plain:
        labels = replace(labels, columns={"id": [clean_id(cell) for cell in labels.columns["label"]]}, plain=False)
    return labels.unique().ids
