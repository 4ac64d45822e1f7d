"""Ids: the names by which rows are joined."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence

from mklseg.support.errors import DataError, some

# An extension starts with a letter, so that the `.5` of `dose_0.5` is none.
_EXTENSION = re.compile(r"(?<=[^/])\.[A-Za-z][A-Za-z0-9]{1,4}$")


def clean_id(text: str) -> str:
    """An id as we compare it: forward slashes, composed accents, no leading `./`."""
    return unicodedata.normalize("NFC", text).replace("\\", "/").removeprefix("./")


def row_numbers(count: int) -> list[str]:
    """The ids of rows that have none of their own."""
    return [str(row) for row in range(count)]


def are_row_numbers(ids: Sequence[str]) -> bool:
    """Whether the ids are 0, 1, 2… in that order."""
    return all(name == str(row) for row, name in enumerate(ids))


def without_extension(name: str) -> str:
    """`a/b.jpg` becomes `a/b`."""
    return _EXTENSION.sub("", name)


def distinct(ids: list[str]) -> list[str]:
    """The same ids, once it is sure that none repeats."""
    if repeated := [name for name, count in Counter(ids).items() if count > 1]:
        raise DataError(f"duplicate id {some(repeated)}; give every row its own")
    return ids
