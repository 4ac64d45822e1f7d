from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.metrics import pairwise as reference

from mklseg.features.mirror import nested, reflect
from mklseg.kernels import mirrored
from mklseg.kernels.channels import Features, fit_scalings, measured, scaled
from mklseg.kernels.definite import centred, definite_part
from mklseg.kernels.fitted import fit_kernel
from mklseg.kernels.forms import Form
from mklseg.kernels.pairwise import pairwise

EXPECTED = {
    "chi2": lambda x, y: -reference.additive_chi2_kernel(x, y),
    "intersection": lambda x, y: np.minimum(x[:, None], y).sum(2),
    "hellinger": lambda x, y: np.sqrt(x[:, None] * y).sum(2),
    "rbf": lambda x, y: cdist(x, y, "sqeuclidean"),
    "linear": lambda x, y: x @ y.T,
}


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("kernel", EXPECTED)
def test_measures_equal_their_formulas(kernel, seed):
    rng = np.random.default_rng(seed)
    width, size = rng.integers(1, 400), 10.0 ** rng.integers(-6, 7)
    x, y = ((rng.random((n, width)) ** 6 * (rng.random((n, width)) < 0.6) * size).astype(np.float32) for n in (23, 9))
    x[3] = 0
    measure, flip = replace(Form(kernel).measure, tile=7, chunk=150), np.arange(width, 0, -1)
    for found, other in (
        (pairwise(measure, x), x),
        (pairwise(measure, x, y), y),
        (pairwise(measure, x, flip=flip), reflect(x, flip)),
    ):
        expected = EXPECTED[kernel](x.astype(float), other.astype(float))
        assert np.allclose(found, expected, rtol=1e-5, atol=2e-6 * expected.max())


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_even_and_odd_parts_give_the_plain_and_the_mirrored_products(dtype, monkeypatch):
    for name, size in (("_TILE", 7), ("_CHUNK", 4), ("_BAND", 5)):
        monkeypatch.setattr(mirrored, name, size)
    rng = np.random.default_rng(0)
    x, y = (rng.normal(size=(rows, 21)).astype(dtype) for rows in (23, 9))
    flip = nested(np.array([3, 2, 1]), np.array([1, -2, 4, 3, -6, -5, 7]))  # swaps and keeps, with either sign
    for others, given in ((x, None), (y, y)):
        expected = [x.astype(float) @ side.T for side in (others, reflect(others, flip))]
        assert np.allclose(mirrored.mirrored_products(x, given, flip), expected, atol=1e-5)


def test_matching_equals_brute_force():
    sets = np.random.default_rng(0).normal(size=(11, 5, 3)).astype(np.float32)
    expected = [[(cdist(a, b).min(0).mean() + cdist(a, b).min(1).mean()) / 2 for b in sets] for a in sets]
    assert np.allclose(pairwise(Form("matching", points=5).measure, sets.reshape(11, -1)), expected, atol=1e-4)


def gram(x, form):
    channels = {"x": Features(x, form)}
    pairs = measured(scaled(channels, fit_scalings(channels))["x"])
    return fit_kernel("x", "x", pairs, "none", out := np.empty_like(pairs.values)), out


def test_finished_kernels():
    x = np.random.default_rng(0).normal(size=(30, 4)) @ np.triu(np.ones((4, 4))) + 1000
    assert np.allclose(
        gram(x, Form("rbf"))[1], reference.rbf_kernel(x, gamma=30 * 29 / cdist(x, x, "sqeuclidean").sum())
    )
    centred = x - x.mean(0)
    whitened = centred @ np.linalg.inv(np.cov(x.T, bias=True)) @ centred.T
    assert np.allclose(gram(x, Form("poly", 1.0, 2, 0.5, "whiten"))[1], (whitened + 0.5) ** 2)


def test_an_indefinite_kernel_is_shifted_just_enough():
    x = np.random.default_rng(0).normal(size=(30, 4))
    kernel, matrix = gram(x, Form("sigmoid", 0.5))
    centre = np.eye(30) - 1 / 30
    assert kernel.shift > 0
    assert np.allclose(matrix - kernel.shift * np.eye(30), reference.sigmoid_kernel(x, gamma=0.5, coef0=-1))
    assert np.linalg.eigvalsh(centre @ matrix @ centre)[:2] == pytest.approx([0, 0], abs=1e-8)


def test_the_definite_part_cancels_negative_eigenvalues_against_the_smallest():
    axes, _ = np.linalg.qr(centred(np.random.default_rng(0).normal(size=(6, 6)))[:, :5])
    matrix = axes @ np.diag([-2, -0.5, 1, 3, 7]) @ axes.T + 4
    assert np.allclose(definite_part(matrix), axes @ np.diag([0, 0, 0, 1.5, 7]) @ axes.T + 4)
