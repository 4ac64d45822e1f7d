"""Arrays that move to disk when they are too large for memory, and the refusal of work that fits neither."""

import ctypes
import errno
import math
import os
import platform
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from mklseg.support.errors import DataError
from mklseg.support.limits import address_space, allowed_memory

# glibc's M_MMAP_THRESHOLD, M_TRIM_THRESHOLD and M_TOP_PAD, in bytes.
_MALLOC_SETTINGS = {-3: 2**25, -1: 2**28, -2: 2**26}

_folder: Path | None = None


def keep_freed_memory() -> None:
    """Have glibc, where it is the allocator, keep freed arrays of up to 32 MB: mapping each afresh is slow."""
    if platform.libc_ver()[0] == "glibc":
        for setting, size in _MALLOC_SETTINGS.items():
            ctypes.CDLL(None).mallopt(setting, size)


def spill_into(folder: Path | None) -> None:
    """From now on, put large arrays on this folder's disk; None stands for TMPDIR."""
    global _folder
    _folder = folder and folder.absolute()


def _spill_folder() -> Path:
    """The chosen folder, unless it is gone: a Python program may save into a temporary one, and then go on."""
    return _folder if _folder and _folder.is_dir() else Path(tempfile.gettempdir())


def spills(size: float) -> bool:
    """Whether an array of so many bytes goes to disk."""
    return size > allowed_memory() / 40


@contextmanager
def mapping(size: int) -> Iterator[None]:
    """Explain a failure to map so many bytes of a file."""
    try:
        yield
    except OSError as error:
        if error.errno != errno.ENOMEM or math.isinf(address_space()):
            raise
        raise MemoryError(
            f"another {size / 1e9:.3g} GB does not fit the {address_space() / 1e9:.3g} GB that `ulimit -v` allows; "
            "raise that limit, or use --shard or --landmarks"
        ) from None


def _on_disk(shape: tuple[int, ...], dtype: Any, size: int) -> np.ndarray:
    with tempfile.TemporaryFile(dir=_spill_folder()) as file, mapping(size):
        if hasattr(os, "posix_fallocate"):  # a full disk is then an error here, and no crash later
            os.posix_fallocate(file.fileno(), 0, size)
        return np.asarray(np.memmap(file, dtype, "w+", shape=shape))


def empty(shape: tuple[int, ...], dtype: Any) -> np.ndarray:
    """An array in memory or, if it is large, in a nameless file."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    return _on_disk(shape, dtype, size) if spills(size) else np.empty(shape, dtype)


def zeros(shape: tuple[int, ...], dtype: Any) -> np.ndarray:
    """Like `empty`, but filled with zeros."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    return _on_disk(shape, dtype, size) if spills(size) else np.zeros(shape, dtype)


def bands(array: np.ndarray) -> list[slice]:
    """Runs of rows that are small enough to stay in the cache."""
    step = max(2**18 * len(array) // max(array.size, 1), 1)
    return [slice(start, start + step) for start in range(0, len(array), step)]


def require(what: str, remedy: str, memory: float = 0, disk: float = 0) -> None:
    """Refuse work that needs more bytes of memory or of disk than there are."""
    folder = _spill_folder()
    needs = [
        (memory, allowed_memory(), "memory"),
        (disk, shutil.disk_usage(folder).free, f"disk in {folder}"),
    ]
    for needed, available, kind in needs:
        if needed > available:
            raise DataError(
                f"{what} needs {needed / 1e9:.3g} GB of {kind}, but there is {available / 1e9:.3g} GB; {remedy}"
            )
