"""Enlarges a map of labels so that its boundaries follow the edges of the full-size image.

It is joint bilateral upsampling (Kopf et al. 2007) with one colour for each nearby label, so that a boundary can also
move to an edge that the small map missed by a cell.
"""

import numpy as np
from PIL import Image

from mklseg.grouping.runs import Runs
from mklseg.grouping.trees import nearest_pixels
from mklseg.support.compiled import compiled, subroutine
from mklseg.support.threads import each

_REACH = 2  # cells around a pixel that vote
_SIDE = 2 * _REACH + 1
_SIGMA = 0.65  # in cells: of a vote's fall with distance
_TOLERANCE = 25.0  # grey levels: smaller differences of colour hardly count
_BAND = 2**19  # pixels that one thread takes at a time


def _distance_weights(length: int, wanted: int) -> np.ndarray:
    """For each pixel along an axis, the weights of the cells around its own: (wanted, 5)."""
    places = (np.arange(wanted) + 0.5) * length / wanted - 0.5
    cells = nearest_pixels(length, wanted)[:, None] + np.arange(-_REACH, _REACH + 1)
    return np.exp(-((cells - places[:, None]) ** 2) / (2 * _SIGMA**2)).astype(np.float32)


@subroutine
def _candidates(
    labels: np.ndarray,
    colours: np.ndarray,
    row: int,
    column: int,
    owners: np.ndarray,
    names: np.ndarray,
    means: np.ndarray,
) -> int:
    """Count the labels around a cell. Fills in their `names`, each cell's place among them, and their mean colours."""
    count = 0
    for v in range(_SIDE):
        for u in range(_SIDE):
            label = labels[row + v, column + u]
            place = 0
            while place < count and names[place] != label:
                place += 1
            if place == count:
                names[place] = label
                for band in range(4):
                    means[place, band] = 0
                count += 1
            owners[v, u] = place
            for band in range(3):
                means[place, band] += colours[row + v, column + u, band]
            means[place, 3] += 1
    for place in range(count):
        for band in range(3):
            means[place, band] /= means[place, 3]
    return count


@compiled
def _vote(
    labels: np.ndarray,
    colours: np.ndarray,
    pixels: np.ndarray,
    tops: np.ndarray,
    lefts: np.ndarray,
    down: np.ndarray,
    across: np.ndarray,
    room: tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray],
    out: np.ndarray,
) -> None:
    """Relabel a band of `pixels`, cell by cell. `out` comes with each pixel's own cell's label.

    `labels` and `colours` have a margin of `_REACH` cells. The cells' pixels start at `tops` and `lefts`.
    """
    owners, names, means, by_column = room
    for row in range(len(tops) - 1):
        for column in range(len(lefts) - 1):
            count = _candidates(labels, colours, row, column, owners, names, means)
            if count == 1:
                continue
            for y in range(tops[row], tops[row + 1]):
                for u in range(_SIDE):
                    for place in range(count):
                        by_column[place, u] = 0
                    for v in range(_SIDE):
                        by_column[owners[v, u], u] += down[y, v]
                for x in range(lefts[column], lefts[column + 1]):
                    best = 0.0
                    for place in range(count):
                        nearness = 0.0
                        for u in range(_SIDE):
                            nearness += by_column[place, u] * across[x, u]
                        difference = _TOLERANCE * _TOLERANCE
                        for band in range(3):
                            gap = pixels[y, x, band] - means[place, band]
                            difference += gap * gap
                        vote = nearness / (difference * difference)
                        if vote > best:
                            best = vote
                            out[y, x] = names[place]


def enlarged(labels: np.ndarray, image: Image.Image) -> np.ndarray:
    """Labels, (rows, columns), that were found on a smaller copy of an RGB image, at the image's own size."""
    rows, columns = labels.shape
    if image.size == (columns, rows):
        return labels
    margin = (_REACH, _REACH)
    cells = np.pad(labels.astype(np.int32, order="C"), _REACH, "edge")
    small = np.asarray(image.resize((columns, rows), Image.Resampling.BOX))
    colours = np.pad(small, (margin, margin, (0, 0)), "edge")
    cell_rows = nearest_pixels(rows, image.height)
    cell_columns = nearest_pixels(columns, image.width)
    lefts = np.searchsorted(cell_columns, np.arange(columns + 1))
    down = _distance_weights(rows, image.height)
    across = _distance_weights(columns, image.width)
    out = np.empty((image.height, image.width), labels.dtype)
    step = max(_BAND // image.width, 1)

    def relabel(top: int) -> None:
        band = slice(top, min(top + step, image.height))
        own_rows = cell_rows[band]
        first = own_rows[0]
        tops = np.searchsorted(own_rows, np.arange(first, own_rows[-1] + 2))
        pixels = np.array(image.crop((0, band.start, image.width, band.stop)))
        found = cells[first : own_rows[-1] + _SIDE].take(cell_columns + _REACH, 1).take(own_rows - first + _REACH, 0)
        room = (
            np.empty((_SIDE, _SIDE), np.int32),
            np.empty(_SIDE**2, np.int32),
            np.empty((_SIDE**2, 4), np.float32),
            np.empty((_SIDE**2, _SIDE), np.float32),
        )
        _vote(cells[first:], colours[first:], pixels, tops, lefts, down[band], across, room, found)
        out[band] = found

    each(relabel, range(0, image.height, step))
    return out


@compiled
def _borrow(labels: np.ndarray, width: int, holes: np.ndarray) -> None:
    """Give each of the `holes` in flat `labels`, in turn, the label of its first neighbour that is not −1."""
    for place in holes:
        if place % width:
            labels[place] = labels[place - 1]
        if labels[place] < 0 and place >= width:
            labels[place] = labels[place - width]
        if labels[place] < 0 and (place + 1) % width:
            labels[place] = labels[place + 1]
        if labels[place] < 0 and place + width < len(labels):
            labels[place] = labels[place + width]


def _fill(labels: np.ndarray, holes: np.ndarray) -> None:
    """Give each pixel of −1, at these flat places, a neighbour's label, in sweeps that go forwards and backwards."""
    flat = labels.reshape(-1)
    while len(holes):
        _borrow(flat, labels.shape[1], holes)
        holes = holes[flat[holes] < 0][::-1].copy()


def _in_largest_parts(runs: Runs) -> np.ndarray:
    """Which runs lie in the largest connected part of their label; among equals, in the first."""
    parts = runs.parts()
    _, firsts = np.unique(parts, return_index=True)
    by_area = np.argsort(-np.bincount(parts, runs.lengths), kind="stable")
    _, largest = np.unique(runs.labels[firsts[by_area]], return_index=True)
    return np.isin(parts, by_area[largest])


def enlarged_regions(labels: np.ndarray, image: Image.Image) -> np.ndarray:
    """Like `enlarged`, for regions numbered from 0: none is lost, and none breaks into more pieces than it had."""
    if image.size == labels.shape[::-1]:
        return labels
    small = Runs.of(labels)
    pieces = small.parts()
    _, firsts = np.unique(pieces, return_index=True)
    large = enlarged(small.painted(pieces), image)
    runs = Runs.of(large)
    lost = np.flatnonzero(np.bincount(runs.labels, minlength=len(firsts)) == 0)
    if len(lost):
        rows, columns = np.divmod(small.starts[firsts[lost]], labels.shape[1])
        home_rows = nearest_pixels(image.height, labels.shape[0])[rows]
        home_columns = nearest_pixels(image.width, labels.shape[1])[columns]
        large[home_rows, home_columns] = lost
        runs = Runs.of(large)
    del large
    kept = _in_largest_parts(runs)
    regions = runs.painted(np.where(kept, small.labels[firsts][runs.labels], -1).astype(np.int32))
    _fill(regions, runs.places(~kept))
    return regions
