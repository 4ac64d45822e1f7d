"""A model of `train-mkl` as text: what validation found, what was chosen, the weights, and how the solver ended."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from mklseg.learning.model import Model
from mklseg.metrics.classes import label_precisions
from mklseg.reports.text import aligned, percent

_SETTINGS = ("task", "combine", "penalty", "p", "weights", "machine", "C", "class_weight", "mirror", "landmarks")
_FIGURES = {"mean_class_accuracy": "mean class accuracy", "mean_ap": "mean AP"}
_MOST_WEIGHTS = 20  # in a list
_MOST_COLUMNS = 10  # weights in a table by class
_MOST_LINES = 24  # more classes than this are set three to a line


@dataclass(frozen=True)
class ClassScore:
    """A class's out-of-fold accuracy, or a label's average precision, on so many `rows`. Without rows it has none."""

    score: float | None
    rows: int


def class_scores(model: Model) -> dict[str, ClassScore]:
    """Each class's out-of-fold score. There are none if the model was not validated."""
    held = model.out_of_fold
    classes = model.decoder.classes
    if held is None or not classes:
        return {}
    if model.decoder.multilabel:
        sizes = held.truth.sum(0)
        scores = label_precisions(held.truth, held.scores)
    else:
        sizes = np.bincount(held.truth, minlength=len(classes))
        right = np.bincount(held.truth, held.scores.argmax(1) == held.truth, len(classes))
        scores = right / np.maximum(sizes, 1)
    return {
        name: ClassScore(float(score) if size else None, int(size))
        for name, score, size in zip(classes, scores, sizes, strict=True)
    }


def shares(weights: np.ndarray) -> np.ndarray:
    """Each weight's part of the total size of those in its row."""
    sizes = np.abs(weights)
    return sizes / np.maximum(sizes.sum(-1, keepdims=True), 1e-300)


def weights_by_class(model: Model) -> dict[str, np.ndarray]:
    """Each problem's weights or, where the problems are pairs of classes, each class's mean over its pairs."""
    report = model.report
    decoder = model.decoder
    if decoder.scheme != "votes" or len(report.problems) != len(decoder.table):
        return dict(zip(report.problems, report.weights, strict=True))
    return {decoder.classes[k]: report.weights[(decoder.table == k).any(1)].mean(0) for k in np.unique(decoder.table)}


def _trial_row(trial: dict[str, Any], figures: list[str]) -> list[str]:
    name = trial.get("combine", "")
    if "strength" in trial:
        name += f" at {trial['strength']:g}"
    row = [f"  {name}", f"{trial['C']:g}" if "C" in trial else "", f"{trial['loss']:.4f}"]
    row += [percent(trial.get(figure)) for figure in figures]
    if "weights" in trial:
        row.append(f"{len(trial['weights'])} weights")
    return row


def _trial_lines(trials: list[dict[str, Any]]) -> list[str]:
    if not trials:
        return []
    figures = [figure for figure in _FIGURES if figure in trials[0]]
    heading = ["validation", "C", "loss", *(_FIGURES[figure] for figure in figures)]
    return aligned([heading, *(_trial_row(trial, figures) for trial in trials)])


def _settings_line(model: Model) -> str:
    values = {key: model.settings[key] for key in _SETTINGS if model.settings.get(key) not in (None, "none")}
    if "path" in model.settings:
        values["strength"] = model.settings["path"][0]
    entries = []
    for key, value in values.items():
        text = f"{value:g}" if isinstance(value, float) else value
        entries.append(f"{key.replace('_', ' ')} {text}")
    return f"{'chose' if model.trials else 'trained'}: {', '.join(entries)}"


def _class_lines(model: Model) -> list[str]:
    found = class_scores(model)
    if not found:
        return []
    rows = []
    for name, entry in sorted(found.items(), key=lambda item: item[1].score or 0):
        if entry.score is None:
            rows.append([f"  {name}", "too few rows"])
        else:
            rows.append([f"  {name}", percent(entry.score), f"of {entry.rows}"])
    lines = aligned(rows)
    if len(lines) > _MOST_LINES:
        width = max(map(len, lines))
        padded = [line.ljust(width) for line in lines]
        lines = ["  ".join(padded[start : start + 3]).rstrip() for start in range(0, len(padded), 3)]
    measure = "average precision" if model.decoder.multilabel else "accuracy"
    return [f"out-of-fold {measure} by class, the worst first:", *lines]


def _largest(weights: np.ndarray, most: int) -> list[int]:
    """The places of the largest weights. Those of 0 are listed only if all fit."""
    order = np.argsort(-np.abs(weights), kind="stable")[:most].tolist()
    return order if len(weights) <= most else [place for place in order if weights[place]]


def _weight_lines(model: Model) -> list[str]:
    report = model.report
    means = report.weights.mean(0)
    parts = shares(means)
    over = f", mean over {len(report.problems)} problems" if len(report.problems) > 1 else ""
    rows = [[f"  {report.names[k]}", f"{means[k]:.4f}", f"{parts[k]:.0%}"] for k in _largest(means, _MOST_WEIGHTS)]
    return [f"weights and shares ({np.count_nonzero(means)} of {len(means)} in use{over}):", *aligned(rows)]


def _solver_line(model: Model) -> str:
    report = model.report
    parts = [f"{len(model.support)} support vectors", f"objective {report.objectives.sum():.6g}"]
    if "penalty" in model.settings or report.gaps.any():
        measure = "duality gap" if report.convex.all() else "stationarity"
        parts.append(f"largest {measure} {report.gaps.max():.2g}")
    failures = np.count_nonzero(~report.converged)
    parts.append(f"{failures} DID NOT CONVERGE" if failures else "converged")
    return "; ".join(parts)


def model_lines(model: Model) -> list[str]:
    """The summary that training prints."""
    return [
        *_trial_lines(model.trials),
        _settings_line(model),
        *_class_lines(model),
        *_weight_lines(model),
        _solver_line(model),
    ]


def class_weight_lines(model: Model) -> list[str]:
    """A table of weights and shares by class and kernel, if the classes have weights of their own."""
    by_class = weights_by_class(model)
    if len(by_class) < 2:
        return []
    names = model.report.names
    columns = sorted(_largest(np.abs(model.report.weights).mean(0), _MOST_COLUMNS))
    rows = [["weights by class", *(names[k] for k in columns)]]
    for name, weights in by_class.items():
        parts = shares(weights)
        rows.append([f"  {name}", *(f"{weights[k]:.4f} {parts[k]:4.0%}" for k in columns)])
    rest = [f"  and {len(names) - len(columns)} smaller weights; see --json"] if len(columns) < len(names) else []
    return [*aligned(rows), *rest]
