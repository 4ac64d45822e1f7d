"""Builds frozen dataclasses from config tables, checking names, types and signs."""

import dataclasses
import math
import types
import typing
from collections.abc import Mapping
from typing import Any, TypeVar

from mklseg.support.errors import OptionError, unknown

T = TypeVar("T")
Real = typing.NewType("Real", float)  # may be negative
_WORDS = {
    int: "a positive integer",
    float: "a number of at least 0",
    Real: "a number",
    bool: "true or false",
    str: "text",
    dict: "a table of numbers",
}


def _convert(value: Any, hint: Any) -> Any:
    """Return `value` as the type `hint`, or raise TypeError. Integers are positive and reals are not negative."""
    origin = typing.get_origin(hint)
    arguments = typing.get_args(hint)
    if origin in (types.UnionType, typing.Union):
        for option in arguments:
            try:
                return _convert(value, option)
            except TypeError:
                continue
    elif origin is typing.Literal:
        if value in arguments:
            return value
    elif origin is tuple:
        items = value if isinstance(value, list | tuple) else [value]
        if items:
            return tuple(_convert(item, arguments[0]) for item in items)
    elif hint in (float, Real):
        if type(value) in (int, float) and math.isfinite(value) and (value >= 0 or hint is Real):
            return float(value)
    elif hint is dict:
        if isinstance(value, dict):
            return {key: _convert(item, float) for key, item in value.items()}
    elif hint not in _WORDS:
        if isinstance(value, hint):
            return value
    elif type(value) is hint and (hint is not int or value > 0):
        return value
    raise TypeError


def _expected(hint: Any) -> str:
    origin = typing.get_origin(hint)
    arguments = typing.get_args(hint)
    if origin is typing.Literal:
        return " or ".join(map(repr, arguments))
    if origin is tuple:
        return f"a list, each entry {_expected(arguments[0])}"
    if arguments:
        return " or ".join(_expected(option) for option in arguments if option in _WORDS or typing.get_args(option))
    return _WORDS[hint]


def names(*kinds: type) -> list[str]:
    """The keys that these dataclasses take."""
    return [field.name for kind in kinds for field in dataclasses.fields(kind)]


def check_keys(table: Mapping[str, Any], known: list[str]) -> None:
    """Refuse a key outside `known`, naming the nearest one."""
    for key in table:
        if key not in known:
            raise OptionError(unknown("key", key, known))


def build(kind: type[T], table: Mapping[str, Any]) -> T:
    """Make a `kind` from the keys of `table` that are its fields."""
    hints = typing.get_type_hints(kind)
    values = {}
    for name in names(kind):
        if name in table:
            try:
                values[name] = _convert(table[name], hints[name])
            except TypeError:
                raise OptionError(f"{name} must be {_expected(hints[name])}, not {table[name]!r}") from None
    return kind(**values)
