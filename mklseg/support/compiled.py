"""The decorators behind every compiled loop.

A cached loop does not notice a change in another file, so compiled functions call only their own file's.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

import numba

F = TypeVar("F", bound=Callable[..., Any])


def _compile(function: F, fastmath: bool) -> F:
    loop = numba.njit(nogil=True, error_model="numpy", fastmath=fastmath)(function)
    # Where no folder is writable, or Numba's internals have changed, every process compiles for itself.
    with suppress(Exception):
        from mklseg.support.loop_cache import LoopCache

        loop._cache = LoopCache(function)
    return loop


def compiled(function: F) -> F:
    """Compile on first use, with exact arithmetic and without the interpreter lock."""
    return _compile(function, fastmath=False)


def vectorised(function: F) -> F:
    """Like `compiled`, but sums may be reordered. Only for loops that never meet an infinity or a NaN."""
    return _compile(function, fastmath=True)
