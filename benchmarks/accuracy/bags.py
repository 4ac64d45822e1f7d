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
        cue = cells["cue"]
        note = (
            f"5 images: {cells['5, exemplars']}; "
            f"by `train-mkl`: {cells['15, train-mkl']}, and {cells['5, train-mkl']} at 5"
        )
        accuracy = float(cells["15, exemplars"]) / 100
        yield rate(f"Caltech-101, 15 images, exemplars, {cue}", accuracy, _GOALS.get(cue), f"Gu: {theirs}", note)
