"""The sections for predicted classes, sets of labels and values, and for labels that look wrong."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from mklseg.reports import figures
from mklseg.reports.parts import Chart, Part, Table
from mklseg.reports.sections.common import Focus, Images, by_class, captioned_rows

_MOST_IN_MATRIX = 150  # classes
_MOST_CONFUSIONS = 12
_MOST_SUSPECTS = 24
_MOST_POINTS = 1500


def _confusion_matrix(focus: Focus) -> Table | None:
    sizes = focus.evaluation.details["sizes"]
    confusions = focus.evaluation.details["confusions"]
    names = sorted({*sizes, *(guess for _, guess, _ in confusions)})
    if len(names) > _MOST_IN_MATRIX:
        return None
    places = {name: place for place, name in enumerate(names)}
    counts = np.diag([sizes.get(name, 0) for name in names])
    for true, guess, count in confusions:
        counts[places[true], places[guess]] = count
        counts[places[true], places[true]] -= count
    counts = counts[[places[name] for name in sizes]]
    rows = [[name, *(count or "" for count in own)] for name, own in zip(sizes, counts.tolist(), strict=True)]
    note = "Each row is a true class, and each column a predicted one. Cells count test rows"
    note += focus.over_splits(" over {} splits") + "."
    shades = (counts / counts.sum(1, keepdims=True)).tolist()
    return Table(f"Confusion matrix: {focus.name}", [["", *names], *rows], note, shades, matrix=True)


def classes(focus: Focus) -> Iterator[Part]:
    """Precision, recall and F1, the confusions, and the most confident mistakes."""
    details = focus.evaluation.details
    if "confusions" not in details:
        return
    if matrix := _confusion_matrix(focus):
        yield matrix
    if details["confusions"] and len(details["sizes"]) > _MOST_CONFUSIONS:
        rows = [
            [true, guess, count, f"{100 * count / details['sizes'][true]:.1f}"]
            for true, guess, count in details["confusions"][:_MOST_CONFUSIONS]
        ]
        header = ["true", "predicted", "times", "% of the class"]
        yield Table(f"Commonest confusions: {focus.name}", [header, *rows], text_columns=2)
    yield from by_class(focus, "f1", focus.over_splits("From the test rows of all {} splits."))
    if mistakes := details.get("mistakes"):
        yield captioned_rows(
            f"The most confident mistakes: {focus.name}",
            "The true class, then the predicted one.",
            ["id", "true", "predicted"],
            [[entry["id"], entry["true"], entry["predicted"]] for entry in mistakes],
            "{}\n→ {}",
            focus.images,
        )


def label_sets(focus: Focus) -> Iterator[Part]:
    """Each label's figures."""
    yield from by_class(focus, "ap", focus.over_splits("Means over {} splits; rows are summed."))


def values(focus: Focus) -> Iterator[Part]:
    """Predicted against true values, and the largest errors."""
    points = np.array([point for run in focus.summary.main.runs for point in run.evaluation.details.get("points", ())])
    if len(points):
        shown = points[:: -(-len(points) // _MOST_POINTS)]
        note = f"{len(shown)} of {focus.evaluation.size} test rows{focus.over_splits(', from {} splits')}."
        yield Chart(f"Predicted against true values: {focus.name}", lambda: figures.scatter(shown), note)
    if mistakes := focus.evaluation.details.get("mistakes"):
        yield captioned_rows(
            f"The largest errors: {focus.name}",
            "The true value, then the predicted one.",
            ["id", "true", "predicted"],
            [[entry["id"], f"{entry['true']:.4g}", f"{entry['predicted']:.4g}"] for entry in mistakes[:12]],
            "{}\n→ {}",
            focus.images,
        )


@dataclass(frozen=True)
class Suspect:
    """A row whose `label` may be wrong, with the class that held-out models suggest, and its probability."""

    id: str
    label: str
    suggestion: str
    probability: float


def suspects(rows: Sequence[Suspect], images: Images) -> Part:
    """The first few of the rows, which come with the likeliest mistake first."""
    shown = rows[:_MOST_SUSPECTS]
    note = "The label, then the class that models suggest which did not train on the row, and its probability. "
    note += "The likeliest mistake comes first."
    if len(shown) < len(rows):
        note += f" These are {len(shown)} of {len(rows)}."
    return captioned_rows(
        "Suspected wrong labels",
        note,
        ["id", "label", "suggestion", "probability"],
        [[row.id, row.label, row.suggestion, f"{row.probability:.2f}"] for row in shown],
        "{}\n→ {} ({})",
        images,
    )
