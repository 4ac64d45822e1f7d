"""An image at working size, with all that segmentation methods share."""

from functools import cached_property

import numpy as np
from PIL import Image

from mklseg.features.filters import blur, gaussian, orientation_planes, pool
from mklseg.features.picture import grid_positions, unit
from mklseg.grouping.contours import Weights, contour_strength
from mklseg.grouping.hierarchy import Hierarchy, hierarchy_of, local_tree
from mklseg.grouping.trees import RegionTree

SIZE = 480
_TO_XYZ = np.array(
    [[0.4339, 0.2126, 0.0177], [0.3762, 0.7152, 0.1095], [0.1899, 0.0722, 0.8728]], np.float32
)  # over D65
_TO_LAB = np.array([[0, 500, 0], [116, -500, 200], [0, 0, -200]], np.float32)


class Scene:
    """An RGB image, shrunk if it has more than `size`² pixels. `weights` are those of the contour network."""

    def __init__(self, source: Image.Image, weights: Weights, size: int = SIZE) -> None:
        scale = min(size / (source.width * source.height) ** 0.5, 1)
        sides = max(round(scale * source.width), 1), max(round(scale * source.height), 1)
        self.image, self.weights = source.resize(sides, reducing_gap=3), weights

    @cached_property
    def contours(self) -> np.ndarray:
        """From one pass of the network."""
        return contour_strength(self.image, self.weights)

    @cached_property
    def local_tree(self) -> RegionTree:
        return local_tree(self.contours)

    @cached_property
    def hierarchy(self) -> Hierarchy:
        return hierarchy_of((self.contours + 2 * contour_strength(self.image, self.weights, (0.5, 1.0))) / 3)

    @cached_property
    def colour(self) -> np.ndarray:
        """CIE Lab, (height, width, 3)."""
        levels = np.arange(256, dtype=np.float32) / 255
        linear = np.where(levels > 0.04045, ((levels + 0.055) / 1.055) ** 2.4, levels / 12.92)
        xyz = linear[np.asarray(self.image)] @ _TO_XYZ
        return np.where(xyz > 0.008856, np.cbrt(xyz), 7.787 * xyz + 16 / 116) @ _TO_LAB - np.array(
            [16, 0, 0], np.float32
        )

    @property
    def intensity(self) -> np.ndarray:
        return self.colour[..., :1]

    @cached_property
    def position(self) -> np.ndarray:
        """x and y, as shares of the longer side."""
        width, height = self.image.size
        return grid_positions(np.arange(height), np.arange(width), (max(width, height),) * 2).reshape(height, width, 2)

    @cached_property
    def texture(self) -> np.ndarray:
        """The root of the local gradient energy in four directions, at two scales."""
        grey = np.pad(unit(self.image.convert("L")), 1, mode="edge")
        planes = np.concatenate([orientation_planes(blur(grey, sigma), 4, 2) * sigma for sigma in (0.7, 2)], 2)
        return np.sqrt(pool(planes, np.arange(1, len(grey) - 1), np.arange(1, grey.shape[1] - 1), gaussian(4)))
