"""`mklseg inspect`."""

from collections import Counter
from typing import Any

import click
import numpy as np

from mklseg.cli import options
from mklseg.files.archive import Archive, archive_from, is_archive
from mklseg.files.config import plain
from mklseg.files.models import model_from
from mklseg.files.streams import check_output, reading, write_text
from mklseg.files.tables.labels import Labels, labels_from
from mklseg.learning.model import Model
from mklseg.reports.text import aligned, percent, to_json

_SHOWN = ("task", "combine", "penalty", "p", "weights", "C", "mirror", "landmarks")
_MOST = 20  # weights in a summary
Description = tuple[dict[str, Any], list[str]]  # for JSON, and as lines


def _trial_lines(trials: list[dict[str, Any]]) -> list[str]:
    rows = [["validation", "C", "loss", "mean class accuracy" * ("mean_class_accuracy" in trials[0])]]
    for trial in trials:
        name = trial.get("combine", "") + (f" at {trial['strength']:g}" if "strength" in trial else "")
        kept = [f"{len(trial['weights'])} weights"] if "weights" in trial else []
        rows.append(
            [
                f"  {name}",
                f"{trial.get('C', 0):g}" * ("C" in trial),
                f"{trial['loss']:.4f}",
                percent(trial.get("mean_class_accuracy")),
                *kept,
            ]
        )
    return aligned(rows)


def model_lines(model: Model) -> list[str]:
    """What validation found, what was chosen, the largest weights, and how the solver ended."""
    report, values = model.report, {key: model.settings[key] for key in _SHOWN if key in model.settings}
    if "path" in model.settings:
        values["strength"] = model.settings["path"][0]
    chosen = ", ".join(
        f"{key} {value:g}" if isinstance(value, float) else f"{key} {value}" for key, value in values.items()
    )
    lines = [
        *(_trial_lines(model.trials) if model.trials else []),
        f"{'chose' if model.trials else 'trained'}: {chosen}",
    ]
    means = report.weights.mean(0)
    largest = [k for k in np.argsort(-np.abs(means), kind="stable")[:_MOST] if means[k] or len(means) <= _MOST]
    over = f", mean over {len(report.problems)} problems" if len(report.problems) > 1 else ""
    lines.append(f"weights ({np.count_nonzero(means)} of {len(means)} in use{over}):")
    lines += aligned([[f"  {report.names[k]}", f"{means[k]:.4f}"] for k in largest])
    measure = "duality gap" if report.convex.all() else "stationarity"
    ending = f"; largest {measure} {report.gaps.max():.2g}" if "penalty" in model.settings or report.gaps.any() else ""
    state = "converged" if report.converged.all() else f"{np.count_nonzero(~report.converged)} DID NOT CONVERGE"
    return [*lines, f"{len(model.support)} support vectors; objective {report.objectives.sum():.6g}{ending}; {state}"]


def _model(archive: Archive) -> Description:
    model, lineage = model_from(archive)
    report = model.report
    problems = [
        {
            "name": name,
            "objective": report.objectives[k].item(),
            "gap": report.gaps[k].item(),
            "gap_kind": "duality" if report.convex[k] else "stationarity",
            "converged": report.converged[k].item(),
            "iterations": report.iterations[k].item(),
            "history": report.histories[k][np.isfinite(report.histories[k])].tolist(),
            "weights": dict(zip(report.names, report.weights[k].tolist(), strict=True)),
        }
        for k, name in enumerate(report.problems)
    ]
    facts = {
        "settings": model.settings,
        "classes": model.decoder.classes,
        "training_rows": len(lineage.ids),
        "support_vectors": len(model.support),
        "self_contained": set(model.inputs.channels) <= (model.vectors | model.planes).keys(),
        "kernels": [plain(kernel) | {"form": plain(kernel.form)} for kernel in model.inputs.kernels],
        "validation": model.trials,
        "problems": problems,
    }
    classes = f", {len(model.decoder.classes)} classes" if model.decoder.classes else ""
    return facts, [
        f"{len(lineage.ids)} training rows{classes}{', self-contained' * bool(facts['self_contained'])}",
        *model_lines(model),
    ]


def _rows(archive: Archive) -> Description:
    stored = archive.meta.get("channels", {})
    channels: dict[str, dict[str, Any]] = {}
    for name in stored or archive.arrays:
        channels[name] = {"shape": archive[name].shape, "dtype": str(archive[name].dtype)}
        if stored:
            holds = "features" if not stored[name]["paired"] else "pairwise"
            channels[name] |= {"holds": holds, "mirror": f"mirror/{name}" in archive.arrays, **stored[name]["form"]}
    table = [
        [f"  {n}", "×".join(map(str, c["shape"])), c["dtype"], c.get("holds", ""), c.get("kernel", "")]
        for n, c in channels.items()
    ]
    facts = {
        "rows": len(archive.arrays.get("ids", ())),
        "fitted_on": len(archive.mapping("fitted")),
        "channels": channels,
    }
    heading = [f"{facts['rows']} rows; fitted on {facts['fitted_on']} of them or of others"] if stored else []
    return facts | {"config": archive.meta.get("config")}, [*heading, *aligned(table)]


def _labels(labels: Labels) -> Description:
    counts = Counter(label for label in labels.columns.get("label", ()) if label)
    facts = {"kind": "labels", "rows": len(labels), "ids": len(set(labels.ids)), "columns": list(labels.columns)}
    lines = [f"labels: {len(labels)} rows, {facts['ids']} ids; columns {', '.join(labels.columns)}"]
    if counts:
        lines.append(f"{len(counts)} labels, with {min(counts.values())} to {max(counts.values())} rows each")
    return facts | {"classes": dict(sorted(counts.items()))}, lines


def _record(archive: Archive) -> Description:
    facts, lines = archive.meta["facts"], []
    for key, value in facts.items():
        if isinstance(value, dict):
            lines += [f"{key}:", *aligned([[f"  {name}", f"{weight:.4f}"] for name, weight in value.items()])]
        else:
            lines.append(f"{key.replace('_', ' ')}: {', '.join(value) if isinstance(value, list) else value}")
    return facts, lines


def _hierarchy(archive: Archive) -> Description:
    (rows, columns), heights = archive["ucm"].shape, archive["heights"]
    counts = {f"{level:g}": int((heights > level).sum()) + 1 for level in (0, 0.1, 0.2, 0.3, 0.4, 0.5)}
    facts = {"width": columns // 2, "height": rows // 2, "regions": counts}
    return facts, [f"{columns // 2}×{rows // 2}", *aligned([["threshold", *counts], ["regions", *counts.values()]])]


_DESCRIBERS = {"model": _model, "detector": _record, "parser": _record, "hierarchy": _hierarchy}


@click.command()
@click.argument("source", metavar="FILE")
@options.as_json
@options.output
def command(source: str, as_json: bool, output: str) -> None:
    """Describe features, kernels, a model, a detector, a parser, a hierarchy or a label file.

    \b
    Example:
      mklseg inspect model.npz --json
    """
    check_output(output, [source])
    with reading(source) as file:
        if is_archive(file):
            archive = archive_from(file, source)
            facts, lines = _DESCRIBERS.get(archive.kind, _rows)(archive)
            facts, lines = (
                {"kind": archive.kind, "version": archive.meta.get("version"), **facts},
                [archive.kind, *lines],
            )
        else:
            facts, lines = _labels(labels_from(file, source))
    write_text(output, to_json(facts) if as_json else "\n".join(lines) + "\n")
