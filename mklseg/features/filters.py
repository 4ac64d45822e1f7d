"""Separable filters and gradient orientations, computed only where a descriptor reads them."""

import math
from functools import lru_cache

import numpy as np

from mklseg.support.compiled import vectorised


@lru_cache(maxsize=256)
def gaussian(sigma: float) -> np.ndarray:
    """Taps that sum to 1, out to three deviations."""
    reach = int(3 * sigma + 0.5)
    taps = np.exp(-0.5 * (np.arange(-reach, reach + 1) / max(sigma, 1e-3)) ** 2)
    return (taps / taps.sum()).astype(np.float32)


@lru_cache(maxsize=256)
def triangle(size: int) -> np.ndarray:
    """Taps that sum to 1 and share each pixel linearly between cells `size` apart."""
    return ((size - np.abs(np.arange(1 - size, size))) / size**2).astype(np.float32)


@vectorised
def _weigh_lines(
    source: np.ndarray, stride: int, centres: np.ndarray, taps: np.ndarray, depth: int, margin: int, out: np.ndarray
) -> None:
    """A weighted sum of the lines around each centre, as a row of `out`. Lines start `stride` apart in `source`.

    The taps are symmetric, and the first and last line repeat outwards. In the `margin` of values at both ends of a
    row, its outermost `depth` values repeat.
    """
    reach = len(taps) // 2
    last = len(source) // stride - 1
    length = out.shape[1] - 2 * margin
    for r in range(len(centres)):
        inner = out[r, margin:]
        for i in range(length):
            inner[i] = 0
        for t in range(0, reach + 1, 2):  # two taps at a time halve the passes over the row
            near = taps[reach + t] if t else taps[reach] * np.float32(0.5)  # the middle line is read twice
            far = taps[reach + t + 1] if t < reach else np.float32(0)
            near_before = source[stride * min(max(centres[r] - t, 0), last) :]
            near_after = source[stride * min(max(centres[r] + t, 0), last) :]
            far_before = source[stride * min(max(centres[r] - t - 1, 0), last) :]
            far_after = source[stride * min(max(centres[r] + t + 1, 0), last) :]
            for i in range(length):
                inner[i] += near * (near_before[i] + near_after[i]) + far * (far_before[i] + far_after[i])
        for i in range(margin):
            out[r, margin - 1 - i] = out[r, margin - 1 - i + depth]
            inner[length + i] = inner[length + i - depth]


def _filtered(planes: np.ndarray, rows: np.ndarray, left: int, right: int, taps: np.ndarray) -> np.ndarray:
    """The filtered planes at `rows`, and at every column from `left` up to `right`. The border repeats."""
    _, width, depth = planes.shape
    margin = len(taps) // 2 + 1 + max(-left, right - width, 0)
    padded_width = width + 2 * margin
    source = np.asarray(planes, np.float32).ravel()
    lines = np.empty((len(rows), padded_width * depth), np.float32)
    _weigh_lines(source, width * depth, np.ascontiguousarray(rows, np.int64), taps, depth, margin * depth, lines)

    # Across, a line is a row shifted by whole pixels.
    first_pixels = np.arange(margin + left, len(rows) * padded_width, padded_width, dtype=np.int64)
    out = np.empty((len(rows), (right - left) * depth), np.float32)
    _weigh_lines(lines.ravel(), depth, first_pixels, taps, depth, 0, out)
    return out.reshape(len(rows), right - left, depth)


def pool(planes: np.ndarray, rows: np.ndarray, columns: np.ndarray, taps: np.ndarray) -> np.ndarray:
    """Filter (height, width, depth) planes both ways, and return the values at `rows` × `columns`."""
    if not len(columns):
        return np.empty((len(rows), 0, planes.shape[2]), np.float32)
    left = int(columns.min())
    return _filtered(planes, rows, left, int(columns.max()) + 1, taps).take(columns - left, axis=1)


def blur(image: np.ndarray, sigma: float) -> np.ndarray:
    """Gaussian blur of an image, (height, width) or (height, width, depth), in single precision."""
    height, width = image.shape[:2]
    planes = image.reshape(height, width, -1)
    return _filtered(planes, np.arange(height), 0, width, gaussian(sigma)).reshape(image.shape)


@vectorised
def _orient(image: np.ndarray, bins: int, folds: int, shares: np.ndarray, lower: np.ndarray, out: np.ndarray) -> None:
    """`out` is (height, width·bins). `shares`, (3, width), and `lower`, (width,), are room for one row's work."""
    height, width = image.shape
    across = shares[0]
    lower_shares = shares[1]
    upper_shares = shares[2]
    count = np.int32(bins)
    bins_a_turn = np.float32(bins * folds)
    one = np.float32(1)
    for y in range(height):
        for x in range(width - 2):
            across[x + 1] = np.float32(0.5) * (image[y, x + 2] - image[y, x])
        across[0] = image[y, 1] - image[y, 0]
        across[width - 1] = image[y, width - 1] - image[y, width - 2]

        above = max(y - 1, 0)
        below = min(y + 1, height - 1)
        half = one / np.float32(max(below - above, 1))
        for x in range(width):
            dx = across[x]
            dy = half * (image[below, x] - image[above, x])
            # atan2 in turns, within 3e-4: a polynomial, so that the loop vectorises.
            ratio = min(abs(dx), abs(dy)) / (max(abs(dx), abs(dy)) + np.float32(1e-20))
            turn = ratio * (np.float32(0.125) + (one - ratio) * (np.float32(0.03895) + np.float32(0.01055) * ratio))
            turn = np.float32(0.25) - turn if abs(dy) > abs(dx) else turn
            turn = np.float32(0.5) - turn if dx < 0 else turn
            turn = one - turn if dy < 0 else turn

            magnitude = math.sqrt(dx * dx + dy * dy)
            place = turn * bins_a_turn
            k = np.int32(place)
            upper_shares[x] = magnitude * (place - np.float32(k))
            lower_shares[x] = magnitude - upper_shares[x]
            k = np.int32(k - count) if k >= count else k  # twice, in place of %, which does not vectorise
            lower[x] = np.int32(k - count) if k >= count else k

        for i in range(width * bins):
            out[y, i] = 0
        for x in range(width):
            upper = 0 if lower[x] + 1 == bins else lower[x] + 1
            out[y, np.uint64(x * bins + lower[x])] = lower_shares[x]
            out[y, np.uint64(x * bins + upper)] = upper_shares[x]


def orientation_planes(image: np.ndarray, bins: int, folds: int) -> np.ndarray:
    """Gradient magnitude, shared between its two nearest of `bins` directions: (height, width, bins).

    The bins cover 360° when `folds` is 1, and 180° when it is 2.
    """
    height, width = image.shape
    out = np.empty((height, width * bins), np.float32)
    shares = np.empty((3, width), np.float32)
    _orient(np.ascontiguousarray(image, np.float32), bins, folds, shares, np.empty(width, np.uint32), out)
    return out.reshape(height, width, bins)
