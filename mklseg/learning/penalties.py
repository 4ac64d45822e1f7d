"""Penalties l(d) on kernel weights d, each with the set that the weights must stay in."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Quadratic:
    """What a Newton step needs of a penalty: its curvature, and the normal of a surface that the weights stay on."""

    curvature: np.ndarray
    normal: np.ndarray | None = None


class Penalty:
    """Define `value` and `gradient`; the rest is optional. By default, weights only have to be at least 0."""

    def value(self, weights: np.ndarray) -> float:
        return 0.0

    def gradient(self, weights: np.ndarray) -> np.ndarray:
        return np.zeros(len(weights))

    def project(self, weights: np.ndarray) -> np.ndarray:
        """The nearest allowed weights."""
        return np.maximum(weights, 0)

    def start(self, count: int) -> np.ndarray:
        return self.project(np.full(count, 1 / count))

    def quadratic(self, weights: np.ndarray, gains: np.ndarray) -> Quadratic | None:
        """Allows Newton steps on sums of kernels. `gains` are ½βᵀKₘβ."""
        return None

    def bound(self, gains: np.ndarray) -> tuple[float, float] | None:
        """Gives a duality gap: a shrinkage t ≤ 1 of the gains, and the least l(d) − t·gainsᵀd over allowed d."""
        return None


class Simplex(Penalty):
    """Weights that sum to 1: the block-l1 form (Bach, Lanckriet, Jordan 2004)."""

    def project(self, weights: np.ndarray) -> np.ndarray:
        if weights.min() >= 0 and abs(weights.sum() - 1) < 1e-9:  # rounding would turn exact zeros into dust
            return weights / weights.sum()
        weights = weights - weights.max()
        ordered = np.sort(weights)[::-1]
        return np.maximum(weights - ((np.cumsum(ordered) - 1) / np.arange(1, len(weights) + 1)).max(), 0)

    def quadratic(self, weights: np.ndarray, gains: np.ndarray) -> Quadratic:
        return Quadratic(np.zeros(len(weights)), np.ones(len(weights)))

    def bound(self, gains: np.ndarray) -> tuple[float, float]:
        return 1.0, -gains.max()


def _norm(values: np.ndarray, p: float) -> float:
    top = values.max()
    return float(top * ((values / top) ** p).sum() ** (1 / p)) if top > 0 else 0.0


@dataclass(frozen=True)
class Ball(Penalty):
    """Weights of p-norm at most 1, for p > 1 (Kloft, Brefeld, Sonnenburg, Zien 2011)."""

    p: float = 2.0

    def project(self, weights: np.ndarray) -> np.ndarray:
        weights = np.maximum(weights, 0)
        norm = _norm(weights, self.p)
        if norm <= 1.001 or self.p == 2:  # so close to the surface, scaling is as good as projecting
            return weights / max(norm, 1)
        positive = weights[weights > 0]

        def shrunk(pull: float) -> np.ndarray:
            """Solve x + pull·x^(p−1) = weights by Newton steps on log x, which come down from above."""
            logs = np.minimum(np.log(positive), np.log(positive / pull) / (self.p - 1))
            for _ in range(8):
                plain, bent = np.exp(logs), pull * np.exp((self.p - 1) * logs)
                logs -= np.log((plain + bent) / positive) * (plain + bent) / (plain + (self.p - 1) * bent)
            return np.exp(logs)

        from scipy.optimize import brentq

        dual_norm = _norm(positive, self.p / (self.p - 1))
        weights[weights > 0] = shrunk(brentq(lambda pull: _norm(shrunk(pull), self.p) - 1, 1e-9, 1.01 * dual_norm))
        return weights / max(_norm(weights, self.p), 1)

    def start(self, count: int) -> np.ndarray:
        return np.full(count, count ** (-1 / self.p))

    def quadratic(self, weights: np.ndarray, gains: np.ndarray) -> Quadratic:
        floor = np.maximum(weights, 1e-6)
        return Quadratic((gains @ weights) * (self.p - 1) * floor ** (self.p - 2), floor ** (self.p - 1))

    def bound(self, gains: np.ndarray) -> tuple[float, float]:
        return 1.0, -_norm(np.maximum(gains, 0), self.p / (self.p - 1))


@dataclass(frozen=True)
class Power(Penalty):
    """Σ σ·d^p / p. With p = 1 it is Varma and Ray's (2007) penalty."""

    sigma: np.ndarray
    p: float = 1.0

    def value(self, weights: np.ndarray) -> float:
        return float(self.sigma @ weights**self.p) / self.p

    def gradient(self, weights: np.ndarray) -> np.ndarray:
        return self.sigma * weights ** (self.p - 1)

    def quadratic(self, weights: np.ndarray, gains: np.ndarray) -> Quadratic:
        return Quadratic(self.sigma * (self.p - 1) * np.maximum(weights, 1e-6 * weights.max() + 1e-12) ** (self.p - 2))

    def bound(self, gains: np.ndarray) -> tuple[float, float]:
        ratios = np.maximum(gains, 0) / self.sigma
        if self.p == 1:
            return 1 / max(ratios.max(), 1), 0.0
        q = self.p / (self.p - 1)
        return 1.0, -float(self.sigma @ np.minimum(ratios, 1e200 ** (1 / q)) ** q) / q


@dataclass(frozen=True)
class ElasticNet(Penalty):
    """Σ σ·(ratio·d + (1 − ratio)·d²/2), for a ratio below 1."""

    sigma: np.ndarray
    ratio: float = 0.5

    def value(self, weights: np.ndarray) -> float:
        return float(self.sigma @ (self.ratio * weights + (1 - self.ratio) * weights**2 / 2))

    def gradient(self, weights: np.ndarray) -> np.ndarray:
        return self.sigma * (self.ratio + (1 - self.ratio) * weights)

    def quadratic(self, weights: np.ndarray, gains: np.ndarray) -> Quadratic:
        return Quadratic(self.sigma * (1 - self.ratio))

    def bound(self, gains: np.ndarray) -> tuple[float, float]:
        best = np.maximum(gains / self.sigma - self.ratio, 0) / (1 - self.ratio)
        return 1.0, self.value(best) - float(gains @ best)


@dataclass(frozen=True)
class Gaussian(Penalty):
    """½(d − mean)ᵀP(d − mean), where the precision P is a matrix, or a vector for its diagonal."""

    mean: np.ndarray
    precision: np.ndarray
    signed: bool = False  # allows negative weights

    def value(self, weights: np.ndarray) -> float:
        return float((weights - self.mean) @ self.gradient(weights)) / 2

    def gradient(self, weights: np.ndarray) -> np.ndarray:
        apart = weights - self.mean
        return self.precision * apart if self.precision.ndim == 1 else self.precision @ apart

    def project(self, weights: np.ndarray) -> np.ndarray:
        return weights if self.signed else np.maximum(weights, 0)

    def bound(self, gains: np.ndarray) -> tuple[float, float]:
        if self.precision.ndim == 1:
            best = self.project(self.mean + gains / self.precision)
        else:
            best = self.mean + np.linalg.solve(self.precision, gains)
            if not self.signed and best.min() < 0:
                from scipy.optimize import nnls

                root = np.linalg.cholesky(self.precision).T
                best = nnls(root, root @ best)[0]
        return 1.0, self.value(best) - float(gains @ best)


@dataclass(frozen=True)
class Logarithm(Penalty):
    """Σ σ·knee·log(1 + d/knee): as steep as l1 at 0 and ever flatter, so fewer weights survive. Not convex."""

    sigma: np.ndarray
    knee: float = 0.1

    def value(self, weights: np.ndarray) -> float:
        return float(self.sigma @ np.log1p(weights / self.knee)) * self.knee

    def gradient(self, weights: np.ndarray) -> np.ndarray:
        return self.sigma / (1 + weights / self.knee)


@dataclass(frozen=True)
class Sphere(Penalty):
    """Weights of either sign and of length 1, for a projection."""

    def project(self, weights: np.ndarray) -> np.ndarray:
        return weights / np.linalg.norm(weights)


@dataclass(frozen=True)
class Fixed(Penalty):
    """Weights that are given, not learned."""

    weights: np.ndarray

    def project(self, weights: np.ndarray) -> np.ndarray:
        return self.weights
