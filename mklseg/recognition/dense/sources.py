"""What maps are made of: gradients, small patches, colours, learned contours, and a network's layers."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Protocol

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from PIL import Image

from mklseg.features.filters import orientation_planes, pool, triangle
from mklseg.features.hog import hog_cells
from mklseg.features.networks.dense import DenseMaps
from mklseg.features.picture import normalised, unit
from mklseg.grouping.contours import Weights, contour_strength
from mklseg.support.compiled import vectorised
from mklseg.support.stored import stored
from mklseg.support.threads import each

_OPPONENT = np.array([[0.3, 1, 0.5], [0.59, -1, 0.5], [0.11, 0, -1]], np.float32) / 255  # grey, red-green, yellow-blue
_BAND = 1024  # patches that stay in the cache together
_FLAT = 0.02  # the contrast of a patch that shows mere noise


class Source(Protocol):
    """Describes each cell of an image whose sides are multiples of `pixels`."""

    @property
    def pixels(self) -> int:
        """The side of a cell."""

    def __call__(self, image: Image.Image) -> list[np.ndarray]:
        """One map or several, each (rows, columns, depth)."""


def _at_corners(values: np.ndarray) -> np.ndarray:
    """Values between the pixels, (height + 1, width + 1), so that cells of an even size have a middle."""
    padded = np.pad(values, 1, "edge")
    rows = padded[1:] + padded[:-1]
    return (rows[:, 1:] + rows[:, :-1]) / np.float32(4)


def _cell_centres(image: Image.Image, pixels: int) -> list[np.ndarray]:
    """The rows and the columns of `_at_corners` that lie in the middle of cells."""
    return [np.arange(pixels // 2, length, pixels) for length in (image.height, image.width)]


@stored("detection.gradient-cells", "pixels bins smoothing floor")
@dataclass(frozen=True)
class Gradients:
    """HOG (Dalal, Triggs 2005), as `hog_cells` gives it."""

    pixels: int = 4
    bins: int = 16
    smoothing: float = 1.0
    floor: float = 2e-5

    def __call__(self, image: Image.Image) -> list[np.ndarray]:
        rows, columns = _cell_centres(image, self.pixels)
        grey = _at_corners(unit(image.convert("L")))
        return [hog_cells(grey, rows, columns, self.pixels, self.bins, self.smoothing, self.floor)]


@stored("detection.contour-cells", "weights pixels bins level")
@dataclass(frozen=True)
class Contours:
    """The orientations of the contour network's lines, and their strength times `level`."""

    weights: Weights
    pixels: int = 4
    bins: int = 8
    level: float = 0.3

    def __call__(self, image: Image.Image) -> list[np.ndarray]:
        rows, columns = _cell_centres(image, self.pixels)
        strength = _at_corners(contour_strength(image, self.weights))
        planes = (orientation_planes(strength, self.bins, 2), self.level * strength[..., None])
        cells = [pool(part, rows, columns, triangle(self.pixels)) for part in planes]
        return [np.sqrt(np.concatenate(cells, 2))]


@stored("detection.colour-cells", "frequencies linear pixels")
@dataclass(frozen=True)
class Colours:
    """Waves over RGB (Rahimi, Recht 2007), whose means over a region act as its histogram, and the mean colour.

    `frequencies` is (3, waves), and `linear` (3, 3).
    """

    frequencies: np.ndarray
    linear: np.ndarray
    pixels: int = 2

    @classmethod
    def drawn(cls, rng: np.random.Generator) -> "Colours":
        """Random waves, which tell hues apart more finely than greys."""
        frequencies = _OPPONENT @ (rng.normal(size=(3, 24)) * [[4], [9], [9]])
        return cls(frequencies.astype(np.float32), 6 * _OPPONENT)

    def __call__(self, image: Image.Image) -> list[np.ndarray]:
        colours = np.asarray(image.reduce(self.pixels), np.float32)
        phases = colours @ self.frequencies
        return [np.concatenate([np.cos(phases), np.sin(phases), colours @ self.linear], 2)]


@vectorised
def _copy_patches(padded: np.ndarray, top: int, out: np.ndarray) -> None:
    """Lay out the patches at every second pixel, from row `top` of them on: (rows, columns, side, side × 3)."""
    for y in range(out.shape[0]):
        for x in range(out.shape[1]):
            for dy in range(out.shape[2]):
                row = 2 * (top + y) + dy
                for k in range(np.uint64(out.shape[3])):
                    out[y, x, dy, k] = padded[row, np.uint64(6 * x) + k]


@vectorised
def _add_codes(responses: np.ndarray, floor: np.float32, bias: np.float32, cells: np.ndarray) -> None:
    """Normalise each patch's responses, and add what passes the bias, of either sign, to the cell of 2 × 2 patches."""
    count = responses.shape[2]
    for y in range(responses.shape[0]):
        for x in range(responses.shape[1]):
            own = responses[y, x]
            energy = floor
            for k in range(count):
                energy += own[k] * own[k]
            gain = np.sqrt(np.float32(count) / energy)
            positive = cells[y // 2, x // 2]
            negative = positive[count:]
            for k in range(count):
                positive[k] += max(gain * own[k] - bias, np.float32(0))
                negative[k] += max(-gain * own[k] - bias, np.float32(0))


def _padded(image: Image.Image, side: int) -> np.ndarray:
    """The image with the border that its patches need, (rows, columns × 3)."""
    border = side // 2 - 1
    padded = np.pad(np.asarray(image), ((border, border), (border, border), (0, 0)), "edge")
    return padded.reshape(len(padded), -1).astype(np.float32)


@stored("detection.patch-cells", "filters floor side bias")
@dataclass(frozen=True)
class Patches:
    """How well each cell's patches of `side`² pixels match a dictionary (Coates, Lee, Ng 2011).

    `filters` is (side² × 3, words). Responses are divided by their size, which is taken to be at least `floor`, and
    count from `bias` on.
    """

    filters: np.ndarray
    floor: float
    side: int = 6
    bias: float = 0.5

    @property
    def pixels(self) -> int:
        """Two patches a side, two pixels apart."""
        return 4

    def __call__(self, image: Image.Image) -> list[np.ndarray]:
        padded = _padded(image, self.side)
        rows = image.height // 2
        columns = image.width // 2
        length, words = self.filters.shape
        cells = np.zeros((rows // 2, columns // 2, 2 * words), np.float32)
        band = np.empty((2 * max(_BAND // (2 * columns), 1), columns, self.side, 3 * self.side), np.float32)
        for top in range(0, rows, len(band)):
            patches = band[: rows - top]
            _copy_patches(padded, top, patches)
            responses = (patches.reshape(-1, length) @ self.filters).reshape(len(patches), columns, words)
            _add_codes(responses, np.float32(self.floor), np.float32(self.bias), cells[top // 2 :])
        return [np.sqrt(cells, out=cells)]


def _spherical_kmeans(points: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Directions, (count, dimensions), such that each point lies near one of them or near its opposite."""
    energies = np.square(points).sum(1, dtype=float) + 1e-9
    directions = points[rng.choice(len(points), count, replace=False, p=energies / energies.sum())]

    def pull(directions: np.ndarray, block: np.ndarray) -> np.ndarray:
        matches = block @ directions.T
        nearest = np.abs(matches).argmax(1)
        return (matches * (nearest[:, None] == np.arange(count))).T @ block

    blocks = np.array_split(points, len(points) // (2 * _BAND) + 1)
    for _ in range(8):
        directions = normalised(directions)
        directions += sum(each(partial(pull, directions), blocks))
    return normalised(directions)


def learn_patches(images: Sequence[Image.Image], rng: np.random.Generator, words: int = 64) -> Patches:
    """A dictionary for the whitened patches of these images."""
    side = Patches.side
    sample = []
    for image in images:
        windows = sliding_window_view(_padded(image, side), (side, 3 * side))[::2, ::6]
        chosen = rng.integers(windows.shape[0] * windows.shape[1], size=20_000 // len(images))
        sample.append(windows[np.divmod(chosen, windows.shape[1])].reshape(-1, 3 * side**2))
    centring = np.kron(np.eye(side**2) - 1 / side**2, _OPPONENT).astype(np.float32)
    patches = np.vstack(sample) @ centring
    patches /= np.sqrt(np.square(patches).mean(1, keepdims=True) + _FLAT**2)
    variances, axes = np.linalg.eigh(patches.T @ patches / len(patches))
    whitening = axes / np.sqrt(np.maximum(variances, 0) + 0.1 * variances.mean() + 1e-6)
    filters = whitening @ _spherical_kmeans(patches @ whitening, words, rng).T
    floor = _FLAT**2 * float(np.square(patches @ filters).sum(1).mean()) + 1e-6
    return Patches(np.ascontiguousarray(centring @ filters, np.float32), floor)


@stored("detection.network-cells", "network")
@dataclass(frozen=True)
class NetworkLayers:
    """A map for each of a pretrained network's chosen layers, whose cells have unit length."""

    network: DenseMaps

    @classmethod
    def of(cls, network: DenseMaps) -> "NetworkLayers":
        """The layers at a half, three quarters and all of the depth: from what things look like to what they are."""
        network = network.pinned()
        depth = network.backbone.depth
        return cls(replace(network, layers=tuple(max(round(share * depth), 1) for share in (0.5, 0.75, 1))))

    @property
    def pixels(self) -> int:
        """The network's patch."""
        return self.network.patch

    def __call__(self, image: Image.Image) -> list[np.ndarray]:
        layers = self.network(image, image.height // self.pixels, image.width // self.pixels)
        return [normalised(layer) for layer in layers]
