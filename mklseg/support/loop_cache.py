"""A cache of compiled loops that starts faster than Numba's own, and that many processes can share.

Numba's cache sets up the whole compiler before it loads anything, trusts its files, and keeps an index in which
processes can swap each other's entries. Here every signature and processor has one file, with a checksum.
This is the only module that touches Numba's internals.
"""

import os
import pickle
import secrets
import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import CompileResultCacheImpl, NullCache
from numba.core.runtime import rtsys
from numba.core.serialize import dumps

from mklseg.support.messages import note_compiling

# Loading without the compiler aborts the process if a symbol is missing, so it is done only where it was tested.
_LOADS_WITHOUT_COMPILER = (0, 61) <= numba.version_info.short <= (0, 68)


def _checksum(content: bytes) -> bytes:
    return zlib.crc32(content).to_bytes(4, "little")


class LoopCache(NullCache):
    """The compiled forms of one function. Whatever goes wrong here only means that it is compiled again."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._entries = CompileResultCacheImpl(function)

    @property
    def cache_path(self) -> str:
        return self._entries.locator.get_cache_path()

    def load_overload(self, signature: Any, context: Any) -> Any:
        """Numba calls this before it compiles; None lets it go on."""
        with suppress(Exception):
            return self._load(signature, context)
        note_compiling()
        return None

    def save_overload(self, signature: Any, result: Any) -> None:
        """Numba calls this after it has compiled."""
        with suppress(Exception):
            self._save(signature, result)

    def _path(self, signature: Any, codegen: Any) -> Path:
        target = repr((signature, codegen.magic_tuple(), numba.__version__))
        return Path(self.cache_path, f"{self._entries.filename_base}-{_checksum(target.encode()).hex()}.nbc")

    def _stamp(self) -> bytes:
        return repr(self._entries.locator.get_source_stamp()).encode()

    def _load(self, signature: Any, context: Any) -> Any:
        content = self._path(signature, context.codegen()).read_bytes()
        payload = content[4:]
        if content[:4] != _checksum(self._stamp() + payload):
            raise ValueError("the entry is damaged, or the source has changed")
        if _LOADS_WITHOUT_COMPILER:
            rtsys.initialize(context)
        else:
            context.refresh()
        return self._entries.rebuild(context, pickle.loads(payload))

    def _save(self, signature: Any, result: Any) -> None:
        if not self._entries.check_cachable(result):
            return
        state = self._entries.reduce(result)
        if _LOADS_WITHOUT_COMPILER:
            # The last item imports the modules of the library functions that were called; only object mode needs them.
            state = (*state[:-1], ())
        payload = dumps(state)
        path = self._path(signature, result.codegen)
        partial = path.with_suffix(f".{secrets.token_hex(6)}")
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            partial.write_bytes(_checksum(self._stamp() + payload) + payload)
            os.replace(partial, path)
        finally:
            partial.unlink(missing_ok=True)
