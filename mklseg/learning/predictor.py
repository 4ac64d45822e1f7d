"""Trained kernel machines, and their outputs on new rows."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mklseg.learning.combinations import Combination, Sum, row_count
from mklseg.support.lazy import cached_property
from mklseg.support.stored import stored

_DENSE = 30  # a matrix of coefficients is dense while it has fewer cells than this for each coefficient


@dataclass(frozen=True)
class Machine:
    """Σ coefficientsᵢ·k(rowsᵢ, ·) + bias, added to one `output`, with the kernel of row `kernel` of the weights."""

    rows: np.ndarray
    coefficients: np.ndarray
    bias: float
    kernel: int
    output: int


def dense_machines(coefficients: np.ndarray, biases: np.ndarray) -> list[Machine]:
    """A machine on all rows, and on the first kernel, for each column of `coefficients`, (rows, outputs)."""
    rows = np.arange(len(coefficients))
    return [Machine(rows, coefficients[:, k], bias, 0, k) for k, bias in enumerate(biases)]


@stored("learning.predictor", "combination weights starts rows coefficients kernels outputs biases")
@dataclass(frozen=True)
class Predictor:
    """Machines, packed. Machine k's rows and coefficients lie between starts[k] and starts[k + 1].

    `weights` has a row for each combined kernel. `kernels` and `outputs` are by machine, and `biases` by output.
    """

    combination: Combination
    weights: np.ndarray
    starts: np.ndarray
    rows: np.ndarray
    coefficients: np.ndarray
    kernels: np.ndarray
    outputs: np.ndarray
    biases: np.ndarray

    @classmethod
    def of(cls, combination: Combination, weights: np.ndarray, machines: Sequence[Machine]) -> "Predictor":
        """Pack machines."""
        outputs = np.array([machine.output for machine in machines])
        return cls(
            combination=combination,
            weights=np.atleast_2d(weights),
            starts=np.cumsum([0, *(len(machine.rows) for machine in machines)]),
            rows=np.concatenate([machine.rows for machine in machines]).astype(np.int32),
            coefficients=np.concatenate([machine.coefficients for machine in machines]),
            kernels=np.array([machine.kernel for machine in machines]),
            outputs=outputs,
            biases=np.bincount(outputs, [machine.bias for machine in machines]),
        )

    def machines(self) -> Iterator[Machine]:
        """Unpack a predictor that has one machine for each output."""
        for k, output in enumerate(self.outputs):
            span = slice(self.starts[k], self.starts[k + 1])
            yield Machine(self.rows[span], self.coefficients[span], self.biases[output], self.kernels[k], output)

    def compact(self) -> tuple["Predictor", np.ndarray]:
        """This predictor on its support vectors alone, and their rows. Without any, one row stands in."""
        support = np.unique(self.rows) if len(self.rows) else np.zeros(1, int)
        return replace(self, rows=np.searchsorted(support, self.rows).astype(np.int32)), support

    @cached_property
    def _owners(self) -> np.ndarray:
        """Each coefficient's machine."""
        return np.repeat(np.arange(len(self.kernels)), np.diff(self.starts))

    def mixing(self, factors: np.ndarray, columns: int) -> Any:
        """The (outputs, columns) coefficients, each machine's multiplied by its factor; sparse if that pays."""
        values = self.coefficients * factors[self._owners]
        outputs = self.outputs[self._owners]
        size = len(self.biases) * columns
        if size < _DENSE * len(values):
            return np.bincount(outputs * columns + self.rows, values, size).reshape(-1, columns)
        from scipy.sparse import csr_array

        kept = values != 0
        return csr_array((values[kept], (outputs[kept], self.rows[kept])), (len(self.biases), columns))

    def _terms(self, data: Any) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Kernel matrices, each with the factor that every machine gives it."""
        if type(self.combination) is Sum and len(self.weights) > 1:
            for m in np.flatnonzero(self.weights.any(0)):
                yield data[m], self.weights[self.kernels, m]
            return
        for k, weights in enumerate(self.weights):
            yield self.combination.kernel(weights, data), self.kernels == k

    def __call__(self, data: Any) -> np.ndarray:
        """The outputs, (rows, outputs), for data between new rows and the training rows."""
        total = np.tile(self.biases, (row_count(data), 1))
        for kernel, factors in self._terms(data):
            total += (self.mixing(factors, kernel.shape[1]) @ kernel.T).T
        return total
