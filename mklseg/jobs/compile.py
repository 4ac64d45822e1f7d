"""Compiles the package ahead of its use: the Python sources, and every loop for the types that commands give it."""

import compileall
import importlib
import multiprocessing
import os
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from mklseg.support.errors import DataError
from mklseg.support.messages import progress
from mklseg.support.shipped import SHIPPED
from mklseg.support.threads import thread_count

LOOPS = SHIPPED / "loops.txt"  # a line for each loop and signature: its module, its name and its arguments' types

_MOST_PROCESSES = 8  # each takes some 200 MB, and more would wait for the slowest module


@dataclass(frozen=True)
class Compiled:
    """How many loops are ready, and the folder that they lie under."""

    count: int
    folder: str


def listed_loops() -> dict[str, list[tuple[str, str]]]:
    """For each module, its loops' names and types."""
    loops = defaultdict(list)
    for line in LOOPS.read_text("utf-8").splitlines():
        if not line.startswith("#"):
            module, name, types = line.split(" ", 2)
            loops[module].append((name, types))
    return loops


def _compile_module(loops: dict[str, list[tuple[str, str]]], module_name: str) -> list[Path]:
    from mklseg.support.compiled import compile_ahead

    module = importlib.import_module(module_name)
    files = []
    for name, types in loops[module_name]:
        file = compile_ahead(getattr(module, name), types)
        if file is None:
            raise DataError("the compiled loops cannot be saved; set NUMBA_CACHE_DIR to a folder that you may write in")
        files.append(file)
    return files


def compile_all() -> Compiled:
    """Fill the cache for this processor. What is there already is only checked."""
    loops = listed_loops()
    modules = sorted(loops, key=lambda module: -len(loops[module]))
    compileall.compile_dir(Path(__file__).parents[1], quiet=2)
    # Numba compiles under one lock, so threads would not help.
    with ProcessPoolExecutor(min(thread_count(), _MOST_PROCESSES), multiprocessing.get_context("spawn")) as pool:
        done = progress(pool.map(partial(_compile_module, loops), modules), len(modules), "module")
        files = [file for own in done for file in own]
    return Compiled(len(files), os.path.commonpath(files))
