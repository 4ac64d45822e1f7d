"""Numbers that shape a descriptor's values but are seldom set. They are fields, so that archives store them."""

from dataclasses import field, fields
from typing import Any, TypeVar

T = TypeVar("T")


def constant(default: T) -> T:
    """A field that a config may leave unsaid. Its default never changes: retune it in the configs instead."""
    return field(default=default, metadata={"constant": True})


def settings_of(part: Any) -> dict[str, Any]:
    """The keys that a config must spell out to make this descriptor, encoder or sizing again."""
    settings = {}
    for entry in fields(part):
        value = getattr(part, entry.name)
        is_implied = entry.metadata.get("constant") and value == entry.default
        if value is not None and not is_implied:
            settings[entry.name] = value
    return settings
