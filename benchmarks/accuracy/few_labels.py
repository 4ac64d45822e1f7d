"""`default`, `pretrained` and `best` on six few-label sets, beside linear probes on the same networks."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.common import Bench
from benchmarks.figures import Figure

SETS = ("eurosat", "dtd10", "beans", "gtsrb", "plankton", "pets")
GOALS = {"default": 80, "pretrained": 89, "best": 92}
PROBES = {"default": [], "pretrained": ["token"], "best": ["base-token", "siglip-embedding"]}
DRAWS = 3  # of 5 images a class


def _features(bench: Bench, name: str, config: str) -> str:
    reuse = f"--reuse {_features(bench, name, 'pretrained')}" if config == "best" else ""
    return bench.once(f"{name}-{config}.npz", f"features -c {config} {reuse}", bench.data / "zoo" / name / "images")


def _training_lists(bench: Bench, name: str, size: int) -> list[Path]:
    whole = bench.data / "zoo" / name / "train.tsv"
    if size == 15:
        return [whole]
    folder = bench.work / bench.once(f"{name}-{size}", f"split --train {size} --repeats {DRAWS}", whole)
    return sorted(folder.glob("*/train.tsv"))


def _accuracy(bench: Bench, name: str, features: str, train: Path, options: str) -> float:
    test = bench.data / "zoo" / name / "test.tsv"
    bench(f"train-mkl {features} {options} -o model.npz --labels", train)
    bench(f"classify {features} --model model.npz -o predictions.tsv --only", test)
    return 100 * bench.json("evaluate classes predictions.tsv", "--truth", test)["mean_class_accuracy"]


def accuracies(bench: Bench, config: str, size: int, options: str = "") -> list[float]:
    """Each set's mean class accuracy on its test rows, in per cent, after training on `size` images a class."""
    means = []
    for name in SETS:
        features = _features(bench, name, config)
        scores = [_accuracy(bench, name, features, train, options) for train in _training_lists(bench, name, size)]
        means.append(float(np.mean(scores)))
    return means


def _by_set(scores: list[float]) -> str:
    return ", ".join(f"{name} {score:.1f}" for name, score in zip(SETS, scores, strict=True))


def figure(bench: Bench, config: str, size: int) -> Figure:
    """One config's mean over the sets, beside its probes."""
    ours = accuracies(bench, config, size)
    probes = []
    for channel in PROBES[config]:
        theirs = accuracies(bench, config, size, f"--combine probe --channels {channel}")
        probes.append(f"probe on {channel}: {np.mean(theirs):.1f}% ({_by_set(theirs)})")
    goal = GOALS[config] if size == 15 else None
    what = f"Six sets, `-c {config}`, {size} images a class"
    return Figure(what, float(np.mean(ours)), "{:.1f}%", goal, beside="; ".join(probes), note=_by_set(ours))


def run(bench: Bench) -> Iterator[Figure]:
    for config in GOALS:
        for size in (15, 5):
            yield figure(bench, config, size)
