"""`train-mkl` with no options on Caltech-101, beside one projected-gradient fit of 8 kernels."""

from collections.abc import Iterator

import numpy as np

from benchmarks.common import Bench, timed
from benchmarks.figures import Figure, rate
from benchmarks.peers import projected_gradient
from benchmarks.speed.mkl import training_kernels


def run(bench: Bench) -> Iterator[Figure]:
    stack, y = training_kernels(bench)
    line = f"train-mkl {bench.kernels('default')} --labels splits/01/train.tsv --threads 1 -o model.npz"
    ours, _ = timed(lambda: bench(line))
    names = np.unique(y)
    tried = names[:: bench.every]
    theirs, _ = timed(lambda: [projected_gradient.objective(stack, y == name, 100) for name in tried])
    theirs *= len(names) / len(tried)
    yield Figure(
        "`train-mkl` with no options, over one projected-gradient fit",
        ours / theirs,
        "{:.2f}×",
        most=0.5,
        beside=f"{theirs:.0f} s against our {ours:.1f} s",
    )
    yield rate("Its accuracy on that split", bench.score(bench.kernels("default"), "splits/01"))
