"""What an experiment ends with: its summary, its suspects and its report."""

import json
import shlex
from collections.abc import Sequence
from dataclasses import asdict, astuple, dataclass, fields
from functools import partial
from importlib.metadata import version
from pathlib import Path

from mklseg.files.models import Lineage, read_model
from mklseg.files.streams import write_text
from mklseg.files.text import format_table
from mklseg.jobs.evaluate.summary import overview_of
from mklseg.jobs.experiment.data import BOXES, MASKS, Dataset
from mklseg.jobs.experiment.protocol import Design
from mklseg.jobs.report import write_report
from mklseg.learning.model import Model
from mklseg.learning.suspects import suspected_rows
from mklseg.reports.evaluation import METRICS, Evaluation
from mklseg.reports.pooling import pooled
from mklseg.reports.report import Study
from mklseg.reports.runs import LISTED, Entry, listed_results
from mklseg.reports.sections.rows import Suspect
from mklseg.reports.tables import interval_text
from mklseg.reports.text import printable, to_json
from mklseg.support.errors import some

MODEL = "model.npz"
SUSPECTS = "suspects.tsv"

_REPORT = "report.html"
_SUMMARY = "summary.json"
_TEXT = "summary.txt"
ALWAYS = (_SUMMARY, _TEXT, _REPORT)
_LABELLED_BY = {
    "classify": "in {classes}",
    "multilabel": "with several labels each, of {classes}",
    "regress": "with a value each",
    BOXES: "with boxes of {classes}",
    MASKS: "with masks",
}


@dataclass(frozen=True)
class Context:
    """What the results are of: the data, its splits, the config's name, and the command."""

    dataset: Dataset
    design: Design
    config: str
    command: str


def files(dataset: Dataset) -> list[str]:
    """The names of what `write_results` writes."""
    return [*ALWAYS, SUSPECTS] if dataset.task == "classify" else [*ALWAYS]


def data_words(dataset: Dataset) -> str:
    """Such as `300 images in 12 classes`."""
    count = len({label for labels in dataset.classes.values() for label in labels})
    classes = "1 class" if count == 1 else f"{count:,} classes"
    return f"{len(dataset.image_set.ids):,} images {_LABELLED_BY[dataset.task].format(classes=classes)}"


def _suspects(model: Model, lineage: Lineage) -> list[Suspect]:
    classes = model.decoder.classes
    return [
        Suspect(lineage.ids[found.row], classes[found.label], classes[found.suggestion], round(found.probability, 4))
        for found in suspected_rows(model)
    ]


def _study(context: Context) -> Study:
    dataset = context.dataset
    folder = Path(dataset.inputs.images).resolve()
    facts = {
        "Protocol": f"{context.design.words[0].upper()}{context.design.words[1:]}, with the config {context.config}",
        "Too small to validate": ", ".join(context.design.unvalidated),
    }
    size_title = "training images a class" if dataset.task == "classify" else "training images"
    data = f"{data_words(dataset)}, in {folder}"
    return Study(f"Experiment on {dataset.inputs.images}", data, context.command, facts, size_title)


def write_results(folder: Path, entries: Sequence[Entry], context: Context, output: Path) -> None:
    """Write the `files` into `output`, from the trials and the final model in `folder`."""
    results = listed_results(folder, entries)
    study = _study(context)
    overview = overview_of(results, size_title=study.size_title)
    main = overview.summary.main
    summary = pooled([run.evaluation for run in main.runs]).as_json() | {
        "method": main.method,
        "methods": overview.summary.as_json()["methods"],
        "protocol_of_splits": context.design.words,
        "unvalidated": context.design.unvalidated,
        "command": context.command,
        "version": version("mklseg"),
        LISTED: [asdict(entry) for entry in entries],
    }
    suspects = []
    if SUSPECTS in files(context.dataset):
        model, lineage, _ = read_model(str(folder / MODEL))
        suspects = _suspects(model, lineage)
        summary["suspects"] = len(suspects)
        summary["labels_checked"] = len(model.out_of_fold.rows) if model.out_of_fold else 0
        headings = [column.name for column in fields(Suspect)]
        write_text(str(output / SUSPECTS), format_table(headings, map(astuple, suspects)))
    write_text(str(output / _SUMMARY), to_json(summary))
    write_text(str(output / _TEXT), overview.text(grid=True))
    image_set = context.dataset.image_set
    images = {name: partial(image_set.image, name) for name in image_set.ids}
    write_report(str(output / _REPORT), results, study, images, suspects)


def closing_text(folder: Path, usage: str) -> str:
    """The methods' table, the estimate, and the command in `usage` that applies the model."""
    summary = json.loads((folder / _SUMMARY).read_bytes())
    estimate = Evaluation.from_json(summary)
    metric = METRICS[estimate.metric]
    lines = [(folder / _TEXT).read_text("utf-8")]
    if summary["unvalidated"]:
        lines.append(f"Too small to validate: {printable(some(summary['unvalidated'], 100))}")
    if summary.get("suspects"):
        share = f"{summary['suspects']:,} of the {summary['labels_checked']:,} checked"
        lines.append(f"Labels worth a second look: {share}, in {folder / SUSPECTS}")
    lines += [f"Report: {folder / _REPORT}", ""]
    interval = interval_text(estimate.interval, metric)
    lines.append(f"{metric.title} {metric.text(estimate.headline)}" + (interval and f", 95% interval {interval}"))
    lines.append(f"To label new images: {usage.format(model=shlex.quote(str(folder / MODEL)))}")
    return "\n".join(lines)
