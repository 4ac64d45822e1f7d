"""The windows that a family of detectors scores: one shape, described by HOG, at every place and scale."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from PIL import Image

from mklseg.features.picture import crop, unit
from mklseg.recognition.windows.cells import CellDescriber
from mklseg.recognition.windows.extent import Extent
from mklseg.support.boxes import centres, sizes, with_margin
from mklseg.support.stored import stored

_MOST_ASPECT = 9


@stored("detection.frame", "shape margin extent describer side ratio border context band")
@dataclass(frozen=True)
class Frame:
    """Windows have `shape` rows and columns of cells. One holds an object's box, and then grows by `margin`."""

    shape: tuple[int, int]
    margin: float
    extent: Extent
    describer: CellDescriber = field(default_factory=CellDescriber)
    side: int = 12  # about the root of a window's area, in cells
    ratio: float = 2 ** (1 / 5)  # between scales
    border: int = 3  # cells that a window may overhang by
    context: int = 2  # cells around a lone window, which its contrast is normalised with
    band: int = 2000  # about so many windows are scored together

    @classmethod
    def of(cls, boxes: np.ndarray, margin: float, smallest: float | None = None) -> "Frame":
        """The frame with the median aspect of `boxes`, (n, 4). `smallest` sets the least size."""
        widths, heights = sizes(boxes).T
        stretch = float(np.clip(np.median(widths / heights), 1 / _MOST_ASPECT, _MOST_ASPECT)) ** 0.5
        shape = (round(cls.side / stretch), round(cls.side * stretch))
        return cls(shape, margin, Extent.of(_windows_around(boxes, shape, margin), smallest))

    def around(self, boxes: np.ndarray) -> np.ndarray:
        """The window for each box: (n, 4) to (n, 4)."""
        return _windows_around(boxes, self.shape, self.margin)

    def describe(self, grey: Image.Image, window: np.ndarray) -> np.ndarray:
        """The features of one window, (4,), in a grey image: (features,)."""
        rows, columns = self.shape
        wider = window + self.context * (window - np.roll(window, 2)) / (columns, rows, columns, rows)
        width = self.describer.size * (columns + 2 * self.context)
        height = self.describer.size * (rows + 2 * self.context)
        pixels = unit(crop(grey, wider).resize((width, height), Image.Resampling.BILINEAR))
        return self._hog(pixels)[self.context : self.context + rows, self.context : self.context + columns].ravel()

    def windows(self, image: Image.Image) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Every window's box and features, (n, 4) and (n, features), a band at a time."""
        grey = image.convert("L")
        rows, columns = self.shape
        for level in self.extent.levels(image.size, self.side, self.ratio):
            pixels, step = self.describer.resized(grey, self.ratio**level)
            cells = self._hog(np.pad(pixels, self.describer.size * self.border, mode="edge"))
            if len(cells) < rows or cells.shape[1] < columns:
                continue
            views = sliding_window_view(cells, (rows, columns, cells.shape[2]))[:, :, 0]
            band_rows = self.band // views.shape[1] + 1
            for top in range(0, len(views), band_rows):
                band = views[top : top + band_rows]
                down, across = np.indices(band.shape[:2]).reshape(2, -1)
                x = across - self.border
                y = down + top - self.border
                boxes = np.column_stack([x, y, x + columns, y + rows]) * np.tile(step, 2)
                yield boxes, band.reshape(len(boxes), -1)

    def _hog(self, pixels: np.ndarray) -> np.ndarray:
        size = self.describer.size
        rows, columns = (np.arange(size // 2, length, size) for length in pixels.shape)
        return self.describer.gradients(pixels, rows, columns) / np.float32(self.side)


def _windows_around(boxes: np.ndarray, shape: tuple[int, int], margin: float) -> np.ndarray:
    counts = shape[::-1]
    cell = (sizes(boxes) / counts).max(1, keepdims=True)
    half = cell * counts / 2
    return with_margin(np.hstack([centres(boxes) - half, centres(boxes) + half]), margin)
