"""Labels pixels one by one, and then again in the light of their neighbours and their regions."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
from PIL import Image

from mklseg.recognition.pixels.channels import Channels, NetworkLayers
from mklseg.recognition.pixels.context import Context
from mklseg.recognition.pixels.machine import Machine
from mklseg.recognition.pixels.tiles import Resolution, Tiling
from mklseg.support.stored import stored

if TYPE_CHECKING:
    from mklseg.recognition.pixels.region_votes import RegionVoter


@stored("pixels.model", "resolution tiling channels network first context regions second")
@dataclass(frozen=True)
class PixelModel:
    """The `first` machine reads the channels and the network. The `second` adds the context and the regions' votes."""

    resolution: Resolution
    tiling: Tiling
    channels: Channels
    network: NetworkLayers | None
    first: Machine
    context: Context
    regions: "RegionVoter | None"
    second: Machine

    def zoomed(self, zoom: float) -> "PixelModel":
        """The model for images in which things are `zoom` times as large as in training."""
        return replace(self, resolution=replace(self.resolution, scale=self.resolution.scale / zoom))

    def working_size(self, size: tuple[int, int]) -> tuple[int, int]:
        """The width and height at which an image of this size is labelled."""
        return self.resolution.working_size(size)

    def tile_probabilities(self, tile: Image.Image) -> np.ndarray:
        """Of each class, (height, width, classes), in an RGB image at the working resolution."""
        shape = (tile.height, tile.width)
        maps = self.channels(tile)
        layers = {}
        if self.network:
            layers = self.network(tile)
            maps |= self.network.reduced(layers, shape)
        probabilities = self.first.probabilities(maps, shape)
        maps |= self.context(tile, probabilities)
        if self.regions:
            maps |= self.regions(tile, layers, probabilities)
        return self.second.probabilities(maps, shape)

    def bands(self, image: Image.Image) -> Iterator[np.ndarray]:
        """The probabilities of an RGB image at the working resolution, in bands, (rows, width, classes)."""
        size = self.working_size(image.size)
        if size != image.size:
            image = image.resize(size, reducing_gap=3)
        return self.tiling.blended(image, self.tile_probabilities)
