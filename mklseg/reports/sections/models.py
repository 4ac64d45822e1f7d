"""The sections for kernel weights and the solver."""

from collections.abc import Iterator, Sequence

import numpy as np

from mklseg.reports import figures
from mklseg.reports.evaluation import Json
from mklseg.reports.parts import Chart, Part, Table
from mklseg.reports.pooling import main_models, mean_weights
from mklseg.reports.runs import Description

_MOST_KERNELS = 40
_MOST_HISTORIES = 200


def _weights_table(models: Sequence[Description], kernels: Sequence[str]) -> Table:
    methods = list(dict.fromkeys(model.method for model in models))
    columns = [mean_weights([model for model in models if model.method == method]) for method in methods]
    weights = np.array([[column.get(kernel, 0) for column in columns] for kernel in kernels])
    rows = [[kernel, *(f"{weight:.3f}" for weight in own)] for kernel, own in zip(kernels, weights, strict=True)]
    shades = np.abs(weights) / max(np.abs(weights).max(), 1e-12)
    return Table("Mean kernel weights", [["kernel", *methods], *rows], shades=shades.tolist())


def _weights_chart(method: str, problems: Sequence[tuple[str, Json]], kernels: Sequence[str]) -> Iterator[Chart]:
    """By class where classes have their own weights, and otherwise by split."""
    shared = len({split for split, _ in problems}) == len(problems)
    weights: dict[str, list[list[float]]] = {}
    for split, problem in problems:
        own = [problem["weights"].get(kernel, 0) for kernel in kernels]
        weights.setdefault(split if shared else problem["name"], []).append(own)
    if len(weights) > 1:
        means = np.array([np.mean(rows, 0) for rows in weights.values()])
        title = f"Weights by {'split' if shared else 'class'} and kernel: {method}"
        yield Chart(title, lambda: figures.heat_map(means, list(weights), kernels, "weight"))


def _solver(method: str, problems: Sequence[tuple[str, Json]]) -> Iterator[Part]:
    facts = [
        len(problems),
        sum(problem["converged"] for _, problem in problems),
        max(problem["iterations"] for _, problem in problems),
        f"{max(problem['gap'] or 0 for _, problem in problems):.2g}",
    ]
    yield Table(f"The solver: {method}", [["problems", "converged", "most steps on the weights", "largest gap"], facts])
    lines = {}
    for split, problem in problems[:_MOST_HISTORIES]:
        history = np.array(problem["history"])
        if len(history) > 2:
            excess = (history[:-1] - history.min()) / (abs(history.min()) + 1e-12)
            lines[f"{split} {problem['name']}"] = (range(len(excess)), np.maximum(excess, 1e-8).tolist())
    if lines:
        settings = {"xlabel": "step", "ylabel": "objective above its best, relative", "yscale": "log"}
        yield Chart(f"Convergence: {method}", lambda: figures.curves(lines, **settings))


def models(described: Sequence[Description]) -> Iterator[Part]:
    """Every method's mean weights; and the main one's weights by class, and how its solver ended."""
    kernels = list(mean_weights(described))[:_MOST_KERNELS]
    if kernels:
        yield _weights_table(described, kernels)
    main = main_models(described)
    problems = [(model.split, problem) for model in main for problem in model.facts.get("problems", ())]
    if problems:
        yield from _weights_chart(main[0].method, problems, kernels)
        yield from _solver(main[0].method, problems)
