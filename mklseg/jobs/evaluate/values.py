"""Scores predicted numbers: against numbers, against two kinds of row, or against ordered pairs."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from mklseg.files.tables.labels import Labels, read_labels
from mklseg.files.text import number
from mklseg.jobs.evaluate.common import Scoring, evenly_spread, groups_of, in_order_of, screen, with_interval
from mklseg.jobs.targets import value_column
from mklseg.metrics.values import pair_accuracy, roc_scores, value_scores
from mklseg.reports.evaluation import Evaluation
from mklseg.support.errors import DataError, OptionError, unknown

_NORMAL = {"normal", "inlier", "yes", "true", "positive"}
_ODD = {"novel", "novelty", "outlier", "anomaly", "abnormal", "background", "clutter", "no", "false", "negative"}
_POINTS = 300  # in a report's plot
_MISTAKES = 12


def score_values(
    ids: Sequence[str], truth: np.ndarray, predicted: np.ndarray, groups: Sequence[str] | None = None
) -> Evaluation:
    """Score numbers against numbers, (rows,) each. A truth of two values also gets ROC figures."""
    figures = value_scores(truth, predicted)
    if len(np.unique(truth)) == 2:
        figures |= roc_scores(truth == truth.max(), predicted)
    errors = np.abs(predicted - truth)
    plotted = evenly_spread(np.lexsort((np.array(ids), truth)), _POINTS)
    worst = np.lexsort((np.array(ids), -errors))[:_MISTAKES]
    details = {
        "points": np.column_stack([truth, predicted])[plotted].tolist(),
        "mistakes": [
            {"id": ids[row], "true": float(truth[row]), "predicted": float(predicted[row]), "score": float(errors[row])}
            for row in worst
            if errors[row]
        ],
    }
    evaluation = Evaluation("values", figures, details)
    return with_interval(evaluation, ids, groups, lambda kept: errors[kept].mean(), truth.tolist())


def score_positives(
    ids: Sequence[str], positive: np.ndarray, scores: np.ndarray, groups: Sequence[str] | None = None
) -> Evaluation:
    """Score how well numbers put the `positive` rows above the others, (rows,) each."""

    def area(kept: np.ndarray) -> float:
        return roc_scores(positive[kept], scores[kept])["roc_auc"]

    return with_interval(Evaluation("values", roc_scores(positive, scores)), ids, groups, area, positive.tolist())


def score_pairs(ids: Sequence[str], pairs: np.ndarray, values: np.ndarray) -> Evaluation:
    """Score `values`, (rows,), against `pairs`, (pairs, 2), of a better and a worse row."""

    def accuracy(kept: np.ndarray) -> float:
        chosen = pairs[kept[pairs].all(1)]
        return pair_accuracy(*values[chosen].T) if len(chosen) else np.nan

    evaluation = Evaluation("values", {"pair_accuracy": pair_accuracy(*values[pairs].T)})
    return with_interval(evaluation, ids, None, accuracy)


def _usual_positive(truth: Labels, column: str) -> str:
    """Of a column of words, the one that should score high."""
    kinds = sorted(set(truth.column(column)))
    high = [kind for kind in kinds if kind.casefold() in _NORMAL]
    high = high or [kind for kind in kinds if kind.casefold() not in _ODD]
    if len(high) == 1 and len(kinds) > 1:
        return high[0]
    if sum(number(kind) is not None for kind in kinds) > len(kinds) / 2:
        truth.numbers(column)  # names the stray word's line
    raise DataError(
        f"{truth.name}: {column} holds text; name the label that should score high with --positive, or set --target"
    )


def _against_column(ids: list[str], values: np.ndarray, truth: Labels, column: str, positive: str | None) -> Evaluation:
    cells = truth.column(column)
    groups = groups_of(truth.ids, truth)
    if positive is None and all(number(cell) is not None for cell in cells):
        return score_values(ids, truth.numbers(column), values, groups)
    positive = _usual_positive(truth, column) if positive is None else positive
    if positive not in cells:
        raise OptionError(f"--positive: {unknown('label', positive, set(cells))}")
    if len(set(cells)) < 2:
        raise DataError(f"{truth.name}: every row is {positive!r}; a ROC curve needs other rows too")
    return score_positives(ids, np.array(cells) == positive, values, groups)


def _against_pairs(ids: list[str], values: np.ndarray, truth: Labels, scored: Labels) -> Evaluation:
    """A pair counts if both of its rows are `scored`."""
    places = {name: place for place, name in enumerate(scored.ids)}
    named = zip(truth.column("better"), truth.column("worse"), strict=True)
    pairs = [(places[better], places[worse]) for better, worse in named if better in places and worse in places]
    if not pairs:
        raise DataError(f"{truth.name}: every pair has a copy of a training row; add --allow-seen")
    evaluation = score_pairs(ids, np.array(pairs), values)
    return replace(evaluation, details={"pairs": len(pairs)})


def _predicted_values(predicted: Labels, plain: bool) -> np.ndarray:
    if "value" in predicted.columns:
        return predicted.numbers("value")
    if plain:
        return predicted.numbers("label")
    if "label" in predicted.columns and "x0" not in predicted.columns:
        raise DataError(f"{predicted.name}: holds classes, not values; use `mklseg evaluate classes`")
    return predicted.numbers("score")


def evaluate_values(scoring: Scoring, target: str | None = None, positive: str | None = None) -> Evaluation:
    """Score a table of predictions against the truth's column `target`, or its columns `better` and `worse`."""
    table = read_labels(scoring.predictions)
    truth = scoring.read_truth()
    ranked = "better" in truth.columns
    rows = truth.as_list() if ranked else truth
    predicted = in_order_of(rows, table)
    screening = screen(predicted.ids, predicted, rows, scoring.allow_seen)
    predicted = predicted.take(screening.kept)
    rows = rows.take(screening.kept)
    values = _predicted_values(predicted, table.plain)
    if ranked:
        return screening.recorded(_against_pairs(predicted.ids, values, truth, rows))
    return screening.recorded(_against_column(predicted.ids, values, rows, value_column(rows, target), positive))
