"""Enlarges a map of labels so that its boundaries follow the edges of the full-size image.

It is joint bilateral upsampling (Kopf et al. 2007) with one colour for each nearby label, so that a boundary can also
move to an edge that the small map missed by a cell.
"""

import numpy as np
from PIL import Image

from mklseg.grouping.trees import nearest_pixels, resized
from mklseg.support.compiled import compiled
from mklseg.support.threads import each

_REACH = 2  # cells around a pixel that vote
_SIDE = 2 * _REACH + 1
_SIGMA = 0.65  # in cells: of a vote's fall with distance
_TOLERANCE = 25.0  # grey levels: smaller differences of colour hardly count
_BAND = 2**22  # pixels that one thread takes at a time


def _distance_weights(length: int, wanted: int) -> np.ndarray:
    """For each pixel along an axis, the weights of the cells around its own: (wanted, 5)."""
    places = (np.arange(wanted) + 0.5) * length / wanted - 0.5
    cells = nearest_pixels(length, wanted)[:, None] + np.arange(-_REACH, _REACH + 1)
    return np.exp(-((cells - places[:, None]) ** 2) / (2 * _SIGMA**2)).astype(np.float32)


@compiled
def _candidates(
    labels: np.ndarray,
    colours: np.ndarray,
    row: int,
    column: int,
    names: np.ndarray,
    owners: np.ndarray,
    sums: np.ndarray,
) -> int:
    """Count the labels around a cell. Fills in their `names`, each cell's place among them, and their mean colours."""
    count = 0
    for v in range(_SIDE):
        y = min(max(row + v - _REACH, 0), labels.shape[0] - 1)
        for u in range(_SIDE):
            x = min(max(column + u - _REACH, 0), labels.shape[1] - 1)
            place = 0
            while place < count and names[place] != labels[y, x]:
                place += 1
            if place == count:
                names[place] = labels[y, x]
                sums[place] = 0
                count += 1
            owners[v, u] = place
            for band in range(3):
                sums[place, band] += colours[y, x, band]
            sums[place, 3] += 1
    for place in range(count):
        for band in range(3):
            sums[place, band] /= sums[place, 3]
    return count


@compiled
def _vote(
    labels: np.ndarray,
    colours: np.ndarray,
    pixels: np.ndarray,
    cell_rows: np.ndarray,
    cell_columns: np.ndarray,
    down: np.ndarray,
    across: np.ndarray,
    out: np.ndarray,
) -> None:
    """Relabel a band of `pixels`, cell by cell. `out` comes with each pixel's own cell's label."""
    names = np.empty(_SIDE**2, np.int32)
    owners = np.empty((_SIDE, _SIDE), np.int32)
    means = np.empty((_SIDE**2, 4), np.float32)
    by_column = np.empty((_SIDE**2, _SIDE), np.float32)
    tops = np.searchsorted(cell_rows, np.arange(labels.shape[0] + 1))
    lefts = np.searchsorted(cell_columns, np.arange(labels.shape[1] + 1))
    for row in range(cell_rows[0], cell_rows[-1] + 1):
        for column in range(labels.shape[1]):
            count = _candidates(labels, colours, row, column, names, owners, means)
            if count == 1:
                continue
            for y in range(tops[row], tops[row + 1]):
                by_column[:count] = 0
                for v in range(_SIDE):
                    for u in range(_SIDE):
                        by_column[owners[v, u], u] += down[y, v]
                for x in range(lefts[column], lefts[column + 1]):
                    best = 0.0
                    for place in range(count):
                        nearness = 0.0
                        for u in range(_SIDE):
                            nearness += by_column[place, u] * across[x, u]
                        difference = _TOLERANCE**2
                        for band in range(3):
                            difference += (pixels[y, x, band] - means[place, band]) ** 2
                        if nearness / difference**2 > best:
                            best = nearness / difference**2
                            out[y, x] = names[place]


def enlarged(labels: np.ndarray, image: Image.Image) -> np.ndarray:
    """Labels, (rows, columns), that were found on a smaller copy of an RGB image, at the image's own size."""
    rows, columns = labels.shape
    if image.size == (columns, rows):
        return labels
    out = resized(labels, image.size)
    colours = np.array(image.resize((columns, rows), Image.Resampling.BOX))
    cells = labels.astype(np.int32)
    cell_rows = nearest_pixels(rows, image.height)
    cell_columns = nearest_pixels(columns, image.width)
    down = _distance_weights(rows, image.height)
    across = _distance_weights(columns, image.width)
    step = max(_BAND // image.width, 1)

    def relabel(top: int) -> None:
        band = slice(top, min(top + step, image.height))
        pixels = np.array(image.crop((0, band.start, image.width, band.stop)))
        found = out[band].astype(np.int32)
        _vote(cells, colours, pixels, cell_rows[band], cell_columns, down[band], across, found)
        out[band] = found

    each(relabel, range(0, image.height, step))
    return out


@compiled
def _fill(labels: np.ndarray) -> None:
    """Give each pixel of −1 the label of a neighbour, in sweeps that go forwards and backwards."""
    height, width = labels.shape
    holes = np.flatnonzero(labels.ravel() < 0)
    while len(holes):
        for place in holes:
            y, x = divmod(place, width)
            for row, column in ((y, x - 1), (y - 1, x), (y, x + 1), (y + 1, x)):
                if labels[y, x] < 0 and 0 <= row < height and 0 <= column < width:
                    labels[y, x] = labels[row, column]
        holes = holes[labels.ravel()[holes] < 0][::-1].copy()


@compiled
def _flood(pieces: np.ndarray, marks: np.ndarray, start: int, mark: np.int64, stack: np.ndarray) -> int:
    """Mark the pixels of one piece that are connected to a flat place, and count them."""
    height, width = pieces.shape
    piece = pieces.flat[start]
    marks.flat[start] = mark
    stack[0] = start
    waiting = 1
    area = 0
    while waiting:
        waiting -= 1
        area += 1
        y, x = divmod(stack[waiting], width)
        for row, column in ((y - 1, x), (y + 1, x), (y, x - 1), (y, x + 1)):
            inside = 0 <= row < height and 0 <= column < width
            if inside and marks[row, column] != mark and pieces[row, column] == piece:
                marks[row, column] = mark
                stack[waiting] = row * width + column
                waiting += 1
    return area


@compiled
def _keep_largest(pieces: np.ndarray, regions: np.ndarray, homes: np.ndarray) -> None:
    """Give the largest part of each piece its number in `regions`, and the other parts −1.

    A piece without pixels first gets the flat place in `homes`. Labelling the parts with scikit-image would take
    four times the memory.
    """
    lost = np.ones(len(regions), np.bool_)
    for piece in pieces.flat:
        lost[piece] = False
    for piece in np.flatnonzero(lost):
        pieces.flat[homes[piece]] = piece
    marks = np.zeros(pieces.shape, np.uint8)
    stack = np.empty(pieces.size, np.int32)
    areas = np.zeros(len(regions), np.int64)
    starts = homes.copy()
    for place in range(pieces.size):
        if not marks.flat[place]:
            area = _flood(pieces, marks, place, np.int64(1), stack)
            if area > areas[pieces.flat[place]]:
                areas[pieces.flat[place]] = area
                starts[pieces.flat[place]] = place
    for start in starts:
        _flood(pieces, marks, start, np.int64(2), stack)
    for place in range(pieces.size):
        pieces.flat[place] = regions[pieces.flat[place]] if marks.flat[place] == 2 else -1


def enlarged_regions(labels: np.ndarray, image: Image.Image) -> np.ndarray:
    """Like `enlarged`, for regions numbered from 0: none is lost, and none breaks into more pieces than it had."""
    if image.size == labels.shape[::-1]:
        return labels
    from skimage.measure import label

    pieces = label(labels, background=-1, connectivity=1).astype(np.int32) - 1
    _, cells = np.unique(pieces, return_index=True)
    rows, columns = np.divmod(cells, labels.shape[1])
    home_rows = nearest_pixels(image.height, labels.shape[0])[rows]
    home_columns = nearest_pixels(image.width, labels.shape[1])[columns]
    large = enlarged(pieces, image)
    _keep_largest(large, labels.ravel()[cells].astype(np.int32), home_rows * image.width + home_columns)
    _fill(large)
    return large
