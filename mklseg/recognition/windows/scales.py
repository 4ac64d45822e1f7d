"""An image's cells at every scale, laid end to end.

Most scales are small. One call of a compiled loop serves many, since short calls would keep threads waiting for the
interpreter lock.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from mklseg.recognition.windows.cells import GRADIENT_UNIT, ORIENTATIONS, Cells
from mklseg.support.compiled import vectorised

_BATCH = 16_000  # about so many cells' planes stay in the cache


@vectorised
def _score_planes(
    gradients: np.ndarray, words: np.ndarray, weights: np.ndarray, offsets: np.ndarray, out: np.ndarray
) -> None:
    for cell in range(len(words)):
        target = out[cell]
        word_weights = weights[ORIENTATIONS + words[cell]]
        histogram = gradients[cell]
        for plane in range(len(target)):
            total = word_weights[plane] + offsets[plane]
            for k in range(ORIENTATIONS):
                total += np.float32(histogram[k]) * weights[k, plane]
            target[plane] = total


@vectorised
def _sum_parts(
    gradients: np.ndarray,
    words: np.ndarray,
    word_value: float,
    starts: np.ndarray,
    widths: np.ndarray,
    rows: np.ndarray,
    columns: np.ndarray,
    mean: np.ndarray,
    out: np.ndarray,
) -> None:
    windows, row_count, column_count, depth = out.shape
    for window in range(windows):
        for row in range(row_count):
            top = rows[window, row]
            bottom = rows[window, row + 1]
            for column in range(column_count):
                left = columns[window, column]
                right = columns[window, column + 1]
                total = out[window, row, column]
                area = np.float32((bottom - top) * (right - left))
                for k in range(depth):
                    total[k] = -area * mean[k]
                for y in range(top, bottom):
                    first = starts[window] + y * widths[window]
                    for cell in range(first + left, first + right):
                        total[ORIENTATIONS + words[cell]] += word_value
                        for k in range(ORIENTATIONS):
                            total[k] += np.float32(gradients[cell, k]) * np.float32(GRADIENT_UNIT)


@dataclass(frozen=True)
class Scales:
    """The `Cells` of an image of this width and height. A scale is a place in `levels`, which ascend."""

    size: tuple[int, int]
    levels: np.ndarray  # (scales,)
    shapes: np.ndarray  # (scales, 2): rows and columns
    steps: np.ndarray  # (scales, 4): a cell's width, height, width and height
    starts: np.ndarray  # (scales + 1,): each one's first cell
    gradients: np.ndarray  # (cells, 18)
    words: np.ndarray  # (cells,)
    word_value: float
    border: int

    @classmethod
    def of(cls, size: tuple[int, int], levels: Mapping[int, Cells], word_value: float, border: int) -> "Scales":
        """The cells of each level, in one piece. There may be no level."""
        parts = levels.values()
        gradients = [cells.gradients.reshape(-1, ORIENTATIONS) for cells in parts]
        return cls(
            size=size,
            levels=np.array(list(levels), int),
            shapes=np.array([cells.words.shape for cells in parts], int).reshape(-1, 2),
            steps=np.array([[*cells.step, *cells.step] for cells in parts]).reshape(-1, 4),
            starts=np.cumsum([0, *map(len, gradients)]),
            gradients=np.concatenate([np.empty((0, ORIENTATIONS), np.uint8), *gradients]),
            words=np.concatenate([np.empty(0, np.uint16), *(cells.words.ravel() for cells in parts)]),
            word_value=word_value,
            border=border,
        )

    def to_image(self, boxes: np.ndarray, scales: np.ndarray | int) -> np.ndarray:
        """Boxes, (..., 4), from the cells of their `scales`, (...), to pixels."""
        return (boxes - self.border) * self.steps[scales]

    def to_grid(self, boxes: np.ndarray, scales: np.ndarray | int) -> np.ndarray:
        """Boxes, (..., 4), from pixels to the cells of their `scales`, (...)."""
        return boxes / self.steps[scales] + self.border

    def batches(self, levels: range) -> Iterator[np.ndarray]:
        """The scales of these levels, in runs that are each one large scale or several small ones."""
        scales = self.levels.searchsorted(levels)
        first = 0
        for last, scale in enumerate(scales):
            if self.starts[scale + 1] - self.starts[scales[first]] >= _BATCH or last + 1 == len(scales):
                yield scales[first : last + 1]
                first = last + 1

    def planes(self, scales: np.ndarray, weights: np.ndarray, mean: np.ndarray) -> np.ndarray:
        """The features of a run of scales, less their mean, times (features, planes) weights: (cells, planes)."""
        units = np.where(np.arange(len(weights)) < ORIENTATIONS, GRADIENT_UNIT, self.word_value)
        scaled = np.ascontiguousarray(weights * units[:, None], np.float32)
        offsets = (-mean @ weights).astype(np.float32)
        cells = slice(self.starts[scales[0]], self.starts[scales[-1] + 1])
        words = self.words[cells]
        out = np.empty((len(words), len(offsets)), np.float32)
        _score_planes(self.gradients[cells], words, scaled, offsets, out)
        return out

    def pooled(self, scales: np.ndarray, rows: np.ndarray, columns: np.ndarray, mean: np.ndarray) -> np.ndarray:
        """The sums of the features, less their mean, between each window's lines: (windows, parts, features).

        `scales` is (windows,), and `rows` and `columns` are (windows, lines). Lines may lie beyond the cells.
        """
        heights = self.shapes[scales, 0]
        widths = self.shapes[scales, 1]
        rows = np.minimum(np.maximum(rows, 0), heights[:, None], order="C")
        columns = np.minimum(np.maximum(columns, 0), widths[:, None], order="C")
        parts = (rows.shape[1] - 1, columns.shape[1] - 1)
        sums = np.empty((len(scales), *parts, len(mean)), np.float32)
        starts = self.starts[scales]
        _sum_parts(self.gradients, self.words, self.word_value, starts, widths, rows, columns, mean, sums)
        return sums.reshape(len(scales), parts[0] * parts[1], len(mean))
