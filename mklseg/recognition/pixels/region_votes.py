"""What an image's regions say of its pixels: a sum of kernels over the regions' channels, and the classes' presence."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
from PIL import Image

from mklseg.features.extractor import Extractor
from mklseg.grouping.contours import Weights
from mklseg.grouping.graphs import region_means
from mklseg.grouping.hierarchy import HierarchySettings
from mklseg.grouping.scene import Scene
from mklseg.grouping.trees import nearest_pixels
from mklseg.recognition.pixels.channels import Layers
from mklseg.recognition.pixels.context import VOTER, vote
from mklseg.recognition.pixels.machine import gaussian_kernel, softmax
from mklseg.recognition.pixels.maps import Map
from mklseg.recognition.pixels.presence import Presence
from mklseg.recognition.pixels.region_features import (
    Described,
    Describing,
    channel_sums,
    describe_outlines,
    describe_regions,
)
from mklseg.recognition.pixels.segments import Regions, Segmenting, Segments
from mklseg.support.lazy import cached_property
from mklseg.support.stored import stored


@dataclass(frozen=True)
class Divided:
    """An image's superpixels, `leaves`, (height, width), with their areas, their regions and those regions' features.

    `diffusion`, (superpixels, superpixels), spreads values across weak borders.
    """

    leaves: np.ndarray
    areas: np.ndarray
    regions: Regions
    features: Described
    diffusion: np.ndarray


@stored("pixels.divider", "contours extractor size smoothing floor hierarchy segmenting describing")
@dataclass(frozen=True)
class Divider:
    """Divides an image at `size`² pixels, describes its regions, and turns their probabilities into votes."""

    contours: Weights
    extractor: Extractor
    size: int = 256
    smoothing: float = 0.03
    floor: float = 0.003
    hierarchy: HierarchySettings = field(default_factory=HierarchySettings)
    segmenting: Segmenting = field(default_factory=Segmenting)
    describing: Describing = field(default_factory=Describing)

    def __call__(self, image: Image.Image, layers: Layers) -> Divided:
        """The regions of an RGB image. A pretrained network's `layers` join their channels."""
        segments = Segments(Scene(image, self.contours, self.size, self.hierarchy), self.segmenting)
        local, whole = channel_sums(segments, self.extractor, image)
        if layers:
            cells = segments.cell_areas(next(iter(layers.values())).shape[:2])
            local |= {name: cells @ layer.reshape(-1, layer.shape[2]) for name, layer in layers.items()}
        described = describe_regions(segments, local, whole, self.describing)
        features = Described({**described.regions, **describe_outlines(segments)}, described.image)
        diffusion = segments.smoothed(np.eye(len(segments.areas)), self.smoothing).astype(np.float32)
        return Divided(segments.leaves.astype(np.uint16), segments.areas, segments.regions, features, diffusion)

    def votes(
        self, divided: Divided, regions: np.ndarray, present: np.ndarray | None, pixels: np.ndarray
    ) -> dict[str, Map]:
        """Channels from the probabilities of the `regions`, (regions, classes), and of the classes being `present`.

        Those of the `pixels`, (height, width, classes), are pooled over the same regions.
        """
        leaves = divided.leaves.astype(np.int32)
        rows, columns = (nearest_pixels(*lengths) for lengths in zip(pixels.shape[:2], leaves.shape, strict=True))
        by_superpixel = region_means(leaves, pixels[rows][:, columns])
        shares = divided.regions.members * divided.areas
        pooled = shares @ by_superpixel / shares.sum(1, keepdims=True)
        tables = {
            "regions": divided.diffusion @ regions[divided.regions.holding].mean(0),
            "superpixels": by_superpixel,
            "pooled": divided.diffusion @ pooled[divided.regions.holding].mean(0),
        }
        maps = {
            f"{VOTER} {name}": Map.covering(vote(np.maximum(table, 0), self.floor)[leaves], pixels.shape)
            for name, table in tables.items()
        }
        if present is not None:
            maps[f"{VOTER} presence"] = Map.covering(vote(present, self.floor)[None, None], pixels.shape)
        return maps


@stored("pixels.region-kernel", "weights scales landmarks")
@dataclass(frozen=True)
class RegionKernel:
    """A weighted sum of Gaussian kernels to `landmarks`, (k, depth). Columns first get their `scales`."""

    weights: dict[str, float]
    scales: dict[str, np.ndarray]
    landmarks: dict[str, np.ndarray]

    def __call__(self, features: Mapping[str, np.ndarray]) -> np.ndarray:
        """From features, (regions, depth) by channel, to (regions, k)."""
        total = np.float32(0)
        for name, weight in self.weights.items():
            total += weight * gaussian_kernel(features[name] * self.scales[name], self._scaled_landmarks[name])
        return np.asarray(total)

    @cached_property
    def _scaled_landmarks(self) -> dict[str, np.ndarray]:
        return {name: values * self.scales[name] for name, values in self.landmarks.items()}


@stored("pixels.region-voter", "divider kernel coefficients bias presence")
@dataclass(frozen=True)
class RegionVoter:
    """A region's log odds are kernel @ `coefficients` + `bias`. Few images teach no `presence`."""

    divider: Divider
    kernel: RegionKernel
    coefficients: np.ndarray
    bias: np.ndarray
    presence: Presence | None

    def __call__(self, image: Image.Image, layers: Layers, pixels: np.ndarray) -> dict[str, Map]:
        """The votes on an RGB image whose pixels have these probabilities so far, (height, width, classes)."""
        divided = self.divider(image, layers)
        regions = softmax(self.kernel(divided.features.regions) @ self.coefficients + self.bias)
        present = self.presence.probabilities(divided.features.image) if self.presence else None
        return self.divider.votes(divided, regions, present, pixels)
