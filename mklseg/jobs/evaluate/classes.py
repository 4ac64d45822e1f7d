"""Scores predicted classes: one a row, or several."""

from collections.abc import Sequence
from dataclasses import asdict, replace

import numpy as np

from mklseg.files.tables.labels import Labels, read_labels
from mklseg.jobs.evaluate.common import Scoring, groups_of, in_order_of, screen, with_interval
from mklseg.metrics.classes import class_figures, class_scores, label_precisions, mean_class_accuracy
from mklseg.reports.evaluation import Evaluation, Json
from mklseg.support.errors import DataError, some

_MISTAKES = 24


def _mistakes(ids: Sequence[str], truth: Sequence[str], predicted: Sequence[str], scores: np.ndarray) -> list[Json]:
    """The most confident ones first."""
    wrong = [row for row in range(len(ids)) if truth[row] != predicted[row]]
    wrong.sort(key=lambda row: (-scores[row], ids[row]))
    return [
        {"id": ids[row], "true": truth[row], "predicted": predicted[row], "score": float(scores[row])}
        for row in wrong[:_MISTAKES]
    ]


def score_classes(
    ids: Sequence[str],
    truth: Sequence[str],
    predicted: Sequence[str],
    scores: np.ndarray | None = None,
    groups: Sequence[str] | None = None,
) -> Evaluation:
    """Score one predicted class a row. The predictions' `scores`, (rows,), rank the mistakes."""
    found = class_scores(truth, predicted)
    figures = {"mean_class_accuracy": found.mean_class_accuracy, "accuracy": found.accuracy, "macro_f1": found.macro_f1}
    details: Json = {
        "per_class": found.per_class,
        "sizes": {name: own.size for name, own in found.by_class.items()},
        "by_class": {name: asdict(own) for name, own in found.by_class.items()},
        "confusions": found.confusions,
    }
    if scores is not None:
        details["mistakes"] = _mistakes(ids, truth, predicted, scores)
    classes = np.unique(truth, return_inverse=True)[1]
    right = np.array(truth) == np.array(predicted)
    evaluation = Evaluation("classes", figures, details)
    return with_interval(evaluation, ids, groups, lambda kept: mean_class_accuracy(classes[kept], right[kept]), truth)


def score_label_sets(
    ids: Sequence[str],
    classes: Sequence[str],
    truth: np.ndarray,
    scores: np.ndarray,
    accepted: np.ndarray,
    groups: Sequence[str] | None = None,
) -> Evaluation:
    """Score several labels a row. The arrays are (rows, classes); a class that no row has does not count."""
    precisions = label_precisions(truth, scores)
    per_class = {}
    for number in np.flatnonzero(truth.any(0)).tolist():
        true = truth[:, number]
        guessed = accepted[:, number]
        own = class_figures(int((true & guessed).sum()), int(true.sum()), int(guessed.sum()))
        per_class[classes[number]] = {"ap": float(precisions[number]), **asdict(own)}
    figures = {
        "map": float(np.nanmean(precisions)),
        "macro_f1": float(np.mean([own["f1"] for own in per_class.values()])),
        "exact_match": float((truth == accepted).all(1).mean()),
    }

    def mean_precision(kept: np.ndarray) -> float:
        return float(np.nanmean(label_precisions(truth[kept], scores[kept]))) if truth[kept].any() else np.nan

    evaluation = Evaluation("labels", figures, {"per_class": dict(sorted(per_class.items()))})
    return with_interval(evaluation, ids, groups, mean_precision)


def _with_top_k(evaluation: Evaluation, truth: Sequence[str], predicted: Labels) -> Evaluation:
    """Add the share of rows whose class is among `label`, `label2` and so on."""
    ranks = [predicted.column("label")]
    while f"label{len(ranks) + 1}" in predicted.columns:
        ranks.append(predicted.columns[f"label{len(ranks) + 1}"])
    if len(ranks) == 1:
        return evaluation
    rate = float((np.array(ranks) == np.array(truth)).any(0).mean())
    figures = evaluation.figures | {"top_k_accuracy": rate}
    return replace(evaluation, figures=figures, details={"top_k": len(ranks)} | evaluation.details)


def _evaluate_single(predicted: Labels, truth: Labels, target: str, allow_seen: bool) -> Evaluation:
    predicted = in_order_of(truth, predicted)
    screening = screen(predicted.ids, predicted, truth, allow_seen)
    predicted = predicted.take(screening.kept)
    truth = truth.take(screening.kept)
    true = truth.column(target)
    guessed = predicted.column("label")
    if len(set(true)) > 1 and set(true).isdisjoint(guessed):
        raise DataError(
            f"{truth.name}: its labels, like {some(true, 1)}, never meet those predicted, like {some(guessed, 1)}"
        )
    scores = predicted.numbers("score") if "score" in predicted.columns else None
    evaluation = score_classes(predicted.ids, true, guessed, scores, groups_of(truth.ids, truth))
    return screening.recorded(_with_top_k(evaluation, true, predicted))


def _indicators(sets: Sequence[Sequence[str]], classes: Sequence[str]) -> np.ndarray:
    """Which rows have which classes, (rows, classes). Headings have lost their letter case."""
    folded = [{label.casefold() for label in labels} for labels in sets]
    return np.array([[name.casefold() in labels for name in classes] for labels in folded])


def _evaluate_sets(predicted: Labels, truth: Labels, target: str, kind: str, allow_seen: bool) -> Evaluation:
    headings = predicted.by_class(kind)[0]
    true_sets = truth.label_sets(target, headings)
    listed = truth if truth.positional else truth.as_list()
    predicted = in_order_of(listed, predicted)
    screening = screen(predicted.ids, predicted, truth, allow_seen)
    predicted = predicted.take(screening.kept)
    listed = listed.take(screening.kept)

    sets = [true_sets[name] for name in listed.ids]
    spellings = {label.casefold(): label for labels in sets for label in labels}
    if not spellings:
        raise DataError(f"{truth.name}: no test row has a label")
    if spellings.keys().isdisjoint(headings):
        raise DataError(f"{truth.name}: its labels, like {some(spellings, 1)}, never meet {some(headings)}")
    # A true class that the model lacks has one score for all rows, and so the AP of chance.
    lacking = sorted(spellings.keys() - set(headings))
    classes = [spellings.get(name, name) for name in headings + lacking]
    scores = np.pad(predicted.by_class(kind)[1], ((0, 0), (0, len(lacking))))
    if "label" in predicted.columns:
        accepted = _indicators(list(predicted.label_sets(known=headings).values()), classes)
    else:
        accepted = scores > (0.5 if kind == "probability" else 0)
    true = _indicators(sets, classes)
    groups = groups_of(listed.ids, truth)
    return screening.recorded(score_label_sets(predicted.ids, classes, true, scores, accepted, groups))


def evaluate_classes(scoring: Scoring, target: str = "label") -> Evaluation:
    """Score a table of predictions against the truth's column `target`.

    Rows have several labels if the predictions have a column `score:CLASS` for each class, or if they have
    `probability:CLASS` and the truth gives some row more than one label.
    """
    predicted = read_labels(scoring.predictions)
    truth = scoring.read_truth()
    if predicted.by_class("score")[0]:
        return _evaluate_sets(predicted, truth, target, "score", scoring.allow_seen)
    classes = predicted.by_class("probability")[0]
    if classes and any(_has_several(labels, classes) for labels in truth.label_sets(target, classes).values()):
        return _evaluate_sets(predicted, truth, target, "probability", scoring.allow_seen)
    return _evaluate_single(predicted, truth, target, scoring.allow_seen)


def _has_several(labels: Sequence[str], classes: Sequence[str]) -> bool:
    return sum(label.casefold() in classes for label in labels) > 1
