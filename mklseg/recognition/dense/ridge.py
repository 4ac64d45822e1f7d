"""Kernel ridge regression on landmarks (Williams, Seeger 2001), for many outputs and for every fold at once.

One Gram matrix serves all outputs, and each fold's model only takes its own part away. So more classes, and
predictions for images that were held out, cost next to nothing.
"""

from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from mklseg.recognition.sampling import drawn
from mklseg.support.stored import stored

_CHUNK = 256  # rows whose kernel values stay in the cache together


@dataclass(frozen=True)
class Rows:
    """`features` (count, dimensions) and `targets` (count, outputs), with each row's weight and fold.

    A row becomes a landmark with a chance in proportion to its `appeal`.
    """

    features: np.ndarray
    targets: np.ndarray
    weights: np.ndarray
    appeal: np.ndarray
    folds: np.ndarray

    def take(self, rows: np.ndarray) -> "Rows":
        """Some of the rows."""
        return Rows(self.features[rows], self.targets[rows], self.weights[rows], self.appeal[rows], self.folds[rows])


def lifted(points: np.ndarray, landmarks: bool = False) -> np.ndarray:
    """Two more columns, so that a point times a landmark is minus half their squared distance."""
    halves = np.einsum("ij,ij->i", points, points) / -2
    ones = np.ones_like(halves)
    return np.column_stack([points, halves, ones] if landmarks else [points, ones, halves])


def _kernel(points: np.ndarray, landmarks: np.ndarray) -> np.ndarray:
    exponents = lifted(points) @ landmarks.T
    return np.exp(exponents, out=exponents)


@stored("detection.landmark-ridge", "columns scales landmarks weights bias")
@dataclass(frozen=True)
class Ridge:
    """A Gaussian kernel on some `columns` of the features, times `scales`.

    `landmarks` are scaled and `lifted`, and `weights` is (landmarks, outputs).
    """

    columns: np.ndarray
    scales: np.ndarray
    landmarks: np.ndarray
    weights: np.ndarray
    bias: np.ndarray

    def __call__(self, features: np.ndarray) -> np.ndarray:
        """(count, dimensions) to (count, outputs)."""
        outputs = np.empty((len(features), len(self.bias)), np.float32)
        for start in range(0, len(features), _CHUNK):
            points = features[start : start + _CHUNK].take(self.columns, 1) * self.scales
            outputs[start : start + _CHUNK] = _kernel(points, self.landmarks) @ self.weights
        return outputs + self.bias


@dataclass(frozen=True)
class Kernel:
    """The weight of each column of the features in the squared distance, (dimensions,), and the ridge's `penalty`."""

    weights: np.ndarray
    penalty: float


class Systems:
    """The normal equations without each fold in turn, and then, if `whole`, with all of them.

    `design`, (rows, landmarks), has its rows in the order of their folds, which start and end at `edges`. A model
    does not use the landmarks of the fold that it leaves out.
    """

    def __init__(
        self, design: np.ndarray, edges: np.ndarray, penalty: np.ndarray, landmark_folds: np.ndarray, whole: bool
    ) -> None:
        from scipy.linalg import cho_factor

        parts = [design[start:end].T @ design[start:end] for start, end in pairwise(edges)]
        total = penalty.astype(float) + sum(parts)
        total[np.diag_indices_from(total)] += 1e-3 + 1e-5 * total.diagonal().mean()  # beyond single precision's error
        self.used = [np.flatnonzero(landmark_folds != fold) for fold in range(len(parts))]
        self._factors = [
            cho_factor((total - part)[used][:, used].T, overwrite_a=True, check_finite=False)
            for part, used in zip(parts, self.used, strict=True)
        ]
        if whole:
            self.used.append(np.arange(len(total)))
            self._factors.append(cho_factor(total.T, overwrite_a=True, check_finite=False))

    def solve(self, sides: np.ndarray) -> np.ndarray:
        """Each model's solution for its own right-hand sides, both (landmarks, models, outputs)."""
        from scipy.linalg import cho_solve

        solutions = np.zeros(sides.shape, np.float32)
        for model, (factor, used) in enumerate(zip(self._factors, self.used, strict=True)):
            solutions[used, model] = cho_solve(factor, sides[used, model], check_finite=False)
        return solutions


def times(matrix: np.ndarray, stack: np.ndarray) -> np.ndarray:
    """A matrix times each model's: (m, n) and (n, models, outputs) give (m, models, outputs)."""
    return (matrix @ stack.reshape(len(stack), -1)).reshape(len(matrix), *stack.shape[1:])


def _relaxed(targets: np.ndarray, outputs: np.ndarray) -> np.ndarray:
    """Targets that no longer fault an output for lying below a 0, or above a 1."""
    return np.clip(outputs, np.where(targets > 0, targets, -np.inf), np.where(targets < 1, targets, np.inf))


def fit_ridges(
    rows: Rows, kernel: Kernel, fold_count: int, landmark_count: int, rng: np.random.Generator, hinge_steps: int = 0
) -> list[Ridge]:
    """A model without each fold, and last the model of all rows.

    Each of the `hinge_steps` reuses the factored equations to move from the squared loss towards the squared hinge,
    under which easy background costs nothing.
    """
    rows = rows.take(np.argsort(rows.folds, kind="stable"))
    columns = np.flatnonzero(kernel.weights)
    scales = np.sqrt(kernel.weights[columns]).astype(np.float32)
    points = rows.features.take(columns, 1) * scales
    chosen = drawn(rows.appeal, landmark_count, rng)
    landmarks = lifted(points[chosen], landmarks=True)
    design = _kernel(points, landmarks)
    penalty = kernel.penalty * design[chosen]

    weights = (rows.weights / rows.weights.mean()).astype(np.float32)
    roots = np.sqrt(weights)[:, None, None]
    centre = weights @ design / len(weights)
    design -= centre
    design *= roots[:, 0]
    edges = np.searchsorted(rows.folds, np.arange(fold_count + 1))
    systems = Systems(design, edges, penalty, rows.folds[chosen], whole=True)

    taught = (rows.folds[:, None] != np.arange(fold_count + 1))[..., None] * roots
    targets = rows.targets[:, None].astype(np.float32)
    mean = weights @ targets[:, 0] / len(weights)
    solutions = systems.solve(times(design.T, (targets - mean) * taught))
    previous = np.float32(0)
    for step in range(hinge_steps):
        outputs = times(design, solutions) / roots + mean
        ahead = outputs + step / (step + 3) * (outputs - previous)  # Nesterov's momentum
        solutions = systems.solve(times(design.T, (_relaxed(targets, ahead) - mean) * taught))
        previous = outputs

    shared = Ridge(columns, scales, landmarks, solutions, mean)
    return [replace(shared, weights=own.copy(), bias=mean - centre @ own) for own in solutions.swapaxes(0, 1)]
