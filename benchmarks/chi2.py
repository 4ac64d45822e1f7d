"""χ² between 500 pyramid histograms of 12,000 bins."""

from collections.abc import Iterator

import numpy as np
from sklearn.metrics.pairwise import additive_chi2_kernel

from benchmarks.common import Bench, timed, versus
from mklseg.kernels.pairwise import CHI2, pairwise


def run(bench: Bench) -> Iterator[str]:
    name = bench.once("histograms.npz", f"features -c phow --only {bench.sample(6)}", bench.caltech)
    x = np.load(bench.work / name)["phow"][:500]
    ours, found = timed(lambda: pairwise(CHI2, x), 5)
    theirs, wanted = timed(lambda: -additive_chi2_kernel(x))
    yield versus("scikit-learn", ours, theirs)
    exact = -additive_chi2_kernel(x[:50].astype(float))
    errors = (np.abs(matrix[:50, :50] - exact).max() for matrix in (found, wanted))
    yield f"largest difference {np.abs(found - wanted).max():.1e}"
    yield "against double precision: ours {:.1e}, scikit-learn's {:.1e}".format(*errors)
