"""Caltech-101 through `make caltech101`: 102 classes, 15 training and 15 test images each."""

from collections.abc import Iterator
from pathlib import Path
from statistics import fmean

from benchmarks.common import Bench
from benchmarks.figures import Figure, rate


def rates(bench: Bench, folder: Path) -> dict[str, list[float]]:
    methods = bench.json("evaluate summary", *sorted(folder.glob("[0-9]*/*.json")))["methods"]
    return {name: list(facts["values"].values()) for name, facts in methods.items()}


def run(bench: Bench) -> Iterator[Figure]:
    found = rates(bench, bench.make("caltech101", "caltech"))
    beside = "Varma 77.47; Boiman 72.8"
    yield rate("Caltech-101, defaults, 20 splits", found["default"], 74, beside)
    for name in ("average", "best-single", "fixed-product", "nearest"):
        yield rate(f"The same kernels, {name}", found[name])
    margin = 100 * (fmean(found["default"]) - fmean(found["best-single"]))
    yield Figure("Defaults above the best single kernel", margin, "{:.1f} points", 2)

    fitted = rates(bench, bench.make("caltech101", "fit-on", "FIT_ON=1", "SPLITS=1", "METHODS=default average"))
    beside = f"with the shipped vocabularies: {found['default'][0]:.2%}"
    yield rate("With `--fit-on` the training rows, the first split", fitted["default"], beside=beside)
    fast = rates(bench, bench.make("caltech101", "fast", "CONFIG=fast", "METHODS=default average"))
    yield rate("`-c fast`, 20 splits", fast["default"], 65)
