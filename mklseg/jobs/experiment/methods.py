"""Methods: names for options of a training command, from TOML files."""

import re
import tomllib
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from mklseg.files.streams import reading
from mklseg.files.text import decode
from mklseg.support.errors import OptionError, about, some, unknown
from mklseg.support.shipped import SHIPPED

DEFAULT = "default"
USUAL = "usual"  # the list that runs unless others are named

_NAME = re.compile(r"\w[\w.+-]*")


@dataclass(frozen=True)
class Method:
    """A name, and the options of its training command without their dashes. It may have come `from_list`."""

    name: str
    options: Mapping[str, Any]
    from_list: bool = False


def _read(name: str) -> dict[str, Any]:
    """A file's methods, which are tables, and its lists of methods."""
    with reading(name) as file, about(name):
        content = decode(file)
    try:
        entries = tomllib.loads(content)
    except tomllib.TOMLDecodeError as error:
        raise OptionError(f"{name}: is not valid TOML: {error}") from None
    for key, entry in entries.items():
        if not _NAME.fullmatch(key) or not isinstance(entry, dict | list):
            raise OptionError(f"{name}: {key!r} is no method; write [NAME], in letters and digits, above its options")
    return entries


def _method(name: str, known: Mapping[str, Any]) -> Method:
    """`NAME@CHANNEL` is a method on one channel."""
    base, _, channel = name.partition("@")
    if not isinstance(known.get(base), dict):
        raise OptionError(f"--methods: {unknown('method', base, known)}")
    options = {key.replace("-", "_"): value for key, value in known[base].items()}
    return Method(name, options | {"channels": [channel]} if channel else options)


def _named(entries: Sequence[str], known: dict[str, Any]) -> Iterator[tuple[str, bool]]:
    """Each method's name, and whether it came from a list. Files add their methods to those `known`."""
    for entry in entries:
        if entry.endswith(".toml"):
            own = _read(entry)
            known.update(own)
            yield from ((name, False) for name, table in own.items() if isinstance(table, dict))
        elif isinstance(known.get(entry), list):
            yield from ((str(name), True) for name in known[entry])
        else:
            yield entry, False


def chosen_methods(
    entries: Sequence[str], catalogue: str, given: Mapping[str, Any], check: Callable[[Method], object]
) -> list[Method]:
    """The methods that `entries` name: those of the shipped `catalogue`, its lists, or all those of a TOML file.

    `given` are more options for the default. `check` raises an OptionError for a method that does not suit the data;
    such a method is passed over where only a list names it.
    """
    known = _read(str(SHIPPED / "methods" / f"{catalogue}.toml"))
    methods: dict[str, Method] = {}
    for name, from_list in list(_named(entries or [USUAL], known)):
        method = replace(_method(name, known), from_list=from_list)
        is_default = name.partition("@")[0] == DEFAULT
        if is_default:
            method = replace(method, options={**method.options, **given})
        try:
            check(method)
        except OptionError as error:
            if from_list and not is_default:
                continue
            raise OptionError(f"method {name!r}: {error}") from None
        if name not in methods or not from_list:
            methods[name] = method
    if not methods:
        raise OptionError(f"--methods: no method of {some(entries)} suits these labels")
    return list(methods.values())


def main_method(methods: Sequence[Method]) -> Method:
    """The method of the estimate and of the final model. It is never the one that scored best, which would flatter."""
    return min(methods, key=lambda method: (method.name != DEFAULT, method.name == "average"))
