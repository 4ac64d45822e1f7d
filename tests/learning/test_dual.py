"""Every loss against a general QP solver and against LIBSVM."""

import numpy as np
import pytest
from scipy.optimize import minimize
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.svm import SVC, SVR, OneClassSVM

from mklseg.learning.combinations import Sum
from mklseg.learning.fitting import fit_fixed
from mklseg.learning.losses import graded_pairs
from mklseg.learning.options import training_options
from mklseg.learning.svm.dual import solve
from mklseg.learning.targets import Target
from tests.learning.problems import LOSSES, duals_of, grades_of


def sample(seed, count=40):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(count, 3))
    values = x[:, 0] + 0.5 * rng.normal(size=count)
    return rbf_kernel(x, gamma=0.3), values, grades_of(values)


def fit(kernel, target, **flags):
    options = training_options(combine="average", gap=1e-7, **flags)
    return fit_fixed(Sum(), np.ones(1), kernel.copy(), target, options.loss, options.solver)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("loss", LOSSES)
def test_each_dual_equals_a_general_solver(loss, seed):
    kernel, values, _ = sample(seed, 12)
    for dual in duals_of(loss, values):
        lift = np.array([dual.coefficients(unit, 12) for unit in np.eye(len(dual.rows))])
        q = np.einsum("afi,ij,bfj->ab", lift, kernel, lift)
        assert np.allclose(q, dual.matrix(kernel))
        sums = (dual.groups == np.unique(dual.groups)[:, None]) * 1.0
        kept = {"type": "eq", "fun": lambda b, s=sums, d=dual: s @ (b - d.start), "jac": lambda b, s=sums: s}
        best = minimize(
            lambda b, q=q, d=dual: (b @ q @ b / 2 - d.targets @ b, q @ b - d.targets),
            dual.start,
            jac=True,
            method="SLSQP",
            bounds=list(zip(dual.lower, dual.upper, strict=True)),
            constraints=[kept] if dual.minus is None else [],
            options={"ftol": 1e-13, "maxiter": 2000},
        )
        ours = solve(dual, kernel, 1e-7)
        assert ours.converged
        assert ours.objective == pytest.approx(-best.fun, rel=1e-5)


@pytest.mark.parametrize("solver", ["fast", "libsvm"])
@pytest.mark.parametrize("seed", range(3))
def test_fixed_weights_equal_libsvm(seed, solver):
    kernel, values, grades = sample(seed, 80)
    kernel[kernel < 1e-3] = 0  # exact zeros mislead LIBSVM's own sparse route
    kernel += 0.05 * np.eye(80)
    train, test, labels = kernel[:60, :60].copy(), kernel[60:, :60].copy(), (grades > 0).astype(int)

    def ours(target, **options):
        return fit(train, target, solver=solver, **options).predictor(test[None])[:, 0]

    common = {"kernel": "precomputed", "tol": 1e-7}
    expected = SVC(C=3, class_weight={0: 2}, **common).fit(train, labels[:60]).decision_function(test)
    assert np.allclose(ours(Target(labels[:60], ("a", "b")), C=3.0, class_weight={"a": 2}), expected, atol=1e-4)
    expected = SVR(C=3, epsilon=0.2, **common).fit(train, values[:60]).predict(test)
    assert np.allclose(ours(Target(values[:60]), task="regress", C=3.0, epsilon=0.2), expected, atol=1e-4)
    expected = OneClassSVM(nu=0.25, **common).fit(train).decision_function(test)
    assert np.allclose(ours(Target(values[:60]), task="novelty", nu=0.25), expected, atol=1e-4)


def test_weighted_rows_equal_libsvm():
    kernel, values, grades = sample(0, 60)
    weights = np.random.default_rng(1).uniform(0.2, 3, 60)
    labels = (grades > 0).astype(int)
    common = {"kernel": "precomputed", "tol": 1e-7}
    expected = SVC(C=3, **common).fit(kernel, labels, weights).decision_function(kernel)
    found = fit(kernel, Target(labels, ("a", "b"), weights=weights), C=3)
    assert np.allclose(found.predictor(kernel[None])[:, 0], expected, atol=1e-4)
    expected = SVR(C=3, epsilon=0.2, **common).fit(kernel, values, weights).predict(kernel)
    found = fit(kernel, Target(values, weights=weights), task="regress", C=3, epsilon=0.2)
    assert np.allclose(found.predictor(kernel[None])[:, 0], expected, atol=1e-4)
    expected = OneClassSVM(nu=0.25, **common).fit(kernel, sample_weight=weights).decision_function(kernel)
    found = fit(kernel, Target(values, weights=weights), task="novelty", nu=0.25)
    assert np.allclose(found.predictor(kernel[None])[:, 0], expected, atol=1e-4)


def test_one_vs_one_votes_as_libsvm_does():
    kernel, _, grades = sample(0, 90)
    trained = fit(kernel[:60, :60], Target(grades[:60], ("a", "b", "c")), multiclass="one-vs-one", C=1)
    expected = (
        SVC(kernel="precomputed", tol=1e-7).fit(kernel[:60, :60], grades[:60]).decision_function(kernel[60:, :60])
    )
    assert np.allclose(trained.scores(kernel[None, 60:, :60]), expected, atol=1e-4)


def test_graded_pairs_are_all_the_ordered_ones():
    values = np.random.default_rng(0).integers(0, 4, 25)
    assert sorted(map(tuple, graded_pairs(values, 0))) == sorted(
        zip(*np.nonzero(values[:, None] > values), strict=True)
    )
