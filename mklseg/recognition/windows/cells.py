"""An image as a grid of cells, each with a histogram of oriented gradients and a visual word, at any scale."""

from dataclasses import dataclass

import numpy as np
from PIL import Image

from mklseg.features import mirror
from mklseg.features.hog import hog_cells, hog_mirror
from mklseg.features.picture import centred_grid, unit
from mklseg.features.sift import Sift
from mklseg.features.vocabulary import Vocabulary
from mklseg.support.stored import stored

_BINS = 12
ORIENTATIONS = _BINS + _BINS // 2  # signed, then unsigned; a fixed length lets the loops unroll
GRADIENT_UNIT = 1 / 255  # gradients are kept as bytes
_SYMMETRIC = 1e-8  # a descriptor is its own mirror image if the squares of its odd dimensions sum to less


@dataclass(frozen=True)
class Cells:
    """`gradients` is (rows, columns, 18) bytes, and `words` (rows, columns).

    A cell's features are its gradients, and then a place for each word, where its own has the describer's
    `word_value`. A corner of the grid at c lies in the image at (c − `border`)·`step`.
    """

    gradients: np.ndarray
    words: np.ndarray
    step: np.ndarray
    border: int

    def to_image(self, boxes: np.ndarray) -> np.ndarray:
        """Boxes, (..., 4), from cells to pixels."""
        return (boxes - self.border) * np.tile(self.step, 2)

    def to_grid(self, boxes: np.ndarray) -> np.ndarray:
        """Boxes, (..., 4), from pixels to cells."""
        return boxes / np.tile(self.step, 2) + self.border


def feature_mirror(vocabulary: Vocabulary) -> np.ndarray:
    """The mirror of a cell's features, (features,)."""
    return mirror.joined(hog_mirror(_BINS), vocabulary.word_mirror())


def nearest_words(projected: np.ndarray, vocabulary: Vocabulary) -> np.ndarray:
    """The word of each descriptor: (n, dimensions) to (n,).

    A descriptor that is its own mirror image, as on every flat patch, is exactly as near to a word as to that word's
    mirror image. It takes the later of the two; left to rounding, the choice would depend on the processor.
    """
    words = vocabulary.codes(projected, 1).words[:, 0]
    is_odd = (vocabulary.signs < 0).astype(np.float32)
    symmetric = projected**2 @ is_odd < _SYMMETRIC
    half = len(vocabulary.centres) // 2
    return np.where(symmetric, words % half + half, words)


@stored("detection.cell-describer", "size smoothing floor contrast word_value")
@dataclass(frozen=True)
class CellDescriber:
    """How an image becomes cells."""

    size: int = 4  # of a cell, in pixels of the resized image
    smoothing: float = 1.0  # of the gradients' energy, in cells
    floor: float = 2e-5  # added to that energy, so that faint cells stay faint
    contrast: float = 0.005  # below which a SIFT descriptor is flat
    word_value: float = 0.4  # what a word counts for, beside gradients of up to 1

    def resized(self, grey: Image.Image, step: float) -> tuple[np.ndarray, np.ndarray]:
        """The image in [0, 1] as whole cells of about `step` of its pixels, and a cell's exact width and height."""
        counts = np.maximum(np.rint(np.array(grey.size) / step), 1).astype(int)
        width, height = (self.size * counts).tolist()
        small = grey.resize((width, height), Image.Resampling.BILINEAR, reducing_gap=2)
        return unit(small), np.array(grey.size) / counts

    def gradients(self, pixels: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """HOG in [0, 1], for the cells around these pixels: (rows, columns, 18)."""
        return np.minimum(hog_cells(pixels, rows, columns, self.size, _BINS, self.smoothing, self.floor), 1)

    def describe(self, grey: Image.Image, step: float, vocabulary: Vocabulary, border: int = 0) -> Cells:
        """Cells about `step` pixels wide, from a grey image, with `border` more on every side."""
        small, exact_step = self.resized(grey, step)
        padding = self.size * (border + 1)  # a descriptor reaches beyond its own cell
        pixels = np.pad(small, (padding, padding + 1), mode="edge")
        rows, columns = (centred_grid(length, 1.5 * self.size, self.size) for length in pixels.shape)

        sift = Sift(sizes=(self.size,), step=self.size, root=True, contrast=self.contrast)
        words = nearest_words(vocabulary.project(sift.of_planes(pixels[None])), vocabulary)
        gradients = (self.gradients(pixels, rows, columns) * 255).astype(np.uint8)
        return Cells(gradients, words.reshape(len(rows), -1).astype(np.uint16), exact_step, border)
