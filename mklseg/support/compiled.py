"""The decorators behind every compiled loop.

A cached loop does not notice a change in another file, so compiled functions call only their own file's.
"""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

import numba
from numba.core.sigutils import normalize_signature
from numba.extending import register_jitable

F = TypeVar("F", bound=Callable[..., Any])


def _compile(function: F, fastmath: bool) -> F:
    loop = numba.njit(nogil=True, error_model="numpy", fastmath=fastmath, no_cfunc_wrapper=True)(function)
    # Where Numba's internals have changed, every process compiles for itself.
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


def subroutine(function: F) -> F:
    """For a function that only compiled loops call: it compiles faster, as it gets no entry from Python.

    Its arithmetic is that of its caller, exact or reordered. Called from Python, it runs as plain Python.
    """
    return register_jitable(error_model="numpy")(function)


def compile_ahead(loop: Any, types: str) -> Path | None:
    """Compile a loop for arguments of these `types`, as Numba prints them. Returns its file, if it could be saved."""
    signature = normalize_signature(types)[0]
    loop.compile(signature)
    return getattr(loop._cache, "entries", {}).get(signature)
