"""Turns any trained model into a JSON tree and named arrays, and back.

A node of the tree is a plain value or a pair [tag, content]. Only classes marked `stored` are ever built, so a file
cannot run code.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from mklseg.files.archive import Archive
from mklseg.support.errors import DataError, OptionError
from mklseg.support.stored import BY_CLASS, schema_for


@dataclass(frozen=True)
class HalfPrecision:
    """Stands in for an array that is stored in half precision, and read back in single."""

    values: np.ndarray


@dataclass(frozen=True)
class Serialised:
    """`tree` refers to `arrays` by their names, which are their paths in the tree."""

    tree: Any
    arrays: dict[str, np.ndarray]


def _add_array(array: np.ndarray, path: tuple[str, ...], arrays: dict[str, np.ndarray]) -> str:
    name = "/".join(path)
    while name in arrays:  # a key may hold a slash
        name += "_"
    arrays[name] = array
    return name


def _node(value: Any, path: tuple[str, ...], arrays: dict[str, np.ndarray]) -> Any:
    if isinstance(value, np.ndarray):
        return ["array", _add_array(value, path, arrays)]
    if isinstance(value, HalfPrecision):
        # A power of 2 lifts small histogram bins into the range where half precision is good.
        lift = 2.0 ** (10 - int(np.frexp(np.abs(value.values).max())[1]))
        halves = (value.values * np.float32(lift)).astype(np.float16)
        return ["half", [_add_array(halves, path, arrays), lift]]
    if isinstance(value, Mapping):
        if not all(isinstance(key, str) for key in value):
            raise TypeError(f"{'/'.join(path)}: JSON would turn its keys into text")
        return ["dict", {key: _node(item, (*path, key), arrays) for key, item in value.items()}]
    if isinstance(value, list | tuple):
        items = [_node(item, (*path, str(place)), arrays) for place, item in enumerate(value)]
        return ["list" if isinstance(value, list) else "tuple", items]
    if isinstance(value, np.generic):
        return value.item()
    if value is None or isinstance(value, str | int | float):
        return value
    if type(value) not in BY_CLASS:
        raise OptionError(f"an archive cannot hold a {type(value).__name__}; pickle the model instead")
    schema = BY_CLASS[type(value)]
    state = {key: _node(getattr(value, name), (*path, key), arrays) for key, name in schema.attributes.items()}
    return [schema.tag, state]


def serialise(value: Any) -> Serialised:
    """The tree and the arrays that hold `value`."""
    arrays: dict[str, np.ndarray] = {}
    return Serialised(_node(value, (), arrays), arrays)


def _value(node: Any, archive: Archive) -> Any:
    if not isinstance(node, list):
        return node
    tag, content = node
    if tag == "array":
        return np.array(archive[content])  # a copy: compiled loops treat a read-only array as another type
    if tag == "half":
        name, lift = content
        return archive[name] / np.float32(lift)
    if tag in ("list", "tuple"):
        items = [_value(item, archive) for item in content]
        return items if tag == "list" else tuple(items)
    state = {key: _value(item, archive) for key, item in content.items()}
    if tag == "dict":
        return state
    schema = schema_for(tag)
    if state.keys() != schema.attributes.keys():  # a default must never stand in: it may have been retuned
        raise ValueError(f"{tag} has the keys {sorted(state)}")
    return schema.kind(**{schema.attributes[key]: item for key, item in state.items()})


def deserialise(archive: Archive) -> Any:
    """The value whose tree is in the archive's `meta`."""
    try:
        return _value(archive.meta["tree"], archive)
    except DataError:
        raise
    except (KeyError, TypeError, AttributeError, ValueError, RecursionError) as error:
        raise DataError(f"{archive.name}: is damaged ({error!r}); train it again") from None
