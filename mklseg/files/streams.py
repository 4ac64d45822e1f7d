"""Opens inputs and outputs by name. `-` is a standard stream, and an output file appears whole or not at all."""

import errno
import io
import os
import re
import secrets
import shutil
import stat
import sys
import tempfile
import threading
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

from mklseg.support.errors import DataError, OptionError
from mklseg.support.resources import spill_into

_COPIED_BYTES = 2**20  # at a time
_SYNC_SECONDS = 0.25


def shown(name: str) -> str:
    """A file's name in messages."""
    return "standard input" if name == "-" else name


def _descriptor(name: str, standard: int) -> int | None:
    """The open file that `name` stands for, such as 1 for /dev/stdout. `-` is the `standard` one."""
    if numbered := re.fullmatch(r"/(?:dev|proc/self)/fd/(\d+)", name):
        return int(numbered[1])
    return {"-": standard, "/dev/stdin": 0, "/dev/stdout": 1, "/dev/stderr": 2}.get(name)


def is_stream(name: str) -> bool:
    """Whether `name` is an open file, a pipe or a device, such as /dev/null, which is read or written in place."""
    if _descriptor(name, 0) is not None:
        return True
    return os.path.exists(name) and not os.path.isfile(name) and not os.path.isdir(name)


def _identity(name: str, standard: int) -> tuple[int, int] | None:
    """What tells the regular file behind `name` from all others, through links and redirections."""
    descriptor = _descriptor(name, standard)
    try:
        facts = os.stat(name if descriptor is None else descriptor)
    except (OSError, ValueError):
        return None
    return (facts.st_dev, facts.st_ino) if stat.S_ISREG(facts.st_mode) else None


@contextmanager
def reading(name: str) -> Iterator[IO[bytes]]:
    """Open a seekable input that is not empty. A pipe is copied to a temporary file first."""
    with (
        open(0 if name == "-" else name, "rb", closefd=name != "-") as source,
        tempfile.TemporaryFile() if is_stream(name) else source as file,
    ):
        if file is not source:
            shutil.copyfileobj(source, file, _COPIED_BYTES)
        if file.seek(0, os.SEEK_END) == 0:
            hint = "; did the command before this one fail?" if is_stream(name) else ""
            raise DataError(f"{shown(name)}: is empty{hint}")
        file.seek(0)
        yield file


def check_output(name: str, inputs: Iterable[str | os.PathLike[str] | None] = (), binary: bool = False) -> None:
    """Refuse, before any work, an output that cannot be written or that would replace an input."""
    if name == "-" and binary and sys.stdout.isatty():
        raise OptionError("the output is binary: name a file with -o, or pipe it")
    existing = _identity(name, 1)
    if existing and any(_identity(os.fspath(path), 0) == existing for path in inputs if path):
        subject = "standard output" if name == "-" else name
        raise OptionError(f"{subject}: is also an input; choose another output")
    if is_stream(name):
        spill_into(None)
        return
    target = Path(name).resolve()
    if target.is_dir():
        raise OptionError(f"{name}: is a folder; -o takes a file name")
    folder = next(parent for parent in target.parents if parent.exists())
    if not folder.is_dir() or not os.access(folder, os.W_OK):
        raise DataError(f"{name}: cannot write in {folder}; choose another output")
    spill_into(folder)


def _folder(name: str) -> Path:
    folder = Path(name).resolve().parent
    folder.mkdir(parents=True, exist_ok=True)
    return folder


class _Appended(io.BufferedWriter):
    """A file that was opened with `>>`. Every write lands at its end, so no writer may go back to mend a header."""

    def seekable(self) -> bool:
        return False

    def seek(self, *where: Any) -> int:
        raise io.UnsupportedOperation("seek")

    def tell(self) -> int:
        raise io.UnsupportedOperation("tell")


def _appends(descriptor: int) -> bool:
    if sys.platform == "win32":
        return True
    import fcntl

    return bool(fcntl.fcntl(descriptor, fcntl.F_GETFL) & os.O_APPEND)


def _open_stream(name: str) -> IO[bytes]:
    """Write through a descriptor that is open already: opening its name again would empty a redirected file."""
    descriptor = _descriptor(name, 1)
    if descriptor is None:
        return open(name, "wb")
    raw = io.FileIO(descriptor, "w", closefd=False)
    return _Appended(raw) if _appends(descriptor) else io.BufferedWriter(raw)


@contextmanager
def _syncing(file: IO[bytes]) -> Iterator[None]:
    """Bring the file to disk. That goes on while it is written, so that little is left to wait for at the end."""
    finished = threading.Event()

    def keep_syncing() -> None:
        while not finished.wait(_SYNC_SECONDS):
            os.fsync(file.fileno())

    with ThreadPoolExecutor(1) as background:
        task = background.submit(keep_syncing)
        try:
            yield
        finally:
            finished.set()
        task.result()
    file.flush()
    os.fsync(file.fileno())


@contextmanager
def writing(name: str, seekable: bool = False) -> Iterator[IO[bytes]]:
    """Open an output. A file is written under another name and renamed once it is complete.

    If it must be `seekable`, a stream's content is gathered in a temporary file first.
    """
    if is_stream(name):
        with _open_stream(name) as stream, tempfile.TemporaryFile() if seekable else stream as file:
            yield file
            if seekable:
                file.seek(0)
                shutil.copyfileobj(file, stream, _COPIED_BYTES)
        return
    partial = _folder(name) / f".mklseg-{secrets.token_hex(6)}.partial"
    try:
        with open(partial, "xb") as file, _syncing(file):
            yield file
        with suppress(FileNotFoundError):
            shutil.copymode(name, partial)
        partial.replace(Path(name).resolve())
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            error.filename = name
        raise
    finally:
        partial.unlink(missing_ok=True)


def write_text(name: str, text: str) -> None:
    """Write UTF-8 text, whole or not at all."""
    with writing(name) as file:
        file.write(text.encode())
