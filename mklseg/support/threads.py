"""One thread budget for the process, and an ordered map that spends it."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from itertools import chain, islice
from typing import TypeVar

from threadpoolctl import threadpool_limits

from mklseg.support.limits import allowed_cores

T = TypeVar("T")
R = TypeVar("R")

_budget: int | None = None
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
    threadpool_limits(count)


def _become_worker() -> None:
    _local.worker = True


def imap(function: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    """Map in order over threads, holding few results at a time. Inside a worker it is a plain map."""
    count = thread_count()
    items = iter(items)
    first = list(islice(items, 2))
    if count == 1 or len(first) < 2 or hasattr(_local, "worker"):
        yield from map(function, chain(first, items))
        return
    pending: deque[Future[R]] = deque()
    with threadpool_limits(1), ThreadPoolExecutor(count, initializer=_become_worker) as pool:
        try:
            for item in chain(first, items):
                pending.append(pool.submit(function, item))
                if len(pending) > 4 * count:
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()
        finally:
            pool.shutdown(cancel_futures=True)


def each(function: Callable[[T], R], items: Iterable[T]) -> list[R]:
    """`imap`, run to its end."""
    return list(imap(function, items))
