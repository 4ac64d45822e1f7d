"""Kernel forms: a measure between rows, which no split affects, and a finish that is fitted on training rows."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Literal

import numpy as np

from mklseg.kernels import pairwise
from mklseg.kernels.pairwise import Measure
from mklseg.support.errors import DataError, lookup
from mklseg.support.stored import stored

Finish = Callable[[np.ndarray, "Form"], np.ndarray]  # gets γ × the measure, and may overwrite it


def _decay(values: np.ndarray, form: "Form") -> np.ndarray:
    return np.exp(np.negative(values, out=values), out=values)


def _power(values: np.ndarray, form: "Form") -> np.ndarray:
    values += form.offset
    out = values.copy()
    for _ in range(form.degree - 1):
        out *= values
    return out


def _tanh(values: np.ndarray, form: "Form") -> np.ndarray:
    return np.tanh(values - form.offset)


@dataclass(frozen=True)
class Kind:
    """Without a `finish`, the measure is the kernel. Without a `measure`, the matrix comes from the user."""

    measure: Measure | None
    finish: Finish | None = None
    definite: bool = True


KINDS = {
    "chi2": Kind(pairwise.CHI2, _decay),
    "intersection": Kind(pairwise.INTERSECTION),
    "hellinger": Kind(pairwise.ROOT_DOT),
    "rbf": Kind(pairwise.SQUARED, _decay),
    "linear": Kind(pairwise.DOT),
    "poly": Kind(pairwise.DOT, _power),
    "sigmoid": Kind(pairwise.DOT, _tanh, definite=False),
    "matching": Kind(None, _decay, definite=False),
    "gram": Kind(None, definite=False),
    "distance": Kind(None, _decay, definite=False),
}
COMPUTED = [name for name, kind in KINDS.items() if kind.measure]


@stored("kernels.form", "kernel gamma degree offset scale variables points")
@dataclass(frozen=True)
class Form:
    """A kernel and its settings.

    Without `gamma`, γ is 1 over the mean training distance, or over the mean training x·x. `scale` standardises
    columns, or whitens them, which turns x·y into xᵀΣ⁻¹y. `variables` picks columns, counted from 1.
    """

    kernel: str = "rbf"
    gamma: float | None = None
    degree: int = 3
    offset: float = 1.0
    scale: Literal["none", "standard", "whiten"] = "none"
    variables: tuple[int, ...] | None = None
    points: int = 128

    def __post_init__(self) -> None:
        lookup(KINDS, self.kernel, "kernel")

    @property
    def kind(self) -> Kind:
        """The kernel's measure and finish."""
        return KINDS[self.kernel]

    @property
    def is_distance(self) -> bool:
        """Whether the kernel is exp(−γ·measure)."""
        return self.kind.finish is _decay

    @property
    def measure(self) -> Measure:
        """How two rows of features are compared."""
        if self.kernel == "matching":
            from mklseg.kernels.matching import matching

            return Measure(partial(matching, points=self.points), distance=True, tile=96, chunk=None)
        assert self.kind.measure is not None, "a given matrix has no measure"
        return self.kind.measure

    def columns_of(self, features: np.ndarray) -> np.ndarray:
        """The columns of `features`, (rows, width), that the kernel sees."""
        if not self.variables:
            return features
        if max(self.variables) > features.shape[1]:
            raise DataError(f"has {features.shape[1]} columns, so there is no variable {max(self.variables)}")
        return features[:, np.subtract(self.variables, 1)]

    def finished(self, measured: np.ndarray, gamma: float) -> np.ndarray:
        """The kernel's values, as a new array."""
        return self.kind.finish(measured * gamma, self) if self.kind.finish else measured.copy()


@dataclass(frozen=True)
class Bank:
    """SimpleMKL's kernels (Rakotomamonjy et al. 2008): exp(−r²/2w²) for each width w, (x·y + 1)^k for each degree k."""

    widths: tuple[float, ...] = ()
    degrees: tuple[int, ...] = ()
    variables: Literal["all", "each", "both"] = "both"

    def forms(self, columns: dict[int, str]) -> dict[str, Form]:
        """The forms by name, on the `columns` given by their places from 0."""
        groups: dict[str, tuple[int, ...] | None] = {} if self.variables == "each" else {"all": None}
        if self.variables != "all":
            groups |= {f"[{name}]": (place + 1,) for place, name in columns.items()}
        forms = {}
        for group, chosen in groups.items():
            for width in self.widths:
                forms[f"{group}.rbf{width:g}"] = Form("rbf", 0.5 / width**2, scale="standard", variables=chosen)
            for degree in self.degrees:
                forms[f"{group}.poly{degree}"] = Form("poly", 1.0, degree, scale="standard", variables=chosen)
        return forms
