"""The cores and the memory that this process may use, by the machine, its control group and the scheduler."""

import math
import os
import sys
from collections.abc import Iterator
from functools import cache
from pathlib import Path

# Slurm, Grid Engine, PBS, LSF and OpenMP.
_CORE_VARIABLES = (
    "SLURM_CPUS_PER_TASK",
    "SLURM_CPUS_ON_NODE",
    "NSLOTS",
    "NCPUS",
    "LSB_DJOB_NUMPROC",
    "OMP_NUM_THREADS",
)
_MEGABYTE = 2**20


def _group_settings(*names: str) -> Iterator[list[str]]:
    """The words in these files, joined, for each of our control groups and its parents. Only Linux has any."""
    listing = Path("/proc/self/cgroup")
    if not listing.exists():
        return
    for line in listing.read_text().splitlines():
        _, controllers, place = line.split(":", 2)
        own = Path(place.lstrip("/"))
        for group in (own, *own.parents):
            paths = [Path("/sys/fs/cgroup", controllers, group, name) for name in names]
            if all(os.access(path, os.R_OK) for path in paths):
                yield [word for path in paths for word in path.read_text().split()]


def _variable(name: str) -> int:
    """The whole number in an environment variable; 0, which sets no limit, if there is none."""
    text = os.environ.get(name, "").strip()
    return int(text) if text.isdecimal() else 0


def allowed_cores() -> int:
    """The least of the affinity, the control group's quota, and what the scheduler or OMP_NUM_THREADS says."""
    counts = [_variable(name) for name in _CORE_VARIABLES]
    counts.append(len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1)
    for names in (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]):
        for quota, period in _group_settings(*names):
            if quota.isdecimal():
                counts.append(math.ceil(int(quota) / int(period)))
    return min(count for count in counts if count > 0)


def _process_limit(name: str) -> int:
    """A soft limit from `ulimit`, in bytes; 0 if there is none."""
    if sys.platform == "win32":
        return 0
    import resource

    limit = resource.getrlimit(getattr(resource, name))[0]
    return 0 if limit == resource.RLIM_INFINITY else limit


def address_space() -> float:
    """The bytes that `ulimit -v` allows. Arrays that are mapped from disk count towards them too."""
    return _process_limit("RLIMIT_AS") or math.inf


def _installed_memory() -> int:
    if sys.platform == "win32":
        import psutil

        return psutil.virtual_memory().total
    return os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")


@cache
def allowed_memory() -> int:
    """In bytes: the least of the machine's, the control group's, Slurm's, `ulimit -d` and `ulimit -v`."""
    slurm_cores = _variable("SLURM_CPUS_PER_TASK") or _variable("SLURM_CPUS_ON_NODE") or 1
    sizes = [
        _installed_memory(),
        _process_limit("RLIMIT_DATA"),
        _process_limit("RLIMIT_AS"),
        _variable("SLURM_MEM_PER_NODE") * _MEGABYTE,
        _variable("SLURM_MEM_PER_CPU") * _MEGABYTE * slurm_cores,
    ]
    for name in ("memory.max", "memory.limit_in_bytes"):
        sizes += [int(word) for (word,) in _group_settings(name) if word.isdecimal()]
    return min(size for size in sizes if size > 0)
