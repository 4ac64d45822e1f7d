"""The JSON files that `evaluate` and `inspect` write, gathered by method and split."""

import json
import re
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


def read_results(names: Sequence[str]) -> Results:
    """Read files of results. A folder stands for the .json and .weights files under it."""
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
