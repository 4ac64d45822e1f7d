"""χ² between 500 pyramid histograms of 12,000 bins."""

from collections.abc import Iterator

import numpy as np
from sklearn.metrics.pairwise import additive_chi2_kernel

from benchmarks.common import Bench, timed
from benchmarks.figures import Figure, speed_up
from mklseg.kernels.pairwise import CHI2, pairwise


def run(bench: Bench) -> Iterator[Figure]:
    name = bench.once("histograms.npz", f"features -c phow --only {bench.sample(6)}", bench.caltech)
    x = np.load(bench.work / name)["phow"][:500]
    ours, found = timed(lambda: pairwise(CHI2, x), 5)
    theirs, wanted = timed(lambda: -additive_chi2_kernel(x))
    yield speed_up(
        "χ² on 500 pyramid histograms",
        ours,
        "scikit-learn",
        theirs,
        50,
        f"equal within {np.abs(found - wanted).max():.0e}",
    )
