"""The classes of a set of masks, each known by its name, its colour and its number."""

import json
from collections.abc import Sequence
from dataclasses import astuple, dataclass, replace

import numpy as np
from PIL import Image

from mklseg.files.masks.colours import BLACK, WHITE, colour_index, colour_name, grey_level, index_colour, unpacked
from mklseg.support.lazy import cached_property

MOST_CLASSES = 255
VOID_NAME = "__ignore__"  # LabelMe's label for pixels of no class. It heads its lists, and is not counted.
_BACKGROUND_NAMES = ("background", "_background_", "__background__")
_VISIBLE_STEP = 48  # greys that lie closer than this are numbers rather than shades


@dataclass(frozen=True)
class Entry:
    """A class: its packed colour, its number in index masks if that is known, and whether its pixels are `ignored`."""

    name: str
    colour: int
    number: int | None = None
    ignored: bool = False

    @classmethod
    def numbered(cls, number: int, name: str | None = None, ignored: bool = False) -> "Entry":
        """A class that has no colour of its own."""
        return cls(name or str(number), index_colour(number), number, ignored)


def is_background_name(name: str) -> bool:
    """Whether annotation tools give this name to the background."""
    return name.casefold() in _BACKGROUND_NAMES


def coloured_entries(names: Sequence[str], colours: Sequence[int], ignored: Sequence[bool]) -> list[Entry]:
    """The classes of a list of colours. Their numbers are their places in it, unless the colours are greys."""
    levels = [grey_level(colour) for colour in colours]
    counted = sorted(
        level for level, left_out in zip(levels, ignored, strict=True) if not left_out and level is not None
    )
    are_numbers = len(counted) == ignored.count(False) and np.diff(counted).min(initial=255) < _VISIBLE_STEP
    in_colour_map = all(colour_index(colour) <= 255 for colour in colours)
    entries = []
    for place, (name, colour, level, left_out) in enumerate(zip(names, colours, levels, ignored, strict=True)):
        if are_numbers and level is not None:
            entries.append(Entry.numbered(level, name, left_out))
        elif are_numbers:
            entries.append(Entry(name, colour, None, left_out))
        else:
            is_void = in_colour_map and colour_index(colour) == 255
            entries.append(Entry(name, colour, 255 if is_void else place, left_out))
    return entries


@dataclass(frozen=True)
class Classes:
    """The entries that are not ignored are the classes 0, 1, 2… of a class map, in which −1 is no class."""

    entries: tuple[Entry, ...]

    @classmethod
    def of_colours(cls, names: Sequence[str], colours: Sequence[int] | np.ndarray) -> "Classes":
        """The classes of a model that stores only their names and packed colours."""
        return cls(tuple(coloured_entries(names, [int(colour) for colour in colours], [False] * len(names))))

    @classmethod
    def of_names(cls, names: Sequence[str]) -> "Classes":
        """Classes that are numbered in this order, from 0."""
        return cls(tuple(Entry.numbered(number, name) for number, name in enumerate(names)))

    @classmethod
    def from_json(cls, text: str) -> "Classes":
        """The reverse of `to_json`."""
        return cls(tuple(Entry(*fields) for fields in json.loads(text)))

    def to_json(self) -> str:
        """All that a model or a result has to store of its classes."""
        return json.dumps([astuple(entry) for entry in self.entries])

    @cached_property
    def counted(self) -> list[Entry]:
        """The entries that are not ignored."""
        return [entry for entry in self.entries if not entry.ignored]

    @property
    def names(self) -> tuple[str, ...]:
        """The classes' names."""
        return tuple(entry.name for entry in self.counted)

    @property
    def colours(self) -> np.ndarray:
        """The classes' packed colours, (classes,)."""
        return np.array([entry.colour for entry in self.counted], np.int32)

    @property
    def palette(self) -> np.ndarray:
        """The classes' colours in bytes, (classes, 3)."""
        return unpacked(self.colours)

    @property
    def background(self) -> int | None:
        """The class that is named as the background, or else is black, or else has the number 0."""
        tests = (
            [is_background_name(entry.name) for entry in self.counted],
            [entry.colour == BLACK for entry in self.counted],
            [entry.number == 0 for entry in self.counted],
        )
        return next((passed.index(True) for passed in tests if any(passed)), None)

    def for_scribbles(self) -> "Classes":
        """These classes, with black and the number 0 as unlabelled."""
        entries = [
            replace(own, ignored=True) if own.colour == BLACK or own.number == 0 else own for own in self.entries
        ]
        return Classes(tuple(entries))

    def picture(self, labels: np.ndarray) -> Image.Image:
        """A class map, (height, width), as a palette image whose indices are the classes' numbers if those fit."""
        indices = [entry.number for entry in self.counted if entry.number is not None and entry.number < 255]
        if len(set(indices)) < len(self.counted):
            indices = list(range(len(self.counted)))
        palette = np.zeros((256, 3), np.uint8)
        palette[255] = unpacked(index_colour(255))
        palette[indices] = self.palette
        image = Image.fromarray(np.array([*indices, 255], np.uint8)[labels])
        image.putpalette(palette.tobytes())
        return image


BLACK_AND_WHITE = Classes((Entry(colour_name(BLACK), BLACK, 0), Entry(colour_name(WHITE), WHITE, 1)))
