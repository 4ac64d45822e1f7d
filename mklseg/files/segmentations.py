"""Segmentations on disk: region numbers in a PNG, edge maps, hierarchies, and the files of the Berkeley benchmark."""

from functools import cache
from pathlib import Path
from typing import Literal

import numpy as np
from PIL import Image

from mklseg.files.archive import Archive, read_archive, write_archive
from mklseg.files.edge_maps import edge_strengths, read_numbers, shows_edges
from mklseg.files.masks.finding import LOSSLESS, companion
from mklseg.files.matlab import read_matlab
from mklseg.files.outputs import write_png
from mklseg.files.stamps import Stamp
from mklseg.grouping.contours import Weights
from mklseg.grouping.trees import RegionTree, resized
from mklseg.metrics.boundaries import thinned
from mklseg.metrics.regions import Result, Truth, boundary_of
from mklseg.rows.ids import without_extension
from mklseg.support.errors import DataError
from mklseg.support.shipped import SHIPPED

CONTOURS = SHIPPED / "models/contours.npz"
RESULTS = (".npz", ".npy", ".mat", *LOSSLESS)
Meaning = Literal["regions", "edges"] | None  # of a picture's values; None leaves it to their look


@cache
def contour_weights() -> Weights:
    """The shipped contour network's layers."""
    archive = read_archive(str(CONTOURS))
    return [(taps.astype(np.float32), archive[f"bias/{k}"]) for k, taps in archive.under("taps").items()]


def _means_edges(values: np.ndarray, meaning: Meaning) -> bool:
    return meaning == "edges" if meaning else shows_edges(values)


def _pictured_truth(paths: list[Path], meaning: Meaning) -> Truth:
    pictures = [read_numbers(path) for path in paths]
    if len({values.shape for values in pictures}) > 1:
        raise DataError(f"{paths[0].parent}: its segmentations differ in size")
    outlined = [_means_edges(values, meaning) for values in pictures]
    if not any(outlined):
        return Truth.of_regions(pictures)
    lines = [
        edge_strengths(values) > 0 if is_outline else boundary_of(values)
        for values, is_outline in zip(pictures, outlined, strict=True)
    ]
    return Truth([], [thinned(line) for line in lines])


def _matlab_truth(path: Path) -> Truth:
    people = read_matlab(path).get("groundTruth")
    if people is None:
        raise DataError(f"{path}: has no `groundTruth`; is --truth a folder of results?")
    people = people if isinstance(people, list) else [people]
    try:
        return Truth([person["Segmentation"] for person in people], [person["Boundaries"] > 0 for person in people])
    except (LookupError, TypeError):
        raise DataError(f"{path}: each annotator in `groundTruth` needs a Segmentation and Boundaries") from None


def read_truth(folder: Path, name: str, meaning: Meaning = None) -> Truth:
    """BSDS's `groundTruth` in a .mat file, one picture of regions or outlines, or a folder with one an annotator."""
    annotators = folder / without_extension(name)
    paths = sorted(path for path in annotators.glob("[!.]*") if path.suffix.lower() in LOSSLESS)
    paths = paths or [companion(folder, name, (".mat", *LOSSLESS), "truth")]
    if paths[0].suffix.lower() == ".mat":
        return _matlab_truth(paths[0])
    return _pictured_truth(paths, meaning)


def _result_arrays(path: Path) -> list[np.ndarray]:
    """The arrays under one of the usual names, or else all that the file has."""
    if path.suffix.lower() in LOSSLESS:
        return [read_numbers(path)]
    variables = read_matlab(path) if path.suffix.lower() == ".mat" else read_archive(str(path)).arrays
    usual = [key for key in ("ucm", "ucm2", "segs") if key in variables]
    arrays: list[np.ndarray] = []
    for key in usual[:1] or variables:
        value = variables[key]
        arrays += value if isinstance(value, list) else [value]
    if not arrays or not all(isinstance(array, np.ndarray) and array.dtype.kind in "biuf" for array in arrays):
        raise DataError(f"{path}: holds no segmentation; name its array `ucm2` or `segs`")
    return arrays


def _strengths(path: Path, values: np.ndarray) -> np.ndarray:
    """Whole numbers are grey levels. Fractions are strengths as they stand."""
    if values.dtype.kind != "f":
        return edge_strengths(values)
    if not 0 <= values.min() <= values.max() <= 1:
        raise DataError(f"{path}: a contour map must lie between 0 and 1; scale it")
    return values


def read_result(path: Path, shape: tuple[int, ...], meaning: Meaning = None) -> Result:
    """A contour map at double size, an edge map, or a list of flat segmentations, for an image of this shape."""
    arrays = _result_arrays(path)
    first = arrays[0]
    if len(arrays) == 1 and first.shape == (2 * shape[0] + 1, 2 * shape[1] + 1):
        return _strengths(path, first)
    for array in arrays:
        if array.shape != shape:
            raise DataError(f"{path}: has the shape {array.shape}, but its truth has {shape}")
    whole = all(array.dtype.kind != "f" or (array == np.rint(array)).all() for array in arrays)
    if len(arrays) == 1 and not whole and meaning != "regions":
        return _strengths(path, first)
    if not whole:
        raise DataError(f"{path}: holds fractions, which number no regions; give one edge map, or whole numbers")
    if len(arrays) == 1 and _means_edges(first, meaning):
        return edge_strengths(first)
    return arrays


def write_regions(path: Path, labels: np.ndarray, size: tuple[int, int], stamp: Stamp | None = None) -> None:
    """A 16-bit PNG of this width and height, with regions numbered from 1."""
    if labels.max() >= 2**16 - 1:
        raise DataError(f"{path}: {labels.max() + 1} regions do not fit 16 bits; ask for fewer")
    numbers = resized((labels + 1).astype(np.uint16), size)
    write_png(path, Image.fromarray(numbers), stamp.texts() if stamp else {})


def write_hierarchy(path: Path, tree: RegionTree, size: tuple[int, int], stamp: Stamp | None = None) -> None:
    """The contour map at this width and height, and the tree behind it at the size that it was found at."""
    width, height = size
    with write_archive(str(path), "hierarchy", stamp.texts() if stamp else {}, compress=True) as writer:
        writer.update({"leaves": tree.leaves, "merges": tree.merges, "heights": tree.heights})
        with writer.member("ucm", (2 * height + 1, 2 * width + 1), np.dtype(np.float32)) as member:
            for band in tree.ucm_bands(size):
                member.write(band.data)


def tree_from(archive: Archive) -> RegionTree:
    """The tree that a hierarchy's archive holds."""
    archive.require("hierarchy")
    return RegionTree(archive["leaves"], archive["merges"], archive["heights"])
