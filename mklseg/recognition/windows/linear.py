"""Linear detectors on a spatial pyramid of gradients and words (Lampert, Blaschko, Hofmann 2008).

Each scale of an image is searched for boxes of about one area, so that sums over cells compare across scales.
"""

from dataclasses import dataclass, field

import numpy as np
from PIL import Image

from mklseg.features import mirror
from mklseg.features.vocabulary import Vocabulary
from mklseg.recognition.examples import Detections
from mklseg.recognition.search import NO_BOXES, cell_edges
from mklseg.recognition.stages import Stage
from mklseg.recognition.suppression import non_maximum_suppression
from mklseg.recognition.sweeping import sweep
from mklseg.recognition.tiles import Tiling
from mklseg.recognition.windows.cells import CellDescriber, feature_mirror
from mklseg.recognition.windows.extent import Extent
from mklseg.recognition.windows.scales import Scales
from mklseg.support.boxes import with_margin
from mklseg.support.lazy import cached_property
from mklseg.support.stored import stored


@stored(
    "detection.windows",
    "vocabulary mean margin extents weights describer grids grid_weights side ratio border level_overlap overlap",
)
@dataclass(frozen=True)
class Windows(Stage):
    """`weights` has a row for each class: for each part of the finest grid a weight for each feature, and then a bias.

    `mean`, (features,), is taken off every cell. A window is its object's box, grown by `margin`.
    """

    vocabulary: Vocabulary
    mean: np.ndarray
    margin: float
    extents: list[Extent]
    weights: np.ndarray
    describer: CellDescriber = field(default_factory=CellDescriber)
    grids: tuple[int, ...] = (1, 2, 3, 6)  # of the spatial pyramid; each divides the last
    grid_weights: tuple[float, ...] = (0.02, 0.06, 0.15, 1)
    side: int = 13  # the root of a window's area, in cells
    ratio: float = 2 ** (1 / 3)  # between scales
    border: int = 2  # cells that a window may overhang by
    level_overlap: float = 0.5  # the most IoU between windows of one scale
    overlap: float = 0.55  # and between those of different scales

    @property
    def grid(self) -> int:
        """The parts along each side of a window."""
        return self.grids[-1]

    @property
    def tiling(self) -> Tiling | None:
        """Tiles in which the smallest objects are still within an extent's `most_cells`."""
        side = int(min(extent.size[0] / self.side * extent.most_cells**0.5 for extent in self.extents))
        largest = max(extent.size[1] * max(extent.aspect[1], 1 / extent.aspect[0]) ** 0.5 for extent in self.extents)
        return Tiling(1.0, largest, side, side // 6)

    @cached_property
    def _smoothing(self) -> np.ndarray:
        """The root of the pyramid's kernel between parts, (parts, parts), by which one grid carries all the others."""
        kernel = np.zeros((self.grid**2, self.grid**2))
        for grid, weight in zip(self.grids, self.grid_weights, strict=True):
            coarse = np.arange(self.grid) * grid // self.grid
            together = coarse[:, None] == coarse
            kernel += weight * np.kron(together, together)
        values, vectors = np.linalg.eigh(kernel)
        root = (vectors * np.sqrt(values)) @ vectors.T
        return (root / self.side).astype(np.float32)

    @cached_property
    def _mirrored_places(self) -> np.ndarray:
        return mirror.nested(mirror.cells(self.grid, self.grid), feature_mirror(self.vocabulary)) - 1

    def part_weights(self, label: int) -> np.ndarray:
        """What a cell's features count for in each part of a window of this class: (features, parts)."""
        return self.weights[label, :-1].reshape(self.grid**2, -1).T @ self._smoothing

    def scales(self, image: Image.Image) -> Scales:
        """The image's cells at every level that some class searches."""
        grey = image.convert("L")
        levels = {level for extent in self.extents for level in extent.levels(image.size, self.side, self.ratio)}
        cells = {
            level: self.describer.describe(grey, self.ratio**level, self.vocabulary, self.border)
            for level in sorted(levels)
        }
        return Scales.of(image.size, cells, self.describer.word_value, self.border)

    def search(
        self, scales: Scales, label: int, count: int, truths: np.ndarray = NO_BOXES, floor: float = -np.inf
    ) -> Detections:
        """The best windows of a class, with a column "scale". Each loses its best IoU with `truths`, (n, 4)."""
        weights = self.part_weights(label)
        bias = self.weights[label, -1]
        extent = self.extents[label]
        limits = extent.limits(self.side, self.ratio, self.level_overlap)
        shapes = limits.shapes(*scales.shapes.max(0, initial=0)[::-1])
        found = []
        for batch in scales.batches(extent.levels(scales.size, self.side, self.ratio)):
            planes = scales.planes(batch, weights, self.mean)
            own_truths = scales.to_grid(truths, batch[:, None])
            boxes, values, maps = sweep(planes, scales.shapes[batch], (self.grid,), shapes, own_truths, floor - bias)
            kept = non_maximum_suppression(boxes, values, limits.overlap, count, groups=maps)
            own_scales = batch[maps[kept]]
            windows = scales.to_image(boxes[kept], own_scales)
            found.append(Detections(windows, np.full(len(kept), label), values[kept] + bias, {"scale": own_scales}))
        return Detections.joined(found).best(count, self.overlap)

    def candidates(self, scales: Scales, count: int) -> Detections:
        """The objects' boxes in the `count` best windows of each class."""
        found = Detections.joined([self.search(scales, label, count) for label in range(len(self.extents))])
        boxes = with_margin(found.boxes, -self.margin / (1 + 2 * self.margin))
        return Detections(boxes, found.classes, found.scores)

    def propose(self, image: Image.Image, count: int) -> Detections:
        """The `count` best boxes of each class."""
        return self.candidates(self.scales(image), count)

    def vectors(self, scales: Scales, windows: np.ndarray, own_scales: np.ndarray) -> np.ndarray:
        """The features of windows, (n, 4) in pixels, at their scales, (n,): each laid out as a row of `weights`.

        They are averaged with their mirror image, so that one model serves both ways of facing.
        """
        x0, y0, x1, y1 = np.rint(scales.to_grid(windows, own_scales)).astype(int).T[..., None]
        sums = scales.pooled(own_scales, cell_edges(y0, y1, self.grid), cell_edges(x0, x1, self.grid), self.mean)
        smoothed = (self._smoothing @ sums).reshape(len(sums), self.grid**2 * len(self.mean))
        vectors = np.ones((len(sums), smoothed.shape[1] + 1), np.float32)  # the last entry is for the bias
        vectors[:, :-1] = (smoothed + smoothed.take(self._mirrored_places, 1)) / 2
        return vectors
