"""An image as a grid of cells, each with a histogram of oriented gradients and a visual word, at any scale."""

from dataclasses import dataclass

import numpy as np
from PIL import Image

from mklseg.features import mirror
from mklseg.features.filters import blur, orientation_planes, pool, triangle
from mklseg.features.picture import centred_grid, unit
from mklseg.features.sift import Sift
from mklseg.features.vocabulary import Vocabulary
from mklseg.support.compiled import vectorised

CELL = 4
ORIENTATIONS = 18  # 12 signed, then 6 unsigned
SIFT = Sift(sizes=(CELL,), step=CELL)
_GRADIENT, _WORD = 1 / 255, 0.4  # what a stored level of gradient, and a word, count for


@vectorised
def _planes(gradients: np.ndarray, words: np.ndarray, weights: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    out = np.empty((len(gradients), gradients.shape[1], len(offsets)), np.float32)
    for y in range(len(out)):
        for x in range(out.shape[1]):
            target, word, own = out[y, x], weights[ORIENTATIONS + words[y, x]], gradients[y, x]
            for p in range(len(target)):
                total = word[p] + offsets[p]
                for k in range(ORIENTATIONS):
                    total += np.float32(own[k]) * weights[k, p]
                target[p] = total
    return out


@vectorised
def _pooled(gradients: np.ndarray, words: np.ndarray, rows: np.ndarray, columns: np.ndarray, depth: int) -> np.ndarray:
    out = np.zeros((len(rows) - 1, len(columns) - 1, depth), np.float32)
    for row in range(len(rows) - 1):
        for column in range(len(columns) - 1):
            for y in range(rows[row], rows[row + 1]):
                for x in range(columns[column], columns[column + 1]):
                    out[row, column, ORIENTATIONS + words[y, x]] += _WORD
                    for k in range(ORIENTATIONS):
                        out[row, column, k] += gradients[y, x, k] * _GRADIENT
    return out


@dataclass(frozen=True)
class Cells:
    """A corner of the grid at c lies in the image at (c − `border`)·`step`."""

    gradients: np.ndarray
    words: np.ndarray
    step: np.ndarray
    border: int

    def to_image(self, boxes: np.ndarray) -> np.ndarray:
        return (boxes - self.border) * np.tile(self.step, 2)

    def to_grid(self, boxes: np.ndarray) -> np.ndarray:
        return boxes / np.tile(self.step, 2) + self.border

    def planes(self, weights: np.ndarray, mean: np.ndarray) -> np.ndarray:
        """Each cell's features, less their mean, times `weights`, which is (features, planes)."""
        units = np.where(np.arange(len(weights)) < ORIENTATIONS, _GRADIENT, _WORD)[:, None]
        return _planes(
            self.gradients,
            self.words,
            np.ascontiguousarray(weights * units, np.float32),
            (-mean @ weights).astype(np.float32),
        )

    def pooled(self, rows: np.ndarray, columns: np.ndarray, mean: np.ndarray) -> np.ndarray:
        """The sums of the features, less their mean, between these lines: (parts, features)."""
        sums = _pooled(self.gradients, self.words, rows, columns, len(mean))
        return (sums - np.outer(np.diff(rows), np.diff(columns))[..., None].astype(np.float32) * mean).reshape(
            -1, len(mean)
        )


def feature_mirror(vocabulary: Vocabulary) -> np.ndarray:
    return mirror.joined(mirror.angles(12), mirror.angles(6, 180), vocabulary.word_mirror())


def gradient_cells(grey: np.ndarray, rows: np.ndarray, columns: np.ndarray, size: int = CELL) -> np.ndarray:
    """Contrast-normalised orientations in [0, 1], in cells of this size around these pixels."""
    signed = pool(orientation_planes(grey, 12, 1), rows, columns, triangle(size))
    unsigned = signed[..., :6] + signed[..., 6:]
    energy = np.sqrt(blur(np.einsum("ijk,ijk->ij", unsigned, unsigned), 1.0) + np.float32(2e-5))
    return np.sqrt(np.minimum(np.concatenate([signed, unsigned], 2) / energy[..., None], 1))


def cells_of(image: Image.Image, step: float, vocabulary: Vocabulary, border: int = 0) -> Cells:
    """Cells about `step` pixels wide, from a grey image, with `border` more on every side."""
    counts = np.maximum(np.rint(np.array(image.size) / step), 1).astype(int)
    small = unit(
        image.resize((CELL * int(counts[0]), CELL * int(counts[1])), Image.Resampling.BILINEAR, reducing_gap=2)
    )
    grey = np.pad(small, (CELL * (border + 1), CELL * (border + 1) + 1), mode="edge")
    rows, columns = (centred_grid(length, 1.5 * CELL, CELL) for length in grey.shape)
    words = vocabulary.codes(vocabulary.project(SIFT.of_planes(grey[None])), 1).words.reshape(len(rows), -1)
    gradients = (gradient_cells(grey, rows, columns) * 255).astype(np.uint8)
    return Cells(gradients, words.astype(np.uint16), np.array(image.size) / counts, border)
