"""Losses. Each holds its own options, turns a target into named dual problems, and assesses held-out scores."""

from dataclasses import dataclass, replace
from itertools import combinations
from typing import ClassVar, Literal, Self

import numpy as np

from mklseg.learning.selection import assessment
from mklseg.learning.selection.assessment import Assessment
from mklseg.learning.svm.dual import Dual
from mklseg.learning.targets import Decoder, Target
from mklseg.support.compatibility import option
from mklseg.support.errors import DataError, OptionError, unknown

MOST_GRADES = 50
MOST_PAIRS = 100_000
_UNBALANCED = 1.25  # the ratio of class sizes from which validation chooses class weights


@dataclass(frozen=True)
class Problems:
    """Duals by name. With `biased`, a dual's one offset is its function's bias."""

    duals: dict[str, Dual]
    decoder: Decoder
    biased: bool = True


def hinge(rows: np.ndarray, positive: np.ndarray, costs: np.ndarray | float, groups: np.ndarray | int = 0) -> Dual:
    """The dual of a binary SVM. `rows`, `positive`, `costs` and `groups` have an entry for each variable."""
    lower = np.where(positive, 0, -costs)
    upper = np.where(positive, costs, 0)
    return Dual.of(rows, np.where(positive, 1, -1), lower, upper, groups=groups)


def graded_pairs(values: np.ndarray, seed: int) -> np.ndarray:
    """All (better, worse) pairs of rows, or a random MOST_PAIRS of them: (pairs, 2)."""
    order = np.argsort(values, kind="stable")
    below = np.searchsorted(values[order], values[order])
    ends = np.cumsum(below)
    if ends[-1] <= MOST_PAIRS:
        numbers = np.arange(ends[-1])
    else:
        numbers = np.random.default_rng(seed).choice(ends[-1], MOST_PAIRS, replace=False)
    better = np.searchsorted(ends, numbers, side="right")
    worse = numbers - (ends - below)[better]
    return order[np.column_stack([better, worse])]


@dataclass(frozen=True)
class Loss:
    """Define `problems` and `assess`. The fields are options of `train-mkl`; without `C`, validation chooses it.

    The `machine` "ridge" puts the squared error in place of the loss's own.
    """

    C: float | None = None
    machine: Literal["svm", "ridge"] | None = None
    task: ClassVar[str]
    supervised: ClassVar[bool] = True
    has_probabilities: ClassVar[bool] = False
    has_least_squares: ClassVar[bool] = False

    def __post_init__(self) -> None:
        if self.C is not None and not 0 < self.C < np.inf:
            raise OptionError(f"{option('C')} must be a number above 0")

    @property
    def cost(self) -> float:
        """C, once it is settled."""
        return 1.0 if self.C is None else self.C

    @property
    def needs_folds(self) -> bool:
        """Whether held-out scores are needed even at a given C."""
        return False

    @property
    def in_libsvm(self) -> bool:
        """Whether LIBSVM has this loss."""
        return True

    @property
    def allows_ridge(self) -> bool:
        """Whether no option of this loss needs an SVM."""
        return self.has_least_squares

    def check(self, target: Target) -> None:
        """Refuse a target that this loss cannot learn."""
        if target.pairs is None and not target.varies:
            found = f"one class only, {target.classes[0]!r}" if len(target.classes) == 1 else "one value only"
            raise DataError(f"the target has {found}; training needs at least two")

    def usual_cost(self, target: Target) -> float:
        """Where the search for C starts, for kernels of unit diagonal."""
        return 10.0

    def alternatives(self, target: Target) -> list[Self]:
        """The settled losses that validation chooses among, the likeliest first."""
        return [self]

    def unvalidated(self) -> Self:
        """The settled loss to use where validation chooses none."""
        return self

    def problem_size(self, target: Target) -> int:
        """About how many rows each of the problems has."""
        return len(target)

    def row_factors(self, target: Target) -> np.ndarray:
        """How much each row counts: (rows,)."""
        return target.row_weights

    def problems(self, target: Target) -> Problems:
        """The duals whose solutions make the predictor."""
        raise NotImplementedError

    def assess(self, scores: np.ndarray, target: Target, rows: np.ndarray, folds: np.ndarray) -> Assessment:
        """Judge `scores`, (held, outputs), for the `rows` of the target that were held out, each in one of `folds`."""
        return assessment.assess_values(scores, target.take(rows))


@dataclass(frozen=True)
class Classify(Loss):
    """The hinge loss. Class weights multiply C, and validation moves the scores their way; "offsets" does only that."""

    multiclass: Literal["one-vs-all", "one-vs-one", "joint"] = "one-vs-all"
    class_weight: Literal["auto", "none", "offsets", "balanced"] | dict = "auto"
    task: ClassVar[str] = "classify"
    has_least_squares: ClassVar[bool] = True
    has_probabilities: ClassVar[bool] = True

    @property
    def needs_folds(self) -> bool:
        return self.class_weight == "offsets"

    @property
    def in_libsvm(self) -> bool:
        return self.multiclass != "joint"

    @property
    def allows_ridge(self) -> bool:
        return self.multiclass == "one-vs-all"

    def check(self, target: Target) -> None:
        super().check(target)
        if not isinstance(self.class_weight, dict):
            return
        for name in self.class_weight:
            if name not in target.classes:
                raise OptionError(f"{option('class_weight')}: {unknown('class', name, target.classes)}")

    def alternatives(self, target: Target) -> list[Self]:
        sizes = target.class_sizes()
        if self.class_weight != "auto" or sizes.max() < _UNBALANCED * sizes[sizes > 0].min():
            return [self.unvalidated()]
        return [replace(self, class_weight="offsets"), replace(self, class_weight="balanced")]

    def unvalidated(self) -> Self:
        return replace(self, class_weight="none") if self.class_weight == "auto" else self

    def problem_size(self, target: Target) -> int:
        return 2 * len(target) // len(target.classes) if self.multiclass == "one-vs-one" else len(target)

    def _class_weights(self, target: Target) -> np.ndarray:
        if isinstance(self.class_weight, dict):
            return np.array([self.class_weight.get(name, 1.0) for name in target.classes])
        if self.class_weight not in ("offsets", "balanced"):
            return np.ones(len(target.classes))
        sizes = target.class_sizes()
        mean = sizes[sizes > 0].mean()
        return mean / np.where(sizes > 0, sizes, mean)

    def row_factors(self, target: Target) -> np.ndarray:
        if self.class_weight == "offsets":
            return target.row_weights
        return target.row_weights * self._class_weights(target)[target.values]

    def problems(self, target: Target) -> Problems:
        costs = self.cost * self.row_factors(target)
        if self.multiclass == "joint":
            return _joint(target, costs)
        if len(target.classes) == 2:
            first, second = target.classes
            dual = hinge(np.arange(len(target)), target.values == 1, costs)
            return Problems({f"{second} vs {first}": dual}, Decoder("signed", target.classes))
        if self.multiclass == "one-vs-one":
            return _one_vs_one(target, costs)
        return Problems(_one_vs_all(target, costs), Decoder("direct", target.classes))

    def assess(self, scores: np.ndarray, target: Target, rows: np.ndarray, folds: np.ndarray) -> Assessment:
        return assessment.assess_classes(scores, target.take(rows), self._class_weights(target))


def _one_vs_all(target: Target, costs: np.ndarray) -> dict[str, Dual]:
    members = np.ascontiguousarray(target.table().T > 0)
    boxes = zip(2.0 * members - 1, np.where(members, 0, -costs), np.where(members, costs, 0), strict=True)
    first = hinge(np.arange(len(target)), members[0], costs)
    duals = [replace(first, targets=targets, lower=lower, upper=upper) for targets, lower, upper in boxes]
    return dict(zip(target.classes, duals, strict=True))


def _one_vs_one(target: Target, costs: np.ndarray) -> Problems:
    pairs = list(combinations(np.unique(target.values), 2))
    duals = {}
    for first, second in pairs:
        rows = np.flatnonzero((target.values == first) | (target.values == second))
        name = f"{target.classes[first]} vs {target.classes[second]}"
        duals[name] = hinge(rows, target.values[rows] == first, costs[rows])
    return Problems(duals, Decoder("votes", target.classes, np.array(pairs)))


def _joint(target: Target, costs: np.ndarray) -> Problems:
    """Crammer and Singer (2001): the true class must beat every other by 1."""
    count = len(target.classes)
    rows, outputs = np.divmod(np.arange(len(target) * count), count)
    own = target.values[rows] == outputs
    lower = np.where(own, 0, -costs[rows])
    upper = np.where(own, costs[rows], 0)
    dual = Dual.of(rows, own, lower, upper, groups=rows, outputs=outputs)
    return Problems({"joint": dual}, Decoder("direct", target.classes), biased=False)


@dataclass(frozen=True)
class Multilabel(Loss):
    """Several labels a row: a hinge loss for each label. Validation sets each one's threshold."""

    task: ClassVar[str] = "multilabel"
    has_least_squares: ClassVar[bool] = True
    has_probabilities: ClassVar[bool] = True

    def problems(self, target: Target) -> Problems:
        return Problems(_one_vs_all(target, self.cost * target.row_weights), Decoder("labels", target.classes))

    def assess(self, scores: np.ndarray, target: Target, rows: np.ndarray, folds: np.ndarray) -> Assessment:
        return assessment.assess_labels(scores, target.take(rows))


@dataclass(frozen=True)
class Regress(Loss):
    """The ε-insensitive loss. By default ε is 0.05 of the target's deviation."""

    epsilon: float | None = None
    task: ClassVar[str] = "regress"
    has_least_squares: ClassVar[bool] = True

    @property
    def allows_ridge(self) -> bool:
        return self.epsilon is None

    def usual_cost(self, target: Target) -> float:
        return float(target.values.std())

    def problems(self, target: Target) -> Problems:
        """One variable pushes each row's value up, and one pushes it down."""
        epsilon = 0.05 * target.values.std() if self.epsilon is None else self.epsilon
        rows = np.tile(np.arange(len(target)), 2)
        up = np.repeat([True, False], len(target))
        dual = hinge(rows, up, self.cost * target.row_weights[rows])
        targets = target.values[rows] + np.where(up, -epsilon, epsilon)
        return Problems({"regress": replace(dual, targets=targets)}, Decoder())


@dataclass(frozen=True)
class Novelty(Loss):
    """The one-class SVM (Schölkopf et al. 2001) at LIBSVM's scale. About a share ν of new normal rows score below 0."""

    nu: float = 0.1
    task: ClassVar[str] = "novelty"
    supervised: ClassVar[bool] = False

    def __post_init__(self) -> None:
        if self.C is not None:
            raise OptionError(f"novelty has no C; set {option('nu')}")
        if not 0 < self.nu < 1:
            raise OptionError(f"{option('nu')} must lie between 0 and 1")

    @property
    def needs_folds(self) -> bool:
        return True

    def check(self, target: Target) -> None:
        """Any rows will do."""

    def problems(self, target: Target) -> Problems:
        weights = target.row_weights
        before = np.cumsum(weights) - weights
        start = np.clip(self.nu * weights.sum() - before, 0, weights)
        return Problems({"novelty": Dual.of(np.arange(len(target)), 0, 0, weights, start=start)}, Decoder())

    def assess(self, scores: np.ndarray, target: Target, rows: np.ndarray, folds: np.ndarray) -> Assessment:
        """Scores grow with the training rows' total weight, so each fold's are scaled up to that of all rows."""
        truth = target.take(rows)
        trained_share = 1 - np.bincount(folds, truth.row_weights) / target.row_weights.sum()
        return assessment.assess_novelty(scores / trained_share[folds, None], truth, self.nu)


@dataclass(frozen=True)
class Ordinal(Loss):
    """One function and a threshold between each two grades, which every row must respect (Chu, Keerthi 2005)."""

    task: ClassVar[str] = "ordinal"

    @property
    def in_libsvm(self) -> bool:
        return False

    def check(self, target: Target) -> None:
        super().check(target)
        count = len(np.unique(target.values))
        if count > MOST_GRADES:
            raise DataError(
                f"the target has {count} grades, and the limit is {MOST_GRADES}; use {option('task', 'regress')}"
            )

    def problems(self, target: Target) -> Problems:
        grades, places = np.unique(target.values, return_inverse=True)
        if len(grades) == 1:  # a sample may hold no more
            grades = grades.repeat(2)
        cuts, rows = np.divmod(np.arange((len(grades) - 1) * len(target)), len(target))
        dual = hinge(rows, places[rows] > cuts, self.cost * target.row_weights[rows], cuts)
        return Problems({"ordinal": dual}, Decoder("grades", table=grades), biased=False)


@dataclass(frozen=True)
class Rank(Loss):
    """The better row of each pair must score higher by 1 (Herbrich, Graepel, Obermayer 2000)."""

    seed: int = 0
    task: ClassVar[str] = "rank"

    @property
    def in_libsvm(self) -> bool:
        return False

    def usual_cost(self, target: Target) -> float:
        return 10 / len(target) if target.pairs is None else 1.0

    def _pairs(self, target: Target) -> np.ndarray:
        return graded_pairs(target.values, self.seed) if target.pairs is None else target.pairs

    def problems(self, target: Target) -> Problems:
        better, worse = self._pairs(target).T
        if not len(better):
            raise DataError(
                f"no row ranks above another; give more pairs or grades, or fix {option('C')} so that no fold is needed"
            )
        costs = self.cost * target.row_weights[better] * target.row_weights[worse]
        return Problems({"rank": Dual.of(better, 1, 0, costs, minus=worse)}, Decoder(), biased=False)

    def assess(self, scores: np.ndarray, target: Target, rows: np.ndarray, folds: np.ndarray) -> Assessment:
        return assessment.assess_order(scores, self._pairs(target.take(rows)), folds)


LOSSES: dict[str, type[Loss]] = {loss.task: loss for loss in (Classify, Multilabel, Regress, Novelty, Ordinal, Rank)}
