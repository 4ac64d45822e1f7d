"""How a job tells its user what it is doing. Notes go to the logger `mklseg`; the command line shows them."""

import logging
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

T = TypeVar("T")
ProgressBar = Callable[[Iterable[Any], int, str], Iterable[Any]]

logger = logging.getLogger("mklseg")
_bar: ProgressBar | None = None
_compiling_is_news = False


def note(message: str) -> None:
    """Tell the user something that is no part of the result."""
    logger.info("%s", message)


@contextmanager
def quiet() -> Iterator[None]:
    """Drop the notes of the work inside, for a job that runs another many times. Warnings and bars still show."""
    level = logger.level
    logger.setLevel(logging.WARNING)
    try:
        yield
    finally:
        logger.setLevel(level)


def progress(items: Iterable[T], total: int, unit: str) -> Iterable[T]:
    """The same items, counted off on the progress bar if there is one."""
    return _bar(items, total, unit) if _bar else items


def show_progress(bar: ProgressBar | None) -> None:
    """From now on, draw progress with `bar`."""
    global _bar
    _bar = bar


def announce_compiling() -> None:
    """Have this process say so, once, if it must compile."""
    global _compiling_is_news
    _compiling_is_news = True


def note_compiling() -> None:
    """Explain the pause that follows, if that is wanted and has not been done."""
    global _compiling_is_news
    if _compiling_is_news:
        _compiling_is_news = False
        note("compiling loops for this processor; later runs load them")
