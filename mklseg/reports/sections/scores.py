"""The sections that every kind of result has: the headline, the sizes, and the methods side by side."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from mklseg.reports import figures, tables
from mklseg.reports.evaluation import METRICS
from mklseg.reports.parts import Chart, Headline, Part, Table
from mklseg.reports.sections.common import Focus
from mklseg.reports.summary import Spread, Summary, knows_training_size, split_rows


def headline(focus: Focus) -> Headline:
    """The main method's estimate."""
    metric = METRICS[focus.summary.metric]
    estimate = focus.summary.main
    interval = tables.interval_text(estimate.interval, metric)
    notes = [interval and f"95% interval {interval}", focus.name + focus.over_splits(", mean of {} splits")]
    if thing := focus.evaluation.details.get("object"):
        notes.append(f"IoU of {thing}: {METRICS['object_iou'].text(focus.evaluation.figures['object_iou'])}")
    title = metric.title[0].upper() + metric.title[1:]
    return Headline(metric.text(estimate.spread.mean), title, "\n".join(filter(None, notes)))


def _span(counts: Sequence[int]) -> str:
    return f"{min(counts):,}" if min(counts) == max(counts) else f"{min(counts):,} to {max(counts):,}"


def sizes(focus: Focus) -> str:
    """How many splits, rows and classes there are."""
    summary = focus.summary
    evaluations = [run.evaluation for own in summary.estimates if own.method == summary.main.method for run in own.runs]
    noun = focus.evaluation.noun
    facts = [f"{len(evaluations)} splits" if len(evaluations) > 1 else "1 split"]
    if knows_training_size(evaluations):
        facts.append(f"{_span([evaluation.training_rows or 0 for evaluation in evaluations])} training {noun}")
    if focus.evaluation.size:
        facts.append(f"{_span([split_rows(evaluation) for evaluation in evaluations])} test {noun}")
    if count := len(focus.evaluation.by_class):
        facts.append(f"{count} classes" if count > 1 else "1 class")
    return "; ".join(facts)


def leaks(focus: Focus) -> str:
    """What training had seen of the tests; empty if nothing."""
    remarks = "; ".join(tables.leak_remarks(focus.evaluation))
    return remarks and remarks[0].upper() + remarks[1:] + focus.over_splits(", over {} splits")


def _learning_curves(summary: Summary) -> Chart:
    metric = METRICS[summary.metric]
    points: dict[str, list[list[float]]] = {}
    for estimate in summary.estimates:
        scores = metric.factor * np.array([estimate.spread.mean, *estimate.interval])
        points.setdefault(estimate.method, []).append([estimate.size or 0, *scores])
    arrays = {method: np.array(own) for method, own in points.items()}
    return Chart(
        "Learning curves" if "train" in summary.size_title else "By test size",
        lambda: figures.learning_curves(arrays, summary.size_title, metric.heading),
        "Means over the splits of each size, with their 95% intervals as bands.",
    )


def _split_by_split(summary: Summary) -> Chart:
    metric = METRICS[summary.metric]
    values = {own.method: [metric.factor * value for value in own.values.values()] for own in summary.largest}
    intervals = [[metric.factor * end for end in own.interval] for own in summary.largest]
    note = "A dot for each split, a bar at the mean, and a band for its 95% interval."
    return Chart(f"Split by split{summary.at_largest}", lambda: figures.strips(values, intervals, metric.heading), note)


def _all_figures(focus: Focus) -> Table:
    estimates = [own for own in focus.summary.largest if "@" not in own.method] or focus.summary.largest
    rows = [["", *(own.method for own in estimates)]]
    for key, metric in METRICS.items():
        columns = [[run.evaluation.figures.get(key, math.nan) for run in own.runs] for own in estimates]
        cells = [Spread.of(values).text(metric) for values in columns]
        if any(cells) and not tables.repeats_headline(focus.evaluation, key):
            rows.append([metric.heading, *cells])
    return Table(
        f"All figures{focus.summary.at_largest}", rows, focus.over_splits("Mean ± standard deviation over {} splits.")
    )


def scores(focus: Focus) -> Iterator[Part]:
    """The table of methods, their learning curves and splits, and all their figures."""
    summary = focus.summary
    plain = [estimate for estimate in summary.estimates if "@" not in estimate.method]
    if plain:
        facts = [f"{fact}." for fact in (sizes(focus), leaks(focus)) if fact]
        yield Table("Results", summary.table(plain), " ".join([*facts, *summary.explanation()]))
    if len(plain) < len(summary.estimates):
        note = f"{METRICS[summary.metric].heading}{focus.over_splits(', mean ± standard deviation over {} splits')}."
        yield Table("Each channel alone", summary.grid(), note[0].upper() + note[1:])
    if summary.has_sizes:
        yield _learning_curves(summary)
    if len(summary.main.runs) > 1:
        yield _split_by_split(summary)
    everything = _all_figures(focus)
    if len(everything.rows) > 2:
        yield everything
