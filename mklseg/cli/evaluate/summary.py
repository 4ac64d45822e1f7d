"""`mklseg evaluate summary`."""

import json
import math
import statistics
from pathlib import Path
from typing import Any

import click

from mklseg.cli import options
from mklseg.cli.evaluate import common
from mklseg.cli.text import aligned
from mklseg.errors import DataError, OptionError, about, some, unknown
from mklseg.files.streams import check_output, reading, shown
from mklseg.files.text import decode

# The headline of each kind of result comes first. Rates are shown in per cent.
_RATES = (
    "mean_class_accuracy",
    "accuracy",
    "top_k_accuracy",
    "mean_iou",
    "map",
    "pair_accuracy",
    "roc_auc",
    "equal_error",
)
_METRICS = ("mae", *_RATES, "rmse", "correlation", "kendall_tau", "ods", "ois", "ap", "covering", "pri", "vi")


def _read(name: str) -> dict[str, Any]:
    with reading(name) as file, about(shown(name)):
        try:
            result = json.loads(decode(file))
        except json.JSONDecodeError:
            result = None
        if not isinstance(result, dict) or not ({*_METRICS, "problems"} & result.keys()):
            raise DataError("is not a result; write one with `mklseg evaluate … --json`")
        return result


def _by_method(names: list[str]) -> dict[str, dict[str, str]]:
    """Files by method and split. A file's name is its method and its folder is its split, unless the names count."""
    paths = [Path(name) for name in names]
    if all(path.stem.isdecimal() for path in paths):
        keys = [(path.parent.name or "all", path.stem) for path in paths]
    elif len({path.parent for path in paths}) > 1 or len({path.stem.rstrip("0123456789") for path in paths}) == len(
        paths
    ):
        keys = [(path.stem, str(path.parent)) for path in paths]
    else:  # average-01.json
        keys = [((stem := path.stem.rstrip("0123456789")).rstrip("-_. "), path.stem[len(stem) :]) for path in paths]
    found: dict[str, dict[str, str]] = {}
    for name, (method, split) in zip(names, keys, strict=True):
        if split in found.setdefault(method, {}):
            raise DataError(f"{name}: is a second result for {method!r} on one split; give each once")
        found[method][split] = name
    return found


def _spread(values: list[float]) -> dict[str, float]:
    return {"mean": statistics.fmean(values), "deviation": statistics.stdev(values) if len(values) > 1 else math.nan}


def _mean_weights(models: list[dict[str, Any]]) -> dict[str, float]:
    totals: dict[str, float] = {}
    for model in models:
        for problem in model["problems"]:
            for name, weight in problem["weights"].items():
                totals[name] = totals.get(name, 0) + weight / len(model["problems"]) / len(models)
    return dict(sorted(totals.items(), key=lambda item: -item[1]))


def _figure(facts: dict[str, float], metric: str, sign: str = "") -> str:
    factor, digits = (100, 2) if metric in _RATES else (1, 3)
    mean = f"{factor * facts['mean']:{sign}.{digits}f}"
    return mean if math.isnan(facts["deviation"]) else f"{mean} ± {factor * facts['deviation']:.{digits}f}"


def _table(methods: dict[str, dict[str, Any]], metric: str, baseline: str) -> list[str]:
    heading = metric.replace("_", " ") + " (%)" * (metric in _RATES)
    rows = [["", "splits", heading, *[f"against {baseline}", "higher on"] * (len(methods) > 1)]]
    for name, facts in methods.items():
        apart = facts.get("difference")
        paired = [_figure(apart, metric, "+"), apart["higher"]] if apart else []
        rows.append([name, facts["splits"], _figure(facts, metric), *paired])
    return aligned(rows)


def _grid(methods: dict[str, dict[str, Any]], metric: str) -> list[str]:
    """Methods named COLUMN@ROW, as a table."""
    cells = {tuple(name.split("@", 1)): _figure(facts, metric) for name, facts in methods.items() if "@" in name}
    columns, rows = (list(dict.fromkeys(key[k] for key in cells)) for k in (0, 1))
    return aligned([["", *columns], *([row, *(cells.get((column, row), "") for column in columns)] for row in rows)])


@click.command()
@click.argument("results", nargs=-1, required=True)
@click.option("--metric", help="Which figure.  [default: the results' headline]")
@click.option(
    "--baseline", metavar="METHOD", help="Compare with this one, split by split.  [default: average, else the first]"
)
@click.option("--grid", is_flag=True, help="Set methods named COLUMN@ROW out in a table of their own.")
@options.as_json
@options.output
def command(
    results: tuple[str, ...], metric: str | None, baseline: str | None, grid: bool, as_json: bool, output: str
) -> None:
    """Mean ± sample deviation over splits, and paired differences, from files that `evaluate --json` wrote.

    Name each file SPLIT/METHOD.json, METHOD/NUMBER.json or METHOD-NUMBER.json; a folder stands for all such files
    under it. Files from `inspect MODEL --json` add the mean kernel weights.

    \b
    Example:
      mklseg evaluate summary splits/*/*.json
    """
    names = [
        str(path)
        for name in results
        for path in (sorted(Path(name).rglob("*.json")) if Path(name).is_dir() else [name])
    ]
    check_output(output, names)
    contents = {name: _read(name) for name in names}
    models = [content for content in contents.values() if "problems" in content]
    if not (names := [name for name in names if "problems" not in contents[name]]):
        raise DataError(f"{some(results)}: holds no result; write some with `mklseg evaluate … --json`")
    metric = metric or next(key for key in _METRICS if key in contents[names[0]])
    for name in names:
        if not isinstance(contents[name].get(metric), int | float):
            raise DataError(
                f"{name}: has no figure {metric!r}; it has {some(sorted(contents[name].keys() & _METRICS), 8)}"
            )
    values = {
        method: {split: contents[name][metric] for split, name in files.items()}
        for method, files in _by_method(names).items()
    }
    baseline = baseline or ("average" if "average" in values else next(iter(values)))
    if baseline not in values:
        raise OptionError(f"--baseline: {unknown('method', baseline, values)}")
    methods: dict[str, dict[str, Any]] = {}
    for method, figures in values.items():
        if odd := figures.keys() ^ values[baseline].keys():
            raise DataError(
                f"only one of {method!r} and {baseline!r} has split {some(sorted(odd))}; methods need the same splits"
            )
        methods[method] = {"splits": len(figures), **_spread(list(figures.values())), "values": figures}
        if method != baseline:
            apart = [figure - values[baseline][split] for split, figure in figures.items()]
            methods[method]["difference"] = {**_spread(apart), "higher": sum(step > 0 for step in apart)}
    result = {"metric": metric, "baseline": baseline, "methods": methods}
    lines = _table({name: facts for name, facts in methods.items() if not (grid and "@" in name)}, metric, baseline)
    if grid:
        lines = [*_grid(methods, metric), "", *lines]
    if weights := _mean_weights(models):
        result["weights"] = weights
        lines += [
            "",
            f"mean kernel weights of {len(models)} models",
            *aligned([[f"  {n}", f"{w:.3f}"] for n, w in weights.items()][:30]),
        ]
    common.finish(result, lines, as_json, output)
