"""Threads for learning, whose maps are short and nested: rules, their folds, and each fold's problems.

Five folds would leave one of two threads idle for a third of the time, and eleven of sixteen always. So a thread that
has nothing left to start joins the maps that other threads have opened inside their tasks.
"""

import threading
from collections.abc import Callable, Iterable
from concurrent.futures import CancelledError, wait
from dataclasses import dataclass, field
from typing import Any, TypeVar

from mklseg.support.blas import single_blas
from mklseg.support.threads import on_other_threads, thread_count

T = TypeVar("T")
R = TypeVar("R")
_LEAST_ROWS = 300  # on fewer, threads mostly wait for the interpreter lock

_local = threading.local()  # `within` is the map whose task this thread is running


@dataclass(eq=False)
class _Map:
    """The calls of a function on some items, of which the first are `started`. It lies inside `depth` other maps."""

    function: Callable[[Any], Any]
    items: list[Any]
    crew: "_Crew"
    depth: int
    started: int = 0
    results: dict[int, Any] = field(default_factory=dict)
    errors: dict[int, Exception] = field(default_factory=dict)

    @property
    def is_open(self) -> bool:
        return self.started < len(self.items) and not self.errors

    @property
    def is_done(self) -> bool:
        return not self.is_open and len(self.results) + len(self.errors) == self.started

    def run(self, k: int) -> None:
        outer = getattr(_local, "within", None)
        _local.within = self
        try:
            self.results[k] = self.function(self.items[k])
        except Exception as error:
            self.errors[k] = error
        finally:
            _local.within = outer

    def outcome(self) -> list[Any]:
        """The results in order, or the error that a plain map would have raised."""
        if self.errors:
            raise self.errors[min(self.errors)]
        return [self.results[k] for k in range(len(self.items))]


class _Crew:
    """The threads that work on one outermost map, and on all maps inside it."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._maps: list[_Map] = []
        self._interrupted = False

    def open(self, function: Callable[[Any], Any], items: list[Any], depth: int) -> _Map:
        """Offer a map's tasks to all threads."""
        opened = _Map(function, items, self, depth)
        with self._changed:
            self._maps = [*(other for other in self._maps if other.is_open), opened]
            self._changed.notify_all()
        return opened

    def _next(self, awaited: _Map) -> tuple[_Map, int] | None:
        """A task of the awaited map, or else of one that is no further out, and so no longer; None once it is done."""
        with self._changed:
            while not self._interrupted:
                if awaited.is_done:
                    return None
                for other in (awaited, *self._maps):
                    if other.is_open and other.depth >= awaited.depth:
                        other.started += 1
                        return other, other.started - 1
                self._changed.wait()
        raise CancelledError

    def work_until(self, awaited: _Map) -> None:
        """Run tasks until this map is done."""
        try:
            while task := self._next(awaited):
                owner, k = task
                owner.run(k)
                with self._changed:
                    if owner.is_done:
                        self._changed.notify_all()
        except BaseException:  # such as Ctrl-C
            with self._changed:
                self._interrupted = True
                self._changed.notify_all()
            raise


def spreads(rows: int) -> bool:
    """Whether tasks on kernel matrices of so many rows gain from threads."""
    return rows >= _LEAST_ROWS and thread_count() > 1


def each_on(rows: int, function: Callable[[T], R], items: Iterable[T]) -> list[R]:
    """Map in order over threads, if the tasks work on kernel matrices of enough `rows`."""
    items = list(items)
    if len(items) < 2 or not spreads(rows):
        return [function(item) for item in items]
    if outer := getattr(_local, "within", None):
        inner = outer.crew.open(function, items, outer.depth + 1)
        outer.crew.work_until(inner)
        return inner.outcome()
    crew = _Crew()
    outermost = crew.open(function, items, 0)
    with single_blas:
        helpers = on_other_threads(lambda: crew.work_until(outermost))
        try:
            crew.work_until(outermost)
        finally:
            wait([helper for helper in helpers if not helper.cancel()])
    return outermost.outcome()
