"""The decorator behind every compiled loop.

A cached loop does not notice a change in another file, so compiled functions call only their own file's.
"""

from collections.abc import Callable
from typing import Any, TypeVar

import numba

F = TypeVar("F", bound=Callable[..., Any])


def _compile(function: F, fastmath: bool) -> F:
    options = {"nogil": True, "error_model": "numpy", "fastmath": fastmath}
    try:
        return numba.njit(cache=True, **options)(function)
    except RuntimeError:  # no folder is writable: compile in every process
        return numba.njit(**options)(function)


def compiled(function: F) -> F:
    """Compile on first use, with exact arithmetic and without the interpreter lock."""
    return _compile(function, fastmath=False)


def vectorised(function: F) -> F:
    """Like `compiled`, but sums may be reordered. Only for loops that never meet an infinity or a NaN."""
    return _compile(function, fastmath=True)
