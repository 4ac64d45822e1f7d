"""How a set's files become 8-bit RGB. Features and models store it, so that new images are treated alike."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any


@dataclass(frozen=True)
class Rendering:
    """Which `page` and `bands` of a file are shown, both counted from 1, and the `range` from black to white."""

    bands: tuple[int, ...] | None = None
    page: int | None = None
    range: tuple[float, float] | None = None

    def meta(self) -> dict[str, Any]:
        """The entries for an archive's `meta`, which `stored_rendering` reads back."""
        return {"rendering": asdict(self)}


AUTOMATIC = Rendering()


def stored_rendering(meta: Mapping[str, Any]) -> Rendering:
    """The rendering in an archive's `meta`."""
    table = meta.get("rendering", {})
    return Rendering(**{key: tuple(value) if isinstance(value, list) else value for key, value in table.items()})
