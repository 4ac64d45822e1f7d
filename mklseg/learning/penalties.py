"""Penalties l(d) on kernel weights d, each with the set that the weights must stay in, and the options for them."""

from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Self

import numpy as np

from mklseg.support.compatibility import option
from mklseg.support.errors import OptionError, unknown
from mklseg.support.settings import Real


@dataclass(frozen=True)
class Quadratic:
    """What a Newton step needs of a penalty: its curvature, and the normal of a surface that the weights stay on."""

    curvature: np.ndarray
    normal: np.ndarray | None = None


class Penalty:
    """Define `value` and `gradient`; the rest is optional. By default, weights only have to be at least 0."""

    def value(self, weights: np.ndarray) -> float:
        """l(d), for weights of the shape (weights,)."""
        return 0.0

    def gradient(self, weights: np.ndarray) -> np.ndarray:
        """The gradient of l(d)."""
        return np.zeros(len(weights))

    def project(self, weights: np.ndarray) -> np.ndarray:
        """The nearest allowed weights."""
        return np.maximum(weights, 0)

    def start(self, count: int) -> np.ndarray:
        """Even weights."""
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
        level = ((np.cumsum(ordered) - 1) / np.arange(1, len(weights) + 1)).max()
        return np.maximum(weights - level, 0)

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
                plain = np.exp(logs)
                bent = pull * np.exp((self.p - 1) * logs)
                logs -= np.log((plain + bent) / positive) * (plain + bent) / (plain + (self.p - 1) * bent)
            return np.exp(logs)

        from scipy.optimize import brentq

        dual_norm = _norm(positive, self.p / (self.p - 1))
        needed = brentq(lambda pull: _norm(shrunk(pull), self.p) - 1, 1e-9, 1.01 * dual_norm)
        weights[weights > 0] = shrunk(needed)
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
        floor = np.maximum(weights, 1e-6 * weights.max() + 1e-12)
        return Quadratic(self.sigma * (self.p - 1) * floor ** (self.p - 2))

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


Numbers = tuple[float, ...] | dict  # one for all weights, one for each, or some by name


def _for_each_weight(name: str, values: Numbers, weights: list[str]) -> np.ndarray:
    if isinstance(values, dict):
        for key in values:
            if key not in weights:
                raise OptionError(f"{option(name)}: {unknown('kernel', key, weights)}")
        return np.array([values.get(weight, 1.0) for weight in weights], float)
    if len(values) not in (1, len(weights)):
        raise OptionError(
            f"{option(name)} has {len(values)} values, but there are {len(weights)} weights; give one, or one each"
        )
    return np.full(len(weights), values, float)


@dataclass(frozen=True)
class PenaltyOptions:
    """A penalty as a user asks for it, before the weights are known. The fields are options of `train-mkl`.

    To add one, define `name` and `build`, and list it in `PENALTIES`.
    """

    sigma: Numbers | None = None
    name: ClassVar[str]

    def __post_init__(self) -> None:
        values = self.sigma.values() if isinstance(self.sigma, dict) else self.sigma
        if not all(0 < value < np.inf for value in values or ()):
            raise OptionError(f"{option('sigma')} must be above 0, or the weights grow for ever")

    @property
    def signed(self) -> bool:
        """Whether weights may be negative."""
        return False

    @property
    def pulls_to_zero(self) -> bool:
        """Whether the penalty is least, and has no constraint, at weights of 0."""
        return True

    @property
    def allows_zero(self) -> bool:
        """Whether weights of 0 cost no more than any others."""
        return self.pulls_to_zero

    def flags(self) -> dict[str, Any]:
        """The options that ask for this penalty."""
        return {"penalty": self.name} | vars(self)

    def alternatives(self) -> list[Self]:
        """The settled penalties that validation chooses among, the likeliest first."""
        return [self]

    def build(self, sigma: np.ndarray, names: list[str]) -> Penalty:
        """The penalty on the weights of these `names`, with a σ for each."""
        raise NotImplementedError

    def on(self, names: list[str], strength: float | None = None) -> Penalty:
        """The penalty on the weights of these `names`, with σ multiplied by `strength`."""
        return self.build(_for_each_weight("sigma", self.sigma or (1.0,), names) * (strength or 1), names)


@dataclass(frozen=True)
class _NormOptions(PenaltyOptions):
    """Without σ or a strength, a norm is a constraint: it is 1."""

    @property
    def power(self) -> float:
        raise NotImplementedError

    @property
    def pulls_to_zero(self) -> bool:
        return self.sigma is not None

    @property
    def allows_zero(self) -> bool:
        return self.pulls_to_zero or self.power > 1

    def build(self, sigma: np.ndarray, names: list[str]) -> Penalty:
        return Power(sigma, self.power)

    def on(self, names: list[str], strength: float | None = None) -> Penalty:
        if self.sigma or strength:
            return super().on(names, strength)
        return Ball(self.power) if self.power > 1 else Simplex()


@dataclass(frozen=True)
class L1Options(_NormOptions):
    """The sum of the weights."""

    name: ClassVar[str] = "l1"
    power: ClassVar[float] = 1.0


@dataclass(frozen=True)
class L2Options(_NormOptions):
    """The weights' length."""

    name: ClassVar[str] = "l2"
    power: ClassVar[float] = 2.0


@dataclass(frozen=True)
class LpOptions(_NormOptions):
    """The weights' p-norm. Without `p`, validation chooses it."""

    p: float | None = None
    name: ClassVar[str] = "lp"

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.p is not None and not 1 <= self.p <= 100:
            raise OptionError(
                f"{option('p')} must lie between 1 and 100; for sparser weights use {option('penalty', 'log')}"
            )

    @property
    def power(self) -> float:
        return self.p or 2.0

    def alternatives(self) -> list[Self]:
        return [self] if self.p else [replace(self, p=p) for p in (2.0, 1.1, 4 / 3, 4.0)]


@dataclass(frozen=True)
class ElasticNetOptions(PenaltyOptions):
    """l1 for the share `ratio`, by default half, and l2 for the rest."""

    ratio: float | None = None
    name: ClassVar[str] = "elastic-net"

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.ratio is not None and not 0 <= self.ratio < 1:
            raise OptionError(f"{option('ratio')} must be at least 0 and below 1")

    def build(self, sigma: np.ndarray, names: list[str]) -> Penalty:
        return ElasticNet(sigma) if self.ratio is None else ElasticNet(sigma, self.ratio)


@dataclass(frozen=True)
class LogarithmOptions(PenaltyOptions):
    """Σ σ·log(1 + d)."""

    name: ClassVar[str] = "log"

    def build(self, sigma: np.ndarray, names: list[str]) -> Penalty:
        return Logarithm(sigma, knee=1.0)


@dataclass(frozen=True)
class GaussianOptions(PenaltyOptions):
    """By default the `mean` is even weights. `covariance` is a variance, one for each weight, or a flattened matrix."""

    mean: tuple[Real, ...] | None = None
    covariance: tuple[Real, ...] | None = None
    negative: bool = False
    name: ClassVar[str] = "gaussian"

    @property
    def signed(self) -> bool:
        return self.negative

    @property
    def pulls_to_zero(self) -> bool:
        return False

    def build(self, sigma: np.ndarray, names: list[str]) -> Penalty:
        count = len(names)
        mean = _for_each_weight("mean", self.mean or (1 / count,), names)
        covariance = self.covariance or (1.0,)
        if count > 1 and len(covariance) == count**2:
            matrix = np.reshape(covariance, (count, count))
            if np.allclose(matrix, matrix.T) and np.linalg.eigvalsh(matrix)[0] > 1e-12 * matrix.trace():
                return Gaussian(mean, np.linalg.inv(matrix) * np.sqrt(np.outer(sigma, sigma)), self.negative)
        else:
            variances = _for_each_weight("covariance", covariance, names)
            if variances.min() > 0:
                return Gaussian(mean, sigma / variances, self.negative)
        raise OptionError(f"{option('covariance')} must be symmetric and positive definite")


@dataclass(frozen=True)
class GivenPenalty(PenaltyOptions):
    """A finished `Penalty`, such as a user's own."""

    given: Penalty = field(default_factory=Simplex)

    def flags(self) -> dict[str, Any]:
        return {"penalty": type(self.given).__name__.lower()}

    @property
    def pulls_to_zero(self) -> bool:
        return False

    def build(self, sigma: np.ndarray, names: list[str]) -> Penalty:
        return self.given


# Where options such as `p` come without a penalty's name, they mean the first that takes them.
PENALTIES: dict[str, type[PenaltyOptions]] = {
    kind.name: kind for kind in (L1Options, L2Options, LpOptions, ElasticNetOptions, LogarithmOptions, GaussianOptions)
}
