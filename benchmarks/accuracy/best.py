"""`-c best` on Caltech-101, beside logistic regression on SigLIP 2's embedding."""

from collections.abc import Iterator

from benchmarks.accuracy.pretrained import on_caltech
from benchmarks.common import Bench
from benchmarks.figures import Figure


def run(bench: Bench) -> Iterator[Figure]:
    yield on_caltech(bench, "best", "siglip-embedding", 97.5)
