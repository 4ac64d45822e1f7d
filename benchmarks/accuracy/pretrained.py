"""`-c pretrained` on Caltech-101, beside logistic regression on the class token."""

from collections.abc import Iterator

import numpy as np

from benchmarks.common import Bench
from benchmarks.figures import Figure, rate


def on_caltech(bench: Bench, config: str, embedding: str, goal: float, count: int = 20) -> Figure:
    """A config's accuracy over `count` splits, beside a probe on the channel `embedding`."""
    splits = bench.splits(count)
    kernels = bench.kernels(config)
    ours = [bench.score(kernels, split) for split in splits]
    probe = [bench.score(bench.features(config), split, f"--combine probe --channels {embedding}") for split in splits]
    beside = f"probe on {embedding}: {100 * np.mean(probe):.2f}%"
    return rate(f"Caltech-101, `-c {config}`, {count} splits", ours, goal, beside, f"split 1: {100 * ours[0]:.2f}%")


def run(bench: Bench) -> Iterator[Figure]:
    yield on_caltech(bench, "pretrained", "token", 96.3)
