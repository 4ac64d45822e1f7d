"""A network's layers as maps over an image of any size and aspect."""

import math
from dataclasses import dataclass, field, replace
from itertools import product

import numpy as np
from PIL import Image

from mklseg.features.networks.backbone import Backbone
from mklseg.features.networks.memo import maps_once
from mklseg.features.networks.runners import LAST, Runner
from mklseg.features.pyramid import axis_shares
from mklseg.support.errors import OptionError
from mklseg.support.stored import stored
from mklseg.support.threads import imap


def grid_for(size: tuple[int, int], cells: float) -> tuple[int, int]:
    """The rows and columns of about `cells` square cells over an image of this width and height."""
    width, height = size
    step = math.sqrt(width * height / cells)
    most = max(round(cells), 1)
    rows, columns = (min(max(round(side / step), 1), most) for side in (height, width))
    return rows, columns


@dataclass(frozen=True)
class _Span:
    """The cells that a tile covers along one axis, and its share of each."""

    cells: slice
    shares: np.ndarray


def _spans(length: int, tile: int, overlap: int) -> list[_Span]:
    """As few equal tiles as cover an axis. Where they overlap, one fades into the next."""
    count = max(math.ceil((length - overlap) / (tile - overlap)), 1)
    size = math.ceil((length + (count - 1) * overlap) / count)
    starts = np.rint(np.linspace(0, length - size, count)).astype(int)
    cells = [slice(start, start + size) for start in starts.tolist()]
    ramp = np.minimum(np.arange(size, 0, -1), np.arange(1, size + 1)).astype(np.float32)
    total = np.zeros(length, np.float32)
    for part in cells:
        total[part] += ramp
    return [_Span(part, ramp / total[part]) for part in cells]


def _resampled(patches: np.ndarray, rows: int, columns: int) -> np.ndarray:
    """A map on another grid, for a network whose layers have strides of their own."""
    for axis, length in enumerate((rows, columns)):
        have = patches.shape[axis]
        if have != length:
            shares = axis_shares(have, length) if have > length else axis_shares(length, have).T
            shares = shares / shares.sum(1, keepdims=True)
            patches = np.moveaxis(np.tensordot(shares, patches, (1, axis)), 0, axis)
    return patches


@stored("features.dense-maps", "backbone layers tile overlap")
@dataclass(frozen=True)
class DenseMaps:
    """The patch features of these `layers`, which count from 1; LAST is the last, whatever the depth.

    A pass stops at the deepest of them. Attention costs the square of the cells, so a grid of more than `tile`² cells
    is cut into tiles of at most `tile` cells a side, which share `overlap` cells. Threads may share this object.
    """

    backbone: Backbone = field(default_factory=Backbone)
    layers: tuple[int, ...] = (LAST,)
    tile: int = 36
    overlap: int = 4

    def __post_init__(self) -> None:
        if not 0 <= self.overlap < self.tile:
            raise OptionError("tiles must be larger than their overlap")

    def pinned(self) -> "DenseMaps":
        """The same, with its backbone pinned. Call it before training, and store the result."""
        return replace(self, backbone=self.backbone.pinned())

    @property
    def patch(self) -> int:
        """The pixels a side that the network sees of each cell."""
        return self.backbone.runner().patch

    def _one_pass(self, runner: Runner, image: Image.Image) -> list[np.ndarray]:
        def run() -> list[np.ndarray]:
            found = runner.run(runner.normalised(image), self.layers).layers
            rows = image.height // runner.patch
            columns = image.width // runner.patch
            return [_resampled(found[layer].patches, rows, columns) for layer in self.layers]

        return maps_once(self, image, run)

    def __call__(self, image: Image.Image, rows: int, columns: int) -> list[np.ndarray]:
        """A float32 map, (rows, columns, width), for each layer. The grid covers the whole image exactly."""
        runner = self.backbone.runner()
        patch = runner.patch
        image = image.convert("RGB").resize((columns * patch, rows * patch), Image.Resampling.BICUBIC, reducing_gap=3)
        if rows * columns <= self.tile**2:
            return self._one_pass(runner, image)

        def describe(tile: tuple[_Span, ...]) -> list[np.ndarray]:
            down, across = (span.cells for span in tile)
            box = (across.start * patch, down.start * patch, across.stop * patch, down.stop * patch)
            return self._one_pass(runner, image.crop(box))

        tiles = list(product(_spans(rows, self.tile, self.overlap), _spans(columns, self.tile, self.overlap)))
        maps: list[np.ndarray] = []
        for (down, across), parts in zip(tiles, imap(describe, tiles), strict=True):
            maps = maps or [np.zeros((rows, columns, part.shape[2]), np.float32) for part in parts]
            shares = np.outer(down.shares, across.shares)[..., None]
            for whole, part in zip(maps, parts, strict=True):
                whole[down.cells, across.cells] += shares * part
        return maps
