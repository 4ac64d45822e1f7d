"""the default, structured and binary detectors on horses and ETHZ, beside dlib's structural HOG detector."""

import subprocess
from collections.abc import Iterator, Sequence
from pathlib import Path

from benchmarks.common import Bench
from benchmarks.figures import Figure, rate, speed_up

_SETS = {"horses": (0.75, 87.16), "ethz-shapes": (0.5, 88.82)}  # the IoU, and the AP of release 0.1.0
_DLIB_COST = 5  # the better of 5 and 30 on a third of each set's training images


def _dlib(bench: Bench, name: str, iou: float) -> tuple[float, float]:
    """Its seconds of training, and its AP in per cent."""
    images, train, test = (bench.data / name / part for part in ("images", "train.tsv", "test.tsv"))
    script = Path(__file__).parents[1] / "peers/dlib_detector.py"
    arguments = (bench.dlib, script, images, train, test, _DLIB_COST, bench.work / "dlib.tsv")
    seconds = float(subprocess.check_output(list(map(str, arguments))))
    return seconds, 100 * bench.json(f"evaluate boxes dlib.tsv --iou {iou}", "--truth", test)["map"]


def figures(bench: Bench, name: str, methods: Sequence[str]) -> Iterator[Figure]:
    """One set's figures for these methods."""
    iou, release = _SETS[name]
    images, train, test = (bench.data / name / part for part in ("images", "train.tsv", "test.tsv"))
    peer = _dlib(bench, name, iou) if bench.dlib else None
    for method in methods:
        seconds = bench.seconds(f"detect train --method {method} -o boxes.npz --labels", train, images)
        both, first = (bench.detected(name, "boxes.npz", test, f"--iou {iou}", flag) for flag in ("", "--no-rescore"))
        note = f"COCO-style {both['coco_ap']:.1%}; with `--no-rescore` {first['map']:.1%}; trains in {seconds:.0f} s"
        least = release if method == "dense" else None
        yield rate(f"{name}, {method}, AP at {iou}", both["map"], least, f"dlib: {peer[1]:.2f}%" if peer else "", note)
        if peer and method == "dense":
            yield speed_up(f"{name}, dense, training", seconds, "dlib", peer[0], 2)


def run(bench: Bench) -> Iterator[Figure]:
    for name in _SETS:
        yield from figures(bench, name, ("dense", "structured", "binary"))
