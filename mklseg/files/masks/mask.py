"""A mask in memory: the few distinct values that it holds, and runs of pixels that have them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import Enum

import numpy as np

from mklseg.files.masks.colours import BLACK, GREY_STEP, WHITE


class Kind(Enum):
    """What tells a mask's values apart."""

    GREY = "numbers"
    PALETTE = "numbers with colours"
    COLOUR = "colours"
    NAMED = "the labels of outlines"


@dataclass(frozen=True)
class Value:
    """What a pixel holds: any of a grey level or palette index, a packed colour, and an outline's label.

    It is `void` if the file itself says that such pixels have no label.
    """

    number: int | None = None
    colour: int | None = None
    name: str | None = None
    void: bool = False

    @classmethod
    def grey(cls, number: int) -> "Value":
        """A pixel of a mask that has one band. Negative numbers are void."""
        return cls(number, number * GREY_STEP if 0 <= number <= 255 else None, void=number < 0)

    @property
    def is_background(self) -> bool:
        """Whether it is black, or has the number 0."""
        return not self.void and (self.colour == BLACK or self.number == 0)

    @property
    def is_white(self) -> bool:
        """Whether it is white."""
        return self.colour == WHITE


VOID = Value(void=True)


@dataclass(frozen=True)
class Legend:
    """A mask's distinct values. If it is `noisy`, most of them are rare, as after JPEG or antialiasing.

    `size` is its width and height, unless it is drawn from outlines; `order` is then the annotation file's own
    list of labels.
    """

    kind: Kind
    values: Sequence[Value]
    noisy: bool = False
    size: tuple[int, int] | None = None
    order: Sequence[str] = ()

    @property
    def foreground(self) -> list[Value]:
        """The values that are neither background nor void."""
        return [value for value in self.values if not value.void and not value.is_background]


def _is_noisy(codes: np.ndarray, distinct: np.ndarray, areas: np.ndarray) -> bool:
    """Whether most of many values are rare, and lie in specks and lines rather than in patches."""
    rare = areas < max(1e-3 * codes.size, 4)
    if len(distinct) <= 8 or rare.mean() <= 0.6:
        return False
    corner = codes[:-1, :-1]
    in_patch = (corner == codes[1:, :-1]) & (corner == codes[:-1, 1:]) & (corner == codes[1:, 1:])
    scattered = np.bincount(np.searchsorted(distinct, corner[in_patch]), minlength=len(distinct)) < areas / 4
    return bool((rare & scattered).mean() > 0.6)


@dataclass(frozen=True)
class Mask:
    """Row after row, `lengths[k]` pixels have the value `legend.values[places[k]]`."""

    legend: Legend
    size: tuple[int, int]
    places: np.ndarray
    lengths: np.ndarray

    @classmethod
    def of(cls, codes: np.ndarray, kind: Kind, value_of: Callable[[int], Value]) -> "Mask":
        """From whole numbers, (height, width). Sorting only the runs keeps a huge mask cheap."""
        flat = codes.ravel()
        starts = np.append(0, np.flatnonzero(flat[1:] != flat[:-1]) + 1)
        lengths = np.diff(starts, append=flat.size)
        distinct, places = np.unique(flat[starts], return_inverse=True)
        noisy = _is_noisy(codes, distinct, np.bincount(places, lengths))
        size = (codes.shape[1], codes.shape[0])
        legend = Legend(kind, [value_of(int(code)) for code in distinct], noisy, size)
        return cls(legend, size, places, lengths)

    @property
    def areas(self) -> np.ndarray:
        """How many pixels have each value."""
        return np.bincount(self.places, self.lengths)

    def painted(self, table: np.ndarray) -> np.ndarray:
        """Each pixel's entry in `table`, which has one for each value: (height, width)."""
        width, height = self.size
        return np.repeat(table[self.places], self.lengths).reshape(height, width)
