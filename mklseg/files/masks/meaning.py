"""What the values in a set of masks mean. The whole set decides, since one mask may show too little."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mklseg.files.masks.classes import BLACK_AND_WHITE, MOST_CLASSES, Classes, Entry, is_background_name
from mklseg.files.masks.colours import BLACK, GREY_STEP, WHITE, colour_index, colour_name
from mklseg.files.masks.mask import Kind, Legend, Value
from mklseg.support.errors import DataError, some
from mklseg.support.lazy import cached_property

NO_CLASS = -1
Meanings = dict[Value, int]  # each value's class, or NO_CLASS; a value that nothing explains is absent


def _are_shades(levels: Iterable[int]) -> bool:
    """Whether grey levels divide the way from black to white evenly, as 0, 128 and 255 do."""
    ordered = sorted({0, *levels})
    return len(ordered) > 1 and np.allclose(ordered, np.linspace(0, 255, len(ordered)), rtol=0, atol=len(ordered) / 2)


def _is_plain_object(value: Value) -> bool:
    return value.is_white or value == Value.grey(1)


@dataclass(frozen=True)
class Survey:
    """The legends of all the masks in a set."""

    legends: Sequence[Legend]

    @cached_property
    def values(self) -> dict[Kind, list[Value]]:
        """The distinct values in each kind of mask."""
        found: dict[Kind, dict[Value, None]] = defaultdict(dict)
        for legend in self.legends:
            found[legend.kind] |= dict.fromkeys(legend.values)
        return {kind: list(found[kind]) for kind in Kind if kind in found}

    @cached_property
    def foreground(self) -> set[Value]:
        """The values that are neither background nor void."""
        return {value for legend in self.legends for value in legend.foreground}

    @property
    def is_black_and_white(self) -> bool:
        """Whether each mask has at most one value beside its background, and that is 1 or white."""
        single = all(len(legend.foreground) <= 1 for legend in self.legends)
        return single and all(map(_is_plain_object, self.foreground))

    @property
    def white_may_be_void(self) -> bool:
        """Whether 255 would stand beside other grey levels, and so be neither the white of an object nor a colour."""
        has_greys = any(value.number not in (0, 255) for value in self.values.get(Kind.GREY, ()) if not value.void)
        return has_greys and Kind.COLOUR not in self.values and not self.is_black_and_white

    @cached_property
    def shades(self) -> list[int]:
        """The grey levels, if they run evenly up to white, which may then be the last class or void. Otherwise none."""
        values = self.values.get(Kind.GREY, ())
        levels = sorted(value.number for value in values if value.number is not None and not value.void)
        return levels if self.white_may_be_void and _are_shades(levels) else []

    @property
    def white_is_void(self) -> bool:
        """Whether 255 would stand beside class numbers, rather than be one of several shades."""
        return self.white_may_be_void and not self.shades

    @property
    def has_void_everywhere(self) -> bool:
        """Whether every mask has void pixels."""
        voids = {Value.grey(255)} if self.white_is_void else set()
        return all(any(value.void or value in voids for value in legend.values) for legend in self.legends)

    @property
    def has_one_palette(self) -> bool:
        """Whether indices and colours go together. Programs that shrink PNG files reorder each one's palette."""
        values = self.values.get(Kind.PALETTE, [])
        return len({value.number for value in values}) == len({value.colour for value in values}) == len(values)


def _lookup(classes: Classes, attribute: str) -> dict[Any, int]:
    """Class numbers by their entries' `name`, `colour` or `number`."""
    table = {getattr(entry, attribute): NO_CLASS for entry in classes.entries if entry.ignored}
    table |= {getattr(entry, attribute): number for number, entry in enumerate(classes.counted)}
    table.pop(None, None)
    return table


def _by(attribute: str, values: Sequence[Value], table: dict[Any, int]) -> Meanings:
    known = {value: table[getattr(value, attribute)] for value in values if getattr(value, attribute) in table}
    return {value: NO_CLASS for value in values if value.void} | known


def _by_name(values: Sequence[Value], classes: Classes) -> Meanings:
    """Outlines go by their labels, and what lies outside them is background, or void if that has outlines too."""
    outside = classes.background
    if outside is None or classes.names[outside] in {value.name for value in values}:
        outside = NO_CLASS
    folded = {name.casefold(): number for name, number in _lookup(classes, "name").items()}
    meanings = {value: outside for value in values if value.is_background}
    for value in values:
        if value.name and value.name.casefold() in folded:
            meanings[value] = folded[value.name.casefold()]
    return meanings | _by("name", values, _lookup(classes, "name"))


def _of_kind(kind: Kind, survey: Survey, classes: Classes) -> Meanings:
    """The reading, by colours or by numbers, that explains most of the values in the masks of one kind."""
    values = survey.values[kind]
    if kind is Kind.NAMED:
        return _by_name(values, classes)
    numbers = _lookup(classes, "number")
    greys = {GREY_STEP * level: own for level, own in numbers.items() if level <= 255}
    by_colour = _by("colour", values, greys | _lookup(classes, "colour"))
    by_number = _by("number", values, numbers)
    if kind is Kind.GREY:
        void = {Value.grey(255): NO_CLASS} if survey.white_may_be_void else {}
        readings = [by_colour, by_number] if Kind.COLOUR in survey.values else [by_number, by_colour]
        return void | max(readings, key=len)
    agree = all(by_number.get(value, number) == number for value, number in by_colour.items())
    if kind is Kind.PALETTE and survey.has_one_palette and agree:
        return by_number | by_colour
    return by_colour


def as_objects(survey: Survey, classes: Classes) -> Meanings:
    """Every value but the background's as the object, for two classes of which one is the background."""
    if len(classes.names) != 2 or classes.background is None:
        return {}
    meanings = dict.fromkeys(survey.foreground, 1 - classes.background)
    return meanings | {
        value: classes.background for own in survey.values.values() for value in own if value.is_background
    }


def meanings(survey: Survey, classes: Classes, predicted: bool = False) -> Meanings:
    """The class of each value that the classes explain. In `predicted` masks, black and white are never void."""
    found: Meanings = {}
    for kind in survey.values:
        found |= _of_kind(kind, survey, classes)
    if survey.is_black_and_white and predicted:
        return found | as_objects(survey, classes)
    kinds_of_object = {(value.colour, value.name) for value in survey.foreground}
    is_single = len(kinds_of_object) == 1 and Kind.GREY not in survey.values
    if is_single and WHITE in classes.colours:
        return as_objects(survey, classes) | found
    plain = Survey([legend for legend in survey.legends if legend.kind is Kind.GREY])
    for part in (survey, plain):  # black-and-white masks may lie among coloured ones
        if part.is_black_and_white:
            return as_objects(part, classes) | found
    return found


def _named_entries(survey: Survey) -> list[Entry]:
    """The labels in use, numbered from 1 in the file's own order or else the alphabet's, or as they are written."""
    used = sorted({value.name for value in survey.foreground if value.name})
    order = [name for name in dict.fromkeys([*survey.legends[0].order, *used]) if not is_background_name(name)]
    numbers = {name: place for place, name in enumerate(order, 1) if name in used}
    if all(re.fullmatch(r"[1-9][0-9]{0,5}", name) for name in order):
        numbers = {name: int(name) for name in sorted(used, key=int)}
    return [Entry.numbered(0, "background"), *(Entry.numbered(number, name) for name, number in numbers.items())]


def _grey_entries(survey: Survey) -> list[Entry]:
    numbers = sorted(value.number for value in survey.values[Kind.GREY] if value.number is not None and not value.void)
    if survey.white_is_void:
        return [Entry.numbered(number, ignored=number == 255) for number in numbers]
    first = 0 if 0 in numbers else 1
    return [Entry(colour_name(GREY_STEP * level), GREY_STEP * level, k) for k, level in enumerate(numbers, first)]


def _coloured_entries(survey: Survey) -> list[Entry]:
    indexed = [value for value in survey.values.get(Kind.PALETTE, ()) if not value.void]
    plain = [value for value in survey.values.get(Kind.COLOUR, ()) if not value.void]
    colours = sorted({value.colour for value in indexed + plain if value.colour is not None})
    numbers: dict[int | None, int | None] = {}
    if indexed and survey.has_one_palette:
        numbers = {value.colour: value.number for value in indexed}
    elif all(colour_index(colour) <= 255 for colour in colours):
        numbers = {colour: colour_index(colour) for colour in colours}
    elif len(colours) == 2 and colours[0] == BLACK:
        numbers = {colour: place for place, colour in enumerate(colours)}
    return [Entry(colour_name(colour), colour, numbers.get(colour), numbers.get(colour) == 255) for colour in colours]


def _with_leftovers(entries: list[Entry], survey: Survey) -> list[Entry]:
    """Add the values of the grey masks that lie among coloured ones."""
    explained = meanings(survey, Classes(tuple(entries)))
    for value in survey.values.get(Kind.GREY, ()):
        if value in explained or value.number is None:
            continue
        if value.colour is not None and Kind.COLOUR in survey.values:
            entries.append(Entry(colour_name(value.colour), value.colour))
        else:
            entries.append(Entry.numbered(value.number))
    return entries


def _ask_about_white(shades: Sequence[int]) -> DataError:
    return DataError(
        f"its masks have the greys {some(map(str, shades), 6)}, so 255 may be a class or void; "
        "give --classes a file with a name a line, from dark to light: "
        f"{len(shades)} names if white is a class, or {len(shades) - 1} if it is void"
    )


def classes_shown(survey: Survey, scribbles: bool = False) -> Classes:
    """The classes that the masks show. Among `scribbles`, the background is no class, but unlabelled."""
    if Kind.NAMED in survey.values:
        entries = _named_entries(survey)
    elif survey.is_black_and_white and not scribbles:
        return BLACK_AND_WHITE
    elif survey.shades and not scribbles:
        raise _ask_about_white(survey.shades)
    elif survey.values.keys() == {Kind.GREY}:
        entries = _grey_entries(survey)
    else:
        entries = _with_leftovers(_coloured_entries(survey), survey)
    classes = Classes(tuple(entries))
    if scribbles:
        classes = classes.for_scribbles()
    if len(classes.names) > MOST_CLASSES:
        raise DataError(f"its masks have {len(classes.names)} values, and the limit is {MOST_CLASSES} classes")
    return classes


def _of_shades(names: Sequence[str], shades: Sequence[int]) -> Classes:
    """The classes with these names, from dark to light. White is void if no name is left for it."""
    entries = [Entry(name, GREY_STEP * shades[number], number) for number, name in enumerate(names)]
    void = [Entry("void", WHITE, 255, ignored=True)] if len(names) < len(shades) else []
    return Classes((*entries, *void))


def classes_listed(survey: Survey, listed: Classes, scribbles: bool = False) -> Classes:
    """The classes of a list, as these masks use them. A list that leaves out the background counts from 1."""
    numbers = {value.number for value in survey.foreground}
    only_names = listed == Classes.of_names(listed.names)
    if only_names and not scribbles and len(survey.shades) - len(listed.names) in (0, 1):
        return _of_shades(listed.names, survey.shades)
    lacks_background = len(listed.names) in numbers and len(listed.names) + 1 not in numbers
    if Kind.NAMED in survey.values:
        lacks_background = listed.names[0] in {value.name for value in survey.foreground}
    if only_names and lacks_background and not is_background_name(listed.names[0]):
        has_zero = any(value.is_background for own in survey.values.values() for value in own)
        entries = Classes.of_names(["background", *listed.names]).entries
        listed = Classes(entries if has_zero else entries[1:])
    if not scribbles:
        return listed
    if any(entry.colour == BLACK for entry in listed.entries):
        return listed.for_scribbles()
    shift = int(any(entry.number == 0 for entry in listed.entries))
    strokes = [replace(own, number=None if own.number is None else own.number + shift) for own in listed.entries]
    return Classes((Entry.numbered(0, "unlabelled", ignored=True), *strokes))
