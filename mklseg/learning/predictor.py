"""Trained kernel machines, and their outputs on new rows."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from mklseg.learning.combinations import Combination, Sum, row_count
from mklseg.support.stored import stored


@dataclass(frozen=True)
class Machine:
    """Σ coefficientsᵢ·k(rowsᵢ, ·) + bias, added to one `output`, with the kernel of row `kernel` of the weights."""

    rows: np.ndarray
    coefficients: np.ndarray
    bias: float
    kernel: int
    output: int


@stored("learning.predictor", "combination weights starts rows coefficients kernels outputs biases")
@dataclass(frozen=True)
class Predictor:
    """Machines, packed. Machine k's rows and coefficients lie between starts[k] and starts[k + 1]."""

    combination: Combination
    weights: np.ndarray
    starts: np.ndarray
    rows: np.ndarray
    coefficients: np.ndarray
    kernels: np.ndarray
    outputs: np.ndarray
    biases: np.ndarray  # by output

    @classmethod
    def of(cls, combination: Combination, weights: np.ndarray, machines: Sequence[Machine]) -> "Predictor":
        starts = np.cumsum([0, *(len(machine.rows) for machine in machines)])
        rows, coefficients = (np.concatenate([getattr(m, name) for m in machines]) for name in ("rows", "coefficients"))
        kernels, outputs, biases = (
            np.array([getattr(m, name) for m in machines]) for name in ("kernel", "output", "bias")
        )
        packed = starts, rows.astype(np.int32), coefficients, kernels, outputs
        return cls(combination, np.atleast_2d(weights), *packed, np.bincount(outputs, biases))

    def compact(self) -> tuple["Predictor", np.ndarray]:
        """This predictor on its support vectors alone, and their rows. Without any, one row stands in."""
        support = np.unique(self.rows) if len(self.rows) else np.zeros(1, int)
        return replace(self, rows=np.searchsorted(support, self.rows).astype(np.int32)), support

    @cached_property
    def _owners(self) -> np.ndarray:
        return np.repeat(np.arange(len(self.kernels)), np.diff(self.starts))

    def mixing(self, factors: np.ndarray, columns: int) -> Any:
        """The (outputs, columns) coefficients, each machine's multiplied by its factor; sparse if that pays."""
        values, size = self.coefficients * factors[self._owners], len(self.biases) * columns
        if size < 30 * len(values):
            return np.bincount(self.outputs[self._owners] * columns + self.rows, values, size).reshape(-1, columns)
        from scipy.sparse import csr_array

        kept = values != 0
        return csr_array(
            (values[kept], (self.outputs[self._owners[kept]], self.rows[kept])), (len(self.biases), columns)
        )

    def __call__(self, data: Any) -> np.ndarray:
        """The outputs, (rows, outputs), for data between new rows and the training rows."""
        total = np.tile(self.biases, (row_count(data), 1))
        terms: Iterable[tuple[np.ndarray, np.ndarray]]
        if type(self.combination) is Sum and len(self.weights) > 1:
            terms = ((data[m], self.weights[self.kernels, m]) for m in np.flatnonzero(self.weights.any(0)))
        elif type(self.combination) is Sum:  # plain NumPy spares `classify` the start-up of Numba
            terms = [(np.tensordot(self.weights[0].astype(data.dtype), data, 1), np.ones(len(self.kernels)))]
        else:
            terms = ((self.combination.kernel(d, data), self.kernels == k) for k, d in enumerate(self.weights))
        for kernel, factors in terms:
            mixing = self.mixing(factors, kernel.shape[1])
            total += (mixing @ kernel.T).T
        return total
