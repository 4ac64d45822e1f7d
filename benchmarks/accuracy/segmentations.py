"""what several segmentations gain over the best single one, with `--method regions` on MSRC-21."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from benchmarks.common import Bench
from benchmarks.figures import Figure, rate
from mklseg.files.images.loading import as_image
from mklseg.files.masks.classes import Classes
from mklseg.files.masks.sets import open_masks
from mklseg.files.tables.labels import read_list
from mklseg.grouping.trees import resized
from mklseg.jobs.segment.label import read_labeller

_ALL = "all"
_PLAIN = "as in the paper"
_FULL = "with class presence and smoothing"


def _accuracies(bench: Bench, model: str) -> dict[str, dict[str, float]]:
    """The share of right pixels, by the way of combining, for all segmentations and for each alone."""
    folder = bench.data / "msrc21"
    labeller = read_labeller(str(bench.work / model)).value
    parser = labeller.model
    ids = read_list(str(folder / "test.tsv")).ids
    read = open_masks(str(folder / "masks"), ids).reader(Classes.from_json(labeller.classes))
    right: dict[str, dict[str, float]] = {_PLAIN: defaultdict(float), _FULL: defaultdict(float)}
    total = 0
    for name in ids:
        image = as_image(folder / "images" / name)
        segments, features = parser.settings.describe(image, parser.contours, parser.extractor)
        areas = segments.class_areas(resized(read(name), segments.scene.image.size), len(parser.classes))
        total += areas.sum()
        found = parser.region_probabilities(features)[segments.regions.holding]
        titles = [f"{method} {parameter}" for method, parameter in parser.settings.segmenting.segmentations]
        for title, some in {_ALL: found, **dict(zip(titles, found[:, None], strict=True))}.items():
            for way, probabilities in ((_PLAIN, some.mean(0)), (_FULL, parser.combined(segments, features, some))):
                right[way][title] += areas[np.arange(len(areas)), probabilities.argmax(1)].sum()
    return {way: {title: count / total for title, count in counts.items()} for way, counts in right.items()}


def run(bench: Bench) -> Iterator[Figure]:
    folder = bench.data / "msrc21"
    data = ("--masks", folder / "masks", "--classes", folder / "classes.tsv", "--only", folder / "train.tsv")
    model = bench.once("msrc-regions.npz", "segment train --method regions", folder / "images", *data)
    for way, accuracies in _accuracies(bench, model).items():
        together = accuracies.pop(_ALL)
        best = max(accuracies, key=accuracies.__getitem__)
        yield rate(f"All segmentations, {way}", together, beside="Pantofaru: 74.3")
        note = f"the best is {best}: {accuracies[best]:.2%}; the worst has {min(accuracies.values()):.2%}"
        yield Figure(
            "Above the best single one", 100 * (together - accuracies[best]), "{:.2f} points", 2, None, "2.1", note
        )
