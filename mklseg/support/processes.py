"""An ordered map over forked processes, for work in steps so small that threads would wait for the interpreter lock."""

import os
import signal
import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, suppress
from typing import Any, TypeVar

from mklseg.support.blas import single_blas
from mklseg.support.threads import become_worker, end_threads, imap, in_order, is_mapping, is_worker, thread_count

T = TypeVar("T")
R = TypeVar("R")

_LEAST_ITEMS = 12  # fewer do not repay the forks
_TASKS = 24  # for each process, so that all end at about the same time
_MOST_IN_TASK = 16
_THREADED_LIBRARIES = ("onnxruntime", "torch")  # their own threads do not survive a fork

_allowed = False
_work: Callable[[int], Any]  # set in a forked process


def allow_forks() -> None:
    """For a command that has its process to itself. Only Linux's libraries are safe to use after a fork."""
    global _allowed
    _allowed = sys.platform == "linux"


def _end_with_parent() -> None:
    from multiprocessing import parent_process

    parent = parent_process()
    assert parent
    parent.join()
    signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGTERM)


def _start(work: Callable[[int], Any]) -> None:
    global _work
    _work = work
    become_worker()
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent hands out no more, and waits for what has begun
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))  # unwind, so that partial files go
    threading.Thread(target=_end_with_parent, daemon=True).start()


def _results(places: range) -> list[Any]:
    """The results before the first failure. The parent repeats that item, so no error needs to be pickled."""
    results = []
    try:
        with suppress(Exception):
            for place in places:
                results.append(_work(place))
    except SystemExit:
        os._exit(1)  # the pool would catch it, and wait for more work
    return results


def _forked(function: Callable[[T], R], items: Sequence[T]) -> Iterator[R]:
    from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor
    from multiprocessing import get_context

    def work(place: int) -> R:
        return function(items[place])

    count = min(thread_count(), len(items))
    size = min(len(items) // (_TASKS * count) + 1, _MOST_IN_TASK)
    tasks = [range(start, min(start + size, len(items))) for start in range(0, len(items), size)]
    end_threads()
    try:
        pool = ProcessPoolExecutor(count, get_context("fork"), _start, (work,))
    except (OSError, NotImplementedError):  # some containers have no shared memory for its locks
        yield from imap(function, items)
        return
    try:
        with closing(in_order(pool, _results, tasks)) as batches:
            for places, results in zip(tasks, batches, strict=True):
                yield from results
                yield from map(work, places[len(results) :])
    except BrokenProcessPool:
        raise MemoryError("a worker process was killed; give fewer --threads") from None
    finally:
        pool.shutdown(cancel_futures=True)


def _may_fork() -> bool:
    has_threads = any(name in sys.modules for name in _THREADED_LIBRARIES)
    return _allowed and thread_count() > 1 and not (is_worker() or is_mapping() or has_threads)


def imap_forked(function: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    """Like `threads.imap`, but over processes where `allow_forks` lets it.

    `function` must change nothing in memory that is needed later, and its results must be picklable.
    """
    items = list(items)
    if len(items) < _LEAST_ITEMS or not _may_fork():
        yield from imap(function, items)
        return
    with single_blas:
        yield function(items[0])  # loads the libraries and the compiled loops once for all
        yield from imap_long(function, items[1:])


def imap_long(function: Callable[[T], R], items: Sequence[T]) -> Iterator[R]:
    """The same for a few long tasks, which all start at once."""
    with single_blas:
        yield from _forked(function, items) if len(items) > 1 and _may_fork() else imap(function, items)
