"""The short way to l1 MKL, and its loops, against LIBSVM and NumPy."""

import numpy as np
import pytest
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.svm import SVC

from mklseg.learning import mkl
from mklseg.learning.elimination import whitened
from mklseg.learning.iterates import Method
from mklseg.learning.losses import hinge
from mklseg.learning.simplex import learn_on_simplex
from mklseg.learning.stacks import blocks, mix_block, products


def problem(seed, width, dtype=np.float32, count=330):
    """Six views of `width` columns, of which the later ones tell less."""
    rng = np.random.default_rng(seed)
    positive = rng.random(count) < 0.1
    views = [rng.normal(size=(count, width)) + positive[:, None] * 2 / width**0.5 / (1 + k / 3) for k in range(6)]
    return np.array([rbf_kernel(view, gamma=0.5 / width) for view in views], dtype), positive


def check_against_libsvm(fit, stack, positive, cost):
    """LIBSVM must find the same machine at the fit's weights, and no kernel may gain more than those in use."""
    kernel = np.tensordot(fit.weights, stack, 1)
    svm = SVC(C=cost, kernel="precomputed", tol=1e-6).fit(kernel, positive)
    beta = np.zeros(len(kernel))
    beta[svm.support_] = svm.dual_coef_[0]
    gains = stack @ beta @ beta / 2
    assert fit.converged and fit.weights.min() >= 0 and fit.weights.sum() == pytest.approx(1)
    assert fit.objective == pytest.approx(np.abs(beta).sum() - fit.weights @ gains, rel=1e-5)
    assert fit.objective == pytest.approx(np.abs(beta).sum() - gains.max(), rel=2e-3)
    solution = fit.solutions[0]
    assert np.allclose(kernel @ solution.beta + solution.offsets[0], svm.decision_function(kernel), atol=0.01)


@pytest.mark.parametrize("cost", [1, 100])
@pytest.mark.parametrize("seed", range(3))
def test_the_short_way_reaches_the_optimum(seed, cost):
    stack, positive = problem(seed, 20)
    dual = hinge(np.arange(len(positive)), positive, cost)
    fit = learn_on_simplex(Method(), dual, stack, np.full(6, 1 / 6), stack.mean(0))
    check_against_libsvm(fit, stack, positive, cost)


@pytest.mark.parametrize("cost", [0.01, 100])
def test_kernels_of_low_rank_reach_it_too(cost):
    stack, positive = problem(0, 1)
    dual = hinge(np.arange(len(positive)), positive, cost)
    (fit,) = mkl.learn_each(Method(gap=1e-4), [dual], stack, np.full(6, 1 / 6))
    check_against_libsvm(fit, stack, positive, cost)


@pytest.mark.parametrize("size", [1, 5, 33, 70])
def test_loops_equal_numpy(size):
    stack, _ = problem(0, 20, count=80)
    rng = np.random.default_rng(size)
    rows = np.sort(rng.permutation(80)[:size])
    block = stack[:, rows][:, :, rows]
    assert np.array_equal(blocks(stack, rows), block)

    weights = np.array([1, 2, 0, 3, 4, 5.0])
    mixed = np.empty((size, size), np.float32)
    mix_block(stack, weights, rows, mixed)
    assert np.allclose(mixed, np.tensordot(weights, block, 1))

    coefficients = np.zeros((2, 80))
    coefficients[0, rows] = rng.normal(size=size)
    assert np.allclose(products(stack, coefficients), coefficients @ stack, atol=1e-5)

    right = rng.normal(size=(3, size))
    expected = np.linalg.solve(np.linalg.cholesky(block[0].astype(float)), right.T).T
    assert np.allclose(whitened(stack[0], rows, right), expected, atol=1e-3)
    assert whitened(stack[0], np.repeat(rows, 2), np.ones((1, 2 * size))) is None
