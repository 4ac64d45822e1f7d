"""Finds the file that belongs to an image, in a folder of masks or of other truth."""

from collections.abc import Sequence
from pathlib import Path

from mklseg.rows.ids import without_extension
from mklseg.support.errors import DataError

LOSSLESS = (".png", ".bmp", ".tif", ".tiff", ".gif", ".pgm", ".ppm", ".pbm")
ARRAYS = (".npy", ".h5")
MASK_SUFFIXES = (*LOSSLESS, *ARRAYS, ".webp", ".jpg", ".jpeg")
# What data sets and tools add to an image's name to make its mask's.
MASK_MARKS = ("_mask", "_masks", "-mask", "_label", "_labels", "_Labels", "_seg", "_segmentation", "_gt", "_GT")


def without_mark(stem: str) -> str:
    """`a_mask` becomes `a`."""
    return next((stem.removesuffix(mark) for mark in MASK_MARKS if stem.endswith(mark)), stem)


def mask_folder(source: Path) -> Path:
    """The folder of class masks in a data set laid out as VOC's, or else the folder itself."""
    inner = source / "SegmentationClass"
    return inner if inner.is_dir() else source


def label_map(source: Path) -> str | None:
    """The list of classes that CVAT and `export` write beside VOC's folders, if there is one."""
    path = source / "labelmap.txt"
    return str(path) if mask_folder(source) != source and path.is_file() else None


def find_companion(folder: Path, name: str, suffixes: Sequence[str]) -> Path | None:
    """The file for the id `name`: `a.png` for `a.jpg`, or else `a.jpg.png`, `a_mask.png` and the like."""
    stem = without_extension(name)
    for start in (stem, name, *(stem + mark for mark in MASK_MARKS)):
        for suffix in (*suffixes, *map(str.upper, suffixes)):
            path = folder / f"{start}{suffix}"
            if path.is_file():
                return path
    return None


def companion(folder: Path, name: str, suffixes: Sequence[str], what: str) -> Path:
    """As `find_companion`, for a file that must be there. `what` names its kind."""
    path = find_companion(folder, name, suffixes)
    if path is None:
        expected = folder / f"{without_extension(name)}{suffixes[0]}"
        raise DataError(f"{folder}: has no {what} for {name!r}; we looked for {expected} and the like")
    return path
