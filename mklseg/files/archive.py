"""Self-describing `.npz` archives: written as a stream, and read through one memory map."""

import io
import json
import math
import mmap
import os
import struct
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy
from zlib_ng import zlib_ng

from mklseg.files import version1
from mklseg.files.matlab import matlab_arrays
from mklseg.files.members import Members, damage_in, npy_array
from mklseg.files.streams import reading, shown, writing
from mklseg.support.errors import DataError
from mklseg.support.resources import mapping

VERSION = 2
RESERVED = ("meta", "ids", "hashes", "columns", "column_hashes", "fingerprints")  # members that are not channels
_ALIGNMENT = 64
_MAKERS = {
    "features": "features",
    "kernels": "kernels",
    "model": "train-mkl",
    "vocabularies": "features",
    "contours": "segment run",
    "hierarchy": "segment run",
    "parser": "segment train",
    "detector": "detect train",
}


def _npy_header(shape: tuple[int, ...], dtype: np.dtype) -> bytes:
    header = io.BytesIO()
    facts = {"descr": npy.dtype_to_descr(dtype), "fortran_order": False, "shape": tuple(map(int, shape))}
    npy.write_array_header_1_0(header, facts)
    return header.getvalue()


class GrowingMember:
    """Room for a member that is filled in order, by turns with others."""

    def __init__(self, file: IO[bytes], info: zipfile.ZipInfo) -> None:
        self._file = file
        self._info = info
        self._position = info.header_offset + len(info.FileHeader(zip64=True))
        self.end = self._position + info.file_size

    def write(self, content: bytes | memoryview) -> None:
        """Add the next bytes. The last ones complete the member, whose header then gets its checksum."""
        self._file.seek(self._position)
        self._position += self._file.write(content)
        self._info.CRC = zlib_ng.crc32(content, self._info.CRC)
        if self._position == self.end:
            self._file.seek(self._info.header_offset)
            self._file.write(self._info.FileHeader(zip64=True))


class Writer:
    """Adds arrays to an archive, one after another."""

    def __init__(self, archive: zipfile.ZipFile) -> None:
        self._archive = archive

    def _entry(self, name: str) -> zipfile.ZipInfo:
        """The next member's entry, padded so that its data are aligned."""
        info = zipfile.ZipInfo(f"{name}.npy")
        info.compress_type = self._archive.compression
        info._compresslevel = 1  # type: ignore[attr-defined]
        info.header_offset = self._archive.start_dir
        # 30 bytes of header, the name, our padding field's own 4 bytes and the ZIP64 field's 20 precede the data.
        padding = -(info.header_offset + 30 + len(info.filename.encode()) + 24) % _ALIGNMENT
        info.extra = struct.pack("<HH", 0x6B6D, padding) + bytes(padding)
        return info

    @contextmanager
    def member(self, name: str, shape: tuple[int, ...], dtype: np.dtype) -> Iterator[IO[bytes]]:
        """Open a member for its bytes in C order."""
        with self._archive.open(self._entry(name), "w", force_zip64=True) as file:
            file.write(_npy_header(shape, dtype))
            yield file

    def reserve(self, name: str, shape: tuple[int, ...], dtype: np.dtype) -> GrowingMember:
        """Leave room for a member whose bytes come later. The archive must be `seekable` and not compressed."""
        assert self._archive.fp is not None
        header = _npy_header(shape, dtype)
        info = self._entry(name)
        info.CRC = 0
        info.file_size = info.compress_size = len(header) + math.prod(shape) * dtype.itemsize
        info.external_attr = 0o600 << 16  # the permissions that zipfile gives
        member = GrowingMember(self._archive.fp, info)
        member.write(header)
        self._archive.filelist.append(info)
        self._archive.start_dir = member.end
        return member

    def add(self, name: str, values: Any) -> None:
        """Add one array."""
        array = np.asarray(values, order="C")
        with self.member(name, array.shape, array.dtype) as file:
            file.write(array.reshape(-1).view(np.uint8).data)

    def add_mapping(self, name: str, pairs: Mapping[str, str]) -> None:
        """Add pairs of strings, which `Archive.mapping` reads back."""
        if pairs:
            self.add(f"record/{name}", list(pairs.items()))

    def update(self, arrays: Mapping[str, Any]) -> None:
        """Add several arrays, by name."""
        for name, values in arrays.items():
            self.add(name, values)


@contextmanager
def write_archive(
    name: str, kind: str, meta: Mapping[str, Any], compress: bool = False, seekable: bool = False
) -> Iterator[Writer]:
    """Write an archive of this `kind`. After a failure it gets no directory, so that no reader takes it for whole."""
    with writing(name, seekable) as file:
        archive = zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED if compress else zipfile.ZIP_STORED)
        try:
            writer = Writer(archive)
            yield writer
            writer.add("meta", json.dumps({"kind": kind, "version": VERSION, **meta}))
            archive.close()
        finally:
            archive.fp = None


@dataclass(frozen=True)
class Archive:
    """Named arrays from a file. Other people's `.npz`, `.npy` and `.mat` files have the kind "arrays"."""

    name: str
    arrays: Mapping[str, np.ndarray]
    meta: dict[str, Any]

    @property
    def kind(self) -> str:
        """What the archive holds, such as "features" or "model"."""
        return self.meta.get("kind", "arrays")

    def __getitem__(self, member: str) -> np.ndarray:
        if member not in self.arrays:
            raise DataError(f"{self.name}: is damaged: it has no member {member!r}; make it again")
        return self.arrays[member]

    def under(self, folder: str) -> dict[str, np.ndarray]:
        """The members in `folder`, by the rest of their names."""
        prefix = folder + "/"
        return {name.removeprefix(prefix): self.arrays[name] for name in self.arrays if name.startswith(prefix)}

    def mapping(self, member: str) -> dict[str, str]:
        """Pairs of strings that `Writer.add_mapping` wrote, if any."""
        return dict(self.arrays[f"record/{member}"].tolist()) if f"record/{member}" in self.arrays else {}

    def require(self, *kinds: str) -> "Archive":
        """This archive, once it is sure to be of one of these kinds."""
        if self.kind not in kinds:
            wanted = " or ".join(kind for kind in kinds if kind in _MAKERS)
            found = f"is a {self.kind} archive" if self.kind != "arrays" else "was not written by mklseg"
            raise DataError(f"{self.name}: {found}, but {wanted} is needed here; see `mklseg {_MAKERS[kinds[0]]}`")
        return self


def is_archive(file: IO[bytes]) -> bool:
    """Whether the file starts as an `.npz`, `.npy` or `.mat` does."""
    start = file.read(10)
    file.seek(0)
    return start.startswith((b"PK\x03\x04", b"PK\x05\x06", npy.MAGIC_PREFIX, b"MATLAB 5.0", b"MATLAB 7.3"))


def _our_meta(members: Members) -> dict[str, Any] | None:
    """The `meta` of an archive that mklseg wrote. Other people's may have a member of that name too."""
    text = str(members.get("meta", ""))
    try:
        meta = json.loads(text)
        return meta if meta["kind"] in _MAKERS and isinstance(meta["version"], int) else None
    except (KeyError, TypeError, ValueError):
        return None


def _from_members(members: Members, name: str) -> Archive:
    meta = _our_meta(members)
    if meta is None:
        return Archive(name, dict(members), {})
    if meta["version"] > VERSION:
        raise DataError(f"{name}: has format version {meta['version']}, newer than this mklseg reads; upgrade mklseg")
    members.remove("meta")
    if meta["version"] == 1:
        try:
            meta = version1.migrated(meta, members)
        except (KeyError, TypeError, AttributeError, RecursionError) as error:
            raise DataError(f"{name}: is damaged ({error!r}); make or copy it again") from None
    return Archive(name, members, meta)


def archive_from(file: IO[bytes], name: str) -> Archive:
    """Read an open file. The arrays stay valid after it is closed."""
    if not is_archive(file):
        raise DataError(f"{shown(name)}: is not an .npz, .npy or .mat file; check the order of the arguments")
    with mapping(os.fstat(file.fileno()).st_size):
        memory = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    if memory[:2] == b"PK":
        return _from_members(Members(file, memory, shown(name)), shown(name))
    stem = Path(name).stem
    with damage_in(shown(name)):
        arrays = matlab_arrays(file) if memory[:1] == b"M" else {stem: npy_array(memoryview(memory), stem)}
    return Archive(shown(name), arrays, {})


def read_archive(name: str) -> Archive:
    """Open an archive by name; `-` is standard input."""
    with reading(name) as file:
        return archive_from(file, name)
