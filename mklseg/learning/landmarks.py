"""Training past the reach of exact kernels, by Nyström's method (Williams, Seeger 2001).

The kernel and its weights are learned on a sample of rows, the landmarks. A function of the landmarks is then fitted
to all rows by least squares, a block at a time, so memory goes with the square of the landmarks and not of the rows.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace

import numpy as np
from scipy.linalg import LinAlgError, cho_factor, cho_solve

from mklseg.kernels.channels import Channel, scaled
from mklseg.learning.losses import class_factors
from mklseg.learning.model import Model
from mklseg.learning.options import Options
from mklseg.learning.predictor import Machine, Predictor
from mklseg.learning.selection import splits
from mklseg.learning.selection.calibration import calibrate, probabilities
from mklseg.learning.targets import Decoder, Target
from mklseg.learning.training import train
from mklseg.support.errors import OptionError
from mklseg.support.threads import imap

Reader = Callable[[np.ndarray], Mapping[str, Channel]]  # the features of some rows
_WEIGHING = 1500  # landmarks that the kernel's weights are learned on
_HELD, _BLOCK = 6000, 512
_RIDGES = (10.0, 3.0, 1.0, 0.3, 0.1, 0.01)


def _solved(square: np.ndarray, right: np.ndarray, inner: np.ndarray, ridge: float) -> np.ndarray:
    for jitter in 10.0 ** np.arange(-7, 1):  # the sums were taken in single precision
        matrix = square + ridge * inner
        matrix.flat[:: len(matrix) + 1] += jitter * square.trace() / len(matrix) + 1e-12
        try:
            return cho_solve(cho_factor(matrix.T, overwrite_a=True, check_finite=False), right)
        except LinAlgError:
            continue
    raise OptionError("the kernel is not positive definite, which --landmarks needs")


def train_on_landmarks(read: Reader, target: Target, options: Options, shares: np.ndarray | None = None) -> Model:
    """`shares` weigh the rows. A fifth of the groups is held out at first, to choose the ridge and to calibrate."""
    options, rows = options.checked(), target.sample(options.landmarks or len(target), options.seed)
    first = target.sample(min(max(_WEIGHING, 3 * len(target.classes)), len(rows)), options.seed)
    pilot = train(read(first), target.take(first), replace(options, landmarks=None))
    marks = {name: channel for name, channel in read(rows).items() if name in pilot.inputs.channels}
    vectors = {name: channel.values for name, channel in scaled(marks, pilot.inputs.scalings).items()}
    inputs, weights = pilot.inputs.on(marks), pilot.predictor.weights

    def kernel(part: np.ndarray) -> np.ndarray:
        features = {name: channel for name, channel in read(part).items() if name in marks}
        return np.asarray(pilot.predictor.combination.kernel(weights[0], inputs.across(features, vectors)), np.float32)

    def blocks(some: np.ndarray) -> Iterable[tuple[np.ndarray, np.ndarray]]:
        return imap(lambda part: (part, kernel(part)), np.array_split(some, -(-len(some) // _BLOCK)))

    inner = np.vstack([block for _, block in blocks(rows)])
    centre, unit = inner.mean(0), max(float(inner.diagonal().mean() - inner.mean()), 1e-12)
    table = 2 * target.table() - 1 if target.classes else target.values[:, None]
    shares = (np.ones(len(target)) if shares is None else shares) * (
        class_factors(target, options) if target.classes else 1
    )
    roots, square, right = (
        np.sqrt(shares / shares.mean()),
        np.zeros((len(rows) + 1,) * 2),
        np.zeros((len(rows) + 1, table.shape[1])),
    )

    def absorb(parts: Iterable[tuple[np.ndarray, np.ndarray]]) -> None:
        for part, block in parts:
            design = np.column_stack([block - centre, np.ones(len(part), np.float32)]) * roots[part, None].astype(
                np.float32
            )
            square[:] += design.T @ design
            right[:] += design.T @ (roots[part, None] * table[part]).astype(np.float32)

    groups = np.arange(len(target)) if target.groups is None else splits.codes(target.groups)
    out = np.random.default_rng(options.seed).permutation(groups.max() + 1)[groups] < (groups.max() + 1) * min(
        0.2, _HELD / len(target)
    )
    out = out if not out.all() else np.arange(len(target)) % 5 == 0
    absorb(blocks(np.flatnonzero(~out)))
    held, inner, truth = (
        list(blocks(np.flatnonzero(out))),
        np.pad(inner + inner.T, (0, 1)) / 2,
        target.take(np.flatnonzero(out)),
    )
    best = (np.inf, 0.0, pilot.calibration)
    for ridge in _RIDGES if out.sum() >= 50 else (1.0,):  # fewer rows would choose by chance
        answer = _solved(square, right, inner, ridge * unit).astype(np.float32)
        scores, calibration = (
            np.vstack([(block - centre) @ answer[:-1] + answer[-1] for _, block in held]).astype(float),
            None,
        )
        errors = np.abs(scores[:, 0] - truth.values)
        if target.classes:
            errors = (
                (probabilities(scores, calibration := calibrate(scores, truth.values, offset=False)) - truth.table())
                ** 2
            ).sum(1)
        if (loss := float(np.average(errors, weights=shares[out]))) < best[0]:
            best = (loss, ridge, calibration)
    absorb(held)
    answer = _solved(square, right, inner, best[1] * unit)
    machines = [Machine(np.arange(len(rows)), c[:-1], c[-1] - centre @ c[:-1], 0, k) for k, c in enumerate(answer.T)]
    settings = pilot.settings | {"landmarks": len(rows), "ridge": best[1]}
    predictor = Predictor.of(pilot.predictor.combination, weights, machines)
    model = Model(
        inputs, predictor, Decoder("direct", target.classes), rows, pilot.report, settings, pilot.trials, best[2]
    )
    for name, channel in marks.items():
        model = model.with_features(name, channel)
    return model
