"""Ridge regression from a box's features to the shifts that put its sides on the object's."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from mklseg.features.mirror import reflect
from mklseg.recognition.examples import Detections
from mklseg.support.boxes import sizes
from mklseg.support.stored import stored
from mklseg.support.threads import each

_RIDGE = 5.0
_PIECES = 4  # of the Gram matrix's sum, for as many threads


def side_lengths(boxes: np.ndarray) -> np.ndarray:
    """Width, height, width, height: the units in which a box's four sides shift. (count, 4) to (count, 4)."""
    return np.tile(sizes(boxes), 2)


def _joined(features: Mapping[str, np.ndarray], lengths: np.ndarray) -> np.ndarray:
    parts = [part / length for part, length in zip(features.values(), lengths, strict=True)]
    return np.hstack(parts, dtype=np.float32)


@stored("detection.box-regressor", "lengths weights reach")
@dataclass(frozen=True)
class BoxRegressor:
    """`weights` is (classes, features + 1, 4), on channels that are each divided by one of `lengths`.

    No side shifts by more than `reach` of the box's size.
    """

    lengths: np.ndarray
    weights: np.ndarray
    reach: float = 0.35

    def moved(self, found: Detections, features: Mapping[str, np.ndarray]) -> np.ndarray:
        """The new boxes, (count, 4), given each channel's (count, dimensions)."""
        rows = _joined(features, self.lengths)
        shifts = np.zeros(found.boxes.shape)
        for label in np.unique(found.classes):
            own = found.classes == label
            shifts[own] = rows[own] @ self.weights[label, :-1] + self.weights[label, -1]
        return found.boxes + np.clip(shifts, -self.reach, self.reach) * side_lengths(found.boxes)


def _ridge(rows: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """The slopes, (features, outputs), for centred rows and targets, by the smaller of the two systems."""
    from mklseg.learning.cholesky import definite_solve

    is_wide = rows.shape[1] > len(rows)
    short = rows if is_wide else rows.T
    pieces = np.array_split(short, _PIECES, axis=1)
    gram = sum(each(lambda piece: piece @ piece.T, pieces), _RIDGE * np.eye(len(short)))
    if is_wide:
        return rows.T @ definite_solve(gram, targets).astype(np.float32)
    return definite_solve(gram, rows.T @ targets)


def fit_box_regressor(
    features: Mapping[str, np.ndarray],
    mirrors: Mapping[str, np.ndarray],
    classes: np.ndarray,
    shifts: np.ndarray,
    class_count: int,
) -> BoxRegressor:
    """Fit `shifts` (count, 4) for each class. If every channel has one of `mirrors`, mirror images count too."""
    spreads = [np.sqrt(np.var(part, 0, dtype=np.float32).sum()) + 1e-6 for part in features.values()]
    lengths = np.array(spreads, np.float32) * len(features) ** 0.5
    if mirrors.keys() == features.keys():
        features = {name: np.vstack([part, reflect(part, mirrors[name])]) for name, part in features.items()}
        classes = np.tile(classes, 2)
        shifts = np.vstack([shifts, shifts[:, [2, 1, 0, 3]] * (-1, 1, -1, 1)])
    rows = _joined(features, lengths)
    weights = np.zeros((class_count, rows.shape[1] + 1, 4), np.float32)
    for label in np.unique(classes):
        own = rows[classes == label]
        wanted = shifts[classes == label].astype(np.float32)
        mean = own.mean(0)
        own -= mean
        slopes = _ridge(own, wanted - wanted.mean(0))
        weights[label] = np.vstack([slopes, wanted.mean(0) - mean @ slopes])
    return BoxRegressor(lengths, weights)
