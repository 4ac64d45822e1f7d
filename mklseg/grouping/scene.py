"""An image at working size, with all that segmentation methods share."""

import numpy as np
from PIL import Image

from mklseg.features.filters import blur, gaussian, orientation_planes, pool
from mklseg.features.picture import grid_positions, unit
from mklseg.grouping.contours import Weights, contour_strength, scaled_size
from mklseg.grouping.hierarchy import USUAL_HIERARCHY, Hierarchy, HierarchySettings, hierarchy_of, local_tree
from mklseg.grouping.trees import RegionTree
from mklseg.support.lazy import cached_property

SIZE = 480


def shrunk_size(size: tuple[int, int], side: float) -> tuple[int, int]:
    """A width and a height with their ratio kept, and no more than about `side`² pixels."""
    return scaled_size(size, min(side / (size[0] * size[1]) ** 0.5, 1))


def shrunk(image: Image.Image, side: float) -> Image.Image:
    """The image with no more than about `side`² pixels."""
    return image.resize(shrunk_size(image.size, side), reducing_gap=3)


class Scene:
    """An RGB image, shrunk if it has more than `size`² pixels. `weights` are those of the contour network."""

    def __init__(
        self, source: Image.Image, weights: Weights, size: int = SIZE, settings: HierarchySettings = USUAL_HIERARCHY
    ) -> None:
        self.image = shrunk(source, size)
        self.weights = weights
        self.settings = settings

    @property
    def shape(self) -> tuple[int, int]:
        """The working height and width."""
        return self.image.height, self.image.width

    @cached_property
    def contours(self) -> np.ndarray:
        """From one pass of the network, (height, width)."""
        return contour_strength(self.image, self.weights)

    @cached_property
    def local_tree(self) -> RegionTree:
        """A quick tree from `contours` alone, whose fine cuts serve as superpixels."""
        return local_tree(self.contours, self.settings)

    @cached_property
    def hierarchy(self) -> Hierarchy:
        """The globalised tree, from three passes of the network."""
        others = contour_strength(self.image, self.weights, (0.5, 1.0))
        return hierarchy_of((self.contours + 2 * others) / 3, self.settings)

    @cached_property
    def colour(self) -> np.ndarray:
        """CIE Lab, (height, width, 3)."""
        from skimage.color import rgb2lab

        return rgb2lab(unit(self.image))

    @property
    def intensity(self) -> np.ndarray:
        """CIE lightness, (height, width, 1)."""
        return self.colour[..., :1]

    @cached_property
    def position(self) -> np.ndarray:
        """x and y as shares of the longer side, (height, width, 2)."""
        height, width = self.shape
        longer = max(height, width)
        return grid_positions(np.arange(height), np.arange(width), (longer, longer)).reshape(height, width, 2)

    @cached_property
    def texture(self) -> np.ndarray:
        """The root of the local gradient energy in four directions at two scales, (height, width, 8)."""
        height, width = self.shape
        grey = np.pad(unit(self.image.convert("L")), 1, mode="edge")
        planes = np.concatenate([orientation_planes(blur(grey, sigma), 4, 2) * sigma for sigma in (0.7, 2)], 2)
        return np.sqrt(pool(planes, np.arange(height) + 1, np.arange(width) + 1, gaussian(4)))
