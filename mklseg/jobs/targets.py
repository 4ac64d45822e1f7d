"""What a label file asks a model to predict, and for which rows."""

import warnings

import numpy as np

from mklseg.files.tables import tags
from mklseg.files.tables.labels import Labels
from mklseg.learning.targets import Target
from mklseg.rows.groups import NO_COLUMN, Grouping
from mklseg.support.errors import DataError, some

_SEVERAL = "give --task multilabel for several labels a row"


def value_column(labels: Labels, column: str | None) -> str:
    """The column of a numeric target."""
    return column or ("value" if "value" in labels.columns else "label")


def _pairs(labels: Labels) -> tuple[Labels, Target]:
    better = labels.column("better")
    worse = labels.column("worse")
    for line, first, second in zip(labels.lines, better, worse, strict=True):
        if first == second:
            raise DataError(f"{labels.name}: line {line} ranks {first!r} above itself; drop it")
    rows = labels.as_list()
    places = {name: place for place, name in enumerate(rows.ids)}
    pairs = np.array([(places[first], places[second]) for first, second in zip(better, worse, strict=True)])
    wins = np.bincount(pairs[:, 0], minlength=len(rows))
    losses = np.bincount(pairs[:, 1], minlength=len(rows))
    return rows, Target((wins - losses).astype(float), pairs=pairs)


def _normal_rows(labels: Labels) -> tuple[Labels, Target]:
    if len(set(labels.columns.get("label", ()))) > 1 and not labels.plain:
        warnings.warn(f"{labels.name}: has several labels, but novelty takes every listed row as normal", stacklevel=2)
    rows = labels.as_list()
    return rows, Target(np.zeros(len(rows)))


def _several_labels(labels: Labels, column: str | None) -> tuple[Labels, Target]:
    sets = labels.label_sets(column or "label")
    classes = sorted({label for found in sets.values() for label in found})
    if not classes:
        raise DataError(f"{labels.name}: no row has a label")
    places = {label: place for place, label in enumerate(classes)}
    values = np.zeros((len(sets), len(classes)), bool)
    for row, found in enumerate(sets.values()):
        values[row, [places[label] for label in found]] = True
    return labels if labels.positional else labels.as_list(), Target(values, tuple(classes))


def _check_one_label_a_row(labels: Labels, column: str | None) -> None:
    """A cell counts whole where the user names its column."""
    cells = labels.cells(column or "label")
    try:
        labels.unique()
    except DataError as error:
        has_several = len(set(zip(labels.ids, cells, strict=True))) > len(set(labels.ids))
        raise DataError(f"{error}, or {_SEVERAL}" if has_several else str(error)) from None
    if column is None and (cell := tags.likely_list(cells)):
        raise DataError(
            f"{labels.name}: line {labels.lines[cells.index(cell)]}: {cell!r} looks like several labels; "
            f"{_SEVERAL}, or --target label to take whole cells as classes"
        )


def _classes(labels: Labels, column: str | None) -> Target:
    _check_one_label_a_row(labels, column)
    classes, values = np.unique(labels.column(column or "label"), return_inverse=True)
    if len(classes) > max(0.9 * len(labels), 50) and (column or labels.plain):
        raise DataError(
            f"{labels.name}: nearly every row has its own class, such as {some(classes)}; is this --task regress?"
        )
    return Target(values, tuple(classes.tolist()))


def _without_target_as_group(labels: Labels, column: str | None) -> Labels:
    """A column such as `subject` gives no groups where it is the very thing to predict."""
    if column and "group" in labels.columns and labels.cells(column) == labels.columns["group"]:
        return labels.grouped(Grouping(NO_COLUMN))
    return labels


def target_of(labels: Labels, task: str, column: str | None) -> tuple[Labels, Target]:
    """The rows to train on, which leave out the user's test part, and what to predict for them from `column`."""
    labels = _without_target_as_group(labels.for_training(), column)
    if task == "rank" and "better" in labels.columns:
        return _pairs(labels)
    if task == "novelty":
        return _normal_rows(labels)
    if task == "multilabel":
        return _several_labels(labels, column)
    if task == "classify":
        return labels, _classes(labels, column)
    return labels.unique(), Target(labels.numbers(value_column(labels, column)))
