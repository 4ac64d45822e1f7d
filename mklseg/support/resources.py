"""What this process may use of the machine, and arrays that move to disk when they are too large for that."""

import math
import os
import resource
import shutil
import tempfile
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from mklseg.support.errors import DataError

_folder: Path | None = None


def _group_settings(*names: str) -> Iterator[list[str]]:
    """The words in these files, joined, for each of our control groups and its parents."""
    listing = Path("/proc/self/cgroup")
    for line in listing.read_text().splitlines() if listing.exists() else ():
        _, controllers, place = line.split(":", 2)
        for group in (own := Path(place.lstrip("/")), *own.parents):
            paths = [Path("/sys/fs/cgroup", controllers, group, name) for name in names]
            if all(os.access(path, os.R_OK) for path in paths):
                yield [word for path in paths for word in path.read_text().split()]


def _whole_number(variable: str) -> list[int]:
    return [int(text)] if (text := os.environ.get(variable, "")).isdecimal() and int(text) else []


def allowed_cores() -> int:
    """The least of the affinity, the control group's quota, and what Slurm or OMP_NUM_THREADS says."""
    counts = [len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1]
    quotas = [*_group_settings("cpu.max"), *_group_settings("cpu.cfs_quota_us", "cpu.cfs_period_us")]
    counts += [math.ceil(int(quota) / int(period)) for quota, period in quotas if quota.isdecimal()]
    return min(counts + _whole_number("SLURM_CPUS_PER_TASK") + _whole_number("OMP_NUM_THREADS"))


@cache
def allowed_memory() -> int:
    """In bytes: the least of the machine's, the control group's, Slurm's and `ulimit -d`."""
    sizes = [os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"), resource.getrlimit(resource.RLIMIT_DATA)[0]]
    sizes += [
        int(w) for name in ("memory.max", "memory.limit_in_bytes") for (w,) in _group_settings(name) if w.isdecimal()
    ]
    return min(size for size in sizes + [2**20 * n for n in _whole_number("SLURM_MEM_PER_NODE")] if size > 0)


def spill_beside(output: str) -> None:
    """Put large arrays on the disk that this output goes to; for a stream, that of TMPDIR."""
    global _folder
    stream = output == "-" or (os.path.exists(output) and not os.path.isfile(output))
    _folder = None if stream else next(parent for parent in Path(output).resolve().parents if parent.exists())


def spills(size: float) -> bool:
    """Whether an array of so many bytes goes to disk."""
    return size > allowed_memory() / 40


def zeros(shape: tuple[int, ...], dtype: Any) -> np.ndarray:
    return empty(shape, dtype, np.zeros)


def empty(shape: tuple[int, ...], dtype: Any, in_memory: Any = np.empty) -> np.ndarray:
    """An array in memory or, if it is large, in a nameless file."""
    if not spills(size := math.prod(shape) * np.dtype(dtype).itemsize):
        return in_memory(shape, dtype)
    with tempfile.TemporaryFile(dir=_folder) as file:
        if hasattr(os, "posix_fallocate"):  # a full disk is then an error here, and no crash later
            os.posix_fallocate(file.fileno(), 0, size)
        return np.asarray(np.memmap(file, dtype, "w+", shape=shape))


def bands(array: np.ndarray) -> list[slice]:
    """Runs of rows that are small enough to stay in the cache."""
    step = max(2**18 * len(array) // max(array.size, 1), 1)
    return [slice(start, start + step) for start in range(0, len(array), step)]


def require(what: str, remedy: str, memory: float = 0, disk: float = 0) -> None:
    """Refuse work that needs more bytes than there are."""
    free = shutil.disk_usage(folder := _folder or tempfile.gettempdir()).free
    for needed, there, kind in ((memory, allowed_memory(), "memory"), (disk, free, f"disk in {folder}")):
        if needed > there:
            raise DataError(
                f"{what} needs {needed / 1e9:.3g} GB of {kind}, but there is {there / 1e9:.3g} GB; {remedy}"
            )
