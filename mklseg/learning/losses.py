"""Losses: each turns a target into named dual problems."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np

from mklseg.learning.options import Options
from mklseg.learning.svm.dual import Dual
from mklseg.learning.targets import Decoder, Target
from mklseg.support.errors import DataError, OptionError

MOST_GRADES = 50
MOST_PAIRS = 100_000


@dataclass(frozen=True)
class Problems:
    """Duals by name. With `biased`, a dual's one offset is its function's bias."""

    duals: dict[str, Dual]
    decoder: Decoder
    biased: bool = True


def class_factors(target: Target, options: Options) -> np.ndarray:
    """How much each row counts."""
    counts = np.bincount(target.values, minlength=len(target.classes))
    factors = np.ones(len(counts))
    if options.class_weight == "balanced":
        factors = len(target) / (np.count_nonzero(counts) * np.maximum(counts, 1))
    elif isinstance(options.class_weight, dict):
        factors = np.array([options.class_weight.get(name, 1.0) for name in target.classes])
    return factors[target.values]


def hinge(rows: np.ndarray, positive: np.ndarray, costs: np.ndarray | float, groups: np.ndarray | int = 0) -> Dual:
    return Dual.of(
        rows, np.where(positive, 1, -1), np.where(positive, 0, -costs), np.where(positive, costs, 0), groups=groups
    )


def one_vs_all(target: Target, options: Options) -> Problems:
    rows, costs, classes = np.arange(len(target)), options.cost * class_factors(target, options), target.classes
    if len(classes) == 2:
        return Problems(
            {f"{classes[1]} vs {classes[0]}": hinge(rows, target.values == 1, costs)}, Decoder("signed", classes)
        )
    return Problems(
        {name: hinge(rows, target.values == k, costs) for k, name in enumerate(classes)}, Decoder("direct", classes)
    )


def one_vs_one(target: Target, options: Options) -> Problems:
    costs, classes = options.cost * class_factors(target, options), target.classes
    if len(classes) == 2:
        return one_vs_all(target, options)
    pairs, duals = list(combinations(np.unique(target.values), 2)), {}
    for first, second in pairs:
        rows = np.flatnonzero((target.values == first) | (target.values == second))
        duals[f"{classes[first]} vs {classes[second]}"] = hinge(rows, target.values[rows] == first, costs[rows])
    return Problems(duals, Decoder("votes", classes, np.array(pairs)))


def joint(target: Target, options: Options) -> Problems:
    """Crammer and Singer (2001): the true class must beat every other by 1."""
    rows, outputs = np.divmod(np.arange(len(target) * len(target.classes)), len(target.classes))
    own, costs = target.values[rows] == outputs, options.cost * class_factors(target, options)[rows]
    dual = Dual.of(rows, own, np.where(own, 0, -costs), np.where(own, costs, 0), groups=rows, outputs=outputs)
    return Problems({"joint": dual}, Decoder("direct", target.classes), biased=False)


def regress(target: Target, options: Options) -> Problems:
    """The ε-insensitive loss: one variable pushes each row's value up, and one pushes it down."""
    epsilon = 0.05 * target.values.std() if options.epsilon is None else options.epsilon
    rows, up = np.tile(np.arange(len(target)), 2), np.repeat([True, False], len(target))
    targets = target.values[rows] + np.where(up, -epsilon, epsilon)
    return Problems(
        {"regress": Dual.of(rows, targets, np.where(up, 0, -options.cost), np.where(up, options.cost, 0))}, Decoder()
    )


def novelty(target: Target, options: Options) -> Problems:
    """The one-class SVM (Schölkopf et al. 2001) at LIBSVM's scale; about a share ν of the rows score below 0."""
    rows = np.arange(len(target))
    return Problems({"novelty": Dual.of(rows, 0, 0, 1, start=np.clip(options.nu * len(rows) - rows, 0, 1))}, Decoder())


def ordinal(target: Target, options: Options) -> Problems:
    """One function and a threshold between each two grades, which every row must respect (Chu, Keerthi 2005)."""
    grades, places = np.unique(target.values, return_inverse=True)
    if len(grades) > MOST_GRADES:
        raise DataError(f"the target has {len(grades)} grades, and the limit is {MOST_GRADES}; use --task regress")
    cuts, rows = np.divmod(np.arange(max(len(grades) - 1, 1) * len(target)), len(target))
    decoder = Decoder("grades", table=grades if len(grades) > 1 else grades.repeat(2))
    return Problems({"ordinal": hinge(rows, places[rows] > cuts, options.cost, cuts)}, decoder, biased=False)


def graded_pairs(values: np.ndarray, seed: int) -> np.ndarray:
    """All (better, worse) pairs of rows, or a random MOST_PAIRS of them."""
    order = np.argsort(values, kind="stable")
    below = np.searchsorted(values[order], values[order])
    ends = np.cumsum(below)
    numbers = (
        np.arange(ends[-1])
        if ends[-1] <= MOST_PAIRS
        else np.random.default_rng(seed).choice(ends[-1], MOST_PAIRS, replace=False)
    )
    better = np.searchsorted(ends, numbers, side="right")
    return order[np.column_stack([better, numbers - (ends - below)[better]])]


def rank(target: Target, options: Options) -> Problems:
    """The better row of each pair must score higher by 1 (Herbrich, Graepel, Obermayer 2000)."""
    pairs = graded_pairs(target.values, options.seed) if target.pairs is None else target.pairs
    if not len(pairs):
        raise DataError("no row ranks above another; give more pairs or grades, or fix -C so that no fold is needed")
    return Problems({"rank": Dual.of(pairs[:, 0], 1, 0, options.cost, minus=pairs[:, 1])}, Decoder(), biased=False)


LOSSES: dict[str, Callable[[Target, Options], Problems]] = {
    "one-vs-all": one_vs_all,
    "one-vs-one": one_vs_one,
    "joint": joint,
    "regress": regress,
    "novelty": novelty,
    "ordinal": ordinal,
    "rank": rank,
}


def problems_of(target: Target, options: Options) -> Problems:
    problems = LOSSES[options.multiclass if options.task == "classify" else options.task](target, options)
    if not options.shard:
        return problems
    (index, count), named = options.shard, list(problems.duals.items())
    if len(named) < count:
        raise OptionError(f"{len(named)} binary problems cannot fill {count} shards; use fewer")
    return replace(problems, duals=dict(named[(index - 1) * len(named) // count : index * len(named) // count]))
