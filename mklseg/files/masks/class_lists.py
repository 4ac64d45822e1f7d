"""Lists of classes: tables of colours or numbers, names by index, and CVAT's label map."""

import json
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from mklseg.files import text
from mklseg.files.masks.classes import MOST_CLASSES, VOID_NAME, Classes, Entry, coloured_entries, is_background_name
from mklseg.files.masks.colours import packed
from mklseg.files.streams import reading, shown
from mklseg.files.tables import headings
from mklseg.files.tables.labels import Labels
from mklseg.files.tables.reader import parse_table
from mklseg.support.errors import DataError, about

_HEADINGS = {
    "label": (*(word for word in headings.LABEL if not word.endswith("id")), "name", "classnames"),
    "number": ("index", "idx", "number", "value", "pixelvalue", "id", "classid", "labelid", "categoryid"),
    "colour": ("colour", "color", "hex", "rgb"),
    "r": ("r", "red"),
    "g": ("g", "green"),
    "b": ("b", "blue"),
    "ignore": ("ignore", "ignored"),
}
_GAP = r"[\s,;]+"
_RGB = rf"(?P<r>\d+){_GAP}(?P<g>\d+){_GAP}(?P<b>\d+)"
# The forms that a line may have in a list without a header. Every line must have the same one.
_LINES = (
    rf"(?P<label>[^:]+):\s*{_RGB}\s*(:.*)?",  # CVAT's label map
    rf"{_RGB}{_GAP}(?P<label>\D.*)",
    rf"(?P<label>\D.*?){_GAP}{_RGB}",
    rf"(?P<label>\D.*?){_GAP}(?P<colour>#[0-9a-fA-F]{{6}})",
    r"(?P<number>\d+)[\s,;:=]+(?P<label>\D.*)",
    r"(?P<label>\D.*?)\s*[\t,;:=]\s*(?P<number>\d+)",
    r"(?!.*(::|,\s*\d))(?P<label>[^\t]+)",  # a name, which is no damaged line of the forms above
)


def _has_header(line: str) -> bool:
    words = {headings.folded(word) for word in re.split(r'[\s,;|"]+', line)}
    joined = {headings.folded(cell) for cell in re.split(r'[\t,;|"]+', line)}
    found = [key for key, spellings in _HEADINGS.items() if (words | joined).intersection(spellings)]
    return "label" in found and (len(found) > 1 or headings.folded(line) in _HEADINGS["label"])


def _headed(content: str) -> tuple[dict[str, list[str]], list[int]]:
    table = parse_table(content, header=True)
    columns = {}
    for key, spellings in _HEADINGS.items():
        for place in headings.places(table.headings, spellings)[:1]:
            columns[key] = list(table.columns[place])
    return columns, table.lines


def _unheaded(lines: dict[int, str]) -> tuple[dict[str, list[str]], list[int]]:
    for form in _LINES:
        matches = [match for line in lines.values() if (match := re.fullmatch(form, line))]
        if len(matches) == len(lines):
            return {key: [match[key].strip(' "') for match in matches] for key in matches[0].groupdict()}, list(lines)
        if 2 * len(matches) > len(lines):
            break
    odd = next(number for number, line in lines.items() if not re.fullmatch(form, line))
    raise DataError(f"line {odd} is not like the others; give a table of `label r g b`, or one name a line")


def _listed(content: str) -> tuple[dict[str, list[str]], list[int]]:
    """A text's columns under the keys of `_HEADINGS`, and its rows' lines."""
    stripped = {number: line.strip() for number, line in enumerate(text.lines_of(content), 1)}
    lines = {
        number: line for number, line in stripped.items() if line.strip(",;") and not re.match(r"#(?!\w{6})", line)
    }
    if not lines:
        raise DataError("lists no class")
    for number, line in list(lines.items())[:10]:
        if _has_header(line):
            return _headed("\n" * (number - 1) + "".join(text.lines_of(content)[number - 1 :]))
    return _unheaded(lines)


def names_by_number(listed: Any) -> dict[int, str]:
    """From a list of names, or a mapping between numbers and names, as JSON and YAML files hold them."""
    if isinstance(listed, dict) and "names" in listed:
        return names_by_number(listed["names"])
    if isinstance(listed, list) and all(isinstance(name, str | int) for name in listed):
        return dict(enumerate(map(str, listed)))
    if isinstance(listed, dict) and all(str(key).isdecimal() for key in listed):
        return {int(number): str(name) for number, name in listed.items()}
    if isinstance(listed, dict) and all(str(number).isdecimal() for number in listed.values()):
        return {int(number): str(name) for name, number in listed.items()}
    raise DataError("has no list of class names; give them in order, or by their numbers")


def parsed_structure(content: str) -> Any:
    """The content of a YAML or JSON text. YAML's values all stay text, so that a class may be called `no`."""
    import yaml

    try:
        return json.loads(content) if content.lstrip().startswith(("{", "[")) else yaml.load(content, yaml.BaseLoader)
    except (yaml.YAMLError, json.JSONDecodeError, RecursionError) as error:
        raise DataError(f"is not valid YAML or JSON ({' '.join(str(error).split())})") from None


def _table(name: str) -> Labels:
    with reading(name) as file, about(shown(name)):
        content = text.decode(file)
        if not name.lower().endswith((".json", ".yaml", ".yml")):
            return Labels(shown(name), *_listed(content))
        names = names_by_number(parsed_structure(content))
    columns = {"label": list(names.values()), "number": [str(number) for number in names]}
    return Labels(shown(name), columns, list(range(1, len(names) + 1)))


def _whole_numbers(table: Labels, column: str, highest: int) -> list[int]:
    values = table.numbers(column)
    for line, value in zip(table.lines, values, strict=True):
        if not (value.is_integer() and 0 <= value <= highest):
            raise DataError(f"{table.name}: line {line}: {column} must be a whole number from 0 to {highest}")
    return [int(value) for value in values]


def _colours(table: Labels) -> list[int] | None:
    if not table.columns.keys().isdisjoint("rgb"):
        return packed(list(zip(*(_whole_numbers(table, band, 255) for band in "rgb"), strict=True))).tolist()
    if "colour" not in table.columns:
        return None
    from PIL import ImageColor

    colours = []
    for line, cell in zip(table.lines, table.column("colour"), strict=True):
        try:
            colours.append(int(packed(ImageColor.getrgb(cell)[:3])))
        except ValueError:
            raise DataError(f"{table.name}: line {line}: {cell!r} is no colour; write it like #80ff00") from None
    return colours


def _numbered_as_named(entries: list[Entry]) -> list[Entry]:
    """Classes that are named `2`, `7`… behind a background have those numbers, as in the masks that they came from."""
    first, *others = entries
    if is_background_name(first.name) and all(re.fullmatch(r"[1-9][0-9]{0,5}", entry.name) for entry in others):
        return [first, *(replace(entry, number=int(entry.name)) for entry in others)]
    return entries


def _entries(table: Labels) -> list[Entry]:
    names = table.column("label")
    ignored = table.flags("ignore").tolist()
    colours = _colours(table)
    if colours and "number" not in table.columns:
        return _numbered_as_named(coloured_entries(names, colours, ignored))
    numbers = _whole_numbers(table, "number", 2**24 - 1) if "number" in table.columns else list(range(len(names)))
    if colours:
        return [Entry(*fields) for fields in zip(names, colours, numbers, ignored, strict=True)]
    return [Entry.numbered(*fields) for fields in zip(numbers, names, ignored, strict=True)]


def _check_distinct(table: Labels, entries: Sequence[Entry]) -> None:
    seen: set[tuple[str, object]] = set()
    for line, entry in zip(table.lines, entries, strict=True):
        own = {("colour", entry.colour), ("number", entry.number), ("name", None if entry.ignored else entry.name)}
        if seen & own:
            raise DataError(f"{table.name}: line {line} repeats a label, a colour or a number; list each once")
        seen |= {key for key in own if key[1] is not None}


def read_classes(name: str) -> Classes:
    """Read a list of classes in any of its forms."""
    table = _table(name)
    table = table.take([row for row, label in enumerate(table.column("label")) if label != VOID_NAME])
    entries = _entries(table) if len(table) else []
    _check_distinct(table, entries)
    if len(entries) == 1 and table.columns.keys() <= {"id", "label"} and not is_background_name(entries[0].name):
        return Classes.of_names(["background", entries[0].name])
    classes = Classes(tuple(entries))
    if not 2 <= len(classes.names) <= MOST_CLASSES:
        raise DataError(
            f"{table.name}: has {len(classes.names)} classes that are not ignored; give 2 to {MOST_CLASSES}"
        )
    return classes
