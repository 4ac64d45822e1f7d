"""The parts of a report. Charts and pictures are drawn only if the report becomes a page."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import ClassVar

from PIL import Image


@dataclass(frozen=True)
class Table:
    """The first row is the header. `shades`, from 0 to 1, tint the cells below it and right of the first column.

    The first `text_columns` are set left. A `matrix` has square cells, and its header stands upright.
    """

    kind: ClassVar[str] = "table"
    title: str
    rows: Sequence[Sequence[object]]
    note: str = ""
    shades: Sequence[Sequence[float]] = ()
    text_columns: int = 1
    matrix: bool = False

    @property
    def cells(self) -> list[list[str]]:
        """The rows as text, each cell on one line, all of one width."""
        width = max(map(len, self.rows))
        return [[" ".join(str(cell).splitlines()) for cell in row] + [""] * (width - len(row)) for row in self.rows]


@dataclass(frozen=True)
class Chart:
    """`draw` gives SVG."""

    kind: ClassVar[str] = "chart"
    title: str
    draw: Callable[[], bytes]
    note: str = ""


@dataclass(frozen=True)
class Mark:
    """A box over a picture: its left, top, width and height in per cent of the picture's."""

    place: Sequence[float]
    colour: str
    caption: str = ""
    dashed: bool = False


@dataclass(frozen=True)
class Picture:
    """Images that stand side by side above a caption and the image's name. `marks` lie over the first."""

    images: Sequence[Image.Image]
    caption: str
    name: str
    marks: Sequence[Mark] = ()


@dataclass(frozen=True)
class Gallery:
    """Pictures, of the `size` small, medium or wide. The `legend` has a CSS background for each name."""

    kind: ClassVar[str] = "gallery"
    title: str
    draw: Callable[[], Sequence[Picture]]
    note: str = ""
    size: str = "small"
    legend: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Headline:
    """The one figure that a reader should take away."""

    value: str
    title: str
    note: str


Part = Table | Chart | Gallery


@dataclass(frozen=True)
class Report:
    """`facts` say what was measured, and how: text by title."""

    title: str
    headlines: list[Headline]
    facts: dict[str, str]
    parts: list[Part]
