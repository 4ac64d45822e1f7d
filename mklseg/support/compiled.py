"""The decorator behind every compiled loop.

A cached loop does not notice a change in another file, so compiled functions call only their own file's.
"""

import zlib
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

import numba
from numba.core.caching import CompileResultCacheImpl, FunctionCache, IndexDataCacheFile
from numba.core.runtime import rtsys

F = TypeVar("F", bound=Callable[..., Any])


class _Entry(CompileResultCacheImpl):
    def reduce(self, result: Any) -> tuple[Any, ...]:
        """Leave out the modules of the library functions that a loop calls; only code on Python objects needs them."""
        return (*super().reduce(result)[:-1], ())


class _Cache(FunctionCache):
    """Numba's own cache sets up the whole compiler before it loads anything, which takes as long as importing Numba."""

    _impl_class = _Entry

    def load_overload(self, signature: Any, context: Any) -> Any:
        rtsys.initialize(context)
        self._select(signature, context.codegen())
        with suppress(OSError):
            return self._load_overload(signature, context)

    def save_overload(self, signature: Any, result: Any) -> None:
        self._select(signature, result.codegen)
        with suppress(OSError):  # a full disk only costs time
            self._save_overload(signature, result)

    def _select(self, signature: Any, codegen: Any) -> None:
        """Processes that share an index can swap each other's entries, so every signature and processor has its own."""
        key, home = zlib.crc32(repr((signature, codegen.magic_tuple())).encode()), self._impl
        self._cache_file = IndexDataCacheFile(
            self.cache_path, f"{home.filename_base}-{key:08x}", home.locator.get_source_stamp()
        )


def _compile(function: F, fastmath: bool) -> F:
    loop = numba.njit(nogil=True, error_model="numpy", fastmath=fastmath)(function)
    with suppress(RuntimeError):  # no folder is writable: compile in every process
        loop._cache = _Cache(function)
    return loop


def compiled(function: F) -> F:
    """Compile on first use, with exact arithmetic and without the interpreter lock."""
    return _compile(function, fastmath=False)


def vectorised(function: F) -> F:
    """Like `compiled`, but sums may be reordered. Only for loops that never meet an infinity or a NaN."""
    return _compile(function, fastmath=True)
