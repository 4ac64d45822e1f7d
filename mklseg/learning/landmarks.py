"""Training past the reach of exact kernels, by Nyström's method (Williams, Seeger 2001).

The kernel and its weights are learned on a sample of rows, the landmarks. A function of the landmarks is then fitted
to all rows by least squares, a block at a time, so memory goes with the square of the landmarks and not of the rows.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from mklseg.kernels.channels import Channel, scaled
from mklseg.learning.cholesky import definite_solve
from mklseg.learning.losses import Loss
from mklseg.learning.model import Model, OutOfFold
from mklseg.learning.options import Options
from mklseg.learning.predictor import Predictor, dense_machines
from mklseg.learning.ridge import kernel_variance
from mklseg.learning.selection import splits
from mklseg.learning.selection.assessment import Assessment
from mklseg.learning.spreading import each_on
from mklseg.learning.targets import Target
from mklseg.learning.training import train
from mklseg.support.blas import single_blas
from mklseg.support.errors import OptionError
from mklseg.support.resources import spills
from mklseg.support.threads import imap

Reader = Callable[[np.ndarray], Mapping[str, Channel]]  # the features of some rows
Block = tuple[np.ndarray, np.ndarray]  # some rows, and their kernel values against the landmarks
_WEIGHING = 1500  # landmarks that the kernel's weights are learned on
_MOST_HELD = 6000
_LEAST_HELD = 50  # fewer rows would choose the ridge by chance
_BLOCK = 512
_BAND = 256  # rows of the normal equations that one task adds to
_RIDGES = (10.0, 3.0, 1.0, 0.3, 0.1, 0.01)


class _Landmarks:
    """The pilot model's kernel, between any rows and the landmark `rows`."""

    def __init__(self, read: Reader, rows: np.ndarray, pilot: Model) -> None:
        self.read = read
        self.pilot = pilot
        self.channels = self._features(rows)
        self.inputs = pilot.inputs.towards(self.channels)
        self.vectors = {name: channel.values for name, channel in scaled(self.channels, self.inputs.scalings).items()}

    def _features(self, rows: np.ndarray) -> dict[str, Channel]:
        return {name: channel for name, channel in self.read(rows).items() if name in self.pilot.inputs.channels}

    def _block(self, rows: np.ndarray) -> Block:
        predictor = self.pilot.predictor
        data = self.inputs.across(self._features(rows), self.vectors)
        return rows, np.asarray(predictor.combination.kernel(predictor.weights[0], data), np.float32)

    def blocks(self, rows: np.ndarray) -> Iterator[Block]:
        return imap(self._block, np.array_split(rows, math.ceil(len(rows) / _BLOCK)))


class _LeastSquares:
    """The normal equations for `table`, (rows, outputs), with the landmarks' own kernel matrix as the regulariser.

    Only the lower triangle of `square` is kept.
    """

    def __init__(self, inner: np.ndarray, table: np.ndarray, weights: np.ndarray) -> None:
        self.table = table
        self.roots = np.sqrt(weights / weights.mean()).astype(np.float32)[:, None]
        self.centre = inner.mean(0)
        self.regulariser = np.pad(inner + inner.T, (0, 1)) / 2 * kernel_variance(inner)
        self.square = np.zeros(self.regulariser.shape)
        self.right = np.zeros((len(self.square), table.shape[1]))

    def _add_band(self, design: np.ndarray, start: int) -> None:
        stop = start + _BAND
        self.square[start:stop, :stop] += design[:, start:stop].T @ design[:, :stop]

    def add(self, blocks: Iterable[Block]) -> None:
        size = len(self.square)
        for rows, kernel in blocks:
            design = np.column_stack([kernel - self.centre, np.ones(len(rows), np.float32)]) * self.roots[rows]
            each_on(size, partial(self._add_band, design), range(0, size, _BAND))
            self.right += design.T @ (self.roots[rows] * self.table[rows]).astype(np.float32)

    def solve(self, ridge: float) -> tuple[np.ndarray, np.ndarray]:
        """The coefficients, (landmarks, outputs), and the biases."""
        for jitter in 10.0 ** np.arange(-7, 1):  # the sums were taken in single precision
            matrix = self.square + ridge * self.regulariser
            matrix.flat[:: len(matrix) + 1] += jitter * self.square.trace() / len(matrix) + 1e-12
            try:
                answer = definite_solve(matrix, self.right)
            except np.linalg.LinAlgError:
                continue
            return answer[:-1], answer[-1] - self.centre @ answer[:-1]
        raise OptionError("the kernel is not positive definite, which landmarks need")


def _held_out(target: Target, seed: int) -> np.ndarray:
    """Whether each row is held out at first: the user's own choice, or a fifth of the groups."""
    if target.held_out is not None and target.held_out.any() and not target.held_out.all():
        return target.held_out
    groups = np.arange(len(target)) if target.groups is None else splits.codes(target.groups)
    count = groups.max() + 1
    ranks = np.random.default_rng(seed).permutation(count)
    held = ranks[groups] < count * min(0.2, _MOST_HELD / len(target))
    return np.arange(len(target)) % 5 == 0 if held.all() else held


@dataclass(frozen=True)
class _RidgeTrial:
    ridge: float
    assessment: Assessment
    out_of_fold: OutOfFold


def _best_ridge(equations: _LeastSquares, held: list[Block], target: Target, loss: Loss) -> _RidgeTrial:
    rows = np.concatenate([part for part, _ in held])
    folds = np.zeros(len(rows), int)

    def tried(ridge: float) -> _RidgeTrial:
        coefficients, biases = equations.solve(ridge)
        scores = np.vstack([kernel @ coefficients for _, kernel in held]) + biases
        assessment = loss.assess(scores, target, rows, folds)
        found = OutOfFold(rows, folds, assessment.shifted(scores).astype(np.float32), target.values[rows])
        return _RidgeTrial(ridge, assessment, found)

    ridges = _RIDGES if len(rows) >= _LEAST_HELD else (1.0,)
    has_room = not spills(2 * equations.square.nbytes)  # for every thread's own factor
    trials = each_on(len(equations.square), tried, ridges) if has_room else map(tried, ridges)
    return min(trials, key=lambda trial: trial.assessment.loss)


def train_on_landmarks(read: Reader, target: Target, options: Options, shares: np.ndarray | None = None) -> Model:
    """`shares`, (rows,), weigh the rows in the least squares. Some are held out at first, to choose the ridge."""
    seed = options.selection.seed
    rows = target.sample(options.solver.landmarks or len(target), seed)
    first = target.sample(min(max(_WEIGHING, 3 * len(target.classes)), len(rows)), seed)
    pilot = train(read(first), target.take(first), replace(options, solver=replace(options.solver, landmarks=None)))
    landmarks = _Landmarks(read, rows, pilot)

    if shares is not None:
        target = replace(target, weights=target.row_weights * shares)
    loss = options.loss.alternatives(target)[0] if options.tunes else options.loss.unvalidated()
    with single_blas:  # BLAS's threads would change the rounding
        inner = np.vstack([kernel for _, kernel in landmarks.blocks(rows)])
        equations = _LeastSquares(inner, target.machine_table(), loss.row_factors(target))
        is_held = _held_out(target, seed)
        equations.add(landmarks.blocks(np.flatnonzero(~is_held)))
        held = list(landmarks.blocks(np.flatnonzero(is_held)))
        best = _best_ridge(equations, held, target, loss)
        equations.add(held)
        machines = dense_machines(*equations.solve(best.ridge))

    model = Model(
        inputs=landmarks.inputs,
        predictor=Predictor.of(pilot.predictor.combination, pilot.predictor.weights, machines),
        decoder=replace(target.direct_decoder(), offsets=best.assessment.offsets),
        support=rows,
        report=pilot.report,
        settings=pilot.settings | {"landmarks": len(rows), "ridge": best.ridge},
        trials=pilot.trials,
        calibration=best.assessment.calibration,
        out_of_fold=best.out_of_fold,
    )
    for name, channel in landmarks.channels.items():
        model = model.with_features(name, channel)
    return model
