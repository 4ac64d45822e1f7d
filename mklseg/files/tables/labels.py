"""Label files: text tables keyed by id. Any of them also serves as a list of ids."""

import os
import re
import warnings
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import IO

import numpy as np

from mklseg.files import text
from mklseg.files.streams import reading, shown
from mklseg.files.text import Row
from mklseg.support.errors import DataError, about, some

FROM_ZERO = "ids count from 0"  # a provenance line that survives when a split drops id 0
_ALIASES = {"id": ("id", "file", "filename", "image", "image_id", "path"), "label": ("label", "class", "category")}
_HEADINGS = {*_ALIASES["id"], *_ALIASES["label"], "better", "worse"}
_TITLE_LINES = 50
_YES = ("yes", "y", "true")


@dataclass(frozen=True)
class Labels:
    """Columns of text by lower-case name. Without an `id` column, rows stand for rows 0, 1, 2… of something else."""

    name: str
    columns: dict[str, list[str]]
    lines: list[int]
    provenance: tuple[str, ...] = ()
    plain: bool = False  # one column and no header: labels where labels are wanted, ids where ids are

    def __len__(self) -> int:
        return len(self.lines)

    @property
    def positional(self) -> bool:
        return "id" not in self.columns

    @property
    def ids(self) -> list[str]:
        return [str(row) for row in range(len(self))] if self.positional else self.columns["id"]

    def column(self, name: str) -> list[str]:
        """A column that must be there and have no empty cell."""
        if name.casefold() not in self.columns:
            raise DataError(f"{self.name}: has no column {name!r}; its columns are {some(self.columns, 8)}")
        cells = self.columns[name.casefold()]
        if "" in cells:
            raise DataError(
                f"{self.name}: line {self.lines[cells.index('')]} has no {name}; fill it in or drop the row"
            )
        return cells

    def numbers(self, name: str) -> np.ndarray:
        """A column of finite numbers."""
        cells = self.column(name)
        values = np.array([text.number(cell) for cell in cells], float)
        with about(self.name):
            for row in np.flatnonzero(~np.isfinite(values)):
                raise DataError(f"line {self.lines[row]}: {name} is {cells[row]!r}, but must be a number")
            text.check_commas(Row(line, [cell]) for line, cell in zip(self.lines, cells, strict=True))
        return values

    def flags(self, name: str) -> np.ndarray:
        """A column of yes and no, which may be absent; an empty cell is no."""
        cells = [cell.casefold() for cell in self.columns.get(name, [""] * len(self))]
        for line, cell in zip(self.lines, cells, strict=True):
            if cell not in (*_YES, "", "no", "n", "false") and text.number(cell) not in (0, 1):
                raise DataError(f"{self.name}: line {line}: {name} is {cell!r}, but must be 0 or 1")
        return np.array([cell in _YES or text.number(cell) == 1 for cell in cells], bool)

    def narrowed(self, only: str | None) -> "Labels":
        """The rows for the ids in the list `only`."""
        if only is None:
            return self
        ids = self.ids
        keep = {ids[row] for row in read_list(only).find_in(ids, self.name, self.positional)}
        return self.take([row for row, name in enumerate(ids) if name in keep])

    def take(self, rows: Sequence[int] | np.ndarray) -> "Labels":
        columns = {name: [cells[row] for row in rows] for name, cells in {"id": self.ids, **self.columns}.items()}
        return replace(self, columns=columns, lines=[self.lines[row] for row in rows], plain=False)

    def unique(self) -> "Labels":
        """These labels, once it is sure that no id repeats."""
        first: dict[str, int] = {}
        for line, name in zip(self.lines, self.ids, strict=True):
            if first.setdefault(name, line) != line:
                raise DataError(f"{self.name}: duplicate id {name!r} on lines {first[name]} and {line}; keep one")
        return self

    def as_list(self) -> "Labels":
        """The distinct ids, in order."""
        if self.plain:
            return replace(
                self, columns={"id": [text.clean_id(c) for c in self.columns["label"]]}, plain=False
            ).as_list()
        if self.positional and {"better", "worse"} <= self.columns.keys():
            return replace(
                self, columns={"id": self.column("better") + self.column("worse")}, lines=self.lines * 2
            ).as_list()
        if self.positional:
            return self
        return self.take(list({name: row for row, name in enumerate(self.ids)}.values()))

    def find_in(self, ids: Sequence[str], source: str, numbered: bool = False) -> np.ndarray:
        """Each row's place among `ids`, which come from the file `source` and are row numbers if `numbered`."""
        if self.positional:
            if not numbered:
                raise DataError(
                    f"{self.name}: has no `id` column, but the rows of {source} have ids; add a header line"
                )
            if len(self) != len(ids):
                raise DataError(f"{self.name}: has {len(self)} rows and no ids, but {source} has {len(ids)} rows")
            return np.arange(len(ids))
        places = {name: place for place, name in enumerate(ids)}
        if not numbered and places.keys().isdisjoint(self.ids):  # VOC's image sets leave the extensions out
            stems = {os.path.splitext(name)[0]: place for name, place in places.items()}
            places = stems if len(stems) == len(places) else places
        if absent := [name for name in self.ids if name not in places]:
            hint = "its rows count from 0" if numbered else f"its ids look like {ids[0]!r}"
            raise DataError(f"{self.name}: {source} has no row for id {some(absent)}; {hint}")
        if numbered and "0" not in self.ids and FROM_ZERO not in self.provenance:
            warnings.warn(f"{self.name}: has no id 0; note that the rows of {source} count from 0", stacklevel=2)
        return np.array([places[name] for name in self.ids], np.int64)

    def text(self, provenance: Sequence[str] = ()) -> str:
        return text.format_table(list(self.columns), zip(*self.columns.values(), strict=True), provenance)


def _header(lines: list[str]) -> tuple[int, str] | None:
    """The header's index and the separator. A title that mentions a heading loses to the line with most headings."""
    best, found = (0, False), None
    for index, line in enumerate(lines[:_TITLE_LINES]):
        for separator in text.SEPARATORS:
            cells = [cell.casefold() for row in text.split_rows([line], separator) for cell in row.cells if cell]
            known = len(_HEADINGS.intersection(cells))
            prose = separator == " " and known < len(cells) and cells[0] != "id"
            first = not any(earlier.strip() and not earlier.startswith("#") for earlier in lines[:index])
            plausible = "id" in cells or known > 1 or (known == 1 and first)
            if plausible and not prose and not line.startswith("#") and (known, "id" in cells) > best:
                best, found = (known, "id" in cells), (index, separator)
    return found


def _names(cells: list[str]) -> list[str]:
    names = [cell.casefold() for cell in cells]
    for name, aliases in _ALIASES.items():
        if alias := next((alias for alias in aliases if alias in names), None):
            names[names.index(alias)] = name
    if repeated := [name for name, count in Counter(names).items() if name and count > 1]:
        raise DataError(f"the header names {some(repeated)} twice; rename one")
    return names


def _headless(lines: list[str]) -> tuple[list[str], list[Row]]:
    """Without a header, a file is one column, or ids and labels."""
    lines = ["\n" if line.startswith("#") else line for line in lines]
    for separator in text.SEPARATORS[:3]:
        rows = text.split_rows(lines, separator)
        widths = {len([cell for cell in row.cells if cell]) for row in rows}
        if widths == {2}:
            return ["id", "label"], rows
        if widths and min(widths) > 2:
            raise DataError("has no header with an `id` column; add one, or convert a table with `mklseg labels`")
    if all(re.fullmatch(r"\d[\d_]* +(-1|0|1)", line.strip()) for line in lines if line.strip()):  # a VOC image set
        return ["id", "label"], text.split_rows(lines, " ")
    return ["label"], text.split_rows(lines, "\t")


def labels_from(file: IO[bytes], name: str) -> Labels:
    """Read an open label file."""
    with about(shown(name)):
        lines = text.lines_of(text.decode(file))
        header = _header(lines)
        if header:
            start, separator = header
            first, *rows = text.split_rows(lines[start:], separator, start + 1)
            names = _names(first.cells)
            rows = [row for row in rows if row.cells != first.cells]  # files joined with `cat` repeat it
            rows = [row for row in rows if not row.cells[0].startswith(("# mklseg", f"# {FROM_ZERO}"))]
        else:
            start, (names, rows) = 0, _headless(lines)
        if not rows:
            raise DataError("has no rows")
        cells = [text.check_width(row, len(names)) for row in rows]
    columns = {key: [row[k] for row in cells] for k, key in enumerate(names) if key}
    for key in columns.keys() & {"id", "better", "worse"}:
        columns[key] = [text.clean_id(cell) for cell in columns[key]]
    provenance = tuple(line[1:].strip() for line in lines[:start] if line.startswith("#"))
    labels = Labels(shown(name), columns, [row.line for row in rows], provenance, not header and len(names) == 1)
    if not labels.positional:
        labels.column("id")
    return labels


def read_labels(name: str) -> Labels:
    """Read a label file by name; `-` is standard input."""
    with reading(name) as file:
        return labels_from(file, name)


def read_list(name: str) -> Labels:
    """Read any label file, or one id a line, as a list of distinct ids."""
    return read_labels(name).as_list()
