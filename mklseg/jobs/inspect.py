"""`inspect`: describes features, kernels, a model, a detector, a parser, a hierarchy or a label file."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np

from mklseg.files.archive import Archive, archive_from, is_archive
from mklseg.files.config import plain
from mklseg.files.models import model_from
from mklseg.files.streams import reading
from mklseg.files.tables.labels import Labels, labels_from
from mklseg.learning.model import Report
from mklseg.reports.models import class_scores, class_weight_lines, model_lines, shares
from mklseg.reports.text import aligned

_LEVELS = (0, 0.1, 0.2, 0.3, 0.4, 0.5)  # of a hierarchy, at which its regions are counted


@dataclass(frozen=True)
class Description:
    """A file's `facts` for JSON, and its `lines` for people."""

    facts: dict[str, Any]
    lines: list[str]


def _problem(report: Report, k: int) -> dict[str, Any]:
    history = report.histories[k]
    return {
        "name": report.problems[k],
        "objective": report.objectives[k].item(),
        "gap": report.gaps[k].item(),
        "gap_kind": "duality" if report.convex[k] else "stationarity",
        "converged": report.converged[k].item(),
        "iterations": report.iterations[k].item(),
        "history": history[np.isfinite(history)].tolist(),
        "weights": dict(zip(report.names, report.weights[k].tolist(), strict=True)),
        "shares": dict(zip(report.names, shares(report.weights[k]).tolist(), strict=True)),
    }


def _model(archive: Archive) -> Description:
    model, lineage = model_from(archive)
    self_contained = set(model.inputs.channels) <= model.vectors.keys() | model.planes.keys()
    facts = {
        "settings": model.settings,
        "classes": model.decoder.classes,
        "training_rows": len(lineage.ids),
        "support_vectors": len(model.support),
        "self_contained": self_contained,
        "kernels": [plain(kernel) | {"form": plain(kernel.form)} for kernel in model.inputs.kernels],
        "validation": model.trials,
        "out_of_fold": {name: entry.score for name, entry in class_scores(model).items()},
        "problems": [_problem(model.report, k) for k in range(len(model.report.problems))],
    }
    heading = [f"{len(lineage.ids)} training rows"]
    if model.decoder.classes:
        heading.append(f"{len(model.decoder.classes)} classes")
    if self_contained:
        heading.append("self-contained")
    return Description(facts, [", ".join(heading), *model_lines(model), *class_weight_lines(model)])


def _channel(archive: Archive, name: str) -> dict[str, Any]:
    facts: dict[str, Any] = {"shape": archive[name].shape, "dtype": str(archive[name].dtype)}
    stored = archive.meta.get("channels", {}).get(name)
    if stored is None:
        return facts
    holds = "pairwise" if stored["paired"] else "features"
    return facts | {"holds": holds, "mirror": f"mirror/{name}" in archive.arrays} | stored["form"]


def _rows(archive: Archive) -> Description:
    """Features or kernels, ours or other people's."""
    ours = archive.meta.get("channels")
    channels = {name: _channel(archive, name) for name in ours or archive.arrays}
    facts = {
        "rows": len(archive.arrays.get("ids", ())),
        "fitted_on": len(archive.mapping("fitted")),
        "channels": channels,
        "config": archive.meta.get("config"),
    }
    table = []
    for name, channel in channels.items():
        shape = "×".join(map(str, channel["shape"]))
        table.append([f"  {name}", shape, channel["dtype"], channel.get("holds", ""), channel.get("kernel", "")])
    fitted = f"; its vocabularies or kernels were fitted on {facts['fitted_on']} rows" if facts["fitted_on"] else ""
    heading = [f"{facts['rows']} rows{fitted}"] if ours else []
    return Description(facts, [*heading, *aligned(table)])


def _labels(labels: Labels) -> Description:
    counts = Counter(label for label in labels.columns.get("label", ()) if label)
    facts = {
        "kind": "labels",
        "rows": len(labels),
        "ids": len(set(labels.ids)),
        "columns": list(labels.columns),
        "classes": dict(sorted(counts.items())),
    }
    lines = [f"labels: {len(labels)} rows, {facts['ids']} ids; columns {', '.join(labels.columns)}"]
    if counts:
        lines.append(f"{len(counts)} labels, with {min(counts.values())} to {max(counts.values())} rows each")
    return Description(facts, lines)


def _record(archive: Archive) -> Description:
    """A detector or a parser."""
    facts = archive.meta["facts"]
    lines = []
    for key, value in facts.items():
        title = key.replace("_", " ")
        if isinstance(value, dict):
            lines.append(f"{title}:")
            lines += aligned([[f"  {name}", f"{number:.4f}"] for name, number in value.items()])
        elif isinstance(value, list):
            lines.append(f"{title}: {', '.join(map(str, value))}")
        else:
            lines.append(f"{title}: {value}")
    return Description(facts, lines)


def _hierarchy(archive: Archive) -> Description:
    height, width = (size // 2 for size in archive["ucm"].shape)
    counts = {f"{level:g}": int((archive["heights"] > level).sum()) + 1 for level in _LEVELS}
    table = aligned([["threshold", *counts], ["regions", *counts.values()]])
    return Description({"width": width, "height": height, "regions": counts}, [f"{width}×{height}", *table])


_DESCRIBERS = {"model": _model, "detector": _record, "parser": _record, "hierarchy": _hierarchy}


def inspect_file(name: str) -> Description:
    """Describe any archive, or a label file."""
    with reading(name) as file:
        if not is_archive(file):
            return _labels(labels_from(file, name))
        archive = archive_from(file, name)
        found = _DESCRIBERS.get(archive.kind, _rows)(archive)
    facts = {"kind": archive.kind, "version": archive.meta.get("version")} | found.facts
    return Description(facts, [archive.kind, *found.lines])
