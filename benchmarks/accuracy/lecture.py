"""the lectures' two tables: descriptors and their combinations on Caltech-101, and eight classifiers on faces."""

import json
from collections.abc import Iterator

import numpy as np

from benchmarks.accuracy.caltech import rates
from benchmarks.common import Bench
from benchmarks.figures import Figure, rate

_CHANNELS = {
    "gb": "39.67 / 57.33 / 62.98",
    "gb-dist": "45.23 / 59.30 / 61.53",
    "self-similarity": "40.09 / 55.10 / 60.83",
    "gist": "30.41 / 45.56 / 51.46",
    "app-grey": "42.08 / 52.83",
    "app-colour": "32.79 / 40.84",
    "shape180": "32.01 / 48.83",
    "shape360": "31.17 / 50.63",
}
_COMBINED = {"block-l1-1v1": "62.09", "block-l1": "72.05", "varma-ray-1v1": "65.73", "varma-ray": "77.47"}
_ERRORS = (3.38, 4.88, 5.54, 7.79, 10.63, 13.03, 27.16, 58.95)


def run(bench: Bench) -> Iterator[Figure]:
    found = rates(bench, bench.make("lecture-table", "lecture", "SPLITS=3"))
    for name, theirs in _CHANNELS.items():
        note = "1-NN {:.1f}, one-vs-one {:.1f}".format(
            *(100 * np.mean(found[f"single-{k}@{name}"]) for k in ("1nn", "1v1"))
        )
        yield rate(f"`{name}` alone, one-vs-all, 3 splits", found[f"single@{name}"], beside=theirs, note=note)
    yield rate("All eight, averaged at the same C = 100", found["single"])
    for name in (*_COMBINED, "block-l1-shared", "average", "fixed-product", "alignment", "boost", "default"):
        yield rate(
            f"All eight, {name}",
            found[name],
            beside=_COMBINED.get(name, ""),
            note="differs: four kernels there" * (name in _COMBINED),
        )
    faces = bench.data / "faces"
    (bench.work / "faces.tsv").write_text("".join((faces / f"{part}.tsv").read_text() for part in ("train", "test")))
    folder = bench.make("classifiers", "classifiers", f"DATA={faces / 'images'}", f"LABELS={bench.work / 'faces.tsv'}")
    for (name, errors), theirs in zip(
        json.loads((folder / "classifiers.json").read_text())["errors"].items(), _ERRORS, strict=True
    ):
        yield rate(
            f"Error on 21×12 thumbnails: {name}",
            errors["overall"],
            beside=f"{theirs}%",
            note="differs: face or clutter here, gender there",
        )
