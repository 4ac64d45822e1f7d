"""Separable filters and gradient orientations, computed only where a descriptor reads them."""

import numpy as np

from mklseg.support.compiled import vectorised


def gaussian(sigma: float) -> np.ndarray:
    """Taps that sum to 1, out to three deviations."""
    reach = int(3 * sigma + 0.5)
    taps = np.exp(-0.5 * (np.arange(-reach, reach + 1) / max(sigma, 1e-3)) ** 2)
    return (taps / taps.sum()).astype(np.float32)


def triangle(size: int) -> np.ndarray:
    """Taps that sum to 1 and share each pixel linearly between cells `size` apart."""
    return ((size - np.abs(np.arange(1 - size, size))) / size**2).astype(np.float32)


@vectorised
def _weigh_rows(source: np.ndarray, centre: int, taps: np.ndarray, out: np.ndarray) -> None:
    """A weighted sum of the rows around `centre`. The taps are symmetric, and the border repeats."""
    reach = len(taps) // 2
    last = len(source) - 1
    middle = source[min(max(centre, 0), last)]
    weight = taps[reach]
    for i in range(len(out)):
        out[i] = weight * middle[i]
    for t in range(1, reach + 1, 2):  # two taps at a time halve the passes over `out`
        near = taps[reach + t]
        far = taps[reach + t + 1] if t < reach else np.float32(0)
        near_above = source[min(max(centre - t, 0), last)]
        near_below = source[min(max(centre + t, 0), last)]
        far_above = source[min(max(centre - t - 1, 0), last)]
        far_below = source[min(max(centre + t + 1, 0), last)]
        for i in range(len(out)):
            out[i] += near * (near_above[i] + near_below[i]) + far * (far_above[i] + far_below[i])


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
            line[t] = line[reach]
            line[reach + width + t] = line[reach + width - 1]
        target = out[y]
        for t in range(len(taps)):
            shifted = line[t:]
            weight = taps[t]
            for x in range(width):
                target[x] += weight * shifted[x]
    return out


def blur(image: np.ndarray, sigma: float) -> np.ndarray:
    """Gaussian blur of a float32 (height, width) image."""
    return _blur(image, gaussian(sigma))


@vectorised
def _turns(dy: np.float32, dx: np.float32) -> np.float32:
    """atan2 in turns, in [0, 1], within 3e-4: a polynomial, so that loops over it vectorise."""
    across = abs(dx)
    down = abs(dy)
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
    dx = np.empty(width, np.float32)
    lower_shares = np.empty(width, np.float32)
    upper_shares = np.empty(width, np.float32)
    lower_bins = np.empty(width, np.uint32)
    upper_bins = np.empty(width, np.uint32)
    count = np.int32(bins)
    bins_a_turn = np.float32(bins * folds)
    for y in range(height):
        row = image[y]
        ahead = row[2:]
        inner = dx[1:]
        for x in range(width - 2):
            inner[x] = np.float32(0.5) * (ahead[x] - row[x])
        dx[0] = row[1] - row[0]
        dx[width - 1] = row[width - 1] - row[width - 2]

        above = image[max(y - 1, 0)]
        below = image[min(y + 1, height - 1)]
        half = np.float32(0.5 if 0 < y < height - 1 else 1)
        for x in range(width):
            dy = half * (below[x] - above[x])
            magnitude = np.sqrt(dx[x] * dx[x] + dy * dy)
            place = _turns(dy, dx[x]) * bins_a_turn
            k = np.int32(place)
            upper_shares[x] = magnitude * (place - np.float32(k))
            lower_shares[x] = magnitude - upper_shares[x]
            k = np.int32(k - count) if k >= count else k  # twice, in place of %, which does not vectorise
            k = np.int32(k - count) if k >= count else k
            lower_bins[x] = k
            upper_bins[x] = 0 if k + 1 == count else k + 1

        target = planes[y]
        flat = target.reshape(-1)
        for i in range(len(flat)):
            flat[i] = 0
        for x in range(width):
            target[x, lower_bins[x]] = lower_shares[x]
            target[x, upper_bins[x]] = upper_shares[x]
    return planes
