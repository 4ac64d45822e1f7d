"""The JSON files that `evaluate` and `inspect` write, gathered by method and split."""

import json
import re
import statistics
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from mklseg.files.streams import reading, shown
from mklseg.files.text import decode
from mklseg.reports.evaluation import METRICS, Evaluation, Json
from mklseg.support.errors import DataError, about, some

# `mkl-3`, `mkl03` and `fold3` number their splits; `l1` and `l2` are two methods.
_NUMBERED = re.compile(r"(.*?)(?:[-_. ]|(?=0\d)|(?<=split)|(?<=fold)|(?<=run)|(?<=seed)|(?<=repeat))(\d+)")
_PADDED = re.compile(r"(.*?)(\d+)")
_MEANS_OVER_CLASSES = {"mean_class_accuracy": "recall", "map": "ap"}  # a headline, and its figure for each class

LISTED = "results"  # the key under which an experiment's summary.json has its entries


@dataclass(frozen=True)
class Run:
    """A method's evaluation on one split. Methods are compared on the splits that have the same name.

    `size` names a point of a learning curve, such as 5 for five rows a class. Only runs of one size are averaged.
    """

    method: str
    split: str
    evaluation: Evaluation
    size: int | None = None


@dataclass(frozen=True)
class Description:
    """What `inspect --json` says of a method's model on one split: its `problems`, or else its `weights`."""

    method: str
    split: str
    facts: Json


@dataclass(frozen=True)
class Results:
    """Evaluations, descriptions of models, ready-made tables by title, and the files that they came from."""

    runs: list[Run]
    models: list[Description] = field(default_factory=list)
    tables: dict[str, list[list[str]]] = field(default_factory=dict)
    files: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Entry:
    """Where an experiment keeps a run's `scores`, and any description of its model's `weights`."""

    method: str
    split: str
    size: int | None
    scores: str
    weights: str | None


def _role(content: object) -> str | None:
    if not isinstance(content, dict):
        return None
    if "problems" in content or ("weights" in content and "kind" in content):
        return "model"
    if "table" in content:
        return "table"
    return "scores" if content.keys() & METRICS else None


def _read_json(name: str) -> object:
    with reading(name) as file, about(shown(name)):
        try:
            return json.loads(decode(file))
        except (json.JSONDecodeError, RecursionError):
            raise DataError("is not a result; write one with `mklseg evaluate … --json`") from None


def _contents(names: Sequence[str]) -> dict[str, Json]:
    """Results by file name. Other JSON in a folder is passed over."""
    contents = {}
    for name in names:
        is_folder = Path(name).is_dir()
        inside = sorted(path for suffix in ("json", "weights") for path in Path(name).rglob(f"*.{suffix}"))
        for path in map(str, inside) if is_folder else [name]:
            content = _read_json(path)
            if isinstance(content, dict) and _role(content):
                contents[path] = content
            elif not is_folder:
                raise DataError(f"{shown(path)}: is not a result; write one with `mklseg evaluate … --json`")
    return contents


def _methods_and_splits(names: Sequence[str]) -> list[tuple[str, str]]:
    """Files are named SPLIT/METHOD, METHOD/NUMBER, or, in one folder, METHOD-NUMBER."""
    paths = [Path(name) for name in names]
    if all(path.stem.isdecimal() for path in paths):
        one_place = len({path.parent.parent for path in paths}) == 1
        return [
            (path.parent.name or "all", path.stem if one_place else str(path.parent.parent / path.stem))
            for path in paths
        ]
    numbered = [_NUMBERED.fullmatch(path.stem) for path in paths]
    methods = {match[1] for match in numbered if match}
    # `mkl10` belongs with `mkl09`.
    matches = [match or _PADDED.fullmatch(path.stem) for match, path in zip(numbered, paths, strict=True)]
    keys = [(match[1], match[2]) for match in matches if match and match[1] in methods]
    one_folder = len({path.parent for path in paths}) == 1
    if one_folder and len(methods) < len(keys) == len(paths):
        return keys
    return [(path.stem, str(path.parent)) for path in paths]


def _runs(contents: dict[str, Json], models: Sequence[Description]) -> list[Run]:
    training_rows = {model.split: model.facts.get("training_rows") for model in models}
    runs: dict[tuple[str, str], Run] = {}
    for (name, content), key in zip(contents.items(), _methods_and_splits(list(contents)), strict=True):
        method, split = key
        if key in runs:
            raise DataError(f"{name}: is a second result for {method!r} on one split; give each once")
        try:
            evaluation = Evaluation.from_json(content)
        except (TypeError, ValueError, OverflowError):
            raise DataError(f"{name}: has a figure that is not a number; write it again") from None
        evaluation = replace(evaluation, training_rows=evaluation.training_rows or training_rows.get(split))
        runs[key] = Run(method, split, evaluation)
    return list(runs.values())


def _over_all_classes(runs: Sequence[Run]) -> list[Run]:
    """One method's runs, with each headline a mean over the same classes.

    A class that a split does not test counts there with its mean over the others. Otherwise rare classes, which are
    often the hard ones, would count for less than common ones.
    """
    metric = runs[0].evaluation.metric
    if metric not in _MEANS_OVER_CLASSES:
        return list(runs)
    tested = [{name: own[_MEANS_OVER_CLASSES[metric]] for name, own in run.evaluation.by_class.items()} for run in runs]
    classes = set().union(*tested)
    means = {name: statistics.fmean(own[name] for own in tested if name in own) for name in classes}
    completed = []
    for run, own in zip(runs, tested, strict=True):
        if len(own) < len(classes):
            figures = run.evaluation.figures | {metric: statistics.fmean((means | own).values())}
            run = replace(run, evaluation=replace(run.evaluation, figures=figures))
        completed.append(run)
    return completed


def listed_results(folder: Path, entries: Sequence[Entry]) -> Results:
    """The results of the experiment in `folder`."""
    files = [str(folder / name) for entry in entries for name in (entry.scores, entry.weights) if name]
    contents = _contents([name for name in files if name.endswith(".json")])
    series: dict[tuple[str, int | None], list[Run]] = {}
    models = []
    for entry in entries:
        evaluation = Evaluation.from_json(contents[str(folder / entry.scores)])
        series.setdefault((entry.method, entry.size), []).append(Run(entry.method, entry.split, evaluation, entry.size))
        facts = _read_json(str(folder / entry.weights)) if entry.weights else None
        if isinstance(facts, dict) and _role(facts) == "model":
            models.append(Description(entry.method, entry.split, facts))
    return Results([run for runs in series.values() for run in _over_all_classes(runs)], models, files=files)


def _of_experiment(name: str) -> Results | None:
    """The results that an experiment's folder or summary lists. Those of earlier settings may still lie beside them."""
    summary = Path(name, "summary.json") if Path(name).is_dir() else Path(name)
    content = _read_json(str(summary)) if summary.is_file() else None
    if not (isinstance(content, dict) and _role(content) == "scores" and LISTED in content):
        return None
    try:
        results = listed_results(summary.parent, [Entry(**entry) for entry in content[LISTED]])
    except (TypeError, ValueError, KeyError) as error:
        raise DataError(f"{summary}: its list of results is damaged ({error}); run the experiment again") from None
    return replace(results, files=[str(summary), *results.files])


def read_results(names: Sequence[str]) -> Results:
    """Read files of results. A folder stands for its experiment, or else for the .json and .weights files under it."""
    if len(names) == 1 and (listed := _of_experiment(names[0])):
        return listed
    contents = _contents(names)
    if not contents:
        raise DataError(f"{some(names)}: holds no result; write some with `mklseg evaluate … --json`")
    scores, described, tables = (
        {name: content for name, content in contents.items() if _role(content) == role}
        for role in ("scores", "model", "table")
    )
    keys = _methods_and_splits(list(described))
    models = [Description(*key, facts) for key, facts in zip(keys, described.values(), strict=True)]
    titled = {Path(name).stem: content["table"] for name, content in tables.items()}
    return Results(_runs(scores, models), models, titled, list(contents))
