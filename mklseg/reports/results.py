"""The JSON that `evaluate` and `inspect` write, gathered by method and split, with its means and differences."""

import json
import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mklseg.files.streams import reading, shown
from mklseg.files.text import decode
from mklseg.support.errors import DataError, OptionError, about, some, unknown

# The headline of each kind of result comes first. Rates are shown in per cent.
RATES = (
    "mean_class_accuracy",
    "accuracy",
    "top_k_accuracy",
    "mean_iou",
    "map",
    "recall_at_equal_error",
    "detection_rate",
    "view_accuracy",
    "mask_iou",
    "pixel_ap",
    "pair_accuracy",
    "roc_auc",
    "equal_error",
)
METRICS = ("mae", *RATES, "rmse", "correlation", "kendall_tau", "ods", "ois", "ap", "covering", "pri", "vi")
Content = dict[str, Any]


def _read(name: str, required: bool) -> Content | None:
    with reading(name) as file, about(shown(name)):
        try:
            result = json.loads(decode(file))
        except json.JSONDecodeError:
            result = None
        if isinstance(result, dict) and {*METRICS, "problems", "table"} & result.keys():
            return result
        if required or result is None:
            raise DataError("is not a result; write one with `mklseg evaluate … --json`")
        return None


def _by_method(names: list[str]) -> dict[str, dict[str, str]]:
    """Files by method and split. A file's name is its method and its folder is its split, unless the names count."""
    paths = [Path(name) for name in names]
    stems = [path.stem.rstrip("0123456789") for path in paths]
    if not any(stems):
        keys = [(path.parent.name or "all", path.stem) for path in paths]
    elif len({path.parent for path in paths}) > 1 or len(set(stems)) == len(paths):
        keys = [(path.stem, str(path.parent)) for path in paths]
    else:  # average-01.json
        keys = [(stem.rstrip("-_. "), path.stem[len(stem) :]) for stem, path in zip(stems, paths, strict=True)]
    found: dict[str, dict[str, str]] = {}
    for name, (method, split) in zip(names, keys, strict=True):
        if split in found.setdefault(method, {}):
            raise DataError(f"{name}: is a second result for {method!r} on one split; give each once")
        found[method][split] = name
    return found


def _spread(values: list[float]) -> dict[str, float]:
    return {"mean": statistics.fmean(values), "deviation": statistics.stdev(values) if len(values) > 1 else math.nan}


def figure(facts: dict[str, float], metric: str, sign: str = "") -> str:
    factor, digits = (100, 2) if metric in RATES else (1, 3)
    mean = f"{factor * facts['mean']:{sign}.{digits}f}"
    return mean if math.isnan(facts["deviation"]) else f"{mean} ± {factor * facts['deviation']:.{digits}f}"


def heading(metric: str) -> str:
    return metric.replace("_", " ") + " (%)" * (metric in RATES)


@dataclass(frozen=True)
class Summary:
    """Each method's mean, deviation and values by split, and its paired difference from the baseline."""

    metric: str
    baseline: str
    methods: dict[str, Content]

    def table(self, skip: str = "\0") -> list[list[str]]:
        """Without the methods whose names hold `skip`."""
        rows = [
            ["", "splits", heading(self.metric), *[f"against {self.baseline}", "higher on"] * (len(self.methods) > 1)]
        ]
        for name, facts in self.methods.items():
            paired = (
                [figure(apart, self.metric, "+"), str(apart["higher"])] if (apart := facts.get("difference")) else []
            )
            rows += [[name, str(facts["splits"]), figure(facts, self.metric), *paired]] * (skip not in name)
        return rows

    def grid(self) -> list[list[str]]:
        """The methods that are named COLUMN@ROW."""
        cells = {
            tuple(name.split("@", 1)): figure(facts, self.metric) for name, facts in self.methods.items() if "@" in name
        }
        columns, rows = (list(dict.fromkeys(key[k] for key in cells)) for k in (0, 1))
        return [["", *columns], *([row, *(cells.get((column, row), "") for column in columns)] for row in rows)]


@dataclass(frozen=True)
class Results:
    """Contents by file name: scores, descriptions of models, and ready-made tables."""

    scores: dict[str, Content]
    models: dict[str, Content]
    tables: dict[str, Content]

    @property
    def files(self) -> list[str]:
        return [*self.scores, *self.models, *self.tables]

    def by_method(self) -> dict[str, dict[str, Content]]:
        return {
            m: {split: self.scores[name] for split, name in files.items()}
            for m, files in _by_method(list(self.scores)).items()
        }

    def summary(self, metric: str | None = None, baseline: str | None = None) -> Summary:
        metric = metric or next(key for key in METRICS if key in next(iter(self.scores.values())))
        for name, content in self.scores.items():
            if not isinstance(content.get(metric), int | float):
                raise DataError(f"{name}: has no figure {metric!r}; it has {some(sorted(content.keys() & METRICS), 8)}")
        values = {
            method: {split: c[metric] for split, c in contents.items()} for method, contents in self.by_method().items()
        }
        baseline = baseline or ("average" if "average" in values else next(iter(values)))
        if baseline not in values:
            raise OptionError(f"--baseline: {unknown('method', baseline, values)}")
        methods: dict[str, Content] = {}
        for method, figures in values.items():
            if odd := figures.keys() ^ values[baseline].keys():
                raise DataError(
                    f"only one of {method!r} and {baseline!r} has split {some(sorted(odd))}; give the same splits"
                )
            methods[method] = {"splits": len(figures), **_spread(list(figures.values())), "values": figures}
            if method != baseline:
                apart = [value - values[baseline][split] for split, value in figures.items()]
                methods[method]["difference"] = {**_spread(apart), "higher": sum(step > 0 for step in apart)}
        return Summary(metric, baseline, methods)

    def mean_weights(self) -> dict[str, float]:
        totals: dict[str, float] = {}
        for model in self.models.values():
            for problem in model["problems"]:
                for name, weight in problem["weights"].items():
                    totals[name] = totals.get(name, 0) + weight / len(model["problems"]) / len(self.models)
        return dict(sorted(totals.items(), key=lambda item: -item[1]))


def read_results(names: Sequence[str]) -> Results:
    """A folder stands for the .json and .weights files under it."""
    results = Results({}, {}, {})
    for name in names:
        inside = (
            sorted(p for end in ("json", "weights") for p in Path(name).rglob(f"*.{end}"))
            if Path(name).is_dir()
            else None
        )
        for path in [name] if inside is None else map(str, inside):
            if content := _read(path, inside is None):
                (results.models if "problems" in content else results.tables if "table" in content else results.scores)[
                    path
                ] = content
    if not results.files:
        raise DataError(f"{some(names)}: holds no result; write some with `mklseg evaluate … --json`")
    return results
