"""What the kinds of evaluation share: the test's files, the join with the truth, leaks, and the headline's interval."""

import math
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from mklseg.files.seen import seen_marks
from mklseg.files.tables.labels import Labels, read_labels, read_list
from mklseg.metrics.uncertainty import jackknife_error, rate_interval, student_bound
from mklseg.reports.evaluation import METRICS, Evaluation
from mklseg.rows.ids import without_extension
from mklseg.rows.join import find
from mklseg.support.errors import DataError, OptionError, about, some
from mklseg.support.hashes import digest
from mklseg.support.messages import note

EXAMPLES = 6  # images that a report draws
_TRAINING_ROWS = re.compile(r"mklseg split.*; (\d+) training rows")


@dataclass(frozen=True)
class Scoring:
    """The predictions, the truth, and any list that narrows it. With `allow_seen`, no row is refused or left out."""

    predictions: str
    truth: str
    only: str | None = None
    allow_seen: bool = False

    def __post_init__(self) -> None:
        if self.files.count("-") > 1:
            raise OptionError("only one input can be standard input")

    @property
    def files(self) -> list[str | None]:
        """The inputs, which no output may replace."""
        return [self.predictions, self.truth, self.only]

    def read_only(self) -> Labels | None:
        """The list of test ids, if there is one."""
        return read_list(self.only).for_testing() if self.only else None

    def narrowed(self, truth: Labels) -> Labels:
        """The rows that `only` lists, or else those of the truth's own test part."""
        return truth.narrowed(self.only) if self.only else truth.for_testing()

    def read_truth(self) -> Labels:
        """The test's rows of a label file."""
        return self.narrowed(read_labels(self.truth))


def places_of(ids: Sequence[str], offered: Sequence[str], source: str, lacks: str = "prediction") -> np.ndarray:
    """Each test id's place among the predicted ones, (ids,). A missing one is refused."""
    with about(source):
        places = find(ids, offered)
    if absent := [name for name, place in zip(ids, places, strict=True) if place < 0]:
        raise DataError(f"{source}: has no {lacks} for {some(absent)}; predict them, or narrow the truth with --only")
    return places


def in_order_of(truth: Labels, predicted: Labels) -> Labels:
    """The one prediction for each row of the truth."""
    offered = predicted.unique().ids
    if truth.positional:
        return predicted.take(truth.find_in(offered, predicted.name))
    return predicted.take(places_of(truth.unique().ids, offered, predicted.name))


@dataclass(frozen=True)
class Screening:
    """The places of the test's ids that may be scored, and the facts that an evaluation gives of all of them."""

    kept: list[int]
    seen: int
    copies: int
    copies_left_out: int
    training_rows: int | None

    def recorded(self, evaluation: Evaluation) -> Evaluation:
        """The evaluation of the kept rows, with these facts."""
        return replace(
            evaluation,
            seen=self.seen,
            copies=self.copies,
            copies_left_out=self.copies_left_out,
            training_rows=self.training_rows,
        )


def screen(ids: Sequence[str], predicted: Labels, truth: Labels | None, allow_seen: bool) -> Screening:
    """Refuse the predicted `ids` that training saw, or whose group it saw, and leave copies of its rows out."""
    marks = seen_marks(predicted, truth)
    seen, grouped, copies = ([name for name in ids if marks[name] == mark] for mark in ("yes", "group", "copy"))
    kept = [place for place, name in enumerate(ids) if allow_seen or marks[name] != "copy"]
    remedy = "test on others, or add --allow-seen"
    if seen and not allow_seen:
        raise DataError(f"{predicted.name}: training saw {len(seen)} test rows: {some(seen)}; {remedy}")
    if grouped and not allow_seen:
        raise DataError(
            f"{predicted.name}: training saw the groups of {len(grouped)} test rows: {some(grouped)}; {remedy}"
        )
    if not kept:
        raise DataError(f"{predicted.name}: every test row is a copy of a training row; {remedy}")
    if copies:
        note(f"{len(copies)} test rows are copies of training rows: {some(copies)}")
    stated = [match for match in map(_TRAINING_ROWS.match, truth.provenance if truth else ()) if match]
    training_rows = int(stated[0][1]) if stated else None
    return Screening(kept, len(seen) + len(grouped), len(copies), len(ids) - len(kept), training_rows)


def groups_of(ids: Sequence[str], labels: Labels | None) -> list[str] | None:
    """Each id's group in a label file that has groups."""
    if labels is None or "group" not in labels.columns:
        return None
    groups = dict(zip(labels.ids, labels.columns["group"], strict=True))
    names = list(groups)
    return [groups[names[place]] if place >= 0 else "" for place in find(ids, names)]


def evenly_spread(order: Sequence[int] | np.ndarray, count: int = EXAMPLES) -> list[int]:
    """At most `count` of the items, from the first to the last."""
    places = np.unique(np.linspace(0, len(order) - 1, count).round().astype(int))
    return [int(order[place]) for place in places] if len(order) else []


def with_interval(
    evaluation: Evaluation,
    ids: Sequence[str],
    groups: Sequence[str] | None,
    headline: Callable[[np.ndarray], float],
    truths: Iterable[object] = (),
) -> Evaluation:
    """Add the test's size and identity, and the headline's 95% interval.

    `headline` scores the rows in a mask, (ids,). Rows of one group count as one draw. `truths`, one a row, tell
    this test from another on the same rows.
    """
    names = [f"g{group}" if group else f"r{name}" for name, group in zip(ids, groups or [""] * len(ids), strict=True)]
    units = np.unique(names, return_inverse=True)[1]
    count = int(units.max()) + 1
    error = jackknife_error(headline, units)
    margin = student_bound(count - 1) * error if count > 1 else math.nan
    score = evaluation.headline
    if METRICS[evaluation.metric].rate:
        interval = rate_interval(score, margin, count)
    else:
        interval = (max(score - margin, 0), score + margin)
    stems = [without_extension(name) for name in ids]  # a folder of results does not know the images' extensions
    rows = [f"{stem}\t{truth}" for stem, truth in zip(stems, truths, strict=False)] or stems
    test_set = digest("\n".join(sorted(rows)).encode())
    return replace(evaluation, size=len(ids), units=count, test_set=test_set, standard_error=error, interval=interval)
