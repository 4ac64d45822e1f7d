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
from mklseg.kernels.channels import Channel
from mklseg.kernels.forms import Form
from mklseg.support.boxes import areas
from mklseg.support.stored import stored

Features = dict[str, np.ndarray]
_CONTOURS, _CELLS, _CELL = "/contours", 8, 6  # no config can give a channel this name


def _cutter(image: Image.Image, side: int, margin: float) -> Callable[[np.ndarray], Image.Image]:
    """Cuts from a halved image where that is still large enough, so that large boxes cost no more than small ones."""
    smaller = {0: image}

    def cut(box: np.ndarray) -> Image.Image:
        level = max(int(np.log2(areas(box) ** 0.5 / side + 1e-9)), 0)
        if level not in smaller:
            smaller[level] = image.reduce(2**level)
        return crop(smaller[level], box / 2**level, margin)

    return cut


def _shape(contours: Image.Image) -> np.ndarray:
    side, centres = _CELL * _CELLS + 1, _CELL // 2 + _CELL * np.arange(_CELLS)
    planes = orientation_planes(unit(contours.resize((side, side), Image.Resampling.BILINEAR)), 8, 2)
    return normalised(np.sqrt(pool(planes, centres, centres, triangle(_CELL))).ravel())


@stored("detection.cropper", "extractor forms margin contours scale")
@dataclass(frozen=True)
class Cropper:
    """With the network's weights in `contours`, there is one more channel, found with the image shrunk by `scale`."""

    extractor: Extractor
    forms: Mapping[str, Form]
    margin: float
    contours: Weights | None = None
    scale: float = 1.0

    def of(self, image: Image.Image) -> Callable[[np.ndarray], Features]:
        """A function from this image's boxes to their features."""
        cut, size = _cutter(image, self.extractor.side, self.margin), self.scale * (image.width * image.height) ** 0.5
        if self.contours is not None:
            drawn = Image.fromarray(
                (255 * Scene(image, self.contours, min(int(size) + 1, 800)).contours).astype(np.uint8)
            )
            cut_contours, factor = _cutter(drawn, 128, self.margin), np.tile(np.divide(drawn.size, image.size), 2)

        def describe(boxes: np.ndarray) -> Features:
            rows = list(self.extractor.describe(boxes, cut))
            features = {name: np.array([row[name] for row in rows], np.float32) for name in self.forms}
            if self.contours is not None:
                features[_CONTOURS] = np.array([_shape(cut_contours(box * factor)) for box in boxes])
            return features

        return describe

    def mirror(self, name: str) -> np.ndarray | None:
        if name == _CONTOURS:
            return mirror.nested(mirror.cells(_CELLS, _CELLS), mirror.angles(8, 180))
        return self.extractor.mirror(name)

    def channels(self, features: Features) -> dict[str, Channel]:
        return {n: Channel(values, self.forms.get(n, Form()), mirror=self.mirror(n)) for n, values in features.items()}
