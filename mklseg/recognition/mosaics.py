"""Lays tight crops of objects out as scenes, so that a detector's shifted boxes see real pixels."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from PIL import Image

from mklseg.features.picture import crop
from mklseg.recognition.examples import Example
from mklseg.support.boxes import areas

_FADE = 4  # pixels on each side of a seam
_TILES = 20  # in a mosaic
_TILE_SIDE = 100  # the root of the largest area that a tile has


@dataclass(frozen=True)
class _Tile:
    """A crop of an object or of background. An object that is `upturned` passes for background."""

    example: Example
    upturned: bool = False

    @property
    def is_object(self) -> bool:
        return len(self.example.boxes) > 0 and not self.upturned

    def pixels(self, size: tuple[int, int]) -> np.ndarray:
        """RGBA, (height, width, 4)."""
        image = self.example.load()
        if len(self.example.boxes):
            image = crop(image, self.example.boxes[0])
        pixels = np.asarray(image.resize(size).convert("RGBA"))
        return pixels[::-1] if self.upturned else pixels


def from_crops(examples: Sequence[Example]) -> bool:
    """Whether most objects come as tight crops, without surroundings."""
    crops = [example.is_crop for example in examples if len(example.boxes)]
    return sum(crops) > len(crops) / 2


def _ramp(length: int) -> np.ndarray:
    """Weights that rise from both ends."""
    places = np.arange(length)
    return np.minimum(np.minimum(places, places[::-1]) + 0.5, 2 * _FADE)


def _mosaic(tiles: Sequence[_Tile], size: tuple[int, int], columns: int) -> tuple[Image.Image, np.ndarray]:
    """The tiles, faded into each other, and the boxes of the objects among them."""
    seam = 2 * _FADE
    pitch = np.add(size, seam)
    rows = -(-len(tiles) // columns)
    canvas = np.zeros((rows * pitch[1] + seam, columns * pitch[0] + seam, 4), np.float32)
    fade = np.outer(_ramp(pitch[1] + seam), _ramp(pitch[0] + seam))[..., None]
    boxes = []
    for place, tile in enumerate(tiles):
        x, y = pitch * (place % columns, place // columns)
        padded = np.pad(tile.pixels(size), [(seam, seam), (seam, seam), (0, 0)], "symmetric")
        canvas[y : y + fade.shape[0], x : x + fade.shape[1]] += fade * padded
        if tile.is_object:
            boxes.append([x + seam, y + seam, x + seam + size[0], y + seam + size[1]])
    colours = 255 * canvas[..., :3] / np.maximum(canvas[..., 3:], 1e-3)
    return Image.fromarray(np.rint(colours).astype(np.uint8)), np.array(boxes, float).reshape(-1, 4)


def _mosaics(crops: Sequence[Example], filler: Sequence[Example], label: int, seed: int) -> Iterator[Example]:
    """The scenes for the crops of one class."""
    sides = np.median([example.size for example in crops], 0)
    sides *= min(_TILE_SIDE / sides.prod() ** 0.5, 1)
    width, height = np.maximum(np.rint(sides), 8).astype(int).tolist()
    lacking = max(len(crops) // 2 - len(filler), 0)
    tiles = [_Tile(example) for example in (*crops, *filler)]
    tiles += [_Tile(example, upturned=True) for example in crops[:lacking]]
    order = np.random.default_rng(seed).permutation(len(tiles))
    columns = max(round((_TILES * height / width) ** 0.5), 1)
    count = columns * max(_TILES // columns, 1)
    for start in range(0, len(tiles), count):
        image, boxes = _mosaic([tiles[k] for k in order[start : start + count]], (width, height), columns)
        yield Example(image.copy, image.size, boxes, np.full(len(boxes), label), name=f"{label}/{start}")


def as_scenes(examples: Sequence[Example], seed: int) -> list[Example]:
    """The examples, with tight crops, and background crops of their size, replaced by mosaics of them.

    Where background crops are too few, upturned objects stand in.
    """
    if not from_crops(examples):
        return list(examples)
    crops = [example for example in examples if example.is_crop]
    limit = 4 * np.median([areas(example.boxes[0]) for example in crops])
    filler = []
    scenes = []
    for example in examples:
        if not len(example.boxes) and np.prod(example.size) <= limit:
            filler.append(example)
        elif not example.is_crop:
            scenes.append(example)
    for label in np.unique([example.classes[0] for example in crops]):
        own = [example for example in crops if example.classes[0] == label]
        scenes += _mosaics(own, filler, label, seed)
    return scenes
