"""Pyramids of maps: a source's cells at several scales, cut to their main components and to a byte each."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate

import numpy as np
from PIL import Image

from mklseg.recognition.dense.sources import Source
from mklseg.support.stored import stored
from mklseg.support.threads import each

_UNIT = 20  # the bytes in a map that stand for a typical deviation

_FLIPPED_SAMPLES = 8
_SAMPLED_CELLS = 16_000


@dataclass(frozen=True)
class Levels:
    """A map's levels, finest first. Each is (rows, columns, `depth`), and covers the whole image exactly.

    Their int8 `cells` lie flat, end to end. `layout`, (levels, 3), has each one's rows, columns and start.
    """

    cells: np.ndarray
    layout: np.ndarray
    depth: int

    @classmethod
    def of(cls, levels: Sequence[np.ndarray]) -> "Levels":
        """From an array for each level."""
        starts = accumulate((level.size for level in levels[:-1]), initial=0)
        layout = [(*level.shape[:2], start) for level, start in zip(levels, starts, strict=True)]
        return cls(np.concatenate(levels, None), np.array(layout, np.int64), levels[0].shape[2])


@dataclass(frozen=True)
class Maps:
    """An image's width and height, and the `levels` of each map."""

    size: tuple[int, int]
    levels: Mapping[str, Levels]


@stored("detection.reduction", "axes offset flips")
@dataclass(frozen=True)
class Reduction:
    """Projects cells on `axes`, (source's depth, depth).

    `flips`, (2, depth, depth), is what mirroring the image, and transposing it, do to a projected cell.
    """

    axes: np.ndarray
    offset: np.ndarray
    flips: np.ndarray

    def __call__(self, cells: np.ndarray) -> np.ndarray:
        projected = cells.reshape(-1, cells.shape[2]) @ self.axes
        projected -= self.offset
        np.rint(projected, out=projected).clip(-127, 127, out=projected)
        return projected.astype(np.int8).reshape(*cells.shape[:2], -1)


@stored("detection.pyramid", "source cell steps fewest reductions")
@dataclass(frozen=True)
class Pyramid:
    """A source's maps, which `reductions` names in order, with cells of `cell` pixels at the finest level.

    Cells double in size every `steps` levels, while at least `fewest` of them span the image. With no steps there is
    one level, which has at least so many.
    """

    source: Source
    cell: float
    steps: int
    fewest: int
    reductions: Mapping[str, Reduction]

    def _images(self, image: Image.Image) -> Iterator[Image.Image]:
        side = (image.width * image.height) ** 0.5
        cell = self.cell if self.steps else min(self.cell, side / self.fewest)
        made: list[Image.Image] = []
        while not made or (self.steps and side / cell >= self.fewest):
            larger = made[-self.steps] if 0 < self.steps <= len(made) else image
            columns, rows = (max(round(length / cell), 1) for length in image.size)
            size = (columns * self.source.pixels, rows * self.source.pixels)
            made.append(larger.resize(size, Image.Resampling.BILINEAR))
            yield made[-1]
            cell *= 2 ** (1 / max(self.steps, 1))

    def levels(self, image: Image.Image) -> dict[str, Levels]:
        """Each map's levels."""
        levels: dict[str, list[np.ndarray]] = {name: [] for name in self.reductions}
        for resized in self._images(image):
            for (name, reduce), cells in zip(self.reductions.items(), self.source(resized), strict=True):
                levels[name].append(reduce(cells))
        return {name: Levels.of(own) for name, own in levels.items()}


def maps_of(image: Image.Image, pyramids: Sequence[Pyramid]) -> Maps:
    """All the maps of an image."""
    made = each(lambda pyramid: pyramid.levels(image), pyramids[::-1])[::-1]  # the last ones take longest
    return Maps(image.size, {name: levels for own in made for name, levels in own.items()})


def needed(pyramids: Sequence[Pyramid], names: Collection[str]) -> list[Pyramid]:
    """The pyramids that make any of these maps."""
    return [pyramid for pyramid in pyramids if not pyramid.reductions.keys().isdisjoint(names)]


@dataclass(frozen=True)
class Sample:
    """A square piece of a training image, and the `focus`, a box in shares of its side, where an object lies."""

    image: Image.Image
    focus: np.ndarray

    def cells(self, cells: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
        """Means of 2 × 2 cells, (count, depth). Half are from the object, so that its look keeps its components."""
        places = rng.random((count, 2))
        places[::2] = self.focus[:2] + places[::2] * (self.focus[2:] - self.focus[:2])
        x, y = np.clip(places * len(cells) - 0.5, 0, len(cells) - 2).astype(int).T
        return (cells[y, x] + cells[y + 1, x] + cells[y, x + 1] + cells[y + 1, x + 1]) / 4


def _flipped(source: Source, image: Image.Image, flip: Image.Transpose) -> list[np.ndarray]:
    """The maps of the flipped image, with each cell back in its old place."""
    maps = source(image.transpose(flip))
    return [cells.swapaxes(0, 1) if flip == Image.Transpose.TRANSPOSE else cells[:, ::-1] for cells in maps]


def _rotation(before: np.ndarray, after: np.ndarray) -> np.ndarray:
    """The orthogonal matrix that best takes these rows to those. Where they leave it open, it changes nothing."""
    products = (before - before.mean(0)).T.astype(float) @ (after - after.mean(0))
    products += np.eye(len(products)) * (1e-4 * np.abs(products).max() + 1e-9)
    left, _, right = np.linalg.svd(products)
    return left @ right


def _reduction(axes: np.ndarray, before: np.ndarray, afters: Sequence[np.ndarray]) -> Reduction:
    """Given cells, and the first few of them after each flip. The offset is the nearest to the mean that flips keep."""
    mean = before.mean(0) @ axes
    identity = np.eye(len(mean))
    flips = []
    equations = [0.3 * identity]
    sides = [np.zeros(len(mean))]
    for after in afters:
        old = before[: len(after)] @ axes - mean
        new = after @ axes - mean
        flips.append(_rotation(old, new))
        equations.append((identity - flips[-1]).T)
        sides.append(new.mean(0) - old.mean(0) @ flips[-1])
    offset = mean + np.linalg.lstsq(np.vstack(equations), np.concatenate(sides))[0]
    return Reduction(axes, offset.astype(np.float32), np.array(flips, np.float32))


def _axes(cells: np.ndarray, depth: int, whitening: float) -> np.ndarray:
    variances, axes = np.linalg.eigh(np.cov(cells.T))
    variances = np.maximum(variances[::-1][:depth], 0)
    gains = (variances + 1e-3 * variances[0] + 1e-9) ** -whitening
    variances *= gains**2
    typical = (variances[0] * variances.mean()) ** 0.25 + 1e-6
    return (axes[:, ::-1][:, :depth] * gains * _UNIT / typical).astype(np.float32)


def fit_reductions(
    pyramid: Pyramid, depths: Mapping[str, int], whitening: float, samples: Sequence[Sample], rng: np.random.Generator
) -> Pyramid:
    """The pyramid with maps of these names and depths. Each component is divided by its variance to `whitening`.

    What a flip does to a cell is measured on flipped samples. So any source can lend its maps to flipped training
    boxes, without being run again.
    """
    plain = each(lambda sample: pyramid.source(sample.image), samples)
    some = [sample.image for sample in samples[:_FLIPPED_SAMPLES]]
    mirrored = each(lambda image: _flipped(pyramid.source, image, Image.Transpose.FLIP_LEFT_RIGHT), some)
    transposed = each(lambda image: _flipped(pyramid.source, image, Image.Transpose.TRANSPOSE), some)
    seed = rng.integers(2**32)

    def cells(maps: Sequence[list[np.ndarray]], place: int) -> np.ndarray:
        """From the same spots in every call."""
        spots = np.random.default_rng(seed)
        count = _SAMPLED_CELLS // len(samples)
        return np.vstack([sample.cells(own[place], count, spots) for sample, own in zip(samples, maps, strict=False)])

    reductions = {}
    for place, (name, depth) in enumerate(depths.items()):
        before = cells(plain, place)
        afters = [cells(mirrored, place), cells(transposed, place)]
        reductions[name] = _reduction(_axes(np.vstack([before, *afters]), depth, whitening), before, afters)
    return replace(pyramid, reductions=reductions)
