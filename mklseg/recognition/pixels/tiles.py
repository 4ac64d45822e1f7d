"""The resolution that a labeller works at, and the overlapping tiles in which it takes a large image."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import product

import numpy as np
from PIL import Image

from mklseg.grouping.contours import scaled_size
from mklseg.grouping.scene import shrunk_size
from mklseg.support.stored import stored
from mklseg.support.threads import imap


@stored("pixels.resolution", "scale side")
@dataclass(frozen=True)
class Resolution:
    """Images are resized by `scale`. With a `side`, they are instead shrunk to at most `side`² pixels."""

    scale: float = 1.0
    side: int | None = None

    def working_size(self, size: tuple[int, int]) -> tuple[int, int]:
        """The width and height at which an image of this size is labelled."""
        return shrunk_size(size, self.side) if self.side else scaled_size(size, self.scale)

    def __str__(self) -> str:
        if self.side:
            return f"at most {self.side}² pixels"
        return "full size" if self.scale == 1 else f"1/{1 / self.scale:g} of full size"


@stored("pixels.tiling", "side overlap slack grid")
@dataclass(frozen=True)
class Tiling:
    """Tiles have about `side` pixels a side. An axis of up to `slack` times that is not cut.

    They start at multiples of `grid`, so that the coarse cells of neighbours coincide.
    """

    side: int = 768
    overlap: int = 96
    slack: float = 1.5
    grid: int = 32

    def spans(self, length: int) -> list[slice]:
        """The tiles along one axis."""
        if length <= self.slack * self.side:
            return [slice(0, length)]
        count = math.ceil((length - self.overlap) / (self.side - self.overlap))
        starts = [self.grid * round(k * (length - self.overlap) / count / self.grid) for k in range(count)]
        stops = [start + self.overlap for start in starts[1:]] + [length]
        return [slice(start, stop) for start, stop in zip(starts, stops, strict=True)]

    def _fade(self, span: slice, length: int) -> np.ndarray:
        """A tile's share of its pixels along one axis. Those of neighbours add up to 1."""
        shares = np.ones(span.stop - span.start, np.float32)
        rise = np.sin((np.arange(self.overlap) + 0.5) * np.pi / (2 * self.overlap)) ** 2
        if span.start > 0:
            shares[: self.overlap] *= rise
        if span.stop < length:
            shares[-self.overlap :] *= rise[::-1]
        return shares

    def blended(self, image: Image.Image, compute: Callable[[Image.Image], np.ndarray]) -> Iterator[np.ndarray]:
        """What `compute` gives for each tile, (height, width, depth), faded together, in bands from the top."""
        columns = self.spans(image.width)
        all_rows = self.spans(image.height)

        def faded(spans: tuple[slice, slice]) -> np.ndarray:
            rows, span = spans
            values = compute(image.crop((span.start, rows.start, span.stop, rows.stop)))
            if len(columns) == len(all_rows) == 1:
                return values
            return values * np.outer(self._fade(rows, image.height), self._fade(span, image.width))[..., None]

        tiles = imap(faded, product(all_rows, columns))
        carried = None
        for rows in all_rows:
            band = None
            for span, values in zip(columns, tiles, strict=False):
                if band is None:
                    band = np.zeros((len(values), image.width, values.shape[2]), np.float32)
                band[:, span] += values
            assert band is not None
            if carried is not None:
                band[: self.overlap] += carried
            if rows.stop == image.height:
                yield band
            else:
                carried = band[-self.overlap :].copy()
                yield band[: -self.overlap]
