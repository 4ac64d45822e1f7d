"""structured and binary detectors, with and without the second stage, beside dlib's structural HOG detector."""

import subprocess
from collections.abc import Iterator
from pathlib import Path

from benchmarks.common import Bench
from benchmarks.figures import Figure, rate, speed_up

_DLIB_COST = 5  # the better of 5 and 30 on a third of each set's training images


def run(bench: Bench) -> Iterator[Figure]:
    for name, iou in (("horses", 0.75), ("ethz-shapes", 0.5)):
        images, train, test = (bench.data / name / part for part in ("images", "train.tsv", "test.tsv"))
        seconds, scores, least, beside = {}, {}, None, ""
        for method in ("structured", "binary"):
            seconds[method] = bench.seconds(f"detect train --method {method} -o boxes.npz --labels", train, images)
            scores[method] = [
                bench.detected(name, "boxes.npz", test, f"--iou {iou}", flag)["map"] for flag in ("", "--no-rescore")
            ]
        if bench.dlib:
            script = Path(__file__).parents[1] / "peers/dlib_detector.py"
            theirs = float(
                subprocess.check_output(
                    [bench.dlib, script, images, train, test, str(_DLIB_COST), bench.work / "dlib.tsv"]
                )
            )
            other = 100 * bench.json(f"evaluate boxes dlib.tsv --iou {iou}", "--truth", test)["map"]
            least, beside = other + 5, f"dlib: {other:.2f}%"
            yield speed_up(f"{name}, training both stages", seconds["structured"], "dlib", theirs, 2)
        for method, (both, first) in scores.items():
            yield rate(
                f"{name}, {method}, AP at {iou}",
                both,
                least if method == "structured" else None,
                beside,
                f"first stage alone: {100 * first:.2f}%",
            )
