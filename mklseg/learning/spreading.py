"""Threads for learning, whose tasks are often too small to gain from them."""

from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, nullcontext
from typing import Any, TypeVar

from threadpoolctl import threadpool_limits

from mklseg.support.threads import each, thread_count

T = TypeVar("T")
R = TypeVar("R")
_LEAST_ROWS = 300  # on fewer, threads mostly wait for the interpreter lock
_LEAST_BLAS_ROWS = 2500  # on fewer, BLAS's own threads spend more in waiting than they gain


def each_on(rows: int, function: Callable[[T], R], items: Iterable[T]) -> list[R]:
    """Map over threads, if the tasks work on kernel matrices of enough `rows`."""
    return each(function, items) if rows >= _LEAST_ROWS else [function(item) for item in items]


def blas_for(rows: int, with_scipy: bool) -> AbstractContextManager[Any]:
    """Keep BLAS on one thread while training on few `rows`. SciPy's own BLAS can be limited only once it is loaded."""
    if thread_count() == 1:
        return nullcontext()
    if with_scipy:
        import scipy.linalg  # noqa: F401
    return threadpool_limits(1, "blas") if rows < _LEAST_BLAS_ROWS else nullcontext()
