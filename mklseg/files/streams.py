"""Opens inputs and outputs by name. `-` is a standard stream, and an output file appears whole or not at all."""

import errno
import os
import secrets
import shutil
import sys
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from mklseg.support.errors import DataError, OptionError
from mklseg.support.resources import spill_beside


def shown(name: str) -> str:
    """A file's name in messages."""
    return "standard input" if name == "-" else name


def is_stream(name: str) -> bool:
    """Whether `name` is a pipe or a device, such as /dev/null, which is read or written in place."""
    return name == "-" or (os.path.exists(name) and not os.path.isfile(name) and not os.path.isdir(name))


@contextmanager
def reading(name: str) -> Iterator[IO[bytes]]:
    """Open a seekable input that is not empty. A pipe is copied to a temporary file first."""
    with (
        open(0 if name == "-" else name, "rb", closefd=name != "-") as source,
        tempfile.TemporaryFile() if is_stream(name) else source as file,
    ):
        if file is not source:
            shutil.copyfileobj(source, file, 1 << 20)
        if file.seek(0, os.SEEK_END) == 0:
            hint = "; did the command before this one fail?" if is_stream(name) else ""
            raise DataError(f"{shown(name)}: is empty{hint}")
        file.seek(0)
        yield file


def check_output(name: str, inputs: Iterable[str | os.PathLike[str] | None] = (), binary: bool = False) -> None:
    """Refuse, before any work, an output that cannot be written or that would replace an input."""
    spill_beside(name)
    if name == "-":
        if binary and sys.stdout.isatty():
            raise OptionError("the output is binary: name a file with -o, or pipe it")
        return
    if is_stream(name):
        return
    target = Path(name).resolve()
    if target.is_dir():
        raise OptionError(f"{name}: is a folder; -o takes a file name")
    if target.exists() and any(path and os.path.exists(path) and target.samefile(path) for path in inputs):
        raise OptionError(f"{name}: is also an input; choose another output")
    folder = next(parent for parent in target.parents if parent.exists())
    if not folder.is_dir() or not os.access(folder, os.W_OK):
        raise DataError(f"{name}: cannot write in {folder}; choose another output")


def scratch(output: str) -> IO[bytes]:
    """A nameless temporary file, on the disk that `output` goes to."""
    return tempfile.TemporaryFile(dir=None if is_stream(output) else _folder(output))


def _folder(name: str) -> Path:
    folder = Path(name).resolve().parent
    folder.mkdir(parents=True, exist_ok=True)
    return folder


@contextmanager
def writing(name: str) -> Iterator[IO[bytes]]:
    """Open an output. A file is written under another name and renamed once it is complete."""
    if is_stream(name):
        with open(1 if name == "-" else name, "wb", closefd=name != "-") as stream:
            yield stream
        return
    partial = _folder(name) / f".mklseg-{secrets.token_hex(6)}.partial"
    try:
        with open(partial, "xb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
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
