"""Kernel combinations K(d) and their gradients (Varma, Babu 2009)."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from mklseg.kernels.pairwise import squared_distances
from mklseg.support.resources import empty, zeros
from mklseg.support.stored import stored


@dataclass(frozen=True)
class Rows:
    """Two sets of feature rows to compare, scaled so that one column's mean squared difference is 1."""

    left: np.ndarray
    right: np.ndarray


def restricted(data: Any, rows: np.ndarray) -> Any:
    """Square training data on some of its rows."""
    from mklseg.learning.stacks import submatrices  # Numba loads only for training

    if isinstance(data, Rows):
        return Rows(data.left[rows], data.right[rows])
    return submatrices(data, rows, empty((len(data), len(rows), len(rows)), data.dtype))


def row_count(data: Any) -> int:
    return len(data.left) if isinstance(data, Rows) else data.shape[1]


class Combination:
    """Define `kernel` and `gradient`.

    `needs` says what their `data` is: a stack (inputs, rows, columns) of "grams" or of "distances", or `Rows` of
    "features".
    """

    needs: ClassVar[str] = "distances"

    def kernel(self, weights: np.ndarray, data: Any) -> np.ndarray:
        raise NotImplementedError

    def gradient(self, weights: np.ndarray, data: Any, kernel: np.ndarray, sensitivity: np.ndarray) -> np.ndarray:
        """The gradient of Σᵢⱼ sensitivityᵢⱼ·Kᵢⱼ(d) on training data. The sensitivity is symmetric."""
        raise NotImplementedError

    def names(self, inputs: list[str]) -> list[str]:
        """A name for each weight, given the kernels' or the features' names."""
        return inputs

    def start(self, even: np.ndarray, data: Any, duals: Any) -> np.ndarray:
        """First weights, given the penalty's even ones."""
        return even


def _contract(stack: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    return (stack.reshape(len(stack), -1) @ matrix.astype(stack.dtype).ravel()).astype(float)


@stored("learning.sum")
@dataclass(frozen=True)
class Sum(Combination):
    """Σ dₘ·Kₘ."""

    needs: ClassVar[str] = "grams"

    def kernel(self, weights: np.ndarray, data: np.ndarray) -> np.ndarray:
        from mklseg.learning.stacks import weighted_sum

        return weighted_sum(data, weights, zeros(data.shape[1:], data.dtype))

    def gradient(
        self, weights: np.ndarray, data: np.ndarray, kernel: np.ndarray, sensitivity: np.ndarray
    ) -> np.ndarray:
        return _contract(data, sensitivity)


@stored("learning.product")
@dataclass(frozen=True)
class Product(Combination):
    """exp(−Σ dₘ·Dₘ)."""

    def kernel(self, weights: np.ndarray, data: np.ndarray) -> np.ndarray:
        exponent = empty(data.shape[1:], data.dtype)
        np.matmul(-weights.astype(data.dtype), data.reshape(len(data), -1), out=exponent.reshape(-1))
        return np.exp(exponent, out=exponent)

    def gradient(
        self, weights: np.ndarray, data: np.ndarray, kernel: np.ndarray, sensitivity: np.ndarray
    ) -> np.ndarray:
        return -_contract(data, sensitivity * kernel)


@stored("learning.sum-of-products", "terms")
@dataclass(frozen=True)
class SumOfProducts(Combination):
    """Σₖ dₖ₀·exp(−Σₘ dₖₘ·Dₘ), with `terms` terms."""

    terms: int = 2

    def names(self, inputs: list[str]) -> list[str]:
        return [f"term{k + 1}{suffix}" for k in range(self.terms) for suffix in ("", *(f".{name}" for name in inputs))]

    def start(self, even: np.ndarray, data: np.ndarray, duals: Any) -> np.ndarray:
        """Equal terms would stay equal, so each starts leaning on other inputs."""
        table = even.reshape(self.terms, -1).copy()
        table[:, 1:] *= np.where(np.arange(len(data)) % self.terms == np.arange(self.terms)[:, None], 1.5, 0.5)
        return table.ravel()

    def kernel(self, weights: np.ndarray, data: np.ndarray) -> np.ndarray:
        return np.sum(
            [float(term[0]) * Product().kernel(term[1:], data) for term in weights.reshape(self.terms, -1)], 0
        )

    def gradient(
        self, weights: np.ndarray, data: np.ndarray, kernel: np.ndarray, sensitivity: np.ndarray
    ) -> np.ndarray:
        parts = []
        for term in weights.reshape(self.terms, -1):
            weighted = sensitivity * Product().kernel(term[1:], data)
            parts.append([weighted.sum(), *(-term[0] * _contract(data, weighted))])
        return np.ravel(parts)


def _laplacian_times(matrix: np.ndarray, x: np.ndarray) -> np.ndarray:
    """L·x, where Σᵢⱼ matrixᵢⱼ(xᵢ − xⱼ)(xᵢ − xⱼ)ᵀ = 2xᵀLx."""
    return matrix.sum(1)[:, None] * x - matrix @ x


@stored("learning.bandwidths")
@dataclass(frozen=True)
class Bandwidths(Combination):
    """exp(−Σ dₖ(xₖ − yₖ)²): one bandwidth a feature. A feature whose weight reaches 0 is dropped."""

    needs: ClassVar[str] = "features"

    def kernel(self, weights: np.ndarray, data: Rows) -> np.ndarray:
        kept, roots = weights > 0, np.sqrt(weights[weights > 0])
        return np.exp(-squared_distances(data.left[:, kept] * roots, data.right[:, kept] * roots))

    def gradient(self, weights: np.ndarray, data: Rows, kernel: np.ndarray, sensitivity: np.ndarray) -> np.ndarray:
        return -2 * np.einsum("ik,ik->k", data.left, _laplacian_times(sensitivity * kernel, data.left))


@stored("learning.projection", "dimensions")
@dataclass(frozen=True)
class Projection(Combination):
    """exp(−‖Px − Py‖²). P has `dimensions` rows, and its entries are the weights, scaled to length 1."""

    dimensions: int = 2
    needs: ClassVar[str] = "features"

    def names(self, inputs: list[str]) -> list[str]:
        return [f"axis{k + 1}.{name}" for k in range(self.dimensions) for name in inputs]

    def start(self, even: np.ndarray, data: Rows, duals: Any) -> np.ndarray:
        """The directions along which the targets vary, then a little of those along which the features do."""
        x = data.left
        trends = np.vstack([dual.coefficients(dual.targets - dual.targets.mean(), len(x)) for dual in duals]) @ x
        stacked = np.vstack([trends / (np.linalg.norm(trends) + 1e-12), 0.1 * x / (np.linalg.norm(x) + 1e-12)])
        return np.resize(np.linalg.svd(stacked, full_matrices=False)[2], len(even)) / self.dimensions**0.5

    def kernel(self, weights: np.ndarray, data: Rows) -> np.ndarray:
        matrix = weights.reshape(self.dimensions, -1).T / np.linalg.norm(weights)
        return np.exp(-squared_distances(data.left @ matrix, data.right @ matrix))

    def gradient(self, weights: np.ndarray, data: Rows, kernel: np.ndarray, sensitivity: np.ndarray) -> np.ndarray:
        projected = data.left @ weights.reshape(self.dimensions, -1).T
        slope = -4 * (_laplacian_times(sensitivity * kernel, projected).T @ data.left).ravel() / (weights @ weights)
        return slope - weights * (slope @ weights) / (weights @ weights)


COMBINATIONS: dict[str, type[Combination]] = {
    "sum": Sum,
    "product": Product,
    "sum-of-products": SumOfProducts,
    "bandwidths": Bandwidths,
    "projection": Projection,
}
