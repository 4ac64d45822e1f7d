"""pixel labelling on the zoo's four sets, from masks and from scribbles, beside a random forest in the same run."""

import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from benchmarks.common import Bench
from benchmarks.figures import Figure, rate, speed_up
from benchmarks.peers import forest
from mklseg.files.masks.sets import open_masks
from mklseg.files.tables.labels import read_list
from mklseg.metrics.pixels import confusion, pixel_scores

SETS = ("crack", "membrane", "camvid", "kvasir")
_LISTS = {"masks": "train.tsv", "scribbles": "scribbled.tsv"}
# The goals for the mean over the sets, by the kind of labels and the options.
_GOALS = {("masks", ""): 55, ("scribbles", ""): 38, ("masks", "-c pretrained"): 66, ("scribbles", "-c pretrained"): 48}
_SCORED_PIXELS = 100_000
_TIMED_IMAGES = 4


@dataclass(frozen=True)
class Outcome:
    """The IoU, and the processor seconds to train and to label the test images."""

    iou: float
    training: float
    labelling: float


def _headline(overlaps: np.ndarray) -> float:
    """The mean IoU; with two classes, the object's alone."""
    return float(overlaps[1] if len(overlaps) == 2 else np.nanmean(overlaps))


def ours(bench: Bench, name: str, labels: str, options: str) -> Outcome:
    """Train, label and score through the command line."""
    folder = bench.data / "zoo" / name
    out = "-".join([name, labels, *options.split()[1:]])
    data = ("--masks", folder / labels, "--classes", folder / "classes.tsv", "--only", folder / _LISTS[labels])
    test = ("--only", folder / "test.tsv")
    training = bench.seconds(f"segment train {options} -o {out}.npz", folder / "images", *data)
    labelling = bench.seconds(f"segment run --model {out}.npz -o {out}", folder / "images", *test)
    scores = bench.json(f"evaluate pixels {out} --allow-seen", "--truth", folder / "masks", *test)
    return Outcome(_headline(np.array([own["iou"] for own in scores["per_class"].values()])), training, labelling)


def _read(folder: Path, labels: str, listed: str) -> tuple[list[Path], list[np.ndarray]]:
    ids = read_list(str(folder / listed)).ids
    masks = open_masks(str(folder / labels), ids)
    read = masks.reader(masks.classes(str(folder / "classes.tsv")))
    return [folder / "images" / name for name in ids], [read(name) for name in ids]


def forests(bench: Bench, name: str) -> dict[str, Outcome]:
    """The forest from each kind of labels. It is scored on a sample of pixels, and timed on a few whole images."""
    folder = bench.data / "zoo" / name
    paths, masks = _read(folder, "masks", "test.tsv")
    rows, truth = forest.sample(paths, masks, _SCORED_PIXELS)
    outcomes = {}
    for labels, listed in _LISTS.items():
        start = time.process_time()
        model = forest.train(*_read(folder, labels, listed))
        trained = time.process_time()
        for path in paths[:_TIMED_IMAGES]:
            model.predict(forest.features(path))
        labelling = (time.process_time() - trained) * len(paths) / _TIMED_IMAGES
        table = confusion(truth, model.predict(rows), int(max(truth.max(), model.classes_.max())) + 1)
        outcomes[labels] = Outcome(_headline(pixel_scores(table).iou), trained - start, labelling)
    return outcomes


def run(bench: Bench) -> Iterator[Figure]:
    peers = {name: forests(bench, name) for name in SETS}
    for (labels, options), goal in _GOALS.items():
        title = f"from {labels}" + (f", `{options}`" if options else "")
        outcomes = {name: ours(bench, name, labels, options) for name in SETS}
        theirs = [peers[name][labels] for name in SETS]
        for (name, outcome), peer in zip(outcomes.items(), theirs, strict=True):
            times = f"{outcome.training:.0f} s to train, {outcome.labelling:.1f} s to label"
            beside = f"forest: {peer.iou:.1%}; {peer.training:.0f} s and {peer.labelling:.1f} s"
            yield rate(f"`{name}` {title}, IoU", outcome.iou, beside=beside, note=times)
        mean = float(np.mean([outcome.iou for outcome in outcomes.values()]))
        yield rate(f"Mean {title}", mean, goal, f"forest: {np.mean([peer.iou for peer in theirs]):.1%}")
        if (labels, options) == ("masks", ""):
            labelling = sum(outcome.labelling for outcome in outcomes.values())
            yield speed_up("Labelling the test images", labelling, "forest", sum(peer.labelling for peer in theirs), 3)
            ratio = sum(outcome.training for outcome in outcomes.values()) / sum(peer.training for peer in theirs)
            yield Figure("Training, over the forest's", ratio, "{:.1f}×", most=3)
