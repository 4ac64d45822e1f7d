"""Describes many boxes of one image, by a config's channels and by the learned contours inside them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np
from PIL import Image

from mklseg.features import mirror
from mklseg.features.extractor import Extractor
from mklseg.features.filters import orientation_planes, pool, triangle
from mklseg.features.picture import crop, normalised, unit
from mklseg.grouping.contours import Weights
from mklseg.grouping.scene import Scene
from mklseg.kernels.channels import Features
from mklseg.kernels.forms import Form
from mklseg.support.boxes import areas
from mklseg.support.stored import stored

BoxFeatures = dict[str, np.ndarray]  # each channel's (boxes, dimensions)
_CONTOURS = "/contours"  # no config can give a channel this name


def _cutter(image: Image.Image, side: int, margin: float) -> Callable[[np.ndarray], Image.Image]:
    """Cuts from a halved image where that is still large enough, so that large boxes cost no more than small ones."""
    smaller = {0: image}

    def cut(box: np.ndarray) -> Image.Image:
        level = max(int(np.log2(areas(box) ** 0.5 / side + 1e-9)), 0)
        if level not in smaller:
            smaller[level] = image.reduce(2**level)
        return crop(smaller[level], box / 2**level, margin)

    return cut


@stored("detection.cropper", "extractor forms margin contours scale cells cell orientations largest cut")
@dataclass(frozen=True)
class Cropper:
    """Cuts each box out, with a `margin`, and describes it by the `extractor`'s channels, whose kernels are `forms`.

    With the network's weights in `contours` there is one more channel: `orientations` of the contours, in
    `cells` × `cells` cells of `cell` pixels. They are found with the image shrunk by `scale`, to a side of at most
    `largest`, and cut out at a side of at least `cut`.
    """

    extractor: Extractor
    forms: Mapping[str, Form]
    margin: float
    contours: Weights | None = None
    scale: float = 1.0
    cells: int = 8
    cell: int = 6
    orientations: int = 8
    largest: int = 800
    cut: int = 128

    def of(self, image: Image.Image) -> Callable[[np.ndarray], BoxFeatures]:
        """A function from this image's boxes, (count, 4), to their features."""
        cut = _cutter(image, self.extractor.side, self.margin)
        shape_of = None if self.contours is None else self._shapes_in(image, self.contours)

        def describe(boxes: np.ndarray) -> BoxFeatures:
            rows = list(self.extractor.describe(boxes, cut))
            features = {name: np.array([row[name] for row in rows], np.float32) for name in self.forms}
            if shape_of:
                features[_CONTOURS] = np.array([shape_of(box) for box in boxes])
            return features

        return describe

    def _shapes_in(self, image: Image.Image, weights: Weights) -> Callable[[np.ndarray], np.ndarray]:
        """A function from a box to the histograms of the contours in it."""
        size = self.scale * (image.width * image.height) ** 0.5
        strengths = Scene(image, weights, min(int(size) + 1, self.largest)).contours
        contours = Image.fromarray((255 * strengths).astype(np.uint8))
        cut = _cutter(contours, self.cut, self.margin)
        factor = np.tile(np.divide(contours.size, image.size), 2)
        side = self.cell * self.cells + 1
        centres = self.cell // 2 + self.cell * np.arange(self.cells)

        def shape_of(box: np.ndarray) -> np.ndarray:
            patch = cut(box * factor).resize((side, side), Image.Resampling.BILINEAR)
            planes = orientation_planes(unit(patch), self.orientations, 2)
            return normalised(np.sqrt(pool(planes, centres, centres, triangle(self.cell))).ravel())

        return shape_of

    def mirrors(self) -> dict[str, np.ndarray]:
        """How the entries of each channel trade places in a mirror image, for the channels where they simply do."""
        known = {name: self.extractor.mirror(name) for name in self.forms}
        if self.contours is not None:
            known[_CONTOURS] = mirror.nested(
                mirror.cells(self.cells, self.cells), mirror.angles(self.orientations, 180)
            )
        return {name: order for name, order in known.items() if order is not None}

    def channels(self, features: BoxFeatures) -> dict[str, Features]:
        """The features with their kernels, as the learner takes them."""
        mirrors = self.mirrors()
        return {
            name: Features(values, self.forms.get(name, Form()), mirror=mirrors.get(name))
            for name, values in features.items()
        }
