"""Probabilities from scores: a softmax with one temperature, or Platt's (1999) sigmoid for each of several labels."""

from dataclasses import dataclass

import numpy as np

_TILT_VARIANCE = 4.0  # of the prior on how far log odds move
_LEAST_SLOPE = -3.0  # as a logarithm; offsets in score units would explode below it


@dataclass(frozen=True)
class Calibration:
    """The log odds are `factor`·(scores + `offsets`), with an offset for each class."""

    factor: float
    offsets: np.ndarray | None = None

    @property
    def array(self) -> np.ndarray:
        """The form that models store. Their decoders hold the offsets."""
        return np.array([self.factor, 0.0])


def _softmax(logits: np.ndarray) -> np.ndarray:
    odds = np.exp(logits - logits.max(1, keepdims=True))
    return odds / odds.sum(1, keepdims=True)


def sigmoid(logits: np.ndarray) -> np.ndarray:
    """The logistic function."""
    return (1 + np.tanh(logits / 2)) / 2


def probabilities(scores: np.ndarray, calibration: np.ndarray) -> np.ndarray:
    """The classes' probabilities, (rows, classes). `calibration` holds a factor, and log odds for the last class."""
    logits = calibration[0] * scores
    logits[:, -1] += calibration[1]
    return _softmax(logits)


def label_probabilities(scores: np.ndarray, calibration: np.ndarray) -> np.ndarray:
    """The probability that each label applies: (rows, labels)."""
    return sigmoid(calibration[0] * scores)


def _doubt(rows: int) -> float:
    """How far labels are smoothed, so that no probability reaches 1."""
    return 1 / (rows / 2 + 2)


def calibrate_classes(
    scores: np.ndarray, classes: np.ndarray, weights: np.ndarray | None = None, tilt: np.ndarray | None = None
) -> Calibration:
    """Fit a softmax to out-of-fold `scores`, (rows, classes), by maximum likelihood. `weights` weigh the rows.

    The log odds may also move along `tilt`, (classes,), which gives the offsets.
    """
    from scipy.optimize import minimize

    rows, count = scores.shape
    scores = scores - scores.max(1, keepdims=True)
    spread = -float(np.median(np.partition(scores, -2, 1)[:, -2])) or 1.0
    wanted = np.where(np.arange(count) == classes[:, None], 1 - _doubt(rows), _doubt(rows) / (count - 1))
    shares = np.full(rows, 1 / rows) if weights is None else weights / weights.sum()
    direction = np.zeros(count) if tilt is None else tilt
    prior = 1 / (_TILT_VARIANCE * rows)

    def loss(point: np.ndarray) -> tuple[float, np.ndarray]:
        log_slope, amount = point
        logits = np.maximum(np.exp(log_slope) / spread * scores, -600)
        found = _softmax(logits + amount * direction)
        entropy = -shares @ (wanted * np.log(found + 1e-300)).sum(1)
        excess = (found - wanted) * shares[:, None]
        gradient = np.array([np.vdot(excess, logits), excess.sum(0) @ direction + prior * amount])
        return entropy + prior * amount**2 / 2, gradient

    bounds = [(-10.0, 10.0), (0, 0)] if tilt is None else [(_LEAST_SLOPE, 10.0), (0, 50)]
    log_slope, amount = minimize(loss, [0, 0], jac=True, method="L-BFGS-B", bounds=bounds).x
    factor = float(np.exp(log_slope) / spread)
    return Calibration(factor, None if tilt is None else amount * tilt / factor)


def calibrate_labels(scores: np.ndarray, truth: np.ndarray, weights: np.ndarray | None = None) -> Calibration:
    """Fit a sigmoid to each column of out-of-fold `scores`, (rows, labels), with one slope for all.

    `truth` is boolean, of the same shape. `weights` weigh the rows.
    """
    from scipy.optimize import minimize

    rows, count = scores.shape
    spread = float(scores.std()) or 1.0
    doubt = _doubt(truth.size)
    wanted = np.where(truth, 1 - doubt, doubt)
    shares = np.ones(rows) if weights is None else weights / weights.mean()

    def loss(point: np.ndarray) -> tuple[float, np.ndarray]:
        scaled = np.exp(point[0]) / spread * scores
        shifts = point[1:]
        logits = scaled + shifts
        entropy = shares @ (np.logaddexp(0, logits) - wanted * logits).sum(1)
        excess = (sigmoid(logits) - wanted) * shares[:, None]
        gradient = np.append(np.vdot(excess, scaled), excess.sum(0) + shifts / _TILT_VARIANCE)
        return entropy + shifts @ shifts / (2 * _TILT_VARIANCE), gradient

    bounds = [(_LEAST_SLOPE, 10.0)] + [(-50.0, 50.0)] * count
    best = minimize(loss, np.zeros(count + 1), jac=True, method="L-BFGS-B", bounds=bounds).x
    factor = float(np.exp(best[0]) / spread)
    return Calibration(factor, best[1:] / factor)


def fit_platt(margins: np.ndarray, positive: np.ndarray) -> np.ndarray:
    """The slope and the offset that turn held-out `margins`, (rows,), into the log odds of being `positive`."""
    found = calibrate_labels(margins[:, None], positive[:, None].astype(bool))
    assert found.offsets is not None
    return found.factor * np.array([1, found.offsets[0]])
