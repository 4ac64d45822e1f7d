"""Caltech-101 from bags of regions, through `make regions-table`, on one split."""

import json
from collections.abc import Iterator

from benchmarks.common import Bench
from benchmarks.figures import Figure, rate

_PAPER = (55.1, 42.9, 27.1, 31.4, 59.0, 58.4, 65.0, 64.4)
_GOALS = {"all regions": 59.0, "contour + geometric blur": 65.0}


def run(bench: Bench) -> Iterator[Figure]:
    header, *rows = json.loads((bench.make("regions-table", "regions") / "regions.json").read_text())["table"]
    for row, theirs in zip(rows, _PAPER, strict=True):
        cells = dict(zip(header, row, strict=True))
        note = f"5 images: {cells['5, train-mkl']}"
        note += (
            f"; by exemplars: {cells['15, exemplars']}, and {cells['5, exemplars']} at 5"
            if cells["15, exemplars"]
            else ""
        )
        yield rate(
            f"Caltech-101, 15 images, {row[0]}",
            float(cells["15, train-mkl"]) / 100,
            _GOALS.get(row[0]),
            f"Gu: {theirs}",
            note,
        )
