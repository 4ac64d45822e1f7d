"""Segmentations on disk: region numbers in a PNG, hierarchies, and the files of the Berkeley benchmark."""

from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageOps

from mklseg.files.archive import Archive, read_archive, write_archive
from mklseg.files.images.loading import opened
from mklseg.files.outputs import write_png
from mklseg.grouping.contours import Weights
from mklseg.grouping.trees import RegionTree, resized
from mklseg.metrics.regions import Truth, boundary_of
from mklseg.support.errors import DataError
from mklseg.support.shipped import SHIPPED

CONTOURS = SHIPPED / "models/contours.npz"
MASKS = (".png", ".bmp", ".tif", ".tiff", ".gif", ".pgm", ".ppm")
RESULTS = (".npz", ".npy", ".mat", *MASKS)


@cache
def contour_weights() -> Weights:
    archive = read_archive(str(CONTOURS))
    return [(taps.astype(np.float32), archive[f"bias/{k}"]) for k, taps in archive.under("taps").items()]


def seen_by_contours(hashes: Mapping[str, str]) -> list[str]:
    """Whether the contour network was trained on each of these images."""
    trained = read_archive(str(CONTOURS)).mapping("seen")
    return [
        "yes" if trained.get(content) == Path(name).name else "copy" if content in trained else "no"
        for name, content in hashes.items()
    ]


def companion(folder: Path, name: str, suffixes: tuple[str, ...], what: str) -> Path:
    """The file for the id `name`, with its extension replaced."""
    stem = folder / Path(name).with_suffix("")
    for suffix in (*suffixes, *map(str.upper, suffixes)):
        if (path := Path(f"{stem}{suffix}")).is_file():
            return path
    raise DataError(f"{folder}: has no {what} for {name!r}; we looked for {stem}{suffixes[0]} and the like")


def read_numbers(path: Path, colours: bool = False) -> np.ndarray:
    """An image's values as one integer a pixel: its grey level or palette index, or its packed colour."""
    with opened(path) as file:
        image = ImageOps.exif_transpose(file)
    values = np.asarray(image.convert("RGB") if colours or len(image.getbands()) > 1 else image).astype(np.int32)
    return values @ np.array([1 << 16, 1 << 8, 1], np.int32) if values.ndim == 3 else values


def read_matlab(path: Path) -> dict[str, Any]:
    from scipy.io import loadmat
    from scipy.io.matlab import MatReadError

    try:
        return loadmat(path)
    except (MatReadError, ValueError, OSError, NotImplementedError, TypeError) as error:
        raise DataError(f"{path}: cannot read this MATLAB file ({error}); save it with -v7") from None


def read_truth(folder: Path, name: str) -> Truth:
    """BSDS's `groundTruth` in a .mat file, one PNG, or a folder with a PNG for each annotator."""
    own = folder / Path(name).with_suffix("")
    paths = sorted(p for p in own.glob("*") if p.suffix.lower() in MASKS) or [
        companion(folder, name, (".mat", *MASKS), "truth")
    ]
    if paths[0].suffix.lower() != ".mat":
        regions = [read_numbers(path) for path in paths]
        if len({labels.shape for labels in regions}) > 1:
            raise DataError(f"{own}: its segmentations differ in size")
        return Truth(regions, [boundary_of(labels) for labels in regions])
    if "groundTruth" not in (arrays := read_matlab(paths[0])):
        raise DataError(f"{paths[0]}: has no `groundTruth`; is --truth a folder of results?")
    people = [person[0, 0] for person in arrays["groundTruth"].ravel()]
    return Truth([person["Segmentation"] for person in people], [person["Boundaries"] > 0 for person in people])


def read_result(path: Path, shape: tuple[int, ...]) -> np.ndarray | list[np.ndarray]:
    """A contour map at double size, or a list of flat segmentations, for an image of this shape."""
    suffix, found = path.suffix.lower(), []
    if suffix in MASKS:
        found = [read_numbers(path)]
    else:
        arrays = read_matlab(path) if suffix == ".mat" else read_archive(str(path)).arrays
        named = [arrays[key] for key in ("ucm", "ucm2", "segs") if key in arrays]
        for array in named[:1] or [value for key, value in arrays.items() if not key.startswith("__")]:
            found += list(array.ravel()) if array.dtype == object else [array]
    if len(found) == 1 and found[0].shape == (2 * shape[0] + 1, 2 * shape[1] + 1):
        if not 0 <= found[0].min() <= found[0].max() <= 1:
            raise DataError(f"{path}: a contour map must lie between 0 and 1; scale it")
        return found[0]
    for array in found or [np.empty(0)]:
        if array.shape != shape:
            raise DataError(f"{path}: has the shape {array.shape}, but its truth has {shape}")
        if (array != np.rint(array)).any():
            raise DataError(f"{path}: holds fractions, but is no contour map of double size; give `ucm2`")
    return found


def write_regions(path: Path, labels: np.ndarray, size: tuple[int, int]) -> None:
    """A 16-bit PNG of this width and height, with regions numbered from 1."""
    if labels.max() >= 2**16 - 1:
        raise DataError(f"{path}: {labels.max() + 1} regions do not fit 16 bits; ask for fewer")
    write_png(path, Image.fromarray(resized((labels + 1).astype(np.uint16), size)))


def write_hierarchy(path: Path, tree: RegionTree, size: tuple[int, int]) -> None:
    """The contour map at this width and height, and the tree behind it at the size that it was found at."""
    with write_archive(str(path), "hierarchy", {}, compress=True) as writer:
        writer.update({"leaves": tree.leaves, "merges": tree.merges, "heights": tree.heights})
        with writer.member("ucm", (2 * size[1] + 1, 2 * size[0] + 1), np.dtype(np.float32)) as member:
            for band in tree.ucm_bands(size):
                member.write(band.data)


def tree_from(archive: Archive) -> RegionTree:
    return RegionTree(*(archive.require("hierarchy")[member] for member in ("leaves", "merges", "heights")))
