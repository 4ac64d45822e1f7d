"""The options of training. Flags are resolved here, once, into small objects that check themselves."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal, TypeVar

import numpy as np

from mklseg.learning.combinations import COMBINATIONS, Combination
from mklseg.learning.fitting import Solver
from mklseg.learning.losses import LOSSES, Classify, Loss
from mklseg.learning.penalties import PENALTIES, GivenPenalty, Penalty, PenaltyOptions, Sphere
from mklseg.learning.selection.folds import Selection
from mklseg.learning.weighting import WEIGHTINGS, Automatic, Learned, Weighting
from mklseg.support import settings
from mklseg.support.compatibility import option, refuse_others
from mklseg.support.errors import OptionError, lookup
from mklseg.support.settings import Real

T = TypeVar("T")
COMBINES = [*WEIGHTINGS, *COMBINATIONS]


@dataclass(frozen=True)
class Finish:
    """How kernels are finished: what is scaled to 1, and how much mirror images count."""

    normalize: Literal["diagonal", "trace", "none"] = "diagonal"
    mirror: Real | None = None

    def __post_init__(self) -> None:
        if self.mirror is not None and not -1 <= self.mirror <= 1:
            raise OptionError(f"{option('mirror')} must lie between -1 and 1")


@dataclass(frozen=True)
class Options:
    """All that training needs to know. What a part leaves open, validation chooses."""

    loss: Loss = field(default_factory=Classify)
    weighting: Weighting = field(default_factory=Automatic)
    finish: Finish = field(default_factory=Finish)
    selection: Selection = field(default_factory=Selection)
    solver: Solver = field(default_factory=Solver)

    def __post_init__(self) -> None:
        """Check what concerns two parts."""
        self.weighting.check(self.loss)
        task = option("task", self.loss.task)
        if self.selection.calibrate and not self.loss.has_probabilities:
            raise OptionError(f"{option('calibrate', True)} does not go with {task}")
        if self.finish.mirror and self.weighting.combination.needs == "features":
            raise OptionError(f"{option('mirror')} does not go with {option('combine', self.weighting.name)}")
        if self.solver.solver == "libsvm" and not self.loss.in_libsvm:
            raise OptionError(
                f"LIBSVM has no ordinal, ranking or joint multiclass loss; drop {option('solver', 'libsvm')}"
            )
        if self.loss.machine == "ridge" and not self.allows_ridge:
            raise OptionError(
                f"{option('machine', 'ridge')} classifies or regresses at weights from a rule such as average or "
                "tuned-sum, and takes no option of the SVM"
            )
        if self.solver.landmarks and not (self.loss.has_least_squares and self.weighting.is_one_kernel):
            raise OptionError(
                f"{option('landmarks')} classifies or regresses with one set of weights; "
                "not per class, boost or nearest"
            )
        if self.solver.shard and (self.validates or self.solver.landmarks or not self.weighting.can_shard):
            raise OptionError(
                "--shard needs fixed settings: -C, and --weights per-class or a rule such as --combine average"
            )

    @property
    def allows_ridge(self) -> bool:
        """Whether ridge regression can take the SVM's place."""
        needs_svm = self.solver.solver == "libsvm" or self.solver.shard
        return self.loss.allows_ridge and self.weighting.allows_ridge and not needs_svm

    @property
    def searches_cost(self) -> bool:
        """Whether validation chooses C."""
        return self.loss.C is None and self.loss.supervised and self.weighting.has_cost

    @property
    def tunes(self) -> bool:
        """Whether mirroring and class weights are chosen, where they are not given. A given C leaves them off."""
        return self.loss.supervised and (self.loss.C is None or isinstance(self.weighting, Automatic))

    @property
    def validates(self) -> bool:
        """Whether training needs cross-validation."""
        return self.searches_cost or self.loss.needs_folds or self.weighting.needs_folds or self.selection.calibrate

    @property
    def may_hold_out(self) -> bool:
        """Whether any step may predict some rows from the others. Only a fit with learned weights surely does not."""
        is_plain_fit = isinstance(self.weighting, Learned) and not self.solver.landmarks
        return self.tunes or self.validates or not is_plain_fit

    def with_machine(self, machine: Literal["svm", "ridge"]) -> "Options":
        """These options with this machine, unless they name one."""
        return replace(self, loss=replace(self.loss, machine=self.loss.machine or machine))

    def with_cost(self, cost: float) -> "Options":
        """These options at another C."""
        return replace(self, loss=replace(self.loss, C=cost))

    def with_mirror(self, share: float) -> "Options":
        """These options with mirror images counting for `share`."""
        return replace(self, finish=replace(self.finish, mirror=Real(share)))

    def flags(self) -> dict[str, Any]:
        """The options in force, by the names of `train-mkl`'s flags."""
        flags = {"task": self.loss.task} | self.weighting.flags()
        for part in (self.loss, self.finish, self.selection, self.solver):
            flags |= vars(part)
        return {name: value for name, value in flags.items() if value is not None}


_PENALTY_FLAGS = settings.names(*PENALTIES.values())
_LEARNED_FLAGS = ["penalty", "weights", "log_det", "path", *_PENALTY_FLAGS]
_LOSS_FLAGS = settings.names(*LOSSES.values())
_COMBINATION_FLAGS = settings.names(*COMBINATIONS.values())
_PARTS = [*LOSSES.values(), *COMBINATIONS.values(), *PENALTIES.values(), Learned, Finish, Selection, Solver]
_DEFAULTS = {part.name: part.default for kind in _PARTS for part in dataclasses.fields(kind)}
FLAGS = sorted({"task", "combine", *_DEFAULTS} - {"form"})


def _plain(value: Any) -> Any:
    """NumPy's numbers and arrays as Python's."""
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, np.ndarray | list | tuple | range):
        return np.ravel(value).tolist()
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    return value


def _built(kind: type[T], flags: Mapping[str, Any], among: list[str], chosen: str) -> T:
    """A `kind` from the flags. It must take all of them that are `among` its family's."""
    refuse_others([name for name in flags if name in among], settings.names(kind), chosen)
    return settings.build(kind, flags)


def _penalty(flags: Mapping[str, Any]) -> PenaltyOptions:
    given = [name for name in flags if name in _PENALTY_FLAGS]
    if isinstance(flags.get("penalty"), Penalty):
        refuse_others(given, (), "a penalty of your own")
        return GivenPenalty(given=flags["penalty"])
    fitting = [name for name, kind in PENALTIES.items() if set(given) <= set(settings.names(kind))]
    name = flags.get("penalty", fitting[0] if fitting else "l1")
    return _built(lookup(PENALTIES, name, "penalty"), flags, _PENALTY_FLAGS, option("penalty", name))


def _weighting(flags: Mapping[str, Any]) -> Weighting:
    asked = [name for name in flags if name in _LEARNED_FLAGS]
    combine = flags.get("combine", "sum" if asked or flags.get("solver") == "libsvm" else "auto")
    chosen = option("combine", combine)
    if isinstance(combine, Combination):
        form = combine
    else:
        kind: Any = lookup({**WEIGHTINGS, **COMBINATIONS}, combine, option("combine"))
        if combine in WEIGHTINGS:
            return _built(kind, flags, _LEARNED_FLAGS + _COMBINATION_FLAGS, chosen)
        form = _built(kind, flags, _COMBINATION_FLAGS, chosen)
    if combine == "projection":
        refuse_others(asked, ["weights"], f"{chosen}, which has length 1 and no penalty")
        penalty: PenaltyOptions = GivenPenalty(given=Sphere())
    else:
        penalty = _penalty(flags)
    return settings.build(Learned, {**flags, "form": form, "penalty": penalty})


def training_options(**flags: Any) -> Options:
    """The options that `mklseg train-mkl` takes from these flags, such as `combine="tuned-sum", C=3.0`.

    A flag that is None, or has its default value, is as if it were not given.
    """
    settings.check_keys(flags, FLAGS)
    plain = {name: _plain(value) for name, value in flags.items() if value is not None}
    given = {name: value for name, value in plain.items() if value != _DEFAULTS.get(name)}
    task = given.get("task", "classify")
    loss_flags = [name for name in _LOSS_FLAGS if name != "seed"]
    return Options(
        loss=_built(lookup(LOSSES, task, "task"), given, loss_flags, option("task", task)),
        weighting=_weighting(given),
        finish=settings.build(Finish, given),
        selection=settings.build(Selection, given),
        solver=settings.build(Solver, given),
    )
