"""The eight ways to flip and turn a square, acting on pooled features and on the shifts of boxes."""

from functools import cache, reduce

import numpy as np

_MIRROR = 0
_TRANSPOSE = 1

# Each turn as a sequence of flips. The first 1, 2 and 8 form groups.
_TURNS = ((), (0,), (1, 0, 1), (0, 1, 0, 1), (1,), (0, 1), (1, 0), (0, 1, 0))
SYMMETRIES = {"none": 1, "mirror": 2, "any turn": 8}


@cache
def bin_places(side: int) -> np.ndarray:
    """The flat place that each bin of a grid takes under each turn, (turns, side, side)."""
    places = []
    for flips in _TURNS:
        bins = np.arange(side * side).reshape(side, side)
        for flip in flips:
            bins = bins[:, ::-1] if flip == _MIRROR else bins.T
        places.append(np.argsort(bins, None).reshape(side, side))
    return np.array(places, np.uint16)


def cell_turns(flips: np.ndarray) -> np.ndarray:
    """What each turn does to a cell, (turns, depth, depth), from what the two `flips` do, as in `Reduction`."""
    identity = np.eye(flips.shape[1], dtype=np.float32)
    return np.array([reduce(np.matmul, flips[list(turn)], identity) for turn in _TURNS])


def transposes(turns: np.ndarray) -> np.ndarray:
    """Which turns swap width and height."""
    return np.array([flips.count(_TRANSPOSE) % 2 == 1 for flips in _TURNS])[turns]


@cache
def _shift_turns() -> np.ndarray:
    return cell_turns(np.array([np.diag([-1, 1, 1, 1]), np.eye(4)[[1, 0, 3, 2]]]))


def turned_shifts(shifts: np.ndarray, turns: np.ndarray) -> np.ndarray:
    """Shifts of x, y, width and height, (count, 4), as they are in the turned images."""
    return np.einsum("ni,nij->nj", shifts, _shift_turns()[turns])
