"""Keeps a network's maps in memory, for a job that trains on the same images again and again."""

import threading
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager

import numpy as np
from PIL import Image

from mklseg.support.hashes import digest
from mklseg.support.limits import allowed_memory

_MOST_BYTES = 1e9

Maps = list[np.ndarray]


class _Memo:
    """Once full it keeps what it has: under rounds through all images, dropping the oldest would never hit."""

    def __init__(self) -> None:
        self.maps: dict[Hashable, Maps] = {}
        self._room = min(allowed_memory() / 8, _MOST_BYTES)
        self._lock = threading.Lock()

    def offer(self, key: Hashable, maps: Maps) -> None:
        with self._lock:
            self._room -= sum(layer.nbytes for layer in maps)
            if self._room >= 0:
                self.maps[key] = [layer.copy() for layer in maps]


_memo: _Memo | None = None


@contextmanager
def remembering() -> Iterator[None]:
    """Inside, a network passes over the same pixels only once, as far as memory allows."""
    global _memo
    _memo = _Memo()
    try:
        yield
    finally:
        _memo = None


def maps_once(network: Hashable, image: Image.Image, compute: Callable[[], Maps]) -> Maps:
    """What `compute` gives for this network and image, or a copy of what it gave before."""
    memo = _memo
    if memo is None:
        return compute()
    key = (network, image.size, digest(image.tobytes()))
    if key in memo.maps:
        return [layer.copy() for layer in memo.maps[key]]
    maps = compute()
    memo.offer(key, maps)
    return maps
