"""Thins boundary maps and matches them one to one with people's, at least cost (Martin, Fowlkes, Malik 2004)."""

from collections.abc import Sequence
from functools import cache

import numpy as np

from mklseg.support.compiled import compiled

TOLERANCE = 0.0075  # of the image's diagonal
_RING = ((0, 1), (-1, 1), (-1, 0), (-1, -1), (0, -1), (1, -1), (1, 0), (1, 1))  # from the east, anticlockwise


@cache
def _removable() -> np.ndarray:
    """For each of the two passes and each pattern of neighbours, whether the pixel goes (Guo, Hall 1989)."""
    ring = (np.arange(256)[:, None] >> np.arange(8) & 1).astype(bool)
    sides = ring[:, ::2]
    corners = ring[:, 1::2]
    next_sides = np.roll(sides, -1, 1)
    crossings = (~sides & (corners | next_sides)).sum(1)
    neighbours = np.minimum((sides | corners).sum(1), (corners | next_sides).sum(1))
    simple = (crossings == 1) & (neighbours >= 2) & (neighbours <= 3)
    spared = [(ring[:, k + 1] | ring[:, k + 2] | ~ring[:, k - 1]) & ring[:, k] for k in (0, 4)]
    return simple & ~np.array(spared)


@compiled
def _thin(flat: np.ndarray, pixels: np.ndarray, ring: np.ndarray, removable: np.ndarray, gone: np.ndarray) -> None:
    idle_passes = 0
    turn = 0
    while idle_passes < 2:
        count = 0
        for pixel in pixels:
            pattern = 0
            for k in range(8):
                pattern |= flat[pixel + ring[k]] << k
            gone[count] = pixel
            count += flat[pixel] & removable[turn, pattern]  # no branch: this is the inner loop
        for k in range(count):
            flat[gone[k]] = 0
        idle_passes = 0 if count else idle_passes + 1
        turn = 1 - turn


def thinned(boundary: np.ndarray) -> np.ndarray:
    """A boolean map, (height, width), with its lines one pixel wide, as MATLAB's `bwmorph` thins them."""
    padded = np.pad(boundary, 1).astype(np.uint8, order="C")
    ring = np.array(_RING) @ (padded.shape[1], 1)
    pixels = np.flatnonzero(padded)
    _thin(padded.ravel(), pixels, ring, _removable(), np.empty_like(pixels))
    return padded[1:-1, 1:-1].astype(bool)


@compiled
def _list_links(
    places: np.ndarray,
    pixels: np.ndarray,
    offsets: np.ndarray,
    lengths: np.ndarray,
    starts: np.ndarray,
    links: np.ndarray,
) -> bool:
    """Fill `starts` and `links`, (2, room), as `_links` returns them, and say whether there was room."""
    count = 0
    for row in range(len(pixels)):
        if count + len(offsets) > links.shape[1]:
            return False
        for k in range(len(offsets)):
            other = places[pixels[row] + offsets[k]]
            links[0, count] = other
            links[1, count] = lengths[k]
            count += other >= 0
        starts[row + 1] = count
    return True


def _links(
    places: np.ndarray, pixels: np.ndarray, offsets: np.ndarray, lengths: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each of `pixels`, the numbered `places` within reach, nearest first, with their distances."""
    starts = np.zeros(len(pixels) + 1, np.int64)
    usual = 4 * int(len(offsets) ** 0.5)  # links of a pixel that four lines pass near
    links = np.empty((2, usual * len(pixels) + len(offsets)), np.int32)
    while not _list_links(places, pixels, offsets, lengths, starts, links):
        links = np.empty((2, 2 * links.shape[1]), np.int32)
    return starts, links[0], links[1]


def assign(starts: np.ndarray, others: np.ndarray, costs: np.ndarray, columns: int, miss: int) -> np.ndarray:
    """Each column's row, or −1, in the cheapest matching; a row without a column costs `miss`.

    Row r may take the columns others[starts[r]:starts[r + 1]].
    """
    rows = len(starts) - 1
    owner = np.full(columns, -1, np.int32)  # each column's row
    held = np.full(rows, -1, np.int32)  # each row's column
    paid = np.zeros(rows, np.int64)  # the cost of that link
    price = np.zeros(columns, np.int64)  # the dual variables
    search = tuple(np.full((5, columns), -1, np.int32))
    _assign(starts, others, costs, miss, owner, held, paid, price, np.zeros(columns, np.int64), search)
    return owner


@compiled
def _assign(
    starts: np.ndarray,
    others: np.ndarray,
    costs: np.ndarray,
    miss: int,
    owner: np.ndarray,
    held: np.ndarray,
    paid: np.ndarray,
    price: np.ndarray,
    distance: np.ndarray,
    search: tuple[np.ndarray, ...],
) -> None:
    """Rows enter one by one, along shortest paths. `distance` and `search` are room for the search from one row."""
    # Which search last reached each column, from which row and at what cost; then the columns that wait, and the rest.
    reached_by, via, fare, front, settled = search
    rows = len(held)
    for entering in range(rows):
        row = entering
        base = 0
        waiting = 0
        done = 0
        # The best path so far ends at a free column or, while `last_column` is −1, with `last_row` going without.
        best = miss
        last_row = entering
        last_column = -1
        while True:
            for link in range(starts[row], starts[row + 1]):
                column = others[link]
                length = base + costs[link] + price[column]
                if length < best and (reached_by[column] != entering or length < distance[column]):
                    if owner[column] < 0:
                        best = length
                        last_column = column
                    elif reached_by[column] != entering:
                        front[waiting] = column
                        waiting += 1
                    reached_by[column] = entering
                    distance[column] = length
                    via[column] = row
                    fare[column] = costs[link]
            nearest = -1
            least = best
            for k in range(waiting):  # the front runs along curves, so it stays too short for a heap to pay
                if distance[front[k]] < least:
                    nearest = k
                    least = distance[front[k]]
            if nearest < 0:
                break
            column = front[nearest]
            waiting -= 1
            front[nearest] = front[waiting]
            settled[done] = column
            done += 1
            row = owner[column]
            base = least - paid[row] - price[column]
            if base + miss < best:
                best = base + miss
                last_row = row
                last_column = -1
        for k in range(done):
            price[settled[k]] += max(best - distance[settled[k]], 0)
        # Each row along the path moves to the column that it reached, and frees its own.
        column = last_column
        if column < 0:
            column = held[last_row]
            held[last_row] = -1
        while column >= 0:
            row = via[column]
            freed = held[row]
            owner[column] = row
            held[row] = column
            paid[row] = fare[column]
            column = freed


class Matcher:
    """Matches boundary maps with those of one image's annotators, each (height, width)."""

    def __init__(self, boundaries: Sequence[np.ndarray]) -> None:
        height, width = boundaries[0].shape
        radius = TOLERANCE * float(np.hypot(height, width))
        self.reach = int(radius)
        self.miss = int(np.ceil(2e4 * radius)) + 1  # lengths count hundredths of a pixel
        padded_width = width + 2 * self.reach
        self.size = (height + 2 * self.reach) * padded_width

        steps = slice(-self.reach, self.reach + 1)
        dy, dx = np.mgrid[steps, steps].reshape(2, -1)
        lengths = np.hypot(dy, dx)
        nearest_first = np.argsort(lengths, kind="stable")[: np.count_nonzero(lengths <= radius)]
        self.offsets = (dy * padded_width + dx)[nearest_first]
        self.lengths = np.rint(100 * lengths[nearest_first]).astype(np.int32)
        self.people = [self._pixels(drawn) for drawn in boundaries]

    def _pixels(self, boundary: np.ndarray) -> np.ndarray:
        return np.flatnonzero(np.pad(boundary, self.reach))

    def counts(self, boundary: np.ndarray) -> np.ndarray:
        """Matched and all true pixels, over the annotators; then predicted pixels that match any of them, and all."""
        pixels = self._pixels(thinned(boundary))
        places = np.full(self.size, -1, np.int32)
        places[pixels] = np.arange(len(pixels))
        links = (_links(places, true, self.offsets, self.lengths) for true in self.people)
        matched = np.array([assign(*found, len(pixels), self.miss) >= 0 for found in links])
        return np.array([matched.sum(), sum(map(len, self.people)), matched.any(0).sum(), len(pixels)])
