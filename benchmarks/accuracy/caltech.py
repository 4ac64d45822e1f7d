"""Caltech-101 through `make caltech101`: 102 classes, 15 training and 15 test images each."""

from collections.abc import Iterator
from pathlib import Path

from benchmarks.common import Bench
from benchmarks.figures import Figure, rate


def rates(bench: Bench, folder: Path) -> dict[str, list[float]]:
    methods = bench.json("evaluate summary", *sorted(folder.glob("[0-9]*/*.json")))["methods"]
    return {name: list(facts["values"].values()) for name, facts in methods.items()}


def run(bench: Bench) -> Iterator[Figure]:
    found = rates(bench, bench.make("caltech101", "caltech"))
    note = f"settings were chosen inside split 1's training rows; its test score: {100 * found['default'][0]:.2f}%"
    yield rate("Caltech-101, defaults, 20 splits", found["default"], 74, "Varma 77.47; Boiman 72.8", note)
    yield from (
        rate(f"The same kernels, {name}", found[name])
        for name in ("average", "best-single", "fixed-product", "nearest")
    )
    yield Figure(
        "Defaults above the best single kernel",
        5 * (sum(found["default"]) - sum(found["best-single"])),
        "{:.1f} points",
        2,
    )
    fitted = rates(bench, bench.make("caltech101", "fit-on", "FIT_ON=1", "SPLITS=3", "METHODS=default average"))[
        "default"
    ]
    beside = f"generic vocabularies on those splits: {100 * sum(found['default'][:3]) / 3:.2f}%"
    yield rate("With `--fit-on` the training rows, 3 splits", fitted, beside=beside, note="the published protocol")
    yield rate(
        "`-c fast`, 20 splits",
        rates(bench, bench.make("caltech101", "fast", "CONFIG=fast", "METHODS=default average"))["default"],
        65,
    )
