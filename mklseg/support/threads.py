"""One thread budget for the process, and an ordered map that spends it."""

import os
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor, wait
from functools import cache, lru_cache
from itertools import chain, islice
from typing import TypeVar

from mklseg.support.blas import limit_blas, single_blas
from mklseg.support.limits import allowed_cores

T = TypeVar("T")
R = TypeVar("R")

_AHEAD = 4  # tasks for each thread that may be waiting, running or not yet collected

_budget: int | None = None
_open_maps = 0
_allowed = cache(allowed_cores)
_local = threading.local()


def thread_count() -> int:
    """The budget: what `set_threads` was given, else the cores this process may use."""
    return _budget or _allowed()


def set_threads(count: int) -> None:
    """Cap our own threads, BLAS and OpenMP, including libraries that load later."""
    global _budget
    _budget = count
    for name in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "NUMBA_NUM_THREADS"):
        os.environ[name] = str(count)
    limit_blas(count)


def become_worker() -> None:
    """From now on, this thread's maps are plain ones."""
    _local.worker = True


def is_worker() -> bool:
    """Whether this thread is doing a map's task."""
    return hasattr(_local, "worker")


@lru_cache(maxsize=1)
def _pool(count: int, process: int) -> ThreadPoolExecutor:
    """Threads that last, so that a map is cheap enough for an inner loop. A forked `process` needs its own."""
    return ThreadPoolExecutor(count, "mklseg", become_worker)


def end_threads() -> None:
    """Between maps: let the lasting threads go, since a fork is safest without any. The next map starts new ones."""
    _pool(thread_count(), os.getpid()).shutdown()
    _pool.cache_clear()


def imap(function: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    """Map in order over threads, holding few results at a time. Inside a worker it is a plain map."""
    count = thread_count()
    items = iter(items)
    first = list(islice(items, 2))
    if count == 1 or len(first) < 2 or is_worker():
        yield from map(function, chain(first, items))
        return
    yield from in_order(_pool(count, os.getpid()), function, chain(first, items))


def in_order(pool: Executor, function: Callable[[T], R], items: Iterable[T]) -> Generator[R, None, None]:
    """Map in order over a pool, which gets no further ahead of the caller than a few tasks for each thread."""
    global _open_maps
    pending: deque[Future[R]] = deque()
    with single_blas:
        _open_maps += 1
        try:
            for item in items:
                pending.append(pool.submit(function, item))
                if len(pending) > _AHEAD * thread_count():
                    yield _oldest_result(pending)
            while pending:
                yield _oldest_result(pending)
        finally:
            _open_maps -= 1
            wait([task for task in pending if not task.cancel()])


def is_mapping() -> bool:
    """Whether some pool is still at work on a map."""
    return _open_maps > 0


def _oldest_result(pending: deque[Future[R]]) -> R:
    result = pending[0].result()
    pending.popleft()
    single_blas.refresh()  # the task may have imported a library with a BLAS of its own
    return result


def each(function: Callable[[T], R], items: Iterable[T]) -> list[R]:
    """`imap`, run to its end."""
    return list(imap(function, items))


def on_other_threads(work: Callable[[], None]) -> list[Future[None]]:
    """Start `work` on each thread of the budget but the caller's. Inside a worker there are none to spare."""
    count = thread_count()
    spare = 0 if is_worker() else count - 1
    return [_pool(count, os.getpid()).submit(work) for _ in range(spare)]
