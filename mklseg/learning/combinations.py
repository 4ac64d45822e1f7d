"""Kernel combinations K(d) and their gradients (Varma, Babu 2009)."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from mklseg.kernels.channels import block
from mklseg.kernels.pairwise import squared_distances
from mklseg.support.resources import bands, empty
from mklseg.support.stored import stored

_SPARSE = 4  # where at most one weight in so many is not 0, copying their kernels costs less than reading all


@dataclass(frozen=True)
class Rows:
    """Two sets of feature rows to compare, scaled so that one column's mean squared difference is 1."""

    left: np.ndarray
    right: np.ndarray


def restricted(data: Any, rows: np.ndarray, columns: np.ndarray | None = None) -> Any:
    """A stack, or `Rows`, on some of its rows and columns; by default the columns are those of the rows."""
    if columns is None:
        columns = rows
    if isinstance(data, Rows):
        return Rows(data.left[rows], data.right[columns])
    out = empty((len(data), len(rows), len(columns)), data.dtype)
    for matrix, target in zip(data, out, strict=True):
        block(matrix, rows, columns, target)
    return out


def row_count(data: Any) -> int:
    """The rows of a stack, or of `Rows`."""
    return len(data.left) if isinstance(data, Rows) else data.shape[1]


class Combination:
    """Define `kernel` and `gradient`.

    `needs` says what their `data` is: a stack (inputs, rows, columns) of "grams" or of "distances", or `Rows` of
    "features". If `separable`, each input has one weight, and an input of weight 0 can be dropped.
    """

    needs: ClassVar[str] = "distances"
    separable: ClassVar[bool] = False

    def kernel(self, weights: np.ndarray, data: Any) -> np.ndarray:
        """K(d), (rows, columns), for the weights d."""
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
    """Σᵢⱼ stack[m]ᵢⱼ·matrixᵢⱼ for each m."""
    flat = matrix.astype(stack.dtype, copy=False).ravel()
    return np.dot(stack.reshape(len(stack), -1), flat).astype(float)  # `@` keeps the lock for so few results


def _mixed(weights: np.ndarray, stack: np.ndarray) -> np.ndarray:
    """Σ weights[m]·stack[m]."""
    out = empty(stack.shape[1:], stack.dtype)
    np.matmul(weights.astype(stack.dtype), stack.reshape(len(stack), -1), out=out.reshape(-1))
    return out


@stored("learning.sum")
@dataclass(frozen=True)
class Sum(Combination):
    """Σ dₘ·Kₘ."""

    needs: ClassVar[str] = "grams"
    separable: ClassVar[bool] = True

    def kernel(self, weights: np.ndarray, data: np.ndarray) -> np.ndarray:
        used = weights.nonzero()[0]
        if _SPARSE * len(used) > len(weights):
            return _mixed(weights, data)
        out = empty(data.shape[1:], data.dtype)
        for band in bands(out):
            out[band] = _mixed(weights[used], data[used, band]) if len(used) else 0
        return out

    def gradient(
        self, weights: np.ndarray, data: np.ndarray, kernel: np.ndarray, sensitivity: np.ndarray
    ) -> np.ndarray:
        return _contract(data, sensitivity)


@stored("learning.product")
@dataclass(frozen=True)
class Product(Combination):
    """exp(−Σ dₘ·Dₘ)."""

    separable: ClassVar[bool] = True

    def kernel(self, weights: np.ndarray, data: np.ndarray) -> np.ndarray:
        exponent = _mixed(-weights, data)
        return np.exp(exponent, out=exponent)

    def gradient(
        self, weights: np.ndarray, data: np.ndarray, kernel: np.ndarray, sensitivity: np.ndarray
    ) -> np.ndarray:
        return -_contract(data, sensitivity * kernel)


@stored("learning.linear")
@dataclass(frozen=True)
class Linear(Combination):
    """−½ Σ dₘ·Dₘ. For squared distances and a machine with a bias, this is the linear kernel of their features."""

    separable: ClassVar[bool] = True

    def kernel(self, weights: np.ndarray, data: np.ndarray) -> np.ndarray:
        return _mixed(-weights / 2, data)


@stored("learning.mirrored", "plain share")
@dataclass(frozen=True)
class Mirrored(Combination):
    """k(x, y) + `share`·k(x, mirrored y), for a `plain` combination of distances.

    The second half of the stack holds the distances to mirror images.
    """

    plain: Combination
    share: float

    def names(self, inputs: list[str]) -> list[str]:
        return self.plain.names(inputs)

    def start(self, even: np.ndarray, data: np.ndarray, duals: Any) -> np.ndarray:
        return self.plain.start(even, np.split(data, 2)[0], duals)

    def kernel(self, weights: np.ndarray, data: np.ndarray) -> np.ndarray:
        direct, mirrored = np.split(data, 2)
        kernel = self.plain.kernel(weights, mirrored)
        kernel *= self.share
        kernel += self.plain.kernel(weights, direct)
        return kernel

    def gradient(
        self, weights: np.ndarray, data: np.ndarray, kernel: np.ndarray, sensitivity: np.ndarray
    ) -> np.ndarray:
        direct, mirrored = np.split(data, 2)
        mirror_kernel = self.plain.kernel(weights, mirrored)
        slope = self.plain.gradient(weights, direct, kernel - self.share * mirror_kernel, sensitivity)
        return slope + self.share * self.plain.gradient(weights, mirrored, mirror_kernel, sensitivity)


@stored("learning.sum-of-products", "terms")
@dataclass(frozen=True)
class SumOfProducts(Combination):
    """Σₖ dₖ₀·exp(−Σₘ dₖₘ·Dₘ), with `terms` terms."""

    terms: int = 2

    def names(self, inputs: list[str]) -> list[str]:
        names = []
        for k in range(1, self.terms + 1):
            names.append(f"term{k}")
            names += [f"term{k}.{name}" for name in inputs]
        return names

    def start(self, even: np.ndarray, data: np.ndarray, duals: Any) -> np.ndarray:
        """Equal terms would stay equal, so each starts leaning on other inputs."""
        table = even.reshape(self.terms, -1).copy()
        favoured = np.arange(len(data)) % self.terms == np.arange(self.terms)[:, None]
        table[:, 1:] *= np.where(favoured, 1.5, 0.5)
        return table.ravel()

    def kernel(self, weights: np.ndarray, data: np.ndarray) -> np.ndarray:
        terms = weights.reshape(self.terms, -1)
        return np.sum([float(term[0]) * Product().kernel(term[1:], data) for term in terms], 0)

    def gradient(
        self, weights: np.ndarray, data: np.ndarray, kernel: np.ndarray, sensitivity: np.ndarray
    ) -> np.ndarray:
        terms = weights.reshape(self.terms, -1)
        slopes = np.empty(terms.shape)
        for term, slope in zip(terms, slopes, strict=True):
            weighted = sensitivity * Product().kernel(term[1:], data)
            slope[0] = weighted.sum()
            slope[1:] = -term[0] * _contract(data, weighted)
        return slopes.ravel()


def _laplacian_times(matrix: np.ndarray, x: np.ndarray) -> np.ndarray:
    """L·x, where Σᵢⱼ matrixᵢⱼ(xᵢ − xⱼ)(xᵢ − xⱼ)ᵀ = 2xᵀLx."""
    return matrix.sum(1)[:, None] * x - matrix @ x


@stored("learning.bandwidths")
@dataclass(frozen=True)
class Bandwidths(Combination):
    """exp(−Σ dₖ(xₖ − yₖ)²): one bandwidth a feature. A feature whose weight reaches 0 is dropped."""

    needs: ClassVar[str] = "features"

    def kernel(self, weights: np.ndarray, data: Rows) -> np.ndarray:
        kept = weights > 0
        roots = np.sqrt(weights[kept])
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
        _, _, directions = np.linalg.svd(stacked, full_matrices=False)
        return np.resize(directions, len(even)) / self.dimensions**0.5

    def kernel(self, weights: np.ndarray, data: Rows) -> np.ndarray:
        matrix = weights.reshape(self.dimensions, -1).T / np.linalg.norm(weights)
        return np.exp(-squared_distances(data.left @ matrix, data.right @ matrix))

    def gradient(self, weights: np.ndarray, data: Rows, kernel: np.ndarray, sensitivity: np.ndarray) -> np.ndarray:
        projected = data.left @ weights.reshape(self.dimensions, -1).T
        squared_length = weights @ weights
        slope = -4 * (_laplacian_times(sensitivity * kernel, projected).T @ data.left).ravel() / squared_length
        return slope - weights * (slope @ weights) / squared_length


COMBINATIONS: dict[str, type[Combination]] = {
    "sum": Sum,
    "product": Product,
    "sum-of-products": SumOfProducts,
    "bandwidths": Bandwidths,
    "projection": Projection,
}
