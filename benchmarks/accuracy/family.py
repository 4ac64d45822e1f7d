"""multiplicative kernels: heads of unseen people, and views of unseen cars."""

from collections.abc import Iterator

import numpy as np

from benchmarks.common import Bench, timed
from benchmarks.figures import Figure, rate, speed_up
from mklseg.files.images.finding import find_images
from mklseg.files.images.loading import as_image
from mklseg.files.records import read_record

_VIEWS = "--pose azimuth:360,polar"


def _trained(bench: Bench, name: str, options: str, judge: str, more: str = "") -> dict:
    folder = bench.data / name
    bench(
        f"detect train --method multiplicative {options} -o family.npz --labels",
        folder / "train.tsv",
        folder / "images",
    )
    return bench.detected(name, "family.npz", folder / "test.tsv", judge, more)


def left_out(bench: Bench) -> Figure:
    """The view accuracy on each of ETH-80's cars, after training on the other nine, with and without sharing."""
    folder = bench.data / "eth80-cars"
    header, *rows = (folder / "train.tsv").read_text().splitlines(keepends=True)
    rows += (folder / "test.tsv").read_text().splitlines(keepends=True)[1:]
    cars = [row.split()[-1] for row in rows]
    accuracies: dict[int, list[float]] = {0: [], 1: []}
    for car in dict.fromkeys(cars):
        for name, is_tested in (("nine.tsv", False), ("one.tsv", True)):
            chosen = [row for row, own in zip(rows, cars, strict=True) if (own == car) == is_tested]
            (bench.work / name).write_text("".join([header, *chosen]))
        for sharing, values in accuracies.items():
            line = f"detect train --method multiplicative {_VIEWS} --sharing {sharing} --labels nine.tsv -o family.npz"
            bench(line, folder / "images")
            values.append(bench.detected("eth80-cars", "family.npz", "one.tsv", _VIEWS)["view_accuracy"])
    alone = 100 * float(np.mean(accuracies[0]))
    beside = f"independent detectors: {alone:.2f}%; Yuan: 71.7 against 62.4"
    what = "ETH-80 cars, each left out, the right view of 41"
    return rate(what, accuracies[1], alone + 5, beside, "differs: other vehicles")


def _together(bench: Bench) -> Figure:
    family = read_record(str(bench.work / "family.npz"), "detector").value.stage
    images = [as_image(path) for path in list(find_images(str(bench.data / "head-pose/images")).values())[::200]]
    ours = timed(lambda: [(x @ family.weights.T).max(1) for i in images for _, x in family.frame.windows(i)], 2)[0]
    shared = timed(
        lambda: [np.max([x @ w for w in family.weights], 0) for i in images for _, x in family.frame.windows(i)]
    )[0]
    theirs = timed(lambda: [(x @ w).max() for w in family.weights for i in images for _, x in family.frame.windows(i)])[
        0
    ]
    what, note = (
        f"A family of {len(family.weights)}, an image",
        f"{shared / ours:.1f}× if the single ones share their features",
    )
    return speed_up(what, ours / len(images), "each run on its own", theirs / len(images), 5, note)


def run(bench: Bench) -> Iterator[Figure]:
    heads = _trained(bench, "head-pose", "--pose pan,tilt", "--pose pan,tilt")
    yield rate("Heads in whole images, AP at 0.5", heads["map"], 95)
    yield from (
        Figure(f"Their error in {name}", error, "{:.2f}°", most=12) for name, error in heads["pose_errors"].items()
    )
    yield _together(bench)
    masks = f"--masks '{bench.data / 'eth80-cars/masks'}'"
    yield left_out(bench)
    cars = _trained(bench, "eth80-cars", f"{_VIEWS} {masks}", f"{_VIEWS} {masks}", "--write-masks car-masks --most 1")
    yield rate("The same, on the three test cars", cars["view_accuracy"])
    yield Figure("Their mean mask IoU", cars["mask_iou"], "{:.3f}", 0.85)
    for modes in (20, 41, 80, 160):
        yield rate(
            f"Non-parametric, {modes} modes",
            _trained(bench, "eth80-cars", f"{_VIEWS} --non-parametric --modes {modes}", _VIEWS)["view_accuracy"],
        )
