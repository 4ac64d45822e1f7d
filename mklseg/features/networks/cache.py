"""What is slow to derive from a network's files, kept on disk beside the hub's downloads. All of it may be deleted."""

import atexit
import os
import shutil
import tempfile
from collections.abc import Callable
from functools import cache
from pathlib import Path

from mklseg.support.hashes import digest


@cache
def _scratch_folder() -> Path:
    folder = tempfile.mkdtemp(prefix="mklseg-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return Path(folder)


def cache_folder() -> Path:
    """`assets/mklseg` in the hub's home, which HF_HOME moves."""
    from huggingface_hub import constants

    return Path(constants.HF_ASSETS_CACHE, "mklseg")


def _build_once(entry: Path, build: Callable[[Path], None]) -> Path:
    from filelock import FileLock

    entry.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{entry}.lock"):
        if not entry.exists():
            partial = entry.with_suffix(".partial")
            shutil.rmtree(partial, ignore_errors=True)  # what a killed job left
            partial.mkdir()
            try:
                build(partial)
                partial.rename(entry)
            finally:
                shutil.rmtree(partial, ignore_errors=True)
    return entry


def cached_folder(key: str, build: Callable[[Path], None]) -> Path:
    """The folder that `build` fills for this key. Of jobs that ask together, one builds and the others wait.

    Where the cache cannot be written, the folder lasts as long as the process.
    """
    name = digest(key.encode())
    entry = cache_folder() / name
    if os.path.isdir(entry):
        return entry
    try:
        return _build_once(entry, build)
    except OSError:
        return _build_once(_scratch_folder() / name, build)


def remembered(path: Path, question: str, answer: Callable[[Path], str]) -> str:
    """`answer(path)`, worked out again only when the file has been touched."""
    status = path.stat()
    key = repr((question, str(path.resolve()), status.st_size, status.st_mtime_ns, status.st_ctime_ns))

    def write(folder: Path) -> None:
        (folder / "answer").write_text(answer(path), "utf-8")

    return (cached_folder(key, write) / "answer").read_text("utf-8")
