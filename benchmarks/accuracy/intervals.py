"""how often the paired test and the intervals of `evaluate summary` err, in simulated experiments."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy import stats

from benchmarks.common import Bench
from benchmarks.figures import Figure
from mklseg.jobs.evaluate.classes import score_classes
from mklseg.reports.runs import Run
from mklseg.reports.summary import Summary, summarise

_EXPERIMENTS = 200
_FEATURES = 10
_SHIFT = 0.8 / np.sqrt(_FEATURES)  # of each feature, towards its row's class
_NOTE = f"{_EXPERIMENTS} simulated experiments, through Python"


@dataclass(frozen=True)
class Design:
    title: str
    train: int
    test: int
    splits: int
    folds: bool = False


_DESIGNS = (
    Design("5 folds of 200 rows", 160, 40, 5, folds=True),
    Design("20 halvings of 200 rows", 100, 100, 20),
    Design("10 draws of 30 rows from 180", 30, 150, 10),
)


def _experiment(design: Design, rng: np.random.Generator) -> tuple[Summary, float]:
    """Two nearest-mean classifiers, each on its own equally useful features; and the true accuracy of `default`."""
    count = design.train + design.test
    truth = np.resize(["a", "b"], count)
    towards_class = rng.normal(size=(count, 2, _FEATURES)) + _SHIFT
    runs = []
    accuracies = []
    for split in range(design.splits):
        order = np.roll(np.arange(count), split * design.test) if design.folds else rng.permutation(count)
        trained, tested = np.split(order, [design.train])
        directions = towards_class[trained].mean(0)
        accuracies.append(stats.norm.cdf(_SHIFT * directions[1].sum() / np.linalg.norm(directions[1])))
        right = (towards_class[tested] * directions).sum(2) > 0
        for method, own in zip(("average", "default"), right.T, strict=True):
            guesses = np.where(own, truth[tested], "wrong")
            evaluation = score_classes(list(map(str, tested)), truth[tested].tolist(), guesses.tolist())
            runs.append(Run(method, str(split), replace(evaluation, training_rows=design.train)))
    return summarise(runs), float(np.mean(accuracies))


def run(bench: Bench) -> Iterator[Figure]:
    rng = np.random.default_rng(0)
    for design in _DESIGNS:
        corrected = plain = covered = 0
        for _ in range(_EXPERIMENTS):
            summary, accuracy = _experiment(design, rng)
            baseline, method = summary.estimates
            test = method.difference.test
            corrected += test is not None and test.p < 0.05
            plain += stats.ttest_rel(list(method.values.values()), list(baseline.values.values())).pvalue < 0.05
            covered += method.interval[0] <= accuracy <= method.interval[1]
        percent = 100 / _EXPERIMENTS
        beside = f"the plain paired t-test: {percent * plain:.1f}%"
        what = f"Equal methods told apart at p < 0.05, {design.title}"
        yield Figure(what, percent * corrected, "{:.1f}%", most=5, beside=beside, note=_NOTE)
        what = f"95% intervals that hold the true accuracy, {design.title}"
        yield Figure(what, percent * covered, "{:.1f}%", least=95, note=_NOTE)
