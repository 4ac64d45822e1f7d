"""The linear detector as Lampert, Blaschko and Hofmann (2008) have it: one grid, and every box on it.

There are millions of boxes, so branch and bound finds the best. Sums are not divided by a box's area, which suits
objects that take a similar share of every image.
"""

from dataclasses import dataclass

import numpy as np
from PIL import Image

from mklseg.recognition.examples import Detections
from mklseg.recognition.search import NO_BOXES, Limits, Pyramid, best_boxes
from mklseg.recognition.windows.linear import Windows
from mklseg.recognition.windows.scales import Scales
from mklseg.support.stored import stored


@stored(
    "detection.subwindows",
    "vocabulary mean margin extents weights describer grids grid_weights side ratio border level_overlap overlap"
    " across runners_up",
)
@dataclass(frozen=True)
class Subwindows(Windows):
    """Every image becomes about `across`² cells. A box may have any aspect, and any area that its pyramid fits in."""

    grids: tuple[int, ...] = (1, 2, 4)  # the bound costs a sum for each part, and loosens as they shrink
    grid_weights: tuple[float, ...] = (0.05, 0.2, 1)
    side: int = 16  # the root of a usual box's area, in cells
    border: int = 1
    across: int = 24
    runners_up: int = 2  # boxes that score below 0; each takes another search

    @property
    def tiling(self) -> None:
        """An object's size is relative to its image, so the image stays whole."""

    def scales(self, image: Image.Image) -> Scales:
        """The image's one grid, as level 0."""
        step = (image.width * image.height) ** 0.5 / self.across
        cells = self.describer.describe(image.convert("L"), step, self.vocabulary, self.border)
        return Scales.of(image.size, {0: cells}, self.describer.word_value, self.border)

    def search(
        self, scales: Scales, label: int, count: int, truths: np.ndarray = NO_BOXES, floor: float = -np.inf
    ) -> Detections:
        """The best box of all, and then the best once the evidence in those before it is gone.

        Each loses its best IoU with `truths`, (n, 4).
        """
        scale = np.zeros(1, int)
        planes = scales.planes(scale, self.part_weights(label), self.mean).reshape(*scales.shapes[0], -1)
        truths = scales.to_grid(truths, scale)
        bias = self.weights[label, -1]
        limits = Limits(area=(self.grid**2, len(scales.words)))
        found: list[Detections] = []
        rejected = 0
        while len(found) < count and rejected < self.runners_up:
            boxes, values = best_boxes(Pyramid(planes, (self.grid,)), limits, 1, truths, floor - bias)
            if not len(boxes):
                break
            found.append(Detections(scales.to_image(boxes, scale), np.full(1, label), values + bias, {"scale": scale}))
            rejected += values[0] + bias < 0
            x0, y0, x1, y1 = boxes[0]
            planes[y0:y1, x0:x1] = np.minimum(planes[y0:y1, x0:x1], 0)
        return Detections.joined(found).best(count, self.overlap)
