"""Learns the weights of a product of Gaussian kernels, one a channel (Varma, Babu 2009), from held-out images.

The objective is the cross-validated error of a small `ridge` model. Its gradient comes from the normal equations.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from mklseg.recognition.dense.ridge import Kernel, Rows, Systems, lifted, times
from mklseg.recognition.sampling import drawn
from mklseg.support.threads import each

_ROWS = 4000
_LANDMARKS = 400
_EVALUATIONS = 9
_PRIOR = 1e-3  # pulls the logarithms towards equal weights
_GAIN = 30  # scales the objective so that the optimiser's first step, of length 1, is a fair one
_LEAST_PENALTY = 0.3
_NEGLIGIBLE = 0.02  # a channel with a smaller share of the weight is dropped


@dataclass(frozen=True)
class Weighting:
    """The weight of each channel that earned one, and the ridge's penalty."""

    weights: dict[str, float]
    penalty: float

    @classmethod
    def even(cls, columns: Mapping[str, slice]) -> "Weighting":
        """Where learning starts."""
        return cls(dict.fromkeys(columns, 1 / len(columns)), 2 * _LEAST_PENALTY)

    def kernel(self, columns: Mapping[str, slice]) -> Kernel:
        """The kernel for features whose channels lie in these columns."""
        parts = [np.full(part.stop - part.start, self.weights.get(name, 0.0)) for name, part in columns.items()]
        return Kernel(np.concatenate(parts), self.penalty)

    def shares(self) -> dict[str, float]:
        """The weights, summing to 1."""
        total = sum(self.weights.values())
        return {name: weight / total for name, weight in self.weights.items()}


class HeldOutError:
    """The squared error on held-out folds, as a share of the targets' variance, for any weights."""

    def __init__(self, rows: Rows, columns: Mapping[str, slice], fold_count: int, rng: np.random.Generator) -> None:
        chances = np.minimum(_ROWS * rows.appeal / rows.appeal.sum(), 1)
        kept = np.flatnonzero(rng.random(len(chances)) < chances)
        kept = kept[np.argsort(rows.folds[kept], kind="stable")]
        rows = rows.take(kept)
        weights = rows.weights / chances[kept]
        self._weights = (weights / weights.mean()).astype(np.float32)
        self._roots = np.sqrt(self._weights)[:, None]
        self._targets = (self._centred(rows.targets.astype(np.float32)) * self._roots)[:, None]
        self._folds = rows.folds
        self._edges = np.searchsorted(rows.folds, np.arange(fold_count + 1))
        self._held = (rows.folds[:, None] == np.arange(fold_count))[..., None]
        self._landmarks = np.sort(drawn(np.ones(len(kept)), min(_LANDMARKS, len(kept) // 4 + 1), rng))
        exponents = np.empty((len(columns), len(kept), len(self._landmarks)), np.float32)

        def fill(channel: tuple[slice, np.ndarray]) -> None:
            part, out = channel
            points = rows.features[:, part]
            np.matmul(lifted(points), lifted(points[self._landmarks], landmarks=True).T, out=out)

        each(fill, zip(columns.values(), exponents, strict=True))
        self._exponents = exponents.reshape(len(columns), -1)

    def _centred(self, values: np.ndarray) -> np.ndarray:
        return values - self._weights @ values / len(values)

    def __call__(self, logarithms: np.ndarray) -> tuple[float, np.ndarray]:
        """The error's logarithm and its gradient, at the logarithms of the channels' weights and of the penalty."""
        weights = np.exp(logarithms[:-1]).astype(np.float32)
        kernel = np.exp(weights @ self._exponents).reshape(len(self._folds), -1)
        penalty = np.exp(logarithms[-1]) * kernel[self._landmarks]
        design = self._centred(kernel) * self._roots
        systems = Systems(design, self._edges, penalty, self._folds[self._landmarks], whole=False)
        solutions = systems.solve(times(design.T, self._targets * ~self._held))
        residuals = times(design, solutions) - self._targets
        errors = residuals * self._held
        error = np.square(errors).sum(dtype=float) + 1e-9

        adjoints = systems.solve(times(design.T, errors))
        left = np.hstack([errors - times(design, adjoints) * ~self._held, errors - residuals])
        left = left.reshape(len(left), -1) * self._roots
        left -= self._weights[:, None] * left.mean(0)
        right = np.hstack([solutions, adjoints]).reshape(len(solutions), -1)
        slopes = (left @ right.T) * kernel  # by each exponent
        by_penalty = -penalty * np.tensordot(adjoints, solutions, ((1, 2), (1, 2)))
        slopes[self._landmarks] += by_penalty
        gradient = np.append(weights * (self._exponents @ slopes.ravel()), by_penalty.sum())
        return float(np.log(error / (np.square(self._targets).sum() + 1e-9))), 2 * gradient / error


def learn_weighting(rows: Rows, columns: Mapping[str, slice], fold_count: int, rng: np.random.Generator) -> Weighting:
    """The weights of the channels in these `columns` under which the rows' targets are best predicted."""
    from scipy.optimize import minimize

    error = HeldOutError(rows, columns, fold_count, rng)
    even = Weighting.even(columns)
    start = np.log([*even.weights.values(), even.penalty])

    def objective(logarithms: np.ndarray) -> tuple[float, np.ndarray]:
        value, gradient = error(logarithms)
        away = logarithms - start
        return _GAIN * (value + _PRIOR * away @ away / 2), _GAIN * (gradient + _PRIOR * away)

    bounds = [(value - 4, value + 2.5) for value in start[:-1]] + [(np.log(_LEAST_PENALTY), np.log(100))]
    limits = {"maxfun": _EVALUATIONS, "maxls": 4, "ftol": 1e-3}
    *weights, penalty = np.exp(minimize(objective, start, jac=True, bounds=bounds, options=limits).x).tolist()
    least = _NEGLIGIBLE * sum(weights)
    return Weighting({name: weight for name, weight in zip(columns, weights, strict=True) if weight > least}, penalty)
