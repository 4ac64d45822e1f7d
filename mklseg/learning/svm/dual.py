"""The one dual problem that every loss becomes, and its solution at a fixed kernel."""

from dataclasses import dataclass, replace

import numpy as np

from mklseg.support.lazy import cached_property

_STEPS = 10_000_000
_INNER_STEPS = 100_000


@dataclass(frozen=True)
class Dual:
    """Maximise targetsᵀβ − ½βᵀQβ for β in [lower, upper], keeping each group's sum at that of `start`.

    Variable v adds βᵥ·k(rows[v], ·) to function number `outputs[v]`. Groups are sorted. With `minus`, it adds
    βᵥ·(k(rows[v], ·) − k(minus[v], ·)) instead, and no sum is kept.
    """

    rows: np.ndarray
    targets: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    start: np.ndarray
    groups: np.ndarray
    outputs: np.ndarray
    functions: int = 1
    minus: np.ndarray | None = None

    @classmethod
    def of(
        cls,
        rows: np.ndarray,
        targets: np.ndarray | float,
        lower: np.ndarray | float,
        upper: np.ndarray | float,
        start: np.ndarray | float = 0.0,
        groups: np.ndarray | int = 0,
        outputs: np.ndarray | int = 0,
        minus: np.ndarray | None = None,
    ) -> "Dual":
        """Build a dual from arrays or from constants."""
        count = len(rows)
        return cls(
            rows=np.full(count, rows, np.uint32),
            targets=np.full(count, targets, np.float64),
            lower=np.full(count, lower, np.float64),
            upper=np.full(count, upper, np.float64),
            start=np.full(count, start, np.float64),
            groups=np.full(count, groups, np.uint32),
            outputs=np.full(count, outputs, np.uint32),
            functions=int(np.max(outputs)) + 1,
            minus=None if minus is None else minus.astype(np.uint32),
        )

    @cached_property
    def edges(self) -> np.ndarray:
        """Where each group starts, and where the last one ends."""
        if self.groups[0] == self.groups[-1]:
            return np.array([0, len(self.rows)])
        return np.concatenate([[0], np.flatnonzero(self.groups[1:] != self.groups[:-1]) + 1, [len(self.rows)]])

    @cached_property
    def box(self) -> np.ndarray:
        """The targets, the lower and the upper bounds: (3, variables)."""
        return np.array([self.targets, self.lower, self.upper], float)

    @cached_property
    def in_order(self) -> bool:
        """Whether variable v is just row v, in one function, with one sum over all."""
        one_sum = len(self.edges) == 2 and self.minus is None and self.functions == 1
        return one_sum and bool((self.rows == np.arange(len(self.rows))).all())

    @cached_property
    def unit(self) -> float:
        """The size of the targets, which tolerances are relative to."""
        return float(np.ptp(self.targets)) / 2 or 1.0

    def coefficients(self, beta: np.ndarray, count: int) -> np.ndarray:
        """Each function's coefficient for each of `count` training rows: (functions, count)."""
        if len(beta) == count and self.in_order:
            return beta[None].copy()
        totals = np.bincount(self.outputs * np.int64(count) + self.rows, beta, self.functions * count)
        if self.minus is not None:
            totals -= np.bincount(self.minus, beta, count)
        return totals.reshape(self.functions, count)

    def at_variables(self, values: np.ndarray, variables: np.ndarray) -> np.ndarray:
        """Read functions' values, (..., functions, rows), as these variables see them."""
        seen = values[..., self.outputs[variables], self.rows[variables]]
        return seen if self.minus is None else seen - values[..., 0, self.minus[variables]]

    def sums(self, variables: np.ndarray) -> np.ndarray:
        """Which of these variables, in order, each sum that they must keep adds up: (sums, variables)."""
        if self.minus is not None or len(self.edges) == 2:
            return np.ones((int(self.minus is None), len(variables)), bool)
        groups = self.groups[variables]
        return groups == groups[np.diff(groups, prepend=-1) > 0, None]

    def matrix(self, kernel: np.ndarray) -> np.ndarray:
        """Q, (variables, variables), for the training rows' kernel matrix."""
        out = kernel.take(self.rows, 0)
        if self.minus is not None:
            out -= kernel.take(self.minus, 0)
            return out.take(self.rows, 1) - out.take(self.minus, 1)
        out = out.take(self.rows, 1)
        return out if self.functions == 1 else out * (self.outputs[:, None] == self.outputs)

    def take(self, variables: np.ndarray) -> "Dual":
        """This dual on some of its variables."""
        names = ("rows", "targets", "lower", "upper", "start", "groups", "outputs", "minus")
        arrays = {name: getattr(self, name) for name in names}
        return replace(self, **{name: array[variables] for name, array in arrays.items() if array is not None})

    def compact(self) -> tuple["Dual", np.ndarray]:
        """This dual on only the training rows that it uses, and those rows."""
        if self.in_order:
            return self, np.arange(len(self.rows))
        used, inverse = np.unique(self.rows if self.minus is None else [self.rows, self.minus], return_inverse=True)
        places = inverse.astype(np.uint32).reshape(-1, len(self.rows))
        minus = None if self.minus is None else places[1]
        return replace(self, rows=places[0], minus=minus), used.astype(np.int64)


@dataclass(frozen=True)
class Solution:
    """`fitted` is each function's value on each training row, without the bias; `offsets` is each group's bias."""

    beta: np.ndarray
    coefficients: np.ndarray
    fitted: np.ndarray
    offsets: np.ndarray
    objective: float
    converged: bool


def solution_of(dual: Dual, beta: np.ndarray, fitted: np.ndarray, offsets: np.ndarray, converged: bool) -> Solution:
    """A solver's results, with the coefficients and the objective that follow from them."""
    coefficients = dual.coefficients(beta, fitted.shape[1])
    objective = dual.targets @ beta - np.vdot(coefficients, fitted) / 2
    return Solution(beta, coefficients, fitted, offsets, float(objective), converged)


def _scratch(count: int, dtype: np.dtype) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    return np.empty((3, count), np.uint32), np.empty((4, count)), np.empty((3, count), dtype)


def solve(dual: Dual, kernel: np.ndarray, tolerance: float = 1e-3, start: np.ndarray | None = None) -> Solution:
    """Solve until no pair of variables violates optimality by more than `tolerance`, from any feasible `start`."""
    from mklseg.learning.svm import smo  # Numba loads only for training

    beta = (dual.start if start is None else start).copy()
    fitted = np.zeros((dual.functions, len(kernel)))
    if beta.any():
        from mklseg.learning.stacks import products

        fitted = products(kernel[None], dual.coefficients(beta, len(kernel)))[0]
    offsets = np.zeros(len(dual.edges) - 1)
    tolerance *= dual.unit
    if dual.minus is None:
        scratch = _scratch(len(beta), kernel.dtype)
        done = smo.solve_groups(
            kernel, dual.rows, dual.outputs, dual.edges, dual.box, beta, fitted, offsets, *scratch, tolerance, _STEPS
        )
    else:
        chosen = np.empty(len(beta), np.uint32)
        done = smo.solve_differences(
            kernel, dual.rows, dual.minus, dual.box, beta, fitted[0], chosen, tolerance, _STEPS
        )
    return solution_of(dual, beta, fitted, offsets, done)


def improve(kernel: np.ndarray, box: np.ndarray, beta: np.ndarray, fitted: np.ndarray, tolerance: float) -> float:
    """`solve` for inner loops: in place, with a variable for each row of the kernel and one sum. It gives the bias.

    `box` is as a dual's, and `fitted`, (rows,), holds β @ kernel. The bias is NaN if the steps ran out.
    """
    from mklseg.learning.svm import smo

    count = len(beta)
    rows = np.arange(count, dtype=np.uint32)
    layout = (rows, np.zeros(count, np.uint32), np.array([0, count]))
    offsets = np.empty(1)
    scratch = _scratch(count, kernel.dtype)
    done = smo.solve_groups(kernel, *layout, box, beta, fitted[None], offsets, *scratch, tolerance, _INNER_STEPS)
    return float(offsets[0]) if done else np.nan
