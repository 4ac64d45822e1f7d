"""Kernel ridge regression on landmarks (Williams, Seeger 2001), for many outputs and for every fold at once.

One Gram matrix serves all outputs, and each fold's model only takes its own part away. So more classes, and
predictions for images that were held out, cost next to nothing.
"""

from dataclasses import dataclass, replace
from functools import partial
from itertools import product

import numpy as np

from mklseg.recognition.sampling import drawn
from mklseg.support.stored import stored
from mklseg.support.threads import each

_CHUNK = 256  # rows whose kernel values stay in the cache together
_BLOCK = 1024  # rows that one thread takes at a time in training


def chunks(count: int, size: int) -> list[slice]:
    """Runs of at most `size` rows, of about one length. They do not depend on the threads, so neither do results."""
    parts = -(-count // size)
    return [slice(part * count // parts, (part + 1) * count // parts) for part in range(parts)]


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


def _kernel(points: np.ndarray, landmarks: np.ndarray, out: np.ndarray | None = None) -> np.ndarray:
    exponents = np.matmul(lifted(points), landmarks.T, out=out)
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

        def fill(rows: slice) -> None:
            points = features[rows].take(self.columns, 1) * self.scales
            outputs[rows] = _kernel(points, self.landmarks) @ self.weights

        each(fill, chunks(len(features), _CHUNK))
        return outputs + self.bias


@dataclass(frozen=True)
class Kernel:
    """The weight of each column of the features in the squared distance, (dimensions,), and the ridge's `penalty`."""

    weights: np.ndarray
    penalty: float


def _difference_without(first: np.ndarray, second: np.ndarray, start: int, end: int) -> np.ndarray:
    """The difference of two square matrices, less the rows and the columns from `start` to `end`."""
    difference = np.empty((len(first) - (end - start),) * 2)
    moves = ((slice(0, start), slice(0, start)), (slice(end, None), slice(start, None)))
    for (rows, new_rows), (columns, new_columns) in product(moves, moves):
        np.subtract(first[rows, columns], second[rows, columns], out=difference[new_rows, new_columns])
    return difference


class Systems:
    """The normal equations without each fold in turn, and then, if `whole`, with all of them.

    `design`, (rows, landmarks), has its rows in the order of their folds, which start and end at `edges`. Its
    landmarks are in that order too, and a model does not use those of the fold that it leaves out.
    """

    def __init__(
        self, design: np.ndarray, edges: np.ndarray, penalty: np.ndarray, landmark_folds: np.ndarray, whole: bool
    ) -> None:
        from mklseg.learning.cholesky import cholesky_factor

        parts = each(lambda rows: rows.T @ rows, np.split(design, edges[1:-1]))
        total = np.add(penalty, sum(parts), dtype=float)
        total[np.diag_indices_from(total)] += 1e-3 + 1e-5 * total.diagonal().mean()  # beyond single precision's error
        self.used = [np.flatnonzero(landmark_folds != fold) for fold in range(len(parts))]
        if whole:
            self.used.append(np.arange(len(total)))

        def factor(model: int) -> np.ndarray:
            if model == len(parts):
                return cholesky_factor(total.copy())
            start, end = np.searchsorted(landmark_folds, [model, model + 1])
            return cholesky_factor(_difference_without(total, parts[model], start, end))

        self._factors = each(factor, range(len(self.used))[::-1])[::-1]  # the whole model takes longest

    def solve(self, sides: np.ndarray) -> np.ndarray:
        """Each model's solution for its own right-hand sides, both (landmarks, models, outputs)."""
        from mklseg.learning.cholesky import cholesky_solve

        solutions = np.zeros(sides.shape, np.float32)

        def fill(model: int) -> None:
            used = self.used[model]
            solutions[used, model] = cholesky_solve(self._factors[model], sides[used, model])

        each(fill, range(len(self.used))[::-1])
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
    order = np.argsort(rows.folds, kind="stable")
    folds = rows.folds[order]
    weights = (rows.weights[order] / rows.weights.mean()).astype(np.float32)
    roots = np.sqrt(weights)[:, None, None]
    columns = np.flatnonzero(kernel.weights)
    scales = np.sqrt(kernel.weights[columns]).astype(np.float32)
    blocks = chunks(len(order), _BLOCK)

    def points(places: np.ndarray | slice) -> np.ndarray:
        return rows.features[order[places]].take(columns, 1) * scales

    chosen = np.sort(drawn(rows.appeal[order], landmark_count, rng))
    landmarks = lifted(points(chosen), landmarks=True)
    design = np.empty((len(order), len(chosen)), np.float32)
    totals = each(lambda block: weights[block] @ _kernel(points(block), landmarks, design[block]), blocks)
    centre = np.sum(totals, 0) / len(order)
    penalty = kernel.penalty * design[chosen]

    def standardise(block: slice) -> None:
        design[block] -= centre
        design[block] *= roots[block, 0]

    each(standardise, blocks)
    systems = Systems(design, np.searchsorted(folds, np.arange(fold_count + 1)), penalty, folds[chosen], whole=True)

    taught = (folds[:, None] != np.arange(fold_count + 1))[..., None] * roots
    targets = rows.targets[order, None].astype(np.float32)
    mean = weights @ targets[:, 0] / len(weights)
    previous = np.zeros((len(order), fold_count + 1, len(mean)), np.float32)

    def sides(block: slice, goals: np.ndarray) -> np.ndarray:
        return times(design[block].T, (goals - mean) * taught[block])

    def relaxed_sides(solutions: np.ndarray, momentum: float, block: slice) -> np.ndarray:
        outputs = times(design[block], solutions) / roots[block] + mean
        ahead = outputs + momentum * (outputs - previous[block])  # as Nesterov's
        previous[block] = outputs
        return sides(block, _relaxed(targets[block], ahead))

    solutions = systems.solve(np.sum(each(lambda block: sides(block, targets[block]), blocks), 0))
    for step in range(hinge_steps):
        solutions = systems.solve(np.sum(each(partial(relaxed_sides, solutions, step / (step + 3)), blocks), 0))

    shared = Ridge(columns, scales, landmarks, solutions, mean)
    return [replace(shared, weights=own.copy(), bias=mean - centre @ own) for own in solutions.swapaxes(0, 1)]
