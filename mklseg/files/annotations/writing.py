"""Writes an exported data set's folder: whole or not at all, and never over anything that somebody else wrote."""

import hashlib
import json
import os
import shutil
import tempfile
from collections.abc import Iterable
from pathlib import Path

from mklseg.files.annotations.shapes import Files
from mklseg.files.streams import check_output
from mklseg.support.errors import DataError, OptionError, some

_MANIFEST = ".mklseg-export"  # each file's hash, which shows later whether it has been corrected


def _hashes(folder: Path) -> dict[str, str]:
    hashes = {}
    for path in sorted(folder.rglob("*")):
        if path.is_symlink():
            hashes[path.relative_to(folder).as_posix()] = "a link"
        elif path.is_file() and path != folder / _MANIFEST:
            with open(path, "rb") as file:
                hashes[path.relative_to(folder).as_posix()] = hashlib.file_digest(file, "sha256").hexdigest()
    return hashes


def _foreign_files(folder: Path) -> list[str]:
    """The files in a folder that no export wrote, or that have been changed since."""
    try:
        written = dict(json.loads((folder / _MANIFEST).read_bytes()))
    except (OSError, ValueError, TypeError):
        return sorted(os.listdir(folder)) if folder.is_dir() else []
    return [name for name, content in _hashes(folder).items() if written.get(name) != content]


def check_folder(name: str, inputs: Iterable[str | None]) -> None:
    """Refuse a folder that overlaps an input, or that holds anything but an untouched export."""
    folder = Path(name).resolve()
    if name == "-" or folder.is_file():
        raise OptionError(f"{name}: a data set is several files; name a folder for it with -o")
    for source in filter(None, inputs):
        place = Path(source).resolve()
        if source != "-" and (place.is_relative_to(folder) or folder.is_relative_to(place)):
            raise OptionError(f"{name}: overlaps the input {source}; choose another folder")
    check_output(str(folder / _MANIFEST))
    if foreign := _foreign_files(folder):
        raise DataError(f"{name}: holds {some(foreign)}, which mklseg did not write as they are; choose a new folder")


def _fill(folder: Path, files: Files) -> None:
    taken: set[str] = set()
    for name, content in files:
        if name.casefold() in taken:
            raise DataError(f"two images would share the file {name!r}; rename one")
        taken.add(name.casefold())
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, Path):
            shutil.copyfile(content, path)
        else:
            path.write_bytes(content)
    (folder / _MANIFEST).write_text(json.dumps(_hashes(folder)))


def write_folder(name: str, files: Files) -> None:
    """Write the files into a folder that `check_folder` has passed, in place of any earlier export."""
    folder = Path(name).resolve()
    existed = folder.exists()
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".mklseg-", dir=folder if existed else folder.parent) as scratch:
        new = Path(scratch, "new")
        new.mkdir()
        _fill(new, files)
        if not existed:
            new.rename(folder)
            return
        old = Path(scratch, "old")
        old.mkdir()
        for path in set(folder.iterdir()) - {Path(scratch)}:
            path.rename(old / path.name)
        for path in list(new.iterdir()):
            path.rename(folder / path.name)
