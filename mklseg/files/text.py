"""Delimited text as spreadsheets and people save it: its lines, cells and numbers, and how we write it."""

import csv
import io
import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import IO, Any

import numpy as np

from mklseg.files.archive import is_archive
from mklseg.files.shards import with_row_count
from mklseg.support.errors import DataError

MISSING = frozenset({"", "?", "na", "n/a", "nan", "null", "#n/a"})
_COMMA_NUMBER = re.compile(r"[-+]?\d*,\d+([eE][-+]?\d+)?")
_DECIMAL_COMMA = re.compile(r"[-+]?[\d.\s]*,\d+([eE][-+]?\d+)?")
_THOUSANDS = {mark: re.compile(rf"[-+]?[1-9]\d{{0,2}}[{mark}]\d{{3}}") for mark in ",."}
# Thousands that leave no doubt: 1,234.5 or 1.234,5 with the other mark for decimals, or 1 234.
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}(?:([,.])\d{3}(?:\1\d{3})*(?!\1)[,.]\d+|(?: \d{3})+(?:[,.]\d+)?)")
_FORMULA = re.compile(r"'*\s*[=+\-@].", re.DOTALL)  # with any apostrophes that guard it already
_NEEDS_QUOTES = re.compile(r'^[\s#`]|[\t\n\r"]|\s$')


@dataclass(frozen=True)
class Row:
    """The cells of a row, and the line on which it starts."""

    line: int
    cells: list[str]


def decode(file: IO[bytes]) -> str:
    """A text file's content. Call inside `errors.about`."""
    if is_archive(file):
        raise DataError("is an archive, but a text file is needed here; check the order of the arguments")
    try:
        text = file.read().decode("utf-8-sig")
    except UnicodeDecodeError:
        text = "\0"
    if "\0" in text:
        raise DataError("is not UTF-8 text; save a table as UTF-8 (in a spreadsheet: CSV UTF-8), and arrays as .npz")
    return unicodedata.normalize("NFC", text)


def lines_of(text: str) -> list[str]:
    """Split on any system's line ends, and on nothing else. The fence around pasted text counts as an empty line."""
    return ["\n" if line.startswith("```") else line for line in io.StringIO(text, newline=None)]


def _unguarded(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell


def _cleaned(cells: list[str], written: str) -> list[str]:
    """The cells without padding, which only quotes preserve, and without the guards that `format_table` adds."""
    if '"' in written:
        cells = [cell if '"' + cell.replace('"', '""') + '"' in written else cell.strip() for cell in cells]
    else:
        cells = [cell.strip() for cell in cells]
    return [_unguarded(cell) for cell in cells] if "'" in written else cells


def _reader(lines: Iterable[str], separator: str) -> Any:
    if separator == " ":
        lines = (line.replace("\t", " ").strip() + "\n" for line in lines)
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def split_line(line: str, separator: str) -> list[str]:
    """One line's trimmed cells, whatever quote it leaves open. A space stands for any run of blanks."""
    try:
        return [cell.strip() for cell in next(_reader([line], separator), [])]
    except csv.Error:  # a cell of more than 128 kB, so this is not the separator
        return [line]


def _swallows_rows(cells: list[str], spanned: Sequence[str], separator: str) -> bool:
    """Whether a quoted cell that runs over these lines holds other rows, and not just a note of several lines."""
    needed = len(cells) - 1
    inside = max(cell.count(separator) for cell in cells if "\n" in cell)
    return inside >= needed and any(line.count(separator) >= needed for line in spanned[1:])


def split_rows(lines: Sequence[str], separator: str) -> list[Row]:
    """Split lines into cells, leaving out empty rows. A quote that is never closed is an error."""
    reader = _reader([*lines, "\n"], separator)  # only an open quote carries a row on to the extra line
    rows = []
    start = 0
    while start < len(lines):
        try:
            cells = next(reader)
        except csv.Error:
            cells = None
        spanned = lines[start : reader.line_num]
        unclosed = cells is None or reader.line_num > len(lines)
        if unclosed or (len(spanned) > 1 and _swallows_rows(cells, spanned, separator)):
            raise DataError(f'line {start + 1} opens a quote (") that it does not close; close or remove it')
        cells = _cleaned(cells, "".join(spanned))
        if "".join(cells).strip():
            rows.append(Row(start + 1, cells))
        start = reader.line_num
    return rows


def number(cell: str) -> float | None:
    """The cell's value, with a point or a comma for decimals; NaN if it is missing, None if it is text."""
    cell = unicodedata.normalize("NFKC", cell).strip().replace("−", "-")
    if cell.casefold() in MISSING:
        return np.nan
    if "_" in cell:  # Python would read 2008_000008 as a number
        return None
    if grouped := _GROUPED.fullmatch(cell):
        cell = cell.replace(grouped[1] or " ", "")
    try:
        return float(cell.replace(",", ".") if _COMMA_NUMBER.fullmatch(cell) else cell)
    except ValueError:
        return None


def _has_decimal_commas(cells: Sequence[str]) -> bool:
    if "," not in "".join(cells):
        return False
    return any(_DECIMAL_COMMA.fullmatch(cell) and not _THOUSANDS[","].fullmatch(cell) for cell in cells)


def check_marks(columns: Sequence[Sequence[str]], lines: Sequence[int], others: Iterable[Sequence[str]] = ()) -> None:
    """Refuse 1,234 unless some cell, also of the `others`, has a decimal comma; if one has, refuse 1.234."""
    mark = "." if any(map(_has_decimal_commas, [*columns, *others])) else ","
    for cells in columns:
        if mark not in "".join(cells):
            continue
        for line, cell in zip(lines, cells, strict=True):
            if _THOUSANDS[mark].fullmatch(cell):
                raise DataError(
                    f"line {line}: the {mark!r} in {cell!r} may mark decimals or thousands; "
                    "write decimals with a point, and thousands with nothing"
                )


@lru_cache(2**16, typed=True)  # labels recur, and so do ids in every split
def _written(value: object) -> str:
    cell = "" if value is None else str(value)
    if _FORMULA.match(cell) and number(cell) is None:
        cell = "'" + cell  # a spreadsheet then takes it for text
    if _NEEDS_QUOTES.search(cell):
        cell = '"' + cell.replace('"', '""') + '"'
    return cell


def format_table(header: Sequence[str], rows: Iterable[Sequence[object]], provenance: Sequence[str] = ()) -> str:
    """Tab-separated text that reads back unchanged, and in which a spreadsheet finds no formula."""
    body = ["\t".join(map(_written, row)) for row in rows]
    comments = [f"# {line}" for line in with_row_count(provenance, len(body))]
    return "\n".join([*comments, "\t".join(map(_written, header)), *body, ""])
