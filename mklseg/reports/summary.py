"""Means over splits with their intervals, and paired tests between methods."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import asdict, dataclass

from mklseg.metrics.uncertainty import PairedTest, corrected_error, paired_test, rate_interval, student_bound
from mklseg.reports.evaluation import METRICS, Evaluation, Json, Metric
from mklseg.reports.runs import Run
from mklseg.reports.tables import Rows, interval_text
from mklseg.support.errors import DataError, OptionError, some, unknown

# Splits whose sizes differ by more than these factors are different experiments.
_TRAINING_TOLERANCE = 1.15
_TEST_TOLERANCE = 1.25


@dataclass(frozen=True)
class Spread:
    """A mean, and the sample's standard deviation, which is NaN for one value."""

    mean: float
    deviation: float

    @classmethod
    def of(cls, values: Sequence[float]) -> "Spread":
        """The spread of some values."""
        defined = len(values) > 1 and all(map(math.isfinite, values))
        return cls(statistics.fmean(values), statistics.stdev(values) if defined else math.nan)

    def text(self, metric: Metric, sign: str = "") -> str:
        """Such as `76.50 ± 0.64`."""
        mean = metric.number(self.mean, sign)
        return mean if math.isnan(self.deviation) else f"{mean} ± {metric.number(self.deviation)}"


@dataclass(frozen=True)
class Difference:
    """A method's score less the baseline's, split by split, and on how many splits it is `higher`."""

    spread: Spread
    higher: int
    test: PairedTest | None


@dataclass(frozen=True)
class Estimate:
    """One method's scores on the splits of one size. `size` is None unless there are several."""

    method: str
    size: int | None
    runs: list[Run]
    values: dict[str, float]
    spread: Spread
    interval: tuple[float, float]
    difference: Difference | None


def split_rows(evaluation: Evaluation) -> int:
    """The test's size before copies were left out."""
    return evaluation.size + evaluation.copies_left_out


def knows_training_size(evaluations: Sequence[Evaluation]) -> bool:
    """Whether every evaluation says how many rows trained its model."""
    return all(evaluation.training_rows and evaluation.size for evaluation in evaluations)


def _test_to_train(evaluations: Sequence[Evaluation]) -> float:
    """Where the training size is unknown, it is taken to equal the test's."""
    if not knows_training_size(evaluations):
        return 1.0
    return sum(map(split_rows, evaluations)) / sum(evaluation.training_rows or 0 for evaluation in evaluations)


def _distinct_tests(evaluations: Sequence[Evaluation]) -> int:
    return len({evaluation.test_set or place for place, evaluation in enumerate(evaluations)})


def mean_interval(evaluations: Sequence[Evaluation], key: str) -> tuple[float, float]:
    """The 95% interval of a figure's mean over splits.

    A few splits can agree by luck, so the headline's is never narrower than the number of test rows allows.
    """
    if len(evaluations) == 1:
        return evaluations[0].interval if key == evaluations[0].metric else (math.nan, math.nan)
    values = [evaluation.figures[key] for evaluation in evaluations]
    ratio = _test_to_train(evaluations)
    # Beyond 1, the correction mostly stands for the test rows, and they are allowed for below.
    margin = student_bound(len(values) - 1) * corrected_error(values, min(ratio, 1))

    # One test set's share of all the rows that were ever tested.
    share = max(1 / _distinct_tests(evaluations), ratio / (1 + ratio))
    units = round(statistics.fmean(evaluation.units for evaluation in evaluations) / share)
    variances = [own.standard_error**2 for own in evaluations if math.isfinite(own.standard_error)]
    if variances and units > 1 and key == evaluations[0].metric:
        margin = max(margin, student_bound(units - 1) * math.sqrt(share * statistics.fmean(variances)))
    mean = statistics.fmean(values)
    if METRICS[key].rate and units:
        return rate_interval(mean, margin, units)
    return mean - margin, mean + margin


def _clustered(sizes: dict[str, int], tolerance: float) -> dict[str, int]:
    """For each split, the median size of the splits that are about as large."""
    clusters: list[list[str]] = []
    for split in sorted(sizes, key=sizes.__getitem__):
        if not clusters or sizes[split] > tolerance * sizes[clusters[-1][0]] + 1:
            clusters.append([])
        clusters[-1].append(split)
    return {split: statistics.median_low(sizes[own] for own in cluster) for cluster in clusters for split in cluster}


def _are_folds(trained: list[int], tested: list[int]) -> bool:
    """Whether the splits, in order, make whole rounds of cross-validation with three or more folds."""
    total = trained[0] + tested[0]
    folds = round(len(tested) * total / sum(tested))
    if folds < 3 or any(train + test != total for train, test in zip(trained, tested, strict=True)):
        return False
    return all(sum(tested[start : start + folds]) == total for start in range(0, len(tested), folds))


def _sizes(runs: Sequence[Run]) -> tuple[dict[str, int], str]:
    """Each split's size, and what it measures. The folds of one cross-validation count as one size, even or not."""
    if all(run.size for run in runs):
        return {run.split: run.size or 0 for run in runs}, "to train"
    splits = {run.split: run.evaluation for run in runs}
    tested = {split: split_rows(evaluation) for split, evaluation in splits.items()}
    noun = runs[0].evaluation.noun
    if not knows_training_size(list(splits.values())):
        return _clustered(tested, _TEST_TOLERANCE), f"test {noun}"
    trained = {split: evaluation.training_rows or 0 for split, evaluation in splits.items()}
    if _are_folds(list(trained.values()), list(tested.values())):
        return dict.fromkeys(splits, 0), ""
    return _clustered(trained, _TRAINING_TOLERANCE), f"training {noun}"


def _difference(runs: Sequence[Run], baseline: Sequence[Run], key: str) -> Difference | None:
    """Methods that were tested on different rows, or by different rules, are not compared."""
    ours = {run.split: run.evaluation for run in runs}
    theirs = {run.split: run.evaluation for run in baseline}
    if odd := ours.keys() ^ theirs.keys():
        names = f"{runs[0].method!r} and {baseline[0].method!r}"
        raise DataError(f"only one of {names} has split {some(sorted(odd))}; give the same splits")
    for split, own in ours.items():
        tests = {own.test_set, theirs[split].test_set} - {None}
        if len(tests) > 1 or _rule(own) != _rule(theirs[split]):
            return None
    differences = [own.figures[key] - theirs[split].figures[key] for split, own in ours.items()]
    evaluations = list(ours.values())
    # On one test set, splits show nothing of what other test rows would give.
    test = paired_test(differences, _test_to_train(evaluations)) if _distinct_tests(evaluations) > 1 else None
    return Difference(Spread.of(differences), sum(difference > 0 for difference in differences), test)


def _rule(evaluation: Evaluation) -> str:
    return repr([evaluation.details.get("protocol"), list(evaluation.details.get("iou") or ())])


def _estimate(runs: list[Run], size: int | None, baseline: list[Run], key: str) -> Estimate:
    method = runs[0].method
    evaluations = [run.evaluation for run in runs]
    if len(set(map(_rule, evaluations))) > 1:
        raise DataError(f"the splits of {method!r} were scored under different protocols; score them alike")
    values = {run.split: run.evaluation.figures[key] for run in runs}
    difference = None if method == baseline[0].method else _difference(runs, baseline, key)
    spread = Spread.of(list(values.values()))
    return Estimate(method, size, runs, values, spread, mean_interval(evaluations, key), difference)


def _p_text(test: PairedTest) -> str:
    return "<0.001" if test.p < 0.001 else f"{test.p:.3f}"


@dataclass(frozen=True)
class Summary:
    """Each method's estimate of one figure, at each size. `size_title` says what sizes measure."""

    metric: str
    baseline: str
    estimates: list[Estimate]
    size_title: str

    @property
    def has_sizes(self) -> bool:
        """Whether the splits are of several sizes."""
        return self.estimates[0].size is not None

    @property
    def largest(self) -> list[Estimate]:
        """Each method's estimate at the largest size."""
        size = max(estimate.size or 0 for estimate in self.estimates)
        return [estimate for estimate in self.estimates if (estimate.size or 0) == size]

    @property
    def main(self) -> Estimate:
        """What a report shows in detail: the method `default`, or else the first that is not the baseline."""
        return min(self.largest, key=lambda own: (own.method != "default", own.method == self.baseline == "average"))

    @property
    def at_largest(self) -> str:
        """What a title adds if it shows only the largest of several sizes."""
        return f" ({self.main.size} {self.size_title})" if self.has_sizes else ""

    def name(self, estimate: Estimate) -> str:
        """The method, with its size if there are several."""
        return f"{estimate.method} ({estimate.size} {self.size_title})" if self.has_sizes else estimate.method

    def table(self, estimates: Sequence[Estimate]) -> Rows:
        """A row for each of these estimates. Columns that none of them fills are left out."""
        metric = METRICS[self.metric]
        header = ["", self.size_title, "splits", metric.heading, "95% interval"]
        rows = [[*header, f"against {self.baseline}", "higher on", "its 95% interval", "p"]]
        for estimate in estimates:
            row = [estimate.method, str(estimate.size or ""), str(len(estimate.runs)), estimate.spread.text(metric)]
            row.append(interval_text(estimate.interval, metric))
            difference = estimate.difference
            if difference:
                row += [difference.spread.text(metric, "+"), str(difference.higher)]
            if difference and difference.test:
                row += [interval_text(difference.test.interval, metric, "+"), _p_text(difference.test)]
            rows.append(row + [""] * (len(rows[0]) - len(row)))
        filled = [column for column in zip(*rows, strict=True) if any(column[1:])]
        return [list(row) for row in zip(*filled, strict=True)]

    def grid(self) -> Rows:
        """The methods that are named COLUMN@ROW."""
        cells = {
            tuple(self.name(estimate).split("@", 1)): estimate.spread.text(METRICS[self.metric])
            for estimate in self.estimates
            if "@" in estimate.method
        }
        columns = list(dict.fromkeys(column for column, _ in cells))
        rows = dict.fromkeys(row for _, row in cells)
        return [["", *columns], *([row, *(cells.get((column, row), "") for column in columns)] for row in rows)]

    def explanation(self) -> list[str]:
        """Sentences that say what the table's figures mean."""
        evaluations = [run.evaluation for estimate in self.estimates for run in estimate.runs]
        sentences = []
        if all(len(estimate.runs) == 1 for estimate in self.estimates):
            if any(not math.isnan(estimate.interval[0]) for estimate in self.estimates):
                sentences.append(f"The interval allows for the draw of the test {evaluations[0].noun} alone.")
        else:
            sentences.append("± is the standard deviation over splits.")
            sentences.append("Intervals and p-values allow for overlapping training sets (Nadeau and Bengio 2003).")
            if not knows_training_size(evaluations):
                sentences.append("The training size is unknown, and is taken to equal the test's.")
        differences = {own.method: own.difference for own in self.estimates if own.method != self.baseline}
        if sum(bool(difference and difference.test) for difference in differences.values()) > 1:
            sentences.append("Each p is two-sided, and not adjusted for the other comparisons.")
        if apart := [method for method, difference in differences.items() if not difference]:
            sentences.append(f"Not compared with {self.baseline}, whose test differs: {', '.join(apart)}.")
        return sentences

    def as_json(self) -> Json:
        """What `evaluate summary --json` writes."""
        methods = {}
        for estimate in self.estimates:
            facts: Json = {"splits": len(estimate.runs), **asdict(estimate.spread), "interval": estimate.interval}
            facts["values"] = estimate.values
            facts["copies_left_out"] = sum(run.evaluation.copies_left_out for run in estimate.runs)
            if self.has_sizes:
                facts |= {"method": estimate.method, "size": estimate.size}
            if difference := estimate.difference:
                facts["difference"] = asdict(difference.spread) | {"higher": difference.higher}
                facts["paired_test"] = asdict(difference.test) if difference.test else None
            methods[self.name(estimate)] = facts
        return {"metric": self.metric, "baseline": self.baseline, "methods": methods}


def summarise(
    runs: Sequence[Run], metric: str | None = None, baseline: str | None = None, pool: bool = False
) -> Summary:
    """Summarise one figure, by default the headline. Splits of different sizes stay apart, unless they `pool`.

    The `baseline` is by default the method `average`, or else the first.
    """
    metric = metric or runs[0].evaluation.metric
    for run in runs:
        if not math.isfinite(run.evaluation.figures.get(metric, math.nan)):
            defined = [key for key, value in run.evaluation.figures.items() if math.isfinite(value)]
            raise DataError(
                f"{run.method!r} has no figure {metric!r} on split {run.split!r}; it has {some(defined, 8)}"
            )
    methods = list(dict.fromkeys(run.method for run in runs))
    baseline = baseline or ("average" if "average" in methods else methods[0])
    if baseline not in methods:
        raise OptionError(f"--baseline: {unknown('method', baseline, methods)}")

    sizes, size_title = _sizes(runs)
    several = len(set(sizes.values())) > 1 and not pool
    groups: dict[tuple[str, int | None], list[Run]] = {}
    for run in sorted(runs, key=lambda run: (sizes[run.split] if several else 0, methods.index(run.method))):
        groups.setdefault((run.method, sizes[run.split] if several else None), []).append(run)
    estimates = []
    for (method, size), own in groups.items():
        if (baseline, size) not in groups:
            raise DataError(f"only one of {method!r} and {baseline!r} has split {own[0].split!r}; give the same splits")
        estimates.append(_estimate(own, size, groups[baseline, size], metric))
    return Summary(metric, baseline, estimates, size_title)
