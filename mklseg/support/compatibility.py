"""Which options go together, and how a message spells an option: as a flag, or as a Python parameter."""

import dataclasses
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from mklseg.support.errors import OptionError

_in_python = ContextVar("in_python", default=False)


@contextmanager
def as_parameters() -> Iterator[None]:
    """Inside, messages speak of parameters and not of flags."""
    token = _in_python.set(True)
    try:
        yield
    finally:
        _in_python.reset(token)


def option(name: str, value: object = None) -> str:
    """An option as its user would write it: `--class-weight balanced`, or `class_weight='balanced'`."""
    if _in_python.get():
        return f"`{name}`" if value is None else f"{name}={value!r}"
    dashes = "-" if len(name) == 1 else "--"
    flag = dashes + name.replace("_", "-")
    return flag if value is None or value is True else f"{flag} {value}"


def changed_fields(options: Any) -> list[str]:
    """The fields of a dataclass that differ from their defaults."""
    defaults = type(options)()
    names = [field.name for field in dataclasses.fields(options)]
    return [name for name in names if getattr(options, name) != getattr(defaults, name)]


def refuse_others(given: Iterable[str], allowed: Collection[str], chosen: str) -> None:
    """Refuse any of the options `given` that is not `allowed`. `chosen` says with what, as `option` spells it."""
    for name in given:
        if name not in allowed:
            raise OptionError(f"{option(name)} does not go with {chosen}")
