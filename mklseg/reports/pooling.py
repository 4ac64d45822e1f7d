"""One evaluation that stands for a method's several splits."""

import math
import statistics
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict

import numpy as np

from mklseg.metrics.classes import class_figures
from mklseg.reports.evaluation import Evaluation, Json
from mklseg.reports.runs import Description
from mklseg.reports.summary import mean_interval

_SETTINGS = ("protocol", "iou", "rule", "fppi", "thresholded", "top_k", "object", "colours")
_COUNTS = ("size", "objects", "counted", "pixels")
_RECALLS = np.linspace(0, 1, 101)


def _mean(values: Sequence[float | None]) -> float:
    defined = [value for value in values if value is not None and not math.isnan(value)]
    return statistics.fmean(defined) if defined else math.nan


def _summed(counts: Sequence[dict[str, int]]) -> dict[str, int]:
    total: Counter[str] = Counter()
    for own in counts:
        total.update(own)
    return dict(total)


def _mean_curve(splits: Sequence[Json]) -> Json:
    """The mean over splits of the precision's envelope, whose area is about the mean AP."""
    envelopes = []
    for own in splits:
        envelope = np.maximum.accumulate(np.append(own["precision"], 0)[::-1])[::-1]
        envelopes.append(envelope[np.searchsorted(own["recall"], _RECALLS)])
    return {"recall": _RECALLS.tolist(), "precision": np.mean(envelopes, 0).tolist()}


def _pooled_class(splits: Sequence[Json]) -> Json:
    """Counts add up, and figures are averaged."""
    pooled: Json = {}
    for key, value in splits[0].items():
        values = [own[key] for own in splits]
        if key in _COUNTS:
            pooled[key] = sum(values)
        elif key == "errors":
            pooled[key] = _summed(values)
        elif not isinstance(value, list):
            pooled[key] = _mean(values)
    return pooled | _mean_curve(splits) if "objects" in pooled else pooled


def _per_class(evaluations: Sequence[Evaluation]) -> Json:
    """A class is pooled over the splits that test it."""
    splits: dict[str, list[Json]] = {}
    for evaluation in evaluations:
        for name, own in evaluation.by_class.items():
            splits.setdefault(name, []).append(own)
    return {name: _pooled_class(own) for name, own in splits.items()}


def _confusions(evaluations: Sequence[Evaluation]) -> Json:
    """Each class's figures come from the summed confusions, since one split may never predict it."""
    sizes = dict(sorted(_summed([evaluation.details["sizes"] for evaluation in evaluations]).items()))
    pairs: Counter[tuple[str, str]] = Counter()
    missed: Counter[str] = Counter()
    claimed: Counter[str] = Counter()
    for evaluation in evaluations:
        for true, guess, count in evaluation.details["confusions"]:
            pairs[true, guess] += count
            missed[true] += count
            claimed[guess] += count
    by_class = {}
    for name, size in sizes.items():
        hits = size - missed[name]
        by_class[name] = asdict(class_figures(hits, size, hits + claimed[name]))
    return {
        "per_class": {name: own["recall"] for name, own in by_class.items()},
        "sizes": sizes,
        "by_class": by_class,
        "confusions": [(*pair, count) for pair, count in pairs.most_common()],
    }


def _mistakes(evaluations: Sequence[Evaluation]) -> list[Json]:
    """Each row's worst mistake, the worst first."""
    mistakes = [entry for evaluation in evaluations for entry in evaluation.details.get("mistakes", ())]
    worst = {entry["id"]: entry for entry in sorted(mistakes, key=lambda entry: entry["score"])}
    most = max(len(evaluation.details.get("mistakes", ())) for evaluation in evaluations)
    return sorted(worst.values(), key=lambda entry: (-entry["score"], entry["id"]))[: max(most, 24)]


def pooled(evaluations: Sequence[Evaluation]) -> Evaluation:
    """The mean figures with the headline's interval, under the keys of one evaluation. Counts are summed."""
    first = evaluations[0]
    keys = [key for key in first.figures if all(key in evaluation.figures for evaluation in evaluations)]
    details = {key: first.details[key] for key in _SETTINGS if key in first.details}
    details["splits"] = len(evaluations)
    if all("confusions" in evaluation.details for evaluation in evaluations):
        details |= _confusions(evaluations)
    elif first.by_class:
        details["per_class"] = _per_class(evaluations)
    if all("errors" in evaluation.details for evaluation in evaluations):
        details["errors"] = _summed([evaluation.details["errors"] for evaluation in evaluations])
    if "mistakes" in first.details:
        details["mistakes"] = _mistakes(evaluations)
    trained = [evaluation.training_rows or 0 for evaluation in evaluations]
    return Evaluation(
        first.kind,
        {key: _mean([evaluation.figures[key] for evaluation in evaluations]) for key in keys},
        details,
        size=sum(evaluation.size for evaluation in evaluations),
        interval=mean_interval(evaluations, first.metric),
        seen=sum(evaluation.seen for evaluation in evaluations),
        copies=sum(evaluation.copies for evaluation in evaluations),
        copies_left_out=sum(evaluation.copies_left_out for evaluation in evaluations),
        training_rows=round(statistics.fmean(trained)) if all(trained) else None,
    )


def mean_weights(models: Sequence[Description]) -> dict[str, float]:
    """Each kernel's mean weight over the models and their problems, the largest first."""
    totals: dict[str, float] = {}
    for model in models:
        problems = model.facts.get("problems", [model.facts])
        for problem in problems:
            for name, weight in problem["weights"].items():
                totals[name] = totals.get(name, 0) + weight / len(problems) / len(models)
    return dict(sorted(totals.items(), key=lambda item: -item[1]))


def main_models(models: Sequence[Description]) -> list[Description]:
    """The models of the method `default`, or else of the first."""
    methods = [model.method for model in models]
    return [model for model in models if model.method == ("default" if "default" in methods else methods[0])]
