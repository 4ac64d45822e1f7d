"""`mklseg experiment` on six few-label sets: its estimate, its suspects, the unknown answer, and what to label next."""

import csv
import json
import shutil
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from sklearn.metrics import roc_auc_score

from benchmarks.accuracy.few_labels import SETS
from benchmarks.common import Bench
from benchmarks.figures import Figure

DRAWS = 3
SWAPPED = 0.05
FIRST_LABELS = 3  # a class; as many again are then asked for


def _rows(text: str) -> list[dict[str, str]]:
    return list(csv.DictReader(text.splitlines(), delimiter="\t"))


def _labels(path: Path) -> dict[str, str]:
    return {row["id"]: row["label"] for row in _rows(path.read_text())}


def _write(bench: Bench, name: str, labels: dict[str, str]) -> str:
    (bench.work / name).write_text("".join(f"{key}\t{label}\n" for key, label in {"id": "label", **labels}.items()))
    return name


class _Set:
    """One set, with the experiment on its training rows and the features of all its images."""

    def __init__(self, bench: Bench, name: str) -> None:
        self.bench = bench
        self.name = name
        self.folder = bench.data / "zoo" / name
        self.train = _labels(self.folder / "train.tsv")
        self.features = bench.once(f"{name}-pretrained.npz", "features -c pretrained", self.folder / "images")
        self.out = f"experiment-{name}"
        bench(f"experiment -o {self.out}", self.folder / "images", "--labels", self.folder / "train.tsv")

    def classified(self, model: str) -> list[dict[str, str]]:
        """A model's predictions for the test rows."""
        self.bench(f"classify {self.features} --model {model} -o p.tsv --only", self.folder / "test.tsv")
        return _rows((self.bench.work / "p.tsv").read_text())

    def accuracy(self, model: str) -> float:
        """A model's mean class accuracy on the test rows, in per cent."""
        self.classified(model)
        return (
            100 * self.bench.json("evaluate classes p.tsv", "--truth", self.folder / "test.tsv")["mean_class_accuracy"]
        )

    def estimate(self) -> Figure:
        summary = json.loads((self.bench.work / self.out / "summary.json").read_text())
        low, high = (100 * end for end in summary["interval"])
        beside = f"estimate: {100 * summary['mean_class_accuracy']:.1f}%"
        return Figure(
            f"{self.name}: the test score", self.accuracy(f"{self.out}/model.npz"), "{:.1f}%", low, high, beside
        )

    def swaps_found(self, seed: int) -> float:
        """The share of swapped labels that are among twice as many suspects."""
        rng = np.random.default_rng(seed)
        classes = set(self.train.values())
        swapped = rng.choice(list(self.train), round(SWAPPED * len(self.train)), replace=False).tolist()
        wrong = {name: str(rng.choice(sorted(classes - {self.train[name]}))) for name in swapped}
        labels = _write(self.bench, "swapped.tsv", self.train | wrong)
        out = self.bench.work / "swapped"
        shutil.rmtree(out, ignore_errors=True)
        shutil.copytree(self.bench.work / self.out, out)  # for its features
        self.bench(f"experiment --labels {labels} --methods default -o swapped", self.folder / "images")
        suspects = list(_labels(out / "suspects.tsv"))[: 2 * len(swapped)]
        return 100 * float(np.isin(swapped, suspects).mean())

    def _trained(self, ids: list[str]) -> str:
        labels = _write(self.bench, "few.tsv", {name: self.train[name] for name in ids})
        self.bench(f"train-mkl {self.features} --labels {labels} -o few.npz")
        return "few.npz"

    def after_labelling(self, seed: int) -> tuple[float, float]:
        """The accuracy once the suggested training rows are labelled too, and once as many random ones are."""
        rng = np.random.default_rng(seed)
        shuffled = rng.permutation(list(self.train)).tolist()
        first = []
        for label in sorted(set(self.train.values())):
            first += [name for name in shuffled if self.train[name] == label][:FIRST_LABELS]
        pool = _write(self.bench, "pool.tsv", {name: "" for name in self.train if name not in first})
        line = f"classify {self.features} --model {self._trained(first)} --only {pool} --label-next {len(first)}"
        suggested = [row["id"] for row in _rows(self.bench(line))]
        drawn = rng.choice(sorted(self.train.keys() - first), len(first), replace=False).tolist()
        return self.accuracy(self._trained(first + suggested)), self.accuracy(self._trained(first + drawn))


def _unknown(own: _Set, sets: list[_Set]) -> tuple[float, float, float]:
    """The ROC area of novelty, and the shares of the set's own test images and of the others' that are flagged."""
    model = f"{own.out}/model.npz"
    rows = [(other is not own, row) for other in sets for row in other.classified(model)]
    foreign = np.array([is_foreign for is_foreign, _ in rows])
    flagged = np.array([row["familiar"] == "no" for _, row in rows])
    area = roc_auc_score(foreign, [float(row["novelty"]) for _, row in rows])
    return area, 100 * flagged[~foreign].mean(), 100 * flagged[foreign].mean()


def _by_set(values: np.ndarray, shown: str = "{:.1f}") -> str:
    return ", ".join(f"{name} {shown.format(value)}" for name, value in zip(SETS, values, strict=True))


def run(bench: Bench) -> Iterator[Figure]:
    sets = [_Set(bench, name) for name in SETS]
    yield from (own.estimate() for own in sets)

    found = np.mean([[own.swaps_found(seed) for seed in range(DRAWS)] for own in sets], 1)
    yield Figure("Swapped labels among twice as many suspects", found.mean(), "{:.1f}%", 80, note=_by_set(found))

    areas, rejected, caught = np.array([_unknown(own, sets) for own in sets]).T
    yield Figure("Other sets' images, ROC area", areas.mean(), "{:.3f}", 0.97, note=_by_set(areas, "{:.3f}"))
    yield Figure("Other sets' images flagged", caught.mean(), "{:.1f}%", note=_by_set(caught))
    yield Figure("Own test images flagged, the worst set", rejected.max(), "{:.1f}%", most=5, note=_by_set(rejected))

    suggested, drawn = np.mean([[own.after_labelling(seed) for seed in range(DRAWS)] for own in sets], 1).T
    beside = f"{suggested.mean():.1f}% against {drawn.mean():.1f}%"
    gains = suggested - drawn
    yield Figure("Suggested order above random", gains.mean(), "{:.1f} points", 0, None, beside, _by_set(gains))
