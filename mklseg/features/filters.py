"""Separable filters and gradient orientations, computed only where a descriptor reads them."""

import numpy as np

from mklseg.support.compiled import vectorised


def gaussian(sigma: float) -> np.ndarray:
    """Taps that sum to 1, out to three deviations."""
    reach = np.arange(-int(3 * sigma + 0.5), int(3 * sigma + 0.5) + 1)
    taps = np.exp(-0.5 * (reach / max(sigma, 1e-3)) ** 2)
    return (taps / taps.sum()).astype(np.float32)


def triangle(size: int) -> np.ndarray:
    """Taps that sum to 1 and share each pixel linearly between cells `size` apart."""
    return ((size - np.abs(np.arange(1 - size, size))) / size**2).astype(np.float32)


@vectorised
def _weigh_rows(source: np.ndarray, centre: int, taps: np.ndarray, out: np.ndarray) -> None:
    """A weighted sum of the rows around `centre`. The taps are symmetric, and the border repeats."""
    reach, last = len(taps) // 2, len(source) - 1
    middle, weight = source[min(max(centre, 0), last)], taps[reach]
    for i in range(len(out)):
        out[i] = weight * middle[i]
    for t in range(1, reach + 1, 2):
        near, far = taps[reach + t], taps[reach + t + 1] if t < reach else np.float32(0)
        a, b = source[min(max(centre - t, 0), last)], source[min(max(centre + t, 0), last)]
        c, d = source[min(max(centre - t - 1, 0), last)], source[min(max(centre + t + 1, 0), last)]
        for i in range(len(out)):
            out[i] += near * (a[i] + b[i]) + far * (c[i] + d[i])


@vectorised
def _pool_and_turn(planes: np.ndarray, rows: np.ndarray, taps: np.ndarray) -> np.ndarray:
    """Filter down the first axis at `rows`, and swap the first two axes."""
    height, width, depth = planes.shape
    source = planes.reshape(height, width * depth)
    out = np.empty((width, len(rows), depth), np.float32)
    line = np.empty(width * depth, np.float32)
    for r in range(len(rows)):
        _weigh_rows(source, rows[r], taps, line)
        if depth == 8:  # SIFT's case: a fixed length unrolls
            for x in range(width):
                for k in range(8):
                    out[x, r, k] = line[8 * x + k]
        else:
            for x in range(width):
                for k in range(depth):
                    out[x, r, k] = line[depth * x + k]
    return out


def pool(planes: np.ndarray, rows: np.ndarray, columns: np.ndarray, taps: np.ndarray) -> np.ndarray:
    """Filter (height, width, depth) planes both ways, and return the values at `rows` × `columns`."""
    return _pool_and_turn(_pool_and_turn(planes, rows, taps), columns, taps)


@vectorised
def _blur(image: np.ndarray, taps: np.ndarray) -> np.ndarray:
    height, width = image.shape
    reach = len(taps) // 2
    out = np.zeros((height, width), np.float32)
    line = np.empty(width + 2 * reach, np.float32)
    for y in range(height):
        _weigh_rows(image, y, taps, line[reach : reach + width])
        for t in range(reach):
            line[t], line[reach + width + t] = line[reach], line[reach + width - 1]
        target = out[y]
        for t in range(len(taps)):
            shifted, weight = line[t:], taps[t]
            for x in range(width):
                target[x] += weight * shifted[x]
    return out


def blur(image: np.ndarray, sigma: float) -> np.ndarray:
    """Gaussian blur of a float32 (height, width) image."""
    return _blur(image, gaussian(sigma))


@vectorised
def _turns(dy: np.float32, dx: np.float32) -> np.float32:
    """atan2 in turns, in [0, 1], within 3e-4: a polynomial, so that loops over it vectorise."""
    across, down = abs(dx), abs(dy)
    ratio = min(across, down) / (max(across, down) + np.float32(1e-20))
    turn = ratio * (np.float32(0.125) + (np.float32(1) - ratio) * (np.float32(0.03895) + np.float32(0.01055) * ratio))
    turn = np.float32(0.25) - turn if down > across else turn
    turn = np.float32(0.5) - turn if dx < 0 else turn
    return np.float32(1) - turn if dy < 0 else turn


@vectorised
def orientation_planes(image: np.ndarray, bins: int, folds: int) -> np.ndarray:
    """Gradient magnitude, shared between its two nearest of `bins` directions: (height, width, bins).

    The bins cover 360° when `folds` is 1, and 180° when it is 2.
    """
    height, width = image.shape
    planes = np.empty((height, width, bins), np.float32)
    dx, lower, upper = np.empty(width, np.float32), np.empty(width, np.float32), np.empty(width, np.float32)
    first, second = np.empty(width, np.uint32), np.empty(width, np.uint32)
    count, scale = np.int32(bins), np.float32(bins * folds)
    for y in range(height):
        row, above, below = image[y], image[max(y - 1, 0)], image[min(y + 1, height - 1)]
        half = np.float32(0.5 if 0 < y < height - 1 else 1)
        ahead, inner = row[2:], dx[1:]
        for x in range(width - 2):
            inner[x] = np.float32(0.5) * (ahead[x] - row[x])
        dx[0], dx[width - 1] = row[1] - row[0], row[width - 1] - row[width - 2]
        for x in range(width):
            dy = half * (below[x] - above[x])
            magnitude = np.sqrt(dx[x] * dx[x] + dy * dy)
            place = _turns(dy, dx[x]) * scale
            k = np.int32(place)
            upper[x] = magnitude * (place - np.float32(k))
            lower[x] = magnitude - upper[x]
            k = np.int32(k - count) if k >= count else k
            k = np.int32(k - count) if k >= count else k
            first[x], second[x] = k, 0 if k + 1 == count else k + 1
        target = planes[y]
        flat = target.reshape(-1)
        for i in range(len(flat)):
            flat[i] = 0
        for x in range(width):
            target[x, first[x]] = lower[x]
            target[x, second[x]] = upper[x]
    return planes
