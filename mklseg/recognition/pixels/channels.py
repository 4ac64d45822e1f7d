"""What a pixel is described by: the filter bank, its place, the contour network's layers and a pretrained network's."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from PIL import Image

from mklseg.features.networks.backbone import Backbone
from mklseg.features.networks.dense import DenseMaps, grid_for
from mklseg.features.picture import normalised
from mklseg.grouping.contours import MARGIN, Weights, activations
from mklseg.recognition.pixels.filter_bank import FilterBank
from mklseg.recognition.pixels.maps import Map, stacked
from mklseg.support.stored import stored

# A layer of the contour network, and the pixels that its cells span.
_CONTOUR_LAYERS = ((1, 2), (3, 4), (5, 8), (7, 16), (8, 8), (9, 4), (10, 2))
_QUARTERS = {"first": 32, "second": 48, "third": 64, "last": 96}  # the components kept after each quarter of a network
Layers = dict[str, np.ndarray]  # a network's maps by channel, (rows, columns, depth)


@stored("pixels.network", "maps names cells cell_side least_side components")
@dataclass(frozen=True)
class NetworkLayers:
    """A pretrained network's maps, on `cells` cells or more, so that none spans over `cell_side` pixels."""

    maps: DenseMaps
    names: tuple[str, ...]
    cells: int = 1024
    cell_side: float = 20.0
    least_side: float = 4.0  # a tiny image gets fewer cells, so that each spans this many pixels
    components: dict[str, np.ndarray] = field(default_factory=dict)

    @classmethod
    def of(cls, backbone: Backbone) -> "NetworkLayers":
        """The layers after each quarter of this network."""
        backbone = backbone.pinned()
        layers = {max(backbone.depth * k // 4, 1): f"network {name}" for k, name in enumerate(_QUARTERS, 1)}
        return cls(DenseMaps(backbone, tuple(layers)), tuple(layers.values()))

    def __call__(self, image: Image.Image) -> Layers:
        """Each layer's cells, at unit length."""
        area = image.width * image.height
        cells = max(min(self.cells, area / self.least_side**2), area / self.cell_side**2)
        layers = self.maps(image, *grid_for(image.size, cells))
        return {name: normalised(layer) for name, layer in zip(self.names, layers, strict=True)}

    def fitted(self, examples: Sequence[Layers]) -> "NetworkLayers":
        """The same, with the principal components of these images' cells."""
        components = {}
        for name in self.names:
            cells = np.vstack([layers[name].reshape(-1, layers[name].shape[2]) for layers in examples])
            _, axes = np.linalg.eigh(np.cov(cells.T, bias=True, dtype=np.float32).astype(float))
            components[name] = axes[:, -_QUARTERS[name.split()[1]] :].astype(np.float32)
        return replace(self, components=components)

    def reduced(self, layers: Layers, shape: tuple[int, int]) -> dict[str, Map]:
        """The channels of the pixels of an image of this height and width."""
        return {name: Map.covering(layers[name], shape).projected(axes) for name, axes in self.components.items()}


def _position(shape: tuple[int, int], cells: int) -> Map:
    """The height in the frame, the place across it, and the distances from its middle."""
    y, x = (np.mgrid[:cells, :cells] + 0.5) / cells - 0.5
    return Map.covering(stacked([y, x, np.abs(x), np.hypot(x, y)], 1).values, shape)


@stored("pixels.channels", "filters contours layers position_cells")
@dataclass(frozen=True)
class Channels:
    """The channels that need no pretrained network. Without `contours`, the contour network is not run."""

    filters: FilterBank = field(default_factory=FilterBank)
    contours: Weights | None = None
    layers: tuple[tuple[int, int], ...] = _CONTOUR_LAYERS
    position_cells: int = 32

    def __call__(self, image: Image.Image) -> dict[str, Map]:
        """The maps of an RGB image, by channel."""
        maps = self.filters(image) | {"position": _position((image.height, image.width), self.position_cells)}
        if self.contours is not None:
            outputs = activations(image, self.contours)
            for layer, step in self.layers:
                maps[f"contours {layer}"] = Map(np.sqrt(outputs[layer]), (step, step), -MARGIN)
        return maps
