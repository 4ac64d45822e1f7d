"""VLFeat's dense SIFT in its fast mode, through ctypes, with the settings of its PHOW (Debian: libvlfeat-dev)."""

import ctypes
from ctypes import POINTER, c_double, c_float, c_int, c_size_t, c_void_p
from functools import cache

import numpy as np

from mklseg.features.picture import Points


class _Filter(ctypes.Structure):
    """The start of VlDsiftFilter. Its accessors are inline functions, so the library does not export them."""

    _fields_ = (
        ("size_steps_bounds_geometry", c_int * 13),
        ("flat", c_int),
        ("window", c_double),
        ("count", c_int),
        ("width", c_int),
        ("frames", POINTER(c_double)),
        ("descriptors", POINTER(c_float)),
    )


@cache
def _library() -> ctypes.CDLL:
    library = ctypes.CDLL("libvl.so.1")
    library.vl_dsift_new_basic.restype = POINTER(_Filter)
    library.vl_imsmooth_f.argtypes = [c_void_p, c_size_t, c_void_p, *[c_size_t] * 3, c_double, c_double]
    return library


def dense_sift(image: np.ndarray, sizes: tuple[int, ...] = (4, 6, 8, 10), step: int = 4) -> Points:
    library, (height, width) = _library(), image.shape
    smooth, values, positions = np.empty_like(image), [], []
    for size in sizes:
        library.vl_imsmooth_f(smooth.ctypes.data, width, image.ctypes.data, width, height, width, size / 6, size / 6)
        pointer = library.vl_dsift_new_basic(width, height, step, size)
        sift = pointer.contents
        sift.flat, sift.window = 1, 1.5
        library.vl_dsift_process(pointer, c_void_p(smooth.ctypes.data))
        frames = np.ctypeslib.as_array(sift.frames, (sift.count, 4))
        values.append(np.ctypeslib.as_array(sift.descriptors, (sift.count, 128)) * (frames[:, 3:] >= 0.005))
        positions.append(((frames[:, :2] + 0.5) / (width, height)).astype(np.float32))
        library.vl_dsift_delete(pointer)
    return Points(np.concatenate(values), np.concatenate(positions))


def phow(image: np.ndarray, words: np.ndarray) -> np.ndarray:
    """Counts of the nearest words on 2×2 and 4×4 grids, quantised with NumPy."""
    points = dense_sift(image)
    nearest = (points.values @ words.T - (words**2).sum(1) / 2).argmax(1)
    cells = ((points.positions * grid).astype(int) @ (1, grid) for grid in (2, 4))
    counts = [
        np.bincount(c * len(words) + nearest, minlength=n * len(words)) for c, n in zip(cells, (4, 16), strict=True)
    ]
    return (np.concatenate(counts) / (2 * len(nearest))).astype(np.float32)
