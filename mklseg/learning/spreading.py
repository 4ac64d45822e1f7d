"""Threads for learning, whose tasks are often too small to gain from them."""

from collections.abc import Callable, Iterable
from typing import TypeVar

from mklseg.support.threads import each

T = TypeVar("T")
R = TypeVar("R")
_LEAST_ROWS = 300  # on fewer, threads mostly wait for the interpreter lock


def each_on(rows: int, function: Callable[[T], R], items: Iterable[T]) -> list[R]:
    """Map over threads, if the tasks work on kernel matrices of enough `rows`."""
    return each(function, items) if rows >= _LEAST_ROWS else [function(item) for item in items]
