"""Masks that number their objects, and how to tell them from masks of classes."""

from collections.abc import Iterable, Sequence

import numpy as np

from mklseg.files.masks.colours import unpacked
from mklseg.files.masks.mask import Kind, Legend, Mask, Value

_MANY = 8  # so many values, each in one piece, are seldom classes
_CROWD = 64  # so many may leave no background
_SEVERAL = 3


def _brightness(value: Value) -> int:
    return int(unpacked(value.colour or 0).max())


def object_pixels(mask: Mask, white_is_void: bool = False) -> np.ndarray:
    """Which pixels are neither background nor void: (height, width). In a noisy mask, the brighter half are."""
    values = mask.legend.values
    if mask.legend.noisy:
        levels = np.array([_brightness(value) for value in values])
        return mask.painted(levels > levels.max() / 2)
    objects = set(mask.legend.foreground) - ({Value.grey(255)} if white_is_void else set())
    return mask.painted(np.array([value in objects for value in values]))


def _numbered(mask: Mask) -> np.ndarray:
    """Each pixel's place among the foreground values, from 1, and 0 for the others: (height, width)."""
    numbers = {value: number for number, value in enumerate(mask.legend.foreground, 1)}
    return mask.painted(np.array([numbers.get(value, 0) for value in mask.legend.values], np.int32))


def object_numbers(mask: Mask, white_is_void: bool = False, one_a_value: bool = False) -> np.ndarray:
    """Objects numbered from 1, and 0 elsewhere: (height, width).

    Where all have the same value, each piece is one, unless it is known that there is `one_a_value`.
    """
    from skimage.measure import label

    objects = object_pixels(mask, white_is_void)
    if mask.legend.noisy or (len(mask.legend.foreground) == 1 and not one_a_value):
        return label(objects).astype(np.int32)
    return _numbered(mask) * objects


def _counts_from_one(legend: Legend) -> bool:
    numbers = {value.number for value in legend.foreground} - {255}
    return numbers == set(range(1, len(numbers) + 1)) - {255}


def may_number_objects(legends: Sequence[Legend]) -> bool:
    """Whether the values are many, or are a count that runs to another end in each mask, or never come twice."""
    if any(legend.kind is Kind.NAMED for legend in legends):
        return False
    counts = [len(legend.foreground) for legend in legends]
    distinct = {value for legend in legends for value in legend.foreground}
    are_counted = all(map(_counts_from_one, legends)) and len(set(counts) - {0}) >= _SEVERAL and max(counts) > _SEVERAL
    are_unique = len(distinct) == sum(counts) >= _MANY and max(counts) > 1
    return are_counted or are_unique or max(counts) >= _MANY


def _has_wide_background(mask: Mask) -> bool:
    is_background = np.array([value.is_background for value in mask.legend.values])
    return mask.areas[is_background].sum() >= 2 * mask.areas[~is_background].max(initial=0)


def show_single_pieces(masks: Iterable[Mask]) -> bool:
    """Whether nearly every value is one connected piece, on a background that is much larger than any of them."""
    from skimage.measure import label

    single = []
    for mask in masks:
        if not _has_wide_background(mask) and len(mask.legend.foreground) < _CROWD:
            return False
        numbers = _numbered(mask)
        pieces = label(numbers)
        owners = np.zeros(pieces.max() + 1, int)
        owners[pieces] = numbers
        single += (np.bincount(owners)[1:] == 1).tolist()
    return bool(single and np.mean(single) >= 0.8)
