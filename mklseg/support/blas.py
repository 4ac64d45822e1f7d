"""The threads of BLAS and OpenMP, which must rest while our own threads work."""

import sys
import threading
from contextlib import ExitStack
from functools import lru_cache

from threadpoolctl import ThreadpoolController


@lru_cache(maxsize=1)
def _scan(module_count: int) -> ThreadpoolController:
    return ThreadpoolController()


def _libraries() -> ThreadpoolController:
    """The loaded libraries. Finding them takes a millisecond, so it is repeated only after an import."""
    return _scan(len(sys.modules))


def limit_blas(count: int) -> None:
    """From now on, the loaded libraries use `count` threads."""
    _libraries().limit(limits=count)


class _SingleBlas:
    """A context in which the libraries use one thread. Its uses may overlap in any order, as generators' do."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._users = 0
        self._limited: ThreadpoolController | None = None
        self._undo = ExitStack()

    def __enter__(self) -> None:
        with self._lock:
            self._users += 1
            self.refresh()

    def __exit__(self, *error: object) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                self._undo.close()
                self._limited = None

    def refresh(self) -> None:
        """Inside the context: also limit the libraries that were loaded since it began."""
        with self._lock:
            libraries = _libraries()
            if libraries is not self._limited:
                self._undo.enter_context(libraries.limit(limits=1))
                self._limited = libraries


single_blas = _SingleBlas()
