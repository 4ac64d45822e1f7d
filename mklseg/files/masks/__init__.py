"""Masks of classes and of objects, and lists of class colours."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from mklseg.files.images.loading import opened
from mklseg.files.masks.finding import MASK_SUFFIXES, companion
from mklseg.files.tables.labels import read_labels
from mklseg.support.errors import DataError, some
from mklseg.support.threads import each

_VOID = -1
_PACKING = np.array([1 << 16, 1 << 8, 1], np.int32)


def _named(colour: int) -> str:
    return f"#{colour:06x}"


def mask_path(folder: str, name: str) -> Path:
    return companion(Path(folder), name, MASK_SUFFIXES, "mask")


def _colours(path: Path, size: tuple[int, int] | None) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A mask's distinct colours, each pixel's place among them, and which colours are VOC's void, palette index 255."""
    with opened(path) as file:
        image = ImageOps.exif_transpose(file)
    if size and image.size != size:
        raise DataError(f"{path}: is {image.width}×{image.height}, but its image is {size[0]}×{size[1]}")
    if image.mode == "P":
        used = np.bincount(np.asarray(image).ravel(), minlength=256) > 0
        palette = np.resize([*(image.getpalette() or []), *[0] * 768], (256, 3)) @ _PACKING
        grey = (palette == np.arange(256) * 0x010101)[used].all()  # then 255 is plain white
        return palette[used], (np.cumsum(used) - 1)[np.asarray(image)], (np.flatnonzero(used) == 255) & (not grey)
    colours, places = np.unique(np.asarray(image.convert("RGB")) @ _PACKING, return_inverse=True)
    return colours, places, np.zeros(len(colours), bool)


@dataclass(frozen=True)
class Classes:
    """The classes that count, with their packed colours, and the colours that are ignored."""

    names: tuple[str, ...]
    colours: np.ndarray
    ignored: np.ndarray

    @property
    def palette(self) -> np.ndarray:
        return (self.colours[:, None] // _PACKING % 256).astype(np.uint8)

    def read(self, path: Path, size: tuple[int, int] | None = None, strict: bool = True) -> np.ndarray:
        """Each pixel's class, or −1. Unless `strict`, a colour that is not listed is −1 too."""
        colours, places, void = _colours(path, size)
        known = dict.fromkeys(self.ignored.tolist(), _VOID) | {
            colour: k for k, colour in enumerate(self.colours.tolist())
        }
        if strict and (odd := [_named(c) for c in colours[~void].tolist() if c not in known]):
            raise DataError(
                f"{path}: has the colour {some(odd)}, which is not in the class list; add it, or mend the mask"
            )
        return np.array([known.get(colour, _VOID) for colour in colours.tolist()], np.int16)[places]

    def picture(self, labels: np.ndarray) -> Image.Image:
        image = Image.fromarray(labels.astype(np.uint8))
        image.putpalette(self.palette.tobytes())
        return image


def read_classes(name: str) -> Classes:
    """A table of `label r g b`, with an optional `ignore`."""
    table = read_labels(name)
    levels, names = np.column_stack([table.numbers(band) for band in "rgb"]), np.array(table.column("label"))
    colours, ignored = levels.astype(int) @ _PACKING, table.flags("ignore")
    for row, line in enumerate(table.lines):
        if not np.isin(levels[row], np.arange(256)).all():
            raise DataError(f"{table.name}: line {line}: r, g and b must be whole numbers from 0 to 255")
        if colours[row] in colours[:row] or (names[row] in names[:row] and not ignored[row]):
            raise DataError(f"{table.name}: line {line} repeats a label or a colour; list each once")
    if not 2 <= (~ignored).sum() <= 255:
        raise DataError(f"{table.name}: has {(~ignored).sum()} classes that are not ignored; give 2 to 255")
    return Classes(tuple(names[~ignored].tolist()), colours[~ignored], colours[ignored])


def classes_in(paths: Mapping[str, Path]) -> Classes:
    """The classes that masks show, named by their colours. White is void among grey levels that number classes."""

    def plausible(path: Path) -> np.ndarray:
        colours, places, void = _colours(path, None)
        if len(colours) > 8 and (np.bincount(places.ravel()) < max(1e-3 * places.size, 4)).mean() > 0.6:
            raise DataError(
                f"{path}: has {len(colours)} colours, as JPEG or antialiasing gives; save masks as flat PNG"
            )
        return colours[~void]

    colours = np.unique(np.concatenate(each(plausible, paths.values())))
    numbered = len(colours) > 2 and not (colours % 0x010101).any() and colours[-2] < 2 * len(colours) * 0x010101
    void = (colours == 0xFFFFFF) & numbered
    if (~void).sum() > 255:
        raise DataError(
            f"{next(iter(paths.values())).parent}: its masks have {len(colours)} colours, and the limit is 255"
        )
    return Classes(tuple(map(_named, colours[~void].tolist())), colours[~void], colours[void])


def read_object(path: Path, size: tuple[int, int] | None = None) -> np.ndarray:
    """Which pixels are object: all but the black and the void. Where edges are soft, the brighter half."""
    colours, places, void = _colours(path, size)
    levels = np.where(void, 0, (colours[:, None] // _PACKING % 256).max(1))
    return (levels > (levels.max() / 2 if len(colours) > 32 else 0))[places]
