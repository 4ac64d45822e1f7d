"""A Gram matrix that is kept up to date, against the plain product."""

import numpy as np
import pytest

from mklseg.recognition import grams


def test_rows_may_come_and_go(monkeypatch):
    monkeypatch.setattr(grams, "_TILE", 4)
    rng = np.random.default_rng(0)
    vectors = np.empty((0, 5))
    gram = np.empty((0, 0))
    for _ in range(30):
        kept = np.flatnonzero(rng.random(len(vectors)) < 0.7)
        vectors = np.vstack([vectors[kept], rng.normal(size=(rng.integers(12), 5))])
        gram = grams.extended_gram(gram, kept, vectors)
        assert gram == pytest.approx(vectors @ vectors.T)
