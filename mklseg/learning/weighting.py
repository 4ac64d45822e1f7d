"""The ways to weigh kernels, one for each value of `--combine`. Each holds its own options and checks them."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Literal

import numpy as np

from mklseg.learning import fitting
from mklseg.learning.alignment import aligned_weights
from mklseg.learning.combinations import COMBINATIONS, Combination, Linear, Mirrored, Product, Sum
from mklseg.learning.fitting import Solver, Trained
from mklseg.learning.losses import Classify, Loss
from mklseg.learning.penalties import L1Options, PenaltyOptions
from mklseg.learning.preparing import Prepared, TrainingSet
from mklseg.learning.selection.folds import Selection
from mklseg.support.compatibility import option
from mklseg.support.errors import DataError, OptionError

# Trains on one set of rows at any C. It gives one predictor, or one for each step of a path.
Learner = Callable[[Loss, Solver], list[Trained]]


@dataclass(frozen=True)
class Weighting:
    """Define `name` and `learner`, and list the class in `WEIGHTINGS`."""

    name: ClassVar[str]
    has_cost: ClassVar[bool] = True
    allows_ridge: ClassVar[bool] = False
    is_one_kernel: ClassVar[bool] = True  # the machines share one combined kernel, so that landmarks can use it
    cost_factor: ClassVar[float] = 1.0  # multiplies the C that the search starts from

    @property
    def combination(self) -> Combination:
        """How the weights make a kernel."""
        return Sum()

    @property
    def needs_folds(self) -> bool:
        """Whether validation runs even at a given C."""
        return False

    @property
    def can_shard(self) -> bool:
        """Whether the binary problems can be solved apart."""
        return False

    @property
    def strengths(self) -> tuple[float | None, ...]:
        """The penalty's strength for each predictor that the learner gives."""
        return (None,)

    @property
    def cost_proxy(self) -> "Weighting":
        """The weighting whose validation chooses C."""
        return self

    def flags(self) -> dict[str, Any]:
        """The options that ask for this weighting."""
        return {"combine": self.name}

    def check(self, loss: Loss) -> None:
        """Refuse a loss that does not go with this weighting."""
        if not loss.supervised:
            raise OptionError(f"{option('combine', self.name)} needs a target, and {loss.task} has none")

    def alternatives(self) -> list["Weighting"]:
        """The settled weightings that validation chooses among at one C, the likeliest first."""
        return [self]

    def on(self, prepared: Prepared) -> Combination:
        """The combination, with mirror images if the prepared distances have them."""
        if not prepared.inputs.mirrored:
            return self.combination
        shares = [kernel.mirror for kernel in prepared.inputs.kernels]
        return Mirrored(self.combination, max(shares, key=abs))

    def learner(self, rows: TrainingSet, selection: Selection) -> Learner:
        """Do all that does not depend on C, and return the rest."""
        raise NotImplementedError

    def _need_classes(self, loss: Loss) -> None:
        if not isinstance(loss, Classify):
            raise OptionError(f"{option('combine', self.name)} goes with {option('task', 'classify')}")


@dataclass(frozen=True)
class Rule(Weighting):
    """Weights that do not depend on the machines. Define `weights`; by default they are even."""

    allows_ridge: ClassVar[bool] = True

    @property
    def can_shard(self) -> bool:
        return True

    def weights(self, rows: TrainingSet, seed: int) -> np.ndarray:
        """A weight for each kernel."""
        count = len(rows.prepared.names)
        return np.full(count, 1 / count)

    def on_kernel(
        self, combination: Combination, weights: np.ndarray, kernel: np.ndarray, rows: TrainingSet
    ) -> Learner:
        """The learner on the combined `kernel`, (rows, rows)."""

        def learn(loss: Loss, solver: Solver) -> list[Trained]:
            if loss.machine != "ridge":
                return [fitting.fit_fixed(combination, weights, kernel, rows.target, loss, solver)]
            from mklseg.learning.least_squares import fit_least_squares

            return [fit_least_squares(combination, weights, kernel, rows, loss)]

        return learn

    def learner(self, rows: TrainingSet, selection: Selection) -> Learner:
        weights = self.weights(rows, selection.seed)
        combination = self.on(rows.prepared)
        return self.on_kernel(combination, weights, rows.kernel(combination, weights), rows)


@dataclass(frozen=True)
class Average(Rule):
    """The mean of the kernels."""

    name: ClassVar[str] = "average"

    def check(self, loss: Loss) -> None:
        """Even weights need no target."""


@dataclass(frozen=True)
class FixedProduct(Average):
    """The geometric mean of the kernels."""

    name: ClassVar[str] = "fixed-product"
    combination: ClassVar[Combination] = Product()


@dataclass(frozen=True)
class Single(Rule):
    """The kernel with the least leave-one-out loss, alone."""

    name: ClassVar[str] = "single"

    def weights(self, rows: TrainingSet, seed: int) -> np.ndarray:
        from mklseg.learning.selection.leave_one_out import single_losses

        losses = single_losses(rows, seed)
        return (np.arange(len(losses)) == losses.argmin()).astype(float)


@dataclass(frozen=True)
class Alignment(Rule):
    """The sum that is best aligned with the target."""

    name: ClassVar[str] = "alignment"

    def weights(self, rows: TrainingSet, seed: int) -> np.ndarray:
        return aligned_weights(rows.weighing_data(), rows.target)


@dataclass(frozen=True)
class TunedSum(Rule):
    """The sum with the least leave-one-out loss."""

    name: ClassVar[str] = "tuned-sum"

    def weights(self, rows: TrainingSet, seed: int) -> np.ndarray:
        from mklseg.learning.selection.leave_one_out import tuned_weights

        return tuned_weights(self.on(rows.prepared), rows, seed)


@dataclass(frozen=True)
class TunedProduct(TunedSum):
    """The product with the least leave-one-out loss."""

    name: ClassVar[str] = "tuned-product"
    combination: ClassVar[Combination] = Product()


@dataclass(frozen=True)
class Nearest(Rule):
    """No SVM: the nearest neighbour under the mean of the kernels."""

    name: ClassVar[str] = "nearest"
    has_cost: ClassVar[bool] = False
    allows_ridge: ClassVar[bool] = False
    is_one_kernel: ClassVar[bool] = False
    can_shard: ClassVar[bool] = False

    def check(self, loss: Loss) -> None:
        self._need_classes(loss)

    def on_kernel(
        self, combination: Combination, weights: np.ndarray, kernel: np.ndarray, rows: TrainingSet
    ) -> Learner:
        return lambda loss, solver: [fitting.fit_nearest(weights, kernel, rows.target)]


@dataclass(frozen=True)
class Probe(Rule):
    """A linear probe on the channels side by side: logistic regression for classes, and otherwise the task's loss."""

    name: ClassVar[str] = "probe"
    combination: ClassVar[Combination] = Linear()
    can_shard: ClassVar[bool] = False
    allows_ridge: ClassVar[bool] = False
    cost_factor: ClassVar[float] = 10.0

    def check(self, loss: Loss) -> None:
        super().check(loss)
        if isinstance(loss, Classify) and loss.multiclass != Classify.multiclass:
            raise OptionError(f"{option('combine', self.name)} fits all classes at once; drop {option('multiclass')}")

    def on_kernel(
        self, combination: Combination, weights: np.ndarray, kernel: np.ndarray, rows: TrainingSet
    ) -> Learner:
        if rows.target.multilabel or not rows.target.classes:
            return super().on_kernel(combination, weights, kernel, rows)
        from mklseg.learning.probe import LogisticProbe

        return LogisticProbe(combination, weights, kernel, rows.target)


@dataclass(frozen=True)
class Boost(Weighting):
    """LP-β. Validation repeats all of it inside each fold, so the mean of the kernels chooses its C."""

    name: ClassVar[str] = "boost"
    is_one_kernel: ClassVar[bool] = False
    needs_folds: ClassVar[bool] = True
    cost_proxy: ClassVar[Weighting] = Average()

    def check(self, loss: Loss) -> None:
        self._need_classes(loss)
        if isinstance(loss, Classify) and loss.multiclass == "one-vs-one":
            raise OptionError(f"{option('combine', self.name)} needs a score for each class, not one-vs-one")

    def learner(self, rows: TrainingSet, selection: Selection) -> Learner:
        from mklseg.learning.boosting import fit_boosted

        folds = selection.split(replace(rows.target, held_out=None))
        if not folds and rows.rows is None:
            raise DataError(
                "boost needs out-of-fold scores, and so two rows or groups in some class; "
                f"use {option('combine', 'average')}"
            )
        return lambda loss, solver: [fit_boosted(rows, folds, loss, solver)]


@dataclass(frozen=True)
class Automatic(Average):
    """Tuned weights, unless validation shows that another rule is better."""

    name: ClassVar[str] = "auto"
    needs_folds: ClassVar[bool] = True
    can_shard: ClassVar[bool] = False


@dataclass(frozen=True)
class Learned(Weighting):
    """Weights that minimise the machines' own objective, plus a penalty.

    `log_det` adds −½·log_det·log|K(d)|. `path` lists multiples of the penalty, of which validation keeps the best.
    """

    form: Combination = field(default_factory=Sum)
    penalty: PenaltyOptions = field(default_factory=L1Options)
    weights: Literal["per-class", "shared"] = "shared"
    log_det: float | None = None
    path: tuple[float, ...] | None = None

    def __post_init__(self) -> None:
        if not all(0 < strength < np.inf for strength in self.path or ()):
            raise OptionError(f"{option('path')} must be above 0, or the weights grow for ever")
        if self.penalty.signed and type(self.form) is not Sum:
            raise OptionError(f"{option('negative', True)} needs {option('combine', 'sum')}")

    @property
    def name(self) -> str:  # type: ignore[override]
        """The combination's name."""
        names = {kind: name for name, kind in COMBINATIONS.items()}
        return names.get(type(self.form), type(self.form).__name__)

    @property
    def is_one_kernel(self) -> bool:  # type: ignore[override]
        """Whether all classes share their weights."""
        return self.weights == "shared"

    @property
    def combination(self) -> Combination:
        return self.form

    @property
    def needs_folds(self) -> bool:
        return bool(self.path) or len(self.alternatives()) > 1

    @property
    def can_shard(self) -> bool:
        return self.weights == "per-class"

    @property
    def strengths(self) -> tuple[float | None, ...]:
        return self.path or (None,)

    def flags(self) -> dict[str, Any]:
        flags = {"combine": self.name, "weights": self.weights, "log_det": self.log_det, "path": self.path}
        if self.name in COMBINATIONS:
            flags |= vars(self.form)
        return flags | self.penalty.flags()

    def check(self, loss: Loss) -> None:
        if isinstance(loss, Classify) and loss.multiclass == "joint" and self.weights == "per-class":
            raise OptionError(f"{option('multiclass', 'joint')} is one problem, so its weights are shared")
        if loss.supervised:
            return
        if self.path or self.penalty.pulls_to_zero:
            raise OptionError(
                f"{loss.task} has no finite optimum here; drop {option('sigma')} and {option('path')}, "
                "and use l1, l2, lp or gaussian"
            )
        if self.penalty.allows_zero and type(self.form) is not Sum:
            raise OptionError(
                f"with {loss.task}, this kernel would shrink to a constant; use {option('penalty', 'l1')}"
            )

    def alternatives(self) -> list[Weighting]:
        return [replace(self, penalty=penalty) for penalty in self.penalty.alternatives()]

    def learner(self, rows: TrainingSet, selection: Selection) -> Learner:
        combination = self.on(rows.prepared)
        names = combination.names(rows.prepared.names)
        penalties = [self.penalty.on(names, strength) for strength in self.strengths]

        def learn(loss: Loss, solver: Solver) -> list[Trained]:
            method = replace(solver.method(combination), log_det=(self.log_det or 0) / 2, definite=self.penalty.signed)
            methods = [replace(method, penalty=penalty) for penalty in penalties]
            return fitting.fit_path(methods, solver.problems(loss, rows.target), rows, self.weights == "per-class")

        return learn


WEIGHTINGS: dict[str, type[Weighting]] = {
    kind.name: kind
    for kind in (Automatic, Average, FixedProduct, Single, Alignment, TunedSum, TunedProduct, Boost, Nearest, Probe)
}
