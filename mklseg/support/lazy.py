"""Attributes that are computed when they are first read."""

import threading
from collections.abc import Callable
from typing import Any, Generic, TypeVar

T = TypeVar("T")


class cached_property(Generic[T]):
    """As in `functools`, but with a lock for each object.

    Python 3.11's has one lock for all objects of a class, so threads take turns. Later ones have none, so threads
    that share an object each do the work.
    """

    def __init__(self, compute: Callable[[Any], T]) -> None:
        self._compute = compute
        self._locks: dict[int, Any] = {}
        self.__doc__ = compute.__doc__

    def __get__(self, instance: object, owner: type | None = None) -> T:
        if instance is None:
            return self  # type: ignore[return-value]
        known = vars(instance)
        name = self._compute.__name__
        try:
            with self._locks.setdefault(id(instance), threading.RLock()):
                if name not in known:
                    known[name] = self._compute(instance)
        finally:
            self._locks.pop(id(instance), None)
        return known[name]
