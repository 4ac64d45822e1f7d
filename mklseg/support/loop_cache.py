"""A cache of compiled loops that starts faster than Numba's own, and that many processes can share.

Numba's cache sets up the whole compiler before it loads anything, trusts its files, keeps an index in which processes
can swap each other's entries, and ignores folders that are read-only, as in a container. Here every signature and
processor has one file: a line that names the loop, a checksum, and the code.
This is the only module that touches Numba's internals.
"""

import os
import pickle
import secrets
import sys
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.runtime import rtsys
from numba.core.serialize import dumps
from numba.misc.appdirs import user_cache_dir

from mklseg.support.messages import note_compiling

SUFFIX = ".nbc"

# Loading without the compiler aborts the process if a symbol is missing, so it is done only where it was tested.
_LOADS_WITHOUT_COMPILER = (0, 61) <= numba.version_info.short <= (0, 68)


def _checksum(content: bytes) -> bytes:
    return b"%08x" % zlib.crc32(content)


@cache
def _stamp(source: Path) -> bytes:
    """Stands for a source file by its content, since packing a container changes its time."""
    return _checksum(source.read_bytes())


def _folders(source: Path) -> list[Path]:
    """Where a source file's loops are looked for. They are saved in the first that can be written."""
    own = f"{source.parent.name}-{_checksum(os.fsencode(source.parent)).decode()}"
    if numba.config.CACHE_DIR:
        return [Path(numba.config.CACHE_DIR, own)]
    return [source.with_name("__pycache__"), Path(user_cache_dir("numba", appauthor=False), own)]


def _write_whole(path: Path, content: bytes) -> None:
    partial = path.with_suffix(f".{secrets.token_hex(6)}")
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        partial.write_bytes(content)
        os.replace(partial, path)
    finally:
        partial.unlink(missing_ok=True)


def heading_of(entry: Path) -> str:
    """The loop that a file of the cache holds: its module, its name and its arguments' types, between spaces."""
    return entry.read_bytes().partition(b"\n")[0].decode()


class LoopCache(NullCache):
    """The compiled forms of one function. Whatever goes wrong here only means that it is compiled again.

    `entries` has the file of each signature that was loaded or saved.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        self._source = Path(function.__code__.co_filename)
        self._stamp = _stamp(self._source)  # now: the file may change before the loop is first called
        self.entries: dict[Any, Path] = {}

    def load_overload(self, signature: Any, context: Any) -> Any:
        """Numba calls this before it compiles; None lets it go on."""
        for folder in _folders(self._source):
            with suppress(Exception):
                return self._load(folder, signature, context)
        note_compiling()
        return None

    def save_overload(self, signature: Any, result: Any) -> None:
        """Numba calls this after it has compiled."""
        for folder in _folders(self._source):
            with suppress(Exception):
                return self._save(folder, signature, result)

    def _heading(self, signature: Any) -> bytes:
        return f"{self._function.__module__} {self._function.__qualname__} {signature!r}".encode()

    def _file_name(self, signature: Any, codegen: Any) -> str:
        target = repr((signature, codegen.magic_tuple(), numba.__version__, sys.implementation.cache_tag))
        return f"{self._source.stem}.{self._function.__name__}-{_checksum(target.encode()).decode()}{SUFFIX}"

    def _load(self, folder: Path, signature: Any, context: Any) -> Any:
        path = folder / self._file_name(signature, context.codegen())
        heading, checksum, payload = path.read_bytes().split(b"\n", 2)
        if heading != self._heading(signature) or checksum != _checksum(self._stamp + payload):
            raise ValueError("the entry is damaged, or the source has changed")
        if _LOADS_WITHOUT_COMPILER:
            rtsys.initialize(context)
        else:
            context.refresh()
        result = CompileResult._rebuild(context, *pickle.loads(payload))
        self.entries[signature] = path
        return result

    def _save(self, folder: Path, signature: Any, result: Any) -> None:
        if result.library.has_dynamic_globals:  # addresses in this process
            return
        state = result._reduce()
        if _LOADS_WITHOUT_COMPILER:
            # The last item imports the modules of the library functions that were called; only object mode needs them.
            state = (*state[:-1], ())
        payload = dumps(state)
        path = folder / self._file_name(signature, result.codegen)
        _write_whole(path, b"\n".join([self._heading(signature), _checksum(self._stamp + payload), payload]))
        self.entries[signature] = path
