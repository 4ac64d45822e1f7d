"""detection by regions: five half splits of four ETHZ shape classes, and masks of horses."""

from collections.abc import Iterator, Sequence
from typing import Any
from unittest import mock

import numpy as np
from click.testing import CliRunner

from benchmarks.common import Bench
from benchmarks.figures import Figure, rate
from mklseg.cli import main
from mklseg.grouping import contours, scene
from mklseg.recognition.regions.voting import Voting


def _remembering() -> Any:
    """The five splits share their images, so the contour network need not see each five times."""
    found: dict[tuple[bytes, Any], np.ndarray] = {}

    def strength(image: Any, weights: Any, scales: Any = (1.0,)) -> np.ndarray:
        key = image.tobytes()[::97], scales
        return found[key] if key in found else found.setdefault(key, contours.contour_strength(image, weights, scales))

    return mock.patch.object(scene, "contour_strength", strength)


def _detect(*line: object) -> None:
    CliRunner().invoke(main, ["detect", *map(str, line)], catch_exceptions=False)


def detection_rates(bench: Bench, splits: int, flags: Sequence[str]) -> dict[str, list[float]]:
    """For each of the `flags`, --rescore or --no-rescore, the share found at 0.3 FPPI on each of the first splits."""
    folder = bench.data / "ethz-shapes"
    images = folder / "images"
    (bench.work / "ethz.tsv").write_text("".join((folder / f"{part}.tsv").read_text() for part in ("train", "test")))
    bench.once("ethz", "split ethz.tsv --train 0.5 --repeats 5")
    rates: dict[str, list[float]] = {flag: [] for flag in flags}
    with _remembering():
        for number in range(1, splits + 1):
            split = bench.work / f"ethz/{number:02}"
            model = split / "model.npz"
            stages = "--rescore" if "--rescore" in flags else "--no-rescore"
            _detect("train", images, "--labels", split / "train.tsv", "--method", "regions", stages, "-o", model)
            for flag in flags:
                found = split / f"found{flag}.tsv"
                _detect("run", images, "--only", split / "test.tsv", "--model", model, flag, "-o", found)
                scores = bench.json("evaluate boxes", found, "--truth", split / "test.tsv")
                rates[flag].append(scores["detection_rate"])
    return rates


def run(bench: Bench) -> Iterator[Figure]:
    both, first = detection_rates(bench, 5, ("--rescore", "--no-rescore")).values()
    note = f"differs: four classes of five; at most {Voting.boxes} boxes a class; split 1: {100 * both[0]:.1f}%"
    yield rate("ETHZ, found at 0.3 false positives an image", both, 87.1, "Gu: 87.1", note)
    yield rate("The same, by voting and verification alone", first, 87.1, "Gu: 87.1")
    horses = bench.data / "horses"
    bench(
        "detect train --method regions -o horses.npz --labels",
        horses / "train.tsv",
        horses / "images",
        "--masks",
        horses / "masks",
    )
    found = bench.detected(
        "horses", "horses.npz", horses / "test.tsv", f"--masks '{horses / 'masks'}'", "--write-masks horse-masks"
    )
    note = f"pixel AP {100 * found['pixel_ap']:.1f}%, and {100 * found['box_pixel_ap']:.1f}% from the boxes alone"
    yield Figure("Horses, mean mask IoU", found["mask_iou"], "{:.3f}", 0.75, note=note)
