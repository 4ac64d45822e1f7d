"""The one table reader: finds the separator, the header and the rows, under label files and feature tables alike."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from mklseg.files.shards import check_uncut
from mklseg.files.tables import headings
from mklseg.files.tables.headings import folded, is_file_name
from mklseg.files.text import MISSING, Row, lines_of, number, split_line, split_rows
from mklseg.rows.ids import row_numbers
from mklseg.support.errors import DataError
from mklseg.support.lazy import cached_property

FROM_ZERO = "ids count from 0"  # a provenance line that survives when a split drops id 0

_SEPARATORS = ("\t", ";", ",", "|", " ")
_KNOWN = frozenset({*headings.ID, *headings.LABEL, "better", "worse"})
_CERTAIN = frozenset({"id", "label"})  # the other headings might also be somebody's labels
_SPREADSHEET_ERRORS = ("#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NUM!", "#NAME?")
_SAMPLE = 50  # lines that show a table's layout


@dataclass(frozen=True)
class Table:
    """Rows of text. Without a header, `headings` count from 0. `provenance` is the comments before the rows."""

    headings: list[str]
    has_header: bool
    rows: list[Row]
    separator: str
    provenance: tuple[str, ...] = ()

    @property
    def lines(self) -> list[int]:
        """Each row's line in the file."""
        return [row.line for row in self.rows]

    @cached_property
    def columns(self) -> list[tuple[str, ...]]:
        """The cells by column. A short row is filled with empty ones."""
        width = len(self.headings)
        padded = [row.cells[:width] + [""] * (width - len(row.cells)) for row in self.rows]
        return list(zip(*padded, strict=True))


def _is_comment(line: str) -> bool:
    """Whether a line is a comment in any table. `#1.png` is an id, and `#N/A` a spreadsheet's error."""
    if not line.startswith("#") or line.startswith(_SPREADSHEET_ERRORS):
        return False
    return line.startswith("# ") or not any(is_file_name(split_line(line, mark)[0]) for mark in _SEPARATORS[:3])


def _is_id_with_hash(line: str, separator: str, width: int) -> bool:
    """Whether a line that starts with `#`, below a header, is a row like the others."""
    cells = split_line(line, separator)
    if len(cells) != width:
        return False
    return not line.startswith("# ") or (width > 1 and is_file_name(cells[0]))


def _filled(cells: list[str]) -> list[str]:
    return [cell for cell in cells if cell]


def _header_evidence(sample: list[list[str]], index: int, separator: str) -> tuple[int, bool, int] | None:
    """How much a line is like a header with known headings, or None if it cannot be one."""
    cells = [folded(cell) for cell in _filled(sample[index])]
    known = _KNOWN.intersection(cells)
    if not known or any(map(is_file_name, sample[index])):
        return None
    if separator == " " and len(known) < len(cells) and cells[0] != "id":  # a sentence
        return None
    if len(known) == 1 and "id" not in known:
        follows_rows = any(len(_filled(earlier)) >= len(cells) for earlier in sample[:index])
        later = [row for row in sample[index + 1 :] if len(cells) == 1 or row != sample[index]]
        is_a_value = not known & _CERTAIN and any(folded(cell) in known for row in later for cell in row)
        if follows_rows or is_a_value:
            return None
    return len(known), "id" in known, len(cells)


def _has_marks(lines: list[str]) -> bool:
    """Whether a mark divides these lines alike. Then a blank is padding, or lies in a heading: `score:tabby cat`."""
    widths = ({len(split_line(line, mark)) for line in lines} for mark in _SEPARATORS if mark != " ")
    return any(len(found) == 1 and found != {1} for found in widths)


def _known_header(sample: list[str]) -> tuple[int, str] | None:
    """The place of the line with most known headings, and its separator. Earlier ones win ties."""
    best = (0, False, 0)
    found = None
    for separator in _SEPARATORS:
        rows = [split_line(line, separator) for line in sample]
        for index, cells in enumerate(rows):
            if len(cells) > 20 and index > 5:  # spares a wide table the search; titles are few
                break
            evidence = _header_evidence(rows, index, separator)
            if evidence and evidence > best and not (separator == " " and _has_marks(sample[index : index + 2])):
                best = evidence
                found = (index, separator)
    return found


def _blanks_separate(rows: list[list[str]]) -> bool:
    """Whether blanks divide these lines into columns, rather than names such as `class 1` into words."""
    if 2 * sum(is_file_name(cells[0]) and not is_file_name(cells[-1]) for cells in rows) > len(rows):
        return True
    numeric = sum(number(cell) is not None for cells in rows for cell in cells[:20])
    words = sum(number(cell) is None for cells in rows for cell in cells[:20])
    if numeric > words:
        return True
    ends_in_numbers = 2 * sum(number(cells[-1]) is not None for cells in rows) > len(rows)
    return ends_in_numbers and len({cells[0] for cells in rows}) == len(rows)


def _are_cut_names(rows: list[list[str]]) -> bool:
    """Whether these cells are pieces of file names that hold the separator, such as `Smith, John.jpg`."""
    for *pieces, last in rows:
        is_data = len(pieces) > 1 and any(number(piece) is not None for piece in pieces)
        if is_data or not is_file_name(last) or any(is_file_name(piece.strip()) for piece in pieces):
            return False
    return True


def _likeliest_separator(sample: list[str]) -> str:
    """The separator that gives most lines the same number of cells. Earlier ones win near-ties."""
    best = "\t"
    most = 0
    for separator in _SEPARATORS:
        rows = [cells for line in sample if any(cells := split_line(line, separator))]
        if separator != "\t" and _are_cut_names(rows):
            continue
        for width, count in Counter(map(len, rows)).most_common(1):
            is_better = width > 1 and count > max(1.25 * most, len(rows) / 2)
            if is_better and (separator != " " or _blanks_separate(rows)):
                best = separator
                most = count
    return best


def _usual_width(rows: list[Row]) -> int:
    return Counter(len(row.cells) for row in rows).most_common(1)[0][0]


def _without_titles(rows: list[Row]) -> list[Row]:
    width = _usual_width(rows)
    for index, row in enumerate(rows):
        filled = _filled(row.cells)
        is_short = len(filled) == 1 < width or len(row.cells) < width - 1
        if not is_short or number(filled[0]) is not None or is_file_name(filled[0]):
            return rows[index:]
    return rows


def _steps(cells: list[str]) -> np.ndarray:
    """The differences between a row's numbers."""
    values = np.array([number(cell) for cell in cells], float)
    return np.diff(values[np.isfinite(values)])


def _is_scale(cells: list[str]) -> bool:
    """Whether a row counts its columns from 0, as pandas does, or steps evenly through many, as wavelengths do."""
    if len(cells) >= 4 and cells == row_numbers(len(cells)):
        return True
    steps = _steps(cells)
    return len(steps) >= 7 and steps[0] != 0 and np.allclose(steps, steps[0], atol=0)


def _are_decimals(cells: list[str]) -> bool:
    """Whether no cell is written as a whole number."""
    return not any(cell.lstrip("-").isdecimal() for cell in cells)


def _is_numbered_header(first: list[str], below: list[list[str]]) -> bool:
    """Whether the first row is a scale, or whole numbers beside an index. The last column may be the labels."""
    if _is_scale(first[:-1]) and not _is_scale(below[0][:-1]):
        return True
    if len(first) > 1 and first == row_numbers(len(first)) and all(map(_are_decimals, below)):
        return True
    index = [cells[0] for cells in below]
    has_index = all(cell.isdecimal() or number(cell) is None for cell in index) and len(set(index)) == len(index)
    are_names = all(cell.isdecimal() for cell in first[1:]) and len(set(first)) == len(first)
    return first[0] == "" and has_index and are_names


def _heads_values(first: list[str], below: list[list[str]], place: int) -> bool:
    """Whether the first row has a word here, above numbers or file names."""
    if number(first[place]) is not None:
        return False
    cells = [row[place] for row in below if place < len(row) and row[place]]
    values = [cell for cell in cells if number(cell) is not None or is_file_name(cell)]
    return 2 * len(values) > len(cells) and first[place] not in cells


def _is_short_header(first: list[str], rows: list[Row]) -> bool:
    """R writes one heading less than it has columns."""
    return 1 < len(first) == _usual_width(rows) - 1 and all(number(cell) is None for cell in first)


def _looks_like_header(rows: list[Row]) -> bool:
    """A header is a row of words above numbers or above file names, or is numbered."""
    first = rows[0].cells
    below = [row.cells for row in rows[1:20]]
    if not below:
        return False
    if any(is_file_name(cell) and is_file_name(under) for cell, under in zip(first, below[0], strict=False)):
        return _is_short_header(first, rows) and all(map(is_file_name, first))  # R's matrix between images
    if _is_short_header(first, rows):
        return True
    words = sum(_heads_values(first, below, k) for k in range(len(first)))
    steps = _steps(first)
    is_rising = len(steps) >= 2 and (steps > 0).all()
    numbers = sum(number(cell) is not None and cell.casefold() not in MISSING for cell in first)
    if words and (words >= numbers or is_rising):  # one word among unordered numbers is a damaged cell
        return True
    return _is_numbered_header(first, below)


def _commented_header(comments: list[str], separator: str, width: int) -> list[str] | None:
    """The header that NumPy writes as a comment, if it has a heading that matters."""
    cells = split_line(comments[-1], separator) if comments else []
    return cells if len(cells) == width > 1 and _KNOWN.intersection(map(folded, cells)) else None


def _with_row_names(names: list[str], rows: list[Row]) -> list[str]:
    """R leaves its row names without a heading."""
    one_more = all(len(row.cells) == len(names) + 1 and row.cells[-1] for row in rows[:2])
    if one_more and _usual_width(rows) == len(names) + 1 and not headings.places(names[:1], headings.ID):
        return ["", *names]
    return names


def _from_known_header(lines: list[str], start: int, separator: str) -> list[Row]:
    width = len(split_line(lines[start], separator))
    kept = [line if not line.startswith("#") or _is_id_with_hash(line, separator, width) else "\n" for line in lines]
    return split_rows(["\n"] * start + kept[start:], separator)


def _provenance(lines: list[str], start: int) -> list[str]:
    """The comments before line `start`, and our own wherever they stand, as in files that were joined with `cat`."""
    ours = [line for line in lines[start:] if line.startswith(("# mklseg", f"# {FROM_ZERO}"))]
    comments = [line for line in lines[:start] if line.startswith("#")]
    return [line[1:].strip() for line in comments + ours]


def parse_table(content: str, header: bool | None = None) -> Table:
    """Read a table's text. `header` says whether it has one; None detects that. Call inside `errors.about`."""
    lines = lines_of(content)
    uncommented = ["\n" if _is_comment(line) else line for line in lines]
    sampled = [index for index, line in enumerate(uncommented) if line.strip()][:_SAMPLE]
    sample = [lines[index] for index in sampled]
    known = None if header is False else _known_header(sample)
    if known:
        place, separator = known
        rows = _from_known_header(lines, sampled[place], separator)
    else:
        separator = _likeliest_separator(sample)
        rows = split_rows(uncommented, separator)
    if not rows:
        raise DataError("has no rows")
    if not known:
        rows = _without_titles(rows)
    provenance = _provenance(lines, rows[0].line - 1)

    if header is None:
        header = bool(known) or _looks_like_header(rows)
    names: list[str] | None
    if header:
        first = rows[0].cells
        is_repeated = not first[0].isdigit()  # files that were joined with `cat` repeat their header
        rows = [row for row in rows[1:] if not (is_repeated and row.cells == first)]
        if not rows:
            raise DataError("has a header but no rows")
        names = _with_row_names([cell.strip() for cell in first], rows)
    else:
        names = _commented_header(provenance, separator, _usual_width(rows))

    width = len(names) if names else _usual_width(rows)
    check_uncut(provenance, len(rows), content.endswith("\n"))
    for row in rows:
        if any(row.cells[width:]):
            raise DataError(
                f"line {row.line} has {len(row.cells)} cells, not {width}; quote cells that hold the separator"
            )
    return Table(names or [str(k) for k in range(width)], bool(names), rows, separator, tuple(provenance))
