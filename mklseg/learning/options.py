"""The options of training, and which of them go together."""

from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from mklseg.learning import penalties
from mklseg.learning.combinations import COMBINATIONS, Combination
from mklseg.learning.penalties import Penalty
from mklseg.support import settings
from mklseg.support.errors import OptionError, lookup, unknown
from mklseg.support.settings import Real

# Ways to combine kernels whose weights do not come from the outer loop, each with the combination that it uses.
RULES = {
    "average": "sum",
    "fixed-product": "product",
    "single": "sum",
    "alignment": "sum",
    "tuned-sum": "sum",
    "tuned-product": "product",
    "boost": "sum",
    "nearest": "sum",
}
COMBINES = ["auto", *COMBINATIONS, *RULES]
PENALTIES = ["l1", "l2", "lp", "elastic-net", "log", "gaussian"]
_OF_LEARNED = ("penalty", "sigma", "p", "ratio", "mean", "covariance", "log_det", "negative", "path", "weights")


@dataclass(frozen=True)
class Options:
    """Each field is an option of `mklseg train-mkl`. None means: choose by validation, or use the usual value."""

    task: Literal["classify", "regress", "novelty", "ordinal", "rank"] = "classify"
    combine: str | Combination | None = None
    penalty: str | Penalty | None = None
    sigma: tuple[float, ...] | dict | None = None
    p: float | None = None
    ratio: float | None = None
    mean: tuple[Real, ...] | None = None
    covariance: tuple[Real, ...] | None = None
    log_det: float | None = None
    negative: bool = False
    path: tuple[float, ...] | None = None
    terms: int = 2
    dimensions: int = 2
    weights: Literal["per-class", "shared"] | None = None
    multiclass: Literal["one-vs-all", "one-vs-one", "joint"] = "one-vs-all"
    class_weight: Literal["balanced"] | dict | None = None
    C: float | None = None
    epsilon: float | None = None
    nu: float = 0.1
    normalize: Literal["diagonal", "trace", "none"] = "diagonal"
    mirror: float | None = None
    calibrate: bool = False
    landmarks: int | None = None
    folds: int = 5
    gap: float = 1e-3
    iterations: int = 1000
    solver: Literal["fast", "libsvm"] = "fast"
    seed: int = 0
    shard: tuple[int, ...] | None = None  # part I of N

    @property
    def cost(self) -> float:
        """C, once it is settled."""
        return 1.0 if self.C is None else self.C

    @property
    def learned(self) -> bool:
        """Whether the weights come from the outer loop."""
        return isinstance(self.combine, Combination) or self.combine in COMBINATIONS

    @property
    def combination(self) -> Combination:
        if isinstance(self.combine, Combination):
            return self.combine
        kind = COMBINATIONS[RULES.get(str(self.combine), str(self.combine))]
        return kind(**{name: getattr(self, name) for name in settings.names(kind)})

    def checked(self) -> "Options":
        """These options with `combine` settled, or an OptionError that names what cannot go together."""
        asked = [name for name in _OF_LEARNED if getattr(self, name) is not None and getattr(self, name) is not False]
        options = replace(self, combine=self.combine or ("sum" if asked or self.solver == "libsvm" else "auto"))
        if options.learned and options.penalty is None and options.combine != "projection":
            gaussian = self.mean or self.covariance or self.negative
            usual = "gaussian" if gaussian else "lp" if self.p else "elastic-net" if self.ratio is not None else "l1"
            options = replace(options, penalty=usual)
        for value, known, kind in ((options.combine, COMBINES, "--combine"), (options.penalty, PENALTIES, "--penalty")):
            if isinstance(value, str):
                lookup(dict.fromkeys(known), value, kind)
        for wrong, message in options._faults(
            [name for name in asked if name != "weights" or self.weights != "shared"]
        ):
            if wrong:
                raise OptionError(message)
        return options

    def _faults(self, asked: list[str]) -> list[tuple[object, str]]:
        flags = ", ".join("--" + name.replace("_", "-") for name in asked)
        classify, penalty, joint = self.task == "classify", self.penalty, self.multiclass == "joint"
        numbers = [*(self.sigma.values() if isinstance(self.sigma, dict) else self.sigma or ()), *(self.path or ())]
        unconstrained = self.sigma or self.path or penalty in ("elastic-net", "log")
        return [
            (asked and not self.learned, f"--combine {self.combine} learns no weights under a penalty; drop {flags}"),
            (
                self.combine == "projection" and set(asked) - {"weights"},
                f"a projection has length 1 and no penalty; drop {flags}",
            ),
            (self.p is not None and penalty != "lp", "--p goes with --penalty lp"),
            (
                self.p is not None and not 1 <= self.p <= 100,
                "--p must lie between 1 and 100; for sparser weights use --penalty log",
            ),
            (self.ratio is not None and penalty != "elastic-net", "--ratio goes with --penalty elastic-net"),
            (self.ratio is not None and not 0 <= self.ratio < 1, "--ratio must be at least 0 and below 1"),
            (
                (self.mean or self.covariance) and penalty != "gaussian",
                "--mean and --covariance go with --penalty gaussian",
            ),
            (
                self.negative and (penalty != "gaussian" or self.combine != "sum"),
                "--negative needs --combine sum --penalty gaussian",
            ),
            (
                not all(0 < value < np.inf for value in numbers),
                "--sigma and --path must be above 0, or the weights grow for ever",
            ),
            (self.C is not None and not 0 < self.C < np.inf, "-C must be a number above 0"),
            (not self.gap > 0, "--gap must be above 0"),
            (self.folds < 2, "--folds must be at least 2"),
            (not 0 < self.nu < 1, "--nu must lie between 0 and 1"),
            (self.mirror is not None and not -1 <= self.mirror <= 1, "--mirror must lie between -1 and 1"),
            (
                self.mirror and self.combine != "auto" and self.combination.needs != "grams",
                "--mirror works with sums of kernels only",
            ),
            (self.epsilon is not None and self.task != "regress", "--epsilon goes with --task regress"),
            (self.task == "novelty" and self.C is not None, "novelty has no C; set --nu"),
            (not classify and self.multiclass != "one-vs-all", f"--multiclass does not go with --task {self.task}"),
            (
                not classify and (self.class_weight or self.calibrate),
                "--class-weight and --calibrate go with --task classify",
            ),
            (
                not classify and self.combine in ("boost", "nearest"),
                f"--combine {self.combine} goes with --task classify",
            ),
            (
                self.combine == "boost" and self.multiclass == "one-vs-one",
                "--combine boost needs a score for each class, not one-vs-one",
            ),
            (
                self.landmarks
                and (
                    self.task not in ("classify", "regress")
                    or self.combine in ("boost", "nearest")
                    or self.weights == "per-class"
                ),
                "--landmarks classifies or regresses with one set of weights; not per class, boost or nearest",
            ),
            (
                self.shard
                and (
                    self.C is None
                    or self.combine in ("auto", "boost", "nearest")
                    or self.calibrate
                    or self.path
                    or self.landmarks
                    or (penalty == "lp" and not self.p)
                    or (self.learned and self.weights != "per-class")
                ),
                "--shard needs fixed settings: -C, and --weights per-class or a rule such as --combine average",
            ),
            (joint and self.weights == "per-class", "--multiclass joint is one problem, so its weights are shared"),
            (
                self.solver == "libsvm" and (joint or self.task in ("ordinal", "rank")),
                "LIBSVM has no ordinal, ranking or joint multiclass loss; drop --solver libsvm",
            ),
            (
                self.task == "novelty"
                and not self.learned
                and self.combine not in ("auto", "average", "fixed-product"),
                f"--combine {self.combine} needs a target, and novelty has none",
            ),
            (
                self.task == "novelty" and ((unconstrained and penalty != "gaussian") or self.path),
                "novelty has no finite optimum here; drop --sigma and --path, and use l1, l2, lp or gaussian",
            ),
            (
                self.task == "novelty" and self.learned and self.combine != "sum" and penalty in ("l2", "lp"),
                "with novelty, this kernel would shrink to a constant; use --penalty l1",
            ),
        ]

    def _per_weight(self, flag: str, values: tuple[float, ...] | dict, names: list[str]) -> np.ndarray:
        if isinstance(values, dict):
            for name in values.keys() - set(names):
                raise OptionError(f"{flag}: {unknown('kernel', name, names)}")
            return np.array([values.get(name, 1.0) for name in names], float)
        if len(values) not in (1, len(names)):
            raise OptionError(
                f"{flag} has {len(values)} values, but there are {len(names)} weights; give one, or one each"
            )
        return np.full(len(names), values, float)

    def _gaussian(self, sigma: np.ndarray, names: list[str]) -> Penalty:
        count, covariance = len(names), self.covariance or (1.0,)
        mean = self._per_weight("--mean", self.mean or (1 / count,), names)
        if count > 1 and len(covariance) == count**2:
            matrix = np.reshape(covariance, (count, count))
            if np.allclose(matrix, matrix.T) and np.linalg.eigvalsh(matrix)[0] > 1e-12 * matrix.trace():
                return penalties.Gaussian(mean, np.linalg.inv(matrix) * np.sqrt(np.outer(sigma, sigma)), self.negative)
        elif (variances := self._per_weight("--covariance", covariance, names)).min() > 0:
            return penalties.Gaussian(mean, sigma / variances, self.negative)
        raise OptionError("--covariance must be symmetric and positive definite")

    def penalty_on(self, names: list[str], strength: float | None = None) -> Penalty:
        """The penalty on the weights of these names. Without σ, l1, l2 and lp are constraints: a norm of 1."""
        if isinstance(self.penalty, Penalty):
            return self.penalty
        if self.combine == "projection":
            return penalties.Sphere()
        sigma = self._per_weight("--sigma", self.sigma or (1.0,), names) * (strength or 1)
        if self.penalty in ("l1", "l2", "lp"):
            p = 1.0 if self.penalty == "l1" else self.p or 2.0
            return (
                penalties.Power(sigma, p)
                if self.sigma or strength
                else penalties.Ball(p)
                if p > 1
                else penalties.Simplex()
            )
        if self.penalty == "elastic-net":
            return penalties.ElasticNet(sigma, 0.5 if self.ratio is None else self.ratio)
        return penalties.Logarithm(sigma, 1.0) if self.penalty == "log" else self._gaussian(sigma, names)


def training_options(**flags: Any) -> Options:
    """The options that `mklseg train-mkl` would take from these flags, such as `combine="tuned-sum", C=3.0`."""
    return Options(**flags).checked()
