"""The eight ways to flip and turn a square, acting on pooled features and on the shifts of boxes."""

import numpy as np

_MIRROR = 0
_TRANSPOSE = 1

# Each turn as a sequence of flips. The first 1, 2 and 8 form groups.
_TURNS = ((), (0,), (1, 0, 1), (0, 1, 0, 1), (1,), (0, 1), (1, 0), (0, 1, 0))
SYMMETRIES = {"none": 1, "mirror": 2, "any turn": 8}


def turn_grids(grids: np.ndarray, turns: np.ndarray, flips: np.ndarray | None) -> None:
    """Turn each of `grids`, (count, side, side, depth), in place. `flips` acts on a cell, as in `Reduction`."""
    for turn in np.unique(turns[turns > 0]):
        rows = np.flatnonzero(turns == turn)
        part = grids[rows]
        if flips is not None:
            matrix = np.eye(grids.shape[3], dtype=np.float32)
            for flip in _TURNS[turn]:
                matrix = matrix @ flips[flip]
            part = (part.reshape(-1, len(matrix)) @ matrix).reshape(part.shape)
        for flip in _TURNS[turn]:
            part = part[:, :, ::-1] if flip == _MIRROR else part.swapaxes(1, 2)
        grids[rows] = part


def transposes(turns: np.ndarray) -> np.ndarray:
    """Which turns swap width and height."""
    return np.array([flips.count(_TRANSPOSE) % 2 == 1 for flips in _TURNS])[turns]


def turned_shifts(shifts: np.ndarray, turns: np.ndarray) -> np.ndarray:
    """Shifts of x, y, width and height, (count, 4), as they are in the turned images."""
    shifts = shifts.copy()
    for turn in np.unique(turns):
        part = shifts[turns == turn]
        for flip in _TURNS[turn]:
            part = part * (-1, 1, 1, 1) if flip == _MIRROR else part[:, [1, 0, 3, 2]]
        shifts[turns == turn] = part
    return shifts
