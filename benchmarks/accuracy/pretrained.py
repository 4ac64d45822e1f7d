"""`-c pretrained` on Caltech-101, beside logistic regression on the class token."""

from collections.abc import Iterator

from benchmarks.common import Bench
from benchmarks.figures import Figure, rate


def on_caltech(bench: Bench, config: str, embedding: str, goal: float) -> Figure:
    """A config's accuracy on one split, beside a probe on the channel `embedding`."""
    (split,) = bench.splits(1)
    ours = bench.score(bench.kernels(config), split)
    probe = bench.score(bench.features(config), split, f"--combine probe --channels {embedding}")
    beside = f"probe on {embedding}: {100 * probe:.2f}%"
    return rate(f"Caltech-101, `-c {config}`, split 1", ours, goal, beside)


def run(bench: Bench) -> Iterator[Figure]:
    yield on_caltech(bench, "pretrained", "token", 96.3)
