"""`-c pretrained` in eight bits, beside the same in float32, on the six few-label sets."""

from collections.abc import Iterator

import numpy as np

from benchmarks.accuracy.few_labels import accuracies
from benchmarks.common import Bench
from benchmarks.figures import Figure
from mklseg.support.shipped import SHIPPED


def run(bench: Bench) -> Iterator[Figure]:
    network = 'descriptor = "network"\n'
    shipped = (SHIPPED / "pretrained.toml").read_text()
    (bench.work / "float32.toml").write_text(shipped.replace(network, f'{network}precision = "float32"\n'))
    exact = np.mean(accuracies(bench, "float32.toml", 15))
    ours = np.mean(accuracies(bench, "pretrained", 15))
    beside = f"float32: {exact:.2f}% against {ours:.2f}%"
    yield Figure("Points of accuracy that eight bits cost", float(exact - ours), "{:.2f}", most=0.3, beside=beside)
