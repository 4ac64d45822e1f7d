"""The two kinds of failure that a user can mend, and wording that their messages share."""

import difflib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import TypeVar

T = TypeVar("T")


class DataError(ValueError):
    """The input is unusable. The command line exits with 1."""


class OptionError(ValueError):
    """The options are invalid or contradict each other. The command line exits with 2."""


@contextmanager
def about(subject: object) -> Iterator[None]:
    """Put `subject`, usually a file, in front of any DataError raised inside."""
    try:
        yield
    except DataError as error:
        raise DataError(f"{subject}: {error}") from None


def some(names: Iterable[object], most: int = 3) -> str:
    """List the first few names, and count the rest."""
    shown = [repr(str(name)) for name in names]
    return ", ".join(shown[:most]) + (f" and {len(shown) - most} more" if len(shown) > most else "")


def unknown(kind: str, name: object, known: Iterable[str]) -> str:
    """Say that `name` is no known `kind`, and name the nearest one."""
    nearest = difflib.get_close_matches(str(name), list(known), n=1, cutoff=0)
    return f"unknown {kind} {name!r}" + (f"; the nearest known one is {nearest[0]!r}" if nearest else "")


def lookup(table: Mapping[str, T], name: object, kind: str) -> T:
    """Return `table[name]`, or raise an OptionError that names the nearest key."""
    if not isinstance(name, str) or name not in table:
        raise OptionError(unknown(kind, name, table))
    return table[name]
