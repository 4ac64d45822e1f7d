"""The arrays inside an `.npz` file: mapped rather than read, and checked against their checksums on first use."""

import io
import math
import mmap
import struct
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from tokenize import TokenError
from typing import IO

import numpy as np
from numpy.lib import format as npy
from zlib_ng import zlib_ng

from mklseg.support.errors import DataError, about
from mklseg.support.resources import require

_DAMAGE = (zipfile.BadZipFile, zlib.error, struct.error, TokenError, EOFError, RuntimeError, ValueError, OSError)
_LOCAL_HEADER = 30  # bytes before a member's name; the last four hold the lengths of the name and of the extra field
_LONGEST_NPY_HEADER = 2**16 + 12
_MANY = 0xFFFF  # the count of members, where only the ZIP64 record can hold it


@contextmanager
def damage_in(name: str) -> Iterator[None]:
    """Turn the many ways in which a broken file fails into one message."""
    with about(name):
        try:
            yield
        except DataError:
            raise
        except _DAMAGE as error:
            raise DataError(f"is truncated or damaged ({error}); make or copy it again") from None


def npy_array(content: memoryview, member: str) -> np.ndarray:
    """The array in the bytes of an `.npy` file, without a copy."""
    header = io.BytesIO(content[:_LONGEST_NPY_HEADER])
    read_header = npy.read_array_header_1_0 if npy.read_magic(header) == (1, 0) else npy.read_array_header_2_0
    shape, fortran_order, dtype = read_header(header)
    if dtype.hasobject:
        raise DataError(f"{member!r} holds Python objects; save it as plain numbers or strings")
    values = np.frombuffer(content, dtype, math.prod(shape), header.tell())
    return values.reshape(shape, order="F" if fortran_order else "C")


def _check_directory(entries: list[zipfile.ZipInfo], memory: mmap.mmap) -> None:
    """The directory has no checksum, and a wrong length in it can hide the members that follow."""
    if min((entry.header_offset for entry in entries), default=0) > 0:
        raise ValueError("it is several archives laid end to end")
    (count,) = struct.unpack_from("<H", memory, memory.rfind(b"PK\x05\x06") + 10)
    if count not in (len(entries), _MANY):
        raise ValueError(f"it lists {len(entries)} of its {count} members")


class Members(Mapping[str, np.ndarray]):
    """Arrays by name. They stay valid after `file` is closed."""

    def __init__(self, file: IO[bytes], memory: mmap.mmap, name: str) -> None:
        self._name = name
        self._contents: dict[str, tuple[memoryview, int]] = {}  # with the checksum
        self._arrays: dict[str, np.ndarray] = {}
        self._checked: set[str] = set()
        with damage_in(name), zipfile.ZipFile(file) as archive:
            entries = archive.infolist()
            _check_directory(entries, memory)
            packed = sum(entry.file_size for entry in entries if entry.compress_type != zipfile.ZIP_STORED)
            require("unpacking it", "save it without compression", memory=packed)
            for entry in entries:
                with archive.open(entry) as member:  # opening compares the member's header with the directory
                    if entry.filename.endswith(".npy"):
                        content = self._content(entry, member, memory)
                        self._contents[entry.filename.removesuffix(".npy")] = (content, entry.CRC)

    @staticmethod
    def _content(entry: zipfile.ZipInfo, member: IO[bytes], memory: mmap.mmap) -> memoryview:
        if entry.compress_type != zipfile.ZIP_STORED:
            return memoryview(member.read())
        lengths = struct.unpack_from("<HH", memory, entry.header_offset + _LOCAL_HEADER - 4)
        start = entry.header_offset + _LOCAL_HEADER + sum(lengths)
        return memoryview(memory)[start : start + entry.file_size]

    def unchecked(self, member: str) -> np.ndarray:
        """The array, before its checksum is compared. Looking it up does that."""
        if member not in self._arrays:
            content, _ = self._contents[member]
            with damage_in(self._name):
                self._arrays[member] = npy_array(content, member)
        return self._arrays[member]

    def __getitem__(self, member: str) -> np.ndarray:
        if member not in self._checked:
            content, checksum = self._contents[member]
            with damage_in(self._name):
                if zlib_ng.crc32(content) != checksum:  # five times as fast as zlib's
                    raise ValueError(f"the checksum of {member!r} is wrong")
            self._checked.add(member)
        return self.unchecked(member)

    def __contains__(self, member: object) -> bool:
        return member in self._contents

    def __iter__(self) -> Iterator[str]:
        return iter(self._contents)

    def __len__(self) -> int:
        return len(self._contents)

    def remove(self, member: str) -> None:
        """Leave this member out from now on."""
        del self._contents[member]
