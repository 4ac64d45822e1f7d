"""The maps and channels on offer, among which kernel weights choose, and their resolution for a set of boxes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from PIL import Image

from mklseg.recognition.dense.channels import Channel
from mklseg.recognition.dense.geometry import around
from mklseg.recognition.dense.maps import Pyramid, Sample, fit_reductions
from mklseg.recognition.dense.sources import Colours, Contours, Gradients, NetworkLayers, learn_patches
from mklseg.recognition.examples import IGNORED, Example
from mklseg.recognition.stages import Tools
from mklseg.recognition.tiles import Tiling
from mklseg.support.boxes import areas, centres, sizes
from mklseg.support.threads import each

# Each channel's map, grid, margin, cells and dimensions.
PROPOSING = {
    "gradients": Channel("gradients", 5, 0.1, 7, 48),
    "contours": Channel("contours", 6, 0.3, 20, 64),
    "contours-centre": Channel("contours", 3, -0.2, 20, 16),
    "patches-centre": Channel("patches", 2, -0.15, 10, 24),
    "colours": Channel("colours", 3, 0.3, 12, 16),
    "network-late-centre": Channel("network-late", 1, -0.2, 1, 48),
    "network-middle": Channel("network-middle", 4, 0.4, 1, 64),
    "network-figure": Channel("network-middle", 6, 0.4, 1, 24, affinity=True),
}
REFINING = {
    "gradients": Channel("gradients", 8, 0.17, 11, 96),
    "gradients-centre": Channel("gradients", 4, -0.2, 16, 48),
    "gradients-context": Channel("gradients", 6, 0.8, 5, 32),
    "patches": Channel("patches", 4, 0.12, 11, 64),
    "patches-centre": Channel("patches", 2, -0.1, 16, 48),
    "patches-figure-sides": Channel("patches", 18, 0.25, 20, 32, affinity=True, profile=True),
    "colours": Channel("colours", 4, 0.25, 24, 32),
    "colours-figure": Channel("colours", 12, 0.25, 24, 32, affinity=True),
    "colours-figure-sides": Channel("colours", 24, 0.25, 24, 32, affinity=True, profile=True),
    "contours": Channel("contours", 10, 0.12, 28, 128),
    "contours-centre": Channel("contours", 4, -0.2, 28, 32),
    "contours-sides": Channel("contours", 24, 0.25, 28, 64, profile=True),
    "network-late-centre": Channel("network-late", 1, -0.1, 1, 128),
    "network-late": Channel("network-late", 3, 0.15, 1, 128),
    "network-middle": Channel("network-middle", 6, 0.25, 1, 128),
    "network-early": Channel("network-early", 6, 0.25, 1, 64),
    "network-figure": Channel("network-middle", 12, 0.5, 1, 48, affinity=True),
    "network-figure-sides": Channel("network-middle", 18, 0.25, 1, 40, affinity=True, profile=True),
}
_NETWORK_DEPTHS = {"network-early": 32, "network-middle": 64, "network-late": 128}

_SAMPLES = 48
_SAMPLE_CELLS = 36  # that span a sample; half as many of a network's
_LEAST_ANCHOR = 16  # in a tile's pixels
_SMALL = 24  # smaller objects are enlarged to so many pixels
_MOST_SCALE = 4.0


def for_crops(channels: Mapping[str, Channel]) -> dict[str, Channel]:
    """Those of the channels that can do without a box's surroundings, which a crop does not show, cut to the box."""
    usable = {name: own for name, own in channels.items() if not (own.affinity or own.profile or own.margin > 0.5)}
    return {name: replace(own, margin=min(own.margin, 0)) for name, own in usable.items()}


@dataclass(frozen=True)
class Resolution:
    """The scales at which an image's `detail` and its `contours` are mapped.

    The rest is in the image's pixels: a network's `cell`, the `smallest` size to seek, as the root of an area, and
    the `largest` side.
    """

    detail: float
    contours: float
    cell: float | None
    smallest: float
    largest: float

    @classmethod
    def of(cls, examples: Sequence[Example], min_size: float | None, network: bool) -> "Resolution":
        """Fine enough for all but the few smallest objects, and no finer."""
        boxes = np.vstack([example.boxes[example.classes != IGNORED] for example in examples])
        roots = np.sqrt(areas(boxes))
        smallest, small, quarter = np.quantile(roots, [0.03, 0.1, 0.25]).tolist()
        if min_size:
            small = min(small, 1.5 * min_size)
            quarter = min(quarter, 2 * min_size)
        full = float(np.clip(_SMALL / quarter, 1, _MOST_SCALE))
        side = float(np.median([np.sqrt(np.prod(example.size)) for example in examples]))
        # A network's time follows its cells: enough for the objects, but 24² to 40² an image unless they are tiny.
        cell = min(max(quarter / 3.5, min(side / 40, quarter / 1.7)), side / 24)
        largest = 4 * float(sizes(boxes).max())
        smallest = min_size or 1.05 * smallest
        return cls(min(64 / small, full), min(128 / quarter, full), cell if network else None, smallest, largest)

    @property
    def tiling(self) -> Tiling:
        """Tiles at the finest scale that any map needs."""
        for_network = min(14 / self.cell, 1) if self.cell else 0
        return Tiling(max(self.detail, self.contours, for_network), self.largest)

    @property
    def smallest_anchor(self) -> float:
        """In a tile's pixels."""
        return max(self.smallest * self.tiling.scale, _LEAST_ANCHOR)


def _samples(examples: Sequence[Example], least: float, side: int, rng: np.random.Generator) -> list[Sample]:
    """Squares around objects, of all classes alike, of at least `least` of the image's pixels, resized to `side`."""
    owners = np.repeat(np.arange(len(examples)), [len(example.boxes) for example in examples])
    boxes = np.vstack([example.boxes for example in examples])
    classes = np.concatenate([example.classes for example in examples])
    chances = (classes != IGNORED) / np.bincount(classes - IGNORED)[classes - IGNORED]
    chosen = rng.choice(len(boxes), min(_SAMPLES, 2 * int(np.count_nonzero(chances))), p=chances / chances.sum())

    def of_example(number: int) -> list[Sample]:
        image = examples[number].load()
        own = boxes[chosen[owners[chosen] == number]]
        extents = np.minimum(np.maximum(1.5 * sizes(own).max(1, keepdims=True), least), image.size)
        regions = around(np.clip(centres(own), extents / 2, image.size - extents / 2), extents)
        regions = regions.clip(0, np.tile(image.size, 2))
        focuses = (own - np.tile(regions[:, :2], 2)) / np.tile(extents, 2)
        pieces = [image.resize((side, side), Image.Resampling.BILINEAR, region) for region in regions.tolist()]
        return [Sample(piece, focus) for piece, focus in zip(pieces, focuses, strict=True)]

    samples = [sample for part in each(of_example, np.unique(owners[chosen])) for sample in part]
    return [samples[place] for place in rng.permutation(len(samples))]


def fit_pyramids(
    examples: Sequence[Example], resolution: Resolution, tools: Tools, rng: np.random.Generator
) -> list[Pyramid]:
    """The pyramids for tiles of these examples. They learn from the look of the images, and not from the classes."""
    scale = resolution.tiling.scale
    fine = 4 * scale / resolution.detail
    coarse = 4 * scale / resolution.contours
    samples = _samples(examples, _SAMPLE_CELLS * fine / scale, 4 * _SAMPLE_CELLS, rng)
    patches = learn_patches([sample.image for sample in samples], rng)
    offered = (
        (Pyramid(Gradients(), fine, 2, 10, {}), {"gradients": 16}),
        (Pyramid(patches, fine, 2, 10, {}), {"patches": 32}),
        (Pyramid(Colours.drawn(rng), fine, 0, 1, {}), {"colours": 16}),
        (Pyramid(Contours(tools.contours), coarse, 1, 19, {}), {"contours": 8}),
    )
    pyramids = [fit_reductions(pyramid, depths, 0.25, samples[:32], rng) for pyramid, depths in offered]
    if tools.network and resolution.cell:
        layers = NetworkLayers.of(tools.network)
        cells = _SAMPLE_CELLS // 2
        samples = _samples(examples, cells * resolution.cell, cells * layers.pixels, rng)
        pyramid = Pyramid(layers, resolution.cell * scale, 0, 20, {})
        pyramids.append(fit_reductions(pyramid, _NETWORK_DEPTHS, 0.15, samples, rng))
    return pyramids
