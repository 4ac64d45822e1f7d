"""Gathers rows of several channels on disk, so that an archive can be written channel by channel in little memory."""

from collections.abc import Mapping
from typing import IO

import numpy as np

from mklseg.files.archive import Writer
from mklseg.support.resources import require

_CHUNK = 2**22  # bytes


class Spool:
    """Room in a temporary `file` for `count` rows whose vectors are like those of `example`.

    The channels lie last to first, so that the file can shrink as the archive grows.
    """

    def __init__(self, file: IO[bytes], example: Mapping[str, np.ndarray], count: int) -> None:
        self._file = file
        self._example = example
        self._count = count
        self._starts = {}
        end = 0
        for name, vector in reversed(list(example.items())):
            self._starts[name] = end
            end += count * vector.nbytes
        largest = count * max(vector.nbytes for vector in example.values())
        require(f"describing {count} images", "use -c fast or --shard", disk=end + largest)

    def put(self, row: int, vectors: Mapping[str, np.ndarray]) -> None:
        """Store a row's vector for each channel."""
        for name, start in self._starts.items():
            self._file.seek(start + row * self._example[name].nbytes)
            self._file.write(vectors[name].data)

    def empty_into(self, writer: Writer) -> None:
        """Write each channel as a member, (count, width)."""
        for name, vector in self._example.items():
            self._file.seek(self._starts[name])
            with writer.member(name, (self._count, len(vector)), vector.dtype) as member:
                while chunk := self._file.read(_CHUNK):
                    member.write(chunk)
            self._file.truncate(self._starts[name])
