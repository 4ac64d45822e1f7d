"""`train-mkl` with no options on Caltech-101, beside one projected-gradient fit of 8 kernels."""

from collections.abc import Iterator

import numpy as np

from benchmarks.common import Bench, timed
from benchmarks.mkl import training_kernels
from benchmarks.peers import projected_gradient


def run(bench: Bench) -> Iterator[str]:
    stack, y = training_kernels(bench)
    line = f"train-mkl {bench.kernels('default')} --labels splits/01/train.tsv --threads 1 -o model.npz"
    ours, names = timed(lambda: bench(line))[0], np.unique(y)
    tried = names[:: bench.every]
    theirs = (
        timed(lambda: [projected_gradient.objective(stack, y == n, 100) for n in tried])[0] * len(names) / len(tried)
    )
    yield f"{ours:.1f} s against {theirs:.1f} s, a share of {ours / theirs:.2f}"
