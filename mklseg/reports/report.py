"""Puts a report together from results."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from importlib.metadata import version

from mklseg.reports.parts import Part, Report, Table
from mklseg.reports.runs import Results
from mklseg.reports.sections import boxes, masks, models, rows, scores
from mklseg.reports.sections.common import Focus, Images
from mklseg.reports.sections.rows import Suspect
from mklseg.reports.summary import summarise

_SECTIONS: dict[str, Callable[[Focus], Iterator[Part]]] = {
    "classes": rows.classes,
    "labels": rows.label_sets,
    "values": rows.values,
    "boxes": boxes.boxes,
    "regions": masks.regions,
    "pixels": masks.pixels,
}


@dataclass(frozen=True)
class Study:
    """What a report says of its results: the `data` in words, the `command` that made it, and more `facts` by title.

    `size_title` says what the runs' sizes count, such as "training images a class". `baseline` and `pool` are
    as for `summarise`.
    """

    title: str = "mklseg results"
    data: str = ""
    command: str = ""
    facts: dict[str, str] = field(default_factory=dict)
    size_title: str = ""
    baseline: str | None = None
    pool: bool = False


def _focuses(results: Results, study: Study, images: Images) -> Iterator[Focus]:
    """One for each kind of result and headline."""
    kinds = [(run.evaluation.kind, run.evaluation.metric) for run in results.runs]
    for kind in dict.fromkeys(kinds):
        runs = [run for run, own in zip(results.runs, kinds, strict=True) if own == kind]
        summary = summarise(runs, baseline=study.baseline, pool=study.pool)
        yield Focus(replace(summary, size_title=study.size_title or summary.size_title), images)


def build_report(results: Results, study: Study, images: Images, suspects: Sequence[Suspect] = ()) -> Report:
    """The report's parts, ready to be set in any format."""
    focuses = list(_focuses(results, study, images))
    parts: list[Part] = [Table(title, table) for title, table in results.tables.items()]
    for focus in focuses:
        parts += scores.scores(focus)
        if focus.evaluation.kind in _SECTIONS:
            parts += _SECTIONS[focus.evaluation.kind](focus)
    if suspects:
        parts.append(rows.suspects(suspects, images))
    if results.models:
        parts += models.models(results.models)
    facts = {
        "Data": study.data,
        "Sizes": " | ".join(map(scores.sizes, focuses)),
        "Overlap": " | ".join(filter(None, map(scores.leaks, focuses))),
        **study.facts,
        "Command": study.command,
        "Version": f"mklseg {version('mklseg')}",
    }
    stated = {title: fact for title, fact in facts.items() if fact}
    return Report(study.title, [scores.headline(focus) for focus in focuses], stated, parts)
