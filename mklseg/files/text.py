"""Delimited text as spreadsheets and people save it: the lines, cells and numbers under every table reader."""

import csv
import io
import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import IO

import numpy as np

from mklseg.files.archive import is_archive
from mklseg.support.errors import DataError

SEPARATORS = ("\t", ";", ",", "|", " ")
MISSING = frozenset({"", "?", "na", "n/a", "nan", "null", "#n/a"})
_COMMA_NUMBER = re.compile(r"[-+]?\d*,\d+([eE][-+]?\d+)?")
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")


@dataclass(frozen=True)
class Row:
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
        raise DataError("is not UTF-8 text; save it as UTF-8 (in a spreadsheet: CSV UTF-8)")
    return unicodedata.normalize("NFC", text)


def lines_of(text: str) -> list[str]:
    """Split on any system's line ends, and on nothing else. The fence around pasted text counts as an empty line."""
    return ["\n" if line.startswith("```") else line for line in io.StringIO(text, newline=None)]


def split_rows(lines: Sequence[str], separator: str, first_line: int = 1) -> list[Row]:
    """Split lines into trimmed cells, leaving out empty rows. A space stands for any run of blanks."""
    if separator == " ":
        lines = [line.replace("\t", " ").strip() + "\n" for line in lines]
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    try:
        rows = [Row(first_line - 1 + reader.line_num, [cell.strip() for cell in cells]) for cells in reader]
    except csv.Error as error:
        raise DataError(f"line {first_line - 1 + reader.line_num}: {error}; is a quote left open?") from None
    return [row for row in rows if any(row.cells)]


def check_width(row: Row, width: int) -> list[str]:
    """The row's cells, padded to `width`."""
    if any(row.cells[width:]):
        raise DataError(f"line {row.line} has {len(row.cells)} cells, not {width}; quote cells that hold the separator")
    return row.cells[:width] + [""] * (width - len(row.cells))


def clean_id(text: str) -> str:
    """An id as we compare it: forward slashes, composed accents, no leading `./`."""
    return unicodedata.normalize("NFC", text).replace("\\", "/").removeprefix("./")


def number(cell: str) -> float | None:
    """The cell's value, with a point or a comma for decimals; NaN if it is missing, None if it is text."""
    if cell.casefold() in MISSING:
        return np.nan
    try:
        return None if "_" in cell else float(cell.replace(",", ".") if _COMMA_NUMBER.fullmatch(cell) else cell)
    except ValueError:
        return float(cell.replace("−", "-")) if re.fullmatch(r"−\d+\.?\d*", cell) else None


def check_commas(rows: Iterable[Row]) -> None:
    """Refuse numbers like 1,234 unless another cell shows that commas are decimal marks."""
    found = [(row.line, cell) for row in rows for cell in row.cells if "," in cell and _COMMA_NUMBER.fullmatch(cell)]
    if found and all(_THOUSANDS.fullmatch(cell) for _, cell in found):
        line, cell = found[0]
        raise DataError(f"line {line}: the comma in {cell!r} may mark decimals or thousands; write a point or nothing")


def format_table(header: Sequence[str], rows: Iterable[Sequence[object]], provenance: Sequence[str] = ()) -> str:
    """Tab-separated text that `split_rows` reads back."""
    out = io.StringIO()
    out.writelines(f"# {line}\n" for line in provenance)
    writer = csv.writer(out, delimiter="\t", lineterminator="\n")
    writer.writerow(header)
    writer.writerows(rows)
    return out.getvalue()
