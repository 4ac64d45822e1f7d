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
    x = (np.arange(256)[:, None] >> np.arange(8) & 1).astype(bool)
    sides, corners, next_sides = x[:, ::2], x[:, 1::2], np.roll(x[:, ::2], -1, 1)
    least = np.minimum((sides | corners).sum(1), (corners | next_sides).sum(1))
    simple = ((~sides & (corners | next_sides)).sum(1) == 1) & (least >= 2) & (least <= 3)
    return np.array([simple & ~((x[:, k + 1] | x[:, k + 2] | ~x[:, k - 1]) & x[:, k]) for k in (0, 4)])


@compiled
def _thin(flat: np.ndarray, pixels: np.ndarray, ring: np.ndarray, removable: np.ndarray) -> None:
    gone, idle, turn = np.empty(len(pixels), np.int64), 0, 0
    while idle < 2:
        count = 0
        for pixel in pixels:
            pattern = 0
            for k in range(8):
                pattern |= flat[pixel + ring[k]] << k
            gone[count] = pixel
            count += flat[pixel] & removable[turn, pattern]
        for k in range(count):
            flat[gone[k]] = 0
        idle, turn = 0 if count else idle + 1, 1 - turn


def thinned(boundary: np.ndarray) -> np.ndarray:
    """Lines one pixel wide, as MATLAB's `bwmorph` thins them."""
    padded = np.pad(boundary, 1).astype(np.uint8, order="C")
    _thin(padded.ravel(), np.flatnonzero(padded), np.array(_RING) @ (padded.shape[1], 1), _removable())
    return padded[1:-1, 1:-1].astype(bool)


@compiled
def _links(
    places: np.ndarray, pixels: np.ndarray, offsets: np.ndarray, lengths: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each of `pixels`, the numbered `places` within reach, nearest first, with their distances."""
    starts = np.zeros(len(pixels) + 1, np.int64)
    others, costs = (
        np.empty(16 * len(pixels) + len(offsets), np.int32),
        np.empty(16 * len(pixels) + len(offsets), np.int32),
    )
    for row, pixel in enumerate(pixels):
        count = starts[row]
        if count + len(offsets) > len(others):
            others, costs = np.concatenate((others, others)), np.concatenate((costs, costs))
        for k in range(len(offsets)):
            others[count], costs[count] = places[pixel + offsets[k]], lengths[k]
            count += others[count] >= 0
        starts[row + 1] = count
    return starts, others, costs


@compiled
def assign(starts: np.ndarray, others: np.ndarray, costs: np.ndarray, columns: int, miss: int) -> np.ndarray:
    """Each column's row, or −1, in the cheapest matching; a row without a column costs `miss`.

    Row r may take the columns others[starts[r]:starts[r + 1]]. Rows enter one by one, along shortest paths.
    """
    rows = len(starts) - 1
    owner, held, paid = np.full(columns, -1, np.int32), np.full(rows, -1, np.int32), np.zeros(rows, np.int64)
    price, distance = np.zeros(columns, np.int64), np.zeros(columns, np.int64)
    stamp, via, fare = np.full(columns, -1, np.int32), np.empty(columns, np.int32), np.empty(columns, np.int32)
    front, settled = np.empty(columns, np.int32), np.empty(columns, np.int32)
    for first in range(rows):
        row, base, waiting, done = first, 0, 0, 0
        best, last_row, last_column = miss, first, -1
        while True:
            for link in range(starts[row], starts[row + 1]):
                column = others[link]
                length = base + costs[link] + price[column]
                if length < best and (stamp[column] != first or length < distance[column]):
                    if owner[column] < 0:
                        best, last_column = length, column
                    elif stamp[column] != first:
                        front[waiting] = column
                        waiting += 1
                    stamp[column], distance[column], via[column], fare[column] = first, length, row, costs[link]
            nearest, least = -1, best
            for k in range(waiting):  # the front runs along curves, so it stays too short for a heap to pay
                if distance[front[k]] < least:
                    nearest, least = k, distance[front[k]]
            if nearest < 0:
                break
            column, waiting = front[nearest], waiting - 1
            front[nearest], settled[done], done = front[waiting], column, done + 1
            row = owner[column]
            base = least - paid[row] - price[column]
            if base + miss < best:
                best, last_row, last_column = base + miss, row, -1
        for k in range(done):
            price[settled[k]] += max(best - distance[settled[k]], 0)
        column = last_column
        if column < 0:
            column, held[last_row] = held[last_row], -1
        while column >= 0:
            row = via[column]
            owner[column], paid[row] = row, fare[column]
            column, held[row] = held[row], column
    return owner


class Matcher:
    """Matches boundary maps with those of one image's annotators."""

    def __init__(self, boundaries: Sequence[np.ndarray]) -> None:
        radius = TOLERANCE * float(np.hypot(*boundaries[0].shape))
        self.reach, self.miss = int(radius), int(np.ceil(2e4 * radius)) + 1  # lengths count hundredths of a pixel
        dy, dx = np.mgrid[-self.reach : self.reach + 1, -self.reach : self.reach + 1].reshape(2, -1)
        lengths = np.hypot(dy, dx)
        order = np.argsort(lengths, kind="stable")[: np.count_nonzero(lengths <= radius)]
        self.offsets = (dy * (boundaries[0].shape[1] + 2 * self.reach) + dx)[order]
        self.lengths = np.rint(100 * lengths[order]).astype(np.int32)
        self.people = [self._pixels(drawn) for drawn in boundaries]
        self.size = np.pad(boundaries[0], self.reach).size

    def _pixels(self, boundary: np.ndarray) -> np.ndarray:
        return np.flatnonzero(np.pad(boundary, self.reach))

    def counts(self, boundary: np.ndarray) -> np.ndarray:
        """Matched and all true pixels, over the annotators; then predicted pixels that match any of them, and all."""
        pixels, places = self._pixels(thinned(boundary)), np.full(self.size, -1, np.int32)
        places[pixels] = np.arange(len(pixels))
        links = (_links(places, true, self.offsets, self.lengths) for true in self.people)
        matched = np.array([assign(*found, len(pixels), self.miss) >= 0 for found in links])
        return np.array([matched.sum(), sum(map(len, self.people)), matched.any(0).sum(), len(pixels)])
