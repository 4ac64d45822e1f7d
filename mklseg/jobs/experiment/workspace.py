"""An experiment's folder, which knows the files that mklseg wrote there, and what each was made from.

Each such file has a record in a hidden folder, named after the file's name and content. A file without one is the
user's, and so is one that has been edited.
"""

import json
import os
import shutil
import tempfile
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from importlib.metadata import version
from pathlib import Path

from mklseg.files.streams import check_output, write_text
from mklseg.support.errors import DataError, OptionError
from mklseg.support.hashes import digest
from mklseg.support.resources import spill_into
from mklseg.support.shipped import SHIPPED

_HIDDEN = ".mklseg"
_TAIL = 2**22  # bytes at a file's end that tell its content; an archive ends with the checksums of all its members


def key_of(*causes: object) -> str:
    """A hash of all that decides a result."""
    return digest(json.dumps(causes, sort_keys=True, default=repr).encode())


@cache
def _program() -> str:
    """A hash of the installed mklseg. A clone changes without a new version number, so the code itself counts."""
    files = [*sorted(Path(__file__).parents[2].rglob("*.py")), *sorted(SHIPPED.rglob("*.npz"))]
    return key_of(version("mklseg"), [digest(path.read_bytes()) for path in files])


@dataclass(frozen=True, eq=False)
class Part:
    """A piece of work, whose `files` are current as long as its `key` stays the same.

    `make` writes them into the empty folder that it is given, once the parts that it `needs` are current. The files
    that it `uses_up` are then deleted.
    """

    files: Sequence[str]
    key: str
    make: Callable[[Path], None]
    needs: Sequence["Part"] = ()
    uses_up: Sequence[str] = ()


class Workspace:
    """Makes parts in a folder. Several processes may do so at once, and any may be killed at any moment."""

    def __init__(self, folder: str, inputs: Sequence[str | None] = ()) -> None:
        if folder == "-" or os.path.isfile(folder):
            raise OptionError(f"{folder}: an experiment writes several files; name a folder for them")
        self.folder = Path(folder)
        self._inputs = [name for name in inputs if name]
        self._records = self.folder / _HIDDEN / "records"
        self._staging = self.folder / _HIDDEN / "staging"
        check_output(str(self._records / "any"))

    def path(self, name: str) -> str:
        """Where a file lies."""
        return str(self.folder / name)

    def _record(self, name: str, path: Path) -> Path:
        """The place of the record for the content at `path` under this name."""
        with open(path, "rb") as file:
            size = file.seek(0, os.SEEK_END)
            file.seek(max(size - _TAIL, 0))
            return self._records / key_of(name, size, digest(file.read()))

    def _origin(self, name: str) -> list[str]:
        """The hashes of the program and of the part that made a file; none if it is absent or not ours."""
        path = self.folder / name
        if not path.is_file():
            return []
        record = self._record(name, path)
        return record.read_text().split() if record.exists() else []

    def is_reusable(self, name: str) -> bool:
        """Whether this very mklseg made the file, from whatever inputs."""
        return self._origin(name)[:1] == [_program()]

    def is_current(self, part: Part) -> bool:
        """Whether all the part's files are there, as it would make them now."""
        return all(self._origin(name) == [_program(), part.key] for name in part.files)

    def check_free(self, names: Iterable[str]) -> None:
        """Refuse names under which the user has something, or which are inputs."""
        for name in names:
            path = self.folder / name
            in_the_way = path.parent if path.parent.is_file() else path
            if os.path.lexists(in_the_way) and not self._origin(name):
                raise DataError(
                    f"{in_the_way}: is not as this command wrote it, so it stays; move it, or choose another folder"
                )
            if path.exists() and any(os.path.exists(own) and path.samefile(own) for own in self._inputs):
                raise OptionError(f"{path}: is an input, and would be replaced; copy it elsewhere first")

    def missing(self, wanted: Iterable[Part]) -> list[Part]:
        """What must be made for the `wanted` parts to be current, each after all that it needs."""
        visited: set[Part] = set()
        order: list[Part] = []

        def visit(part: Part) -> None:
            if part in visited:
                return
            visited.add(part)
            if not self.is_current(part):
                for need in part.needs:
                    visit(need)
                order.append(part)

        for part in wanted:
            visit(part)
        return order

    def make(self, wanted: Iterable[Part]) -> None:
        """Bring these parts up to date."""
        parts = self.missing(wanted)
        self.check_free(name for part in parts for name in part.files)
        for part in parts:
            self._staging.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=self._staging, ignore_cleanup_errors=True) as staging:
                part.make(Path(staging))
                for name in part.files:
                    self._publish(name, Path(staging, name), part.key)
            spill_into(self.folder)  # the part's jobs chose the folder that is now gone
            self._discard(part.uses_up)

    def _publish(self, name: str, made: Path, key: str) -> None:
        """The record comes first, so that no kill leaves a file of ours looking like the user's."""
        self.check_free([name])
        target = self.folder / name
        record = self._record(name, made)
        earlier = self._record(name, target) if target.exists() else record
        write_text(str(record), f"{_program()} {key}")
        target.parent.mkdir(parents=True, exist_ok=True)
        made.replace(target)
        if earlier != record:
            earlier.unlink(missing_ok=True)

    def _discard(self, names: Iterable[str]) -> None:
        """Delete those of these files that are ours."""
        for name in names:
            if self._origin(name):
                path = self.folder / name
                record = self._record(name, path)
                path.unlink()
                record.unlink()

    def sweep(self) -> None:
        """Delete what killed runs left half made. No other process may be at work."""
        shutil.rmtree(self._staging, ignore_errors=True)
