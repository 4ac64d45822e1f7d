"""How a set's images become 8-bit RGB. Features and models store it, so that new images are treated alike."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any

from mklseg.support.errors import OptionError

Range = tuple[float, float]  # the values that become black and white
RGB = (1, 2, 3)


@dataclass(frozen=True)
class View:
    """One to three `bands`, shown as one picture. They are counted from 1, and on through an image's pages.

    `ranges` has one for each band, or none if the set had no deep image. A grey image has the bands `RGB` too.
    """

    name: str = ""
    bands: tuple[int, ...] = RGB
    ranges: tuple[Range, ...] = ()


@dataclass(frozen=True)
class Rendering:
    """The user may choose `bands`, a `page` (both from 1) and a `range`. A survey of the set settles the rest.

    Each of `views` is described on its own. Every image must have `band_count` bands; None means grey or colour.
    With `alpha_is_band`, what files mark as opacity is data. With `own_peak`, images are read as release 0.1.0 did:
    the first page only, and each deep image scaled by its own peak.
    """

    bands: tuple[int, ...] | None = None
    page: int | None = None
    range: Range | None = None
    views: tuple[View, ...] = ()
    band_count: int | None = None
    alpha_is_band: bool = False
    own_peak: bool = False

    def __post_init__(self) -> None:
        if any(number < 1 for number in self.bands or ()) or (self.page is not None and self.page < 1):
            raise OptionError("bands and pages are counted from 1")

    def meta(self) -> dict[str, Any]:
        """The entries for an archive's `meta`, which `stored_rendering` reads back."""
        return {"rendering": asdict(self)}


AUTOMATIC = Rendering()
PHOTOGRAPHS = Rendering(views=(View(),))  # what a survey of 8-bit grey and colour images gives


def _tuples(value: Any) -> Any:
    """A value from JSON, with its lists as tuples."""
    if isinstance(value, dict):
        return {key: _tuples(item) for key, item in value.items()}
    return tuple(map(_tuples, value)) if isinstance(value, list | tuple) else value


def stored_rendering(meta: Mapping[str, Any]) -> Rendering:
    """The rendering in an archive's `meta`. Release 0.1.0 stored none."""
    if "rendering" not in meta:
        return Rendering(views=(View(),), own_peak=True)
    table = _tuples(meta["rendering"])
    return Rendering(**table | {"views": tuple(View(**view) for view in table["views"])})
