"""The outer loop: gradients against finite differences, and optima against a general solver."""

import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.spatial.distance import cdist

from mklseg.learning import mkl, penalties
from mklseg.learning.combinations import COMBINATIONS, Mirrored, Rows, Sum
from mklseg.learning.iterates import Iterate, Method
from mklseg.learning.svm.libsvm_solver import solve_with_libsvm
from tests.learning.problems import LOSSES, duals_of

SIGMA = np.array([1.0, 2.0, 0.5])
CONVEX = {
    "simplex": penalties.Simplex(),
    "l2 ball": penalties.Ball(2),
    "lp ball": penalties.Ball(1.3),
    "l1": penalties.Power(SIGMA),
    "lp": penalties.Power(SIGMA, 1.5),
    "elastic net": penalties.ElasticNet(SIGMA),
    "gaussian": penalties.Gaussian(SIGMA / 3, np.array([[2, 1, 0], [1, 2, 0], [0, 0, 1.0]])),
}


def problem(loss="one-vs-all", count=24, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(count, 3))
    values = x[:, 0] + 0.6 * x[:, 1] + 0.3 * rng.normal(size=count)
    distances = np.array(
        [cdist(x[:, [k]], x[:, [k]], "sqeuclidean") + 0.1 * cdist(x, x, "sqeuclidean") for k in range(3)]
    )
    data = {"grams": np.exp(-distances), "distances": distances, "features": Rows(x, x)}
    return duals_of(loss, values), data


def at(method, duals, data, weights):
    return Iterate(method, duals, data, weights, 1e-10, [None] * len(duals))


def check_gradient(method, duals, data, count):
    weights = np.random.default_rng(1).uniform(0.2, 0.6, count)
    numeric = [
        (at(method, duals, data, weights + step).objective - at(method, duals, data, weights - step).objective) / 2e-5
        for step in 1e-5 * np.eye(count)
    ]
    assert np.allclose(at(method, duals, data, weights).gradient, numeric, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("name", COMBINATIONS)
def test_gradient_of_each_combination_and_loss(name, loss):
    duals, data = problem(loss)
    combination = COMBINATIONS[name]()
    check_gradient(Method(combination), duals, data[combination.needs], len(combination.names(list("abc"))))


def test_gradient_with_mirror_images():
    duals, _ = problem()
    x = np.random.default_rng(0).normal(size=(3, 24, 2))
    stack = np.array([cdist(view, sign * view, "sqeuclidean") for sign in (1, -1) for view in x])
    check_gradient(Method(Mirrored(COMBINATIONS["product"](), 0.5)), duals, stack, 3)


@pytest.mark.parametrize("log_det", [0, 0.3])
@pytest.mark.parametrize("penalty", [*CONVEX.values(), penalties.Logarithm(SIGMA)])
def test_gradient_of_each_penalty(penalty, log_det):
    duals, data = problem()
    check_gradient(Method(Sum(), penalty, log_det=log_det), duals, data["grams"], 3)


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("name", CONVEX)
def test_convex_optimum_equals_a_general_solver(name, loss):
    if (name, loss) == ("l1", "novelty"):
        pytest.skip("it has no finite optimum")
    (duals, data), penalty = problem(loss), CONVEX[name]
    method = Method(Sum(), penalty, gap=1e-5)
    power = {"simplex": 1, "l2 ball": 2, "lp ball": 1.3}.get(name)
    surface = [{"type": "eq", "fun": lambda d: (np.abs(d) ** power).sum() - 1}] if power else []

    def objective(weights):
        point = at(method, duals, data["grams"], weights)
        return point.objective, point.gradient

    best = minimize(
        objective,
        penalty.start(3),
        jac=True,
        method="SLSQP",
        bounds=[(1e-9, 1e3)] * 3,
        constraints=surface,
        options={"ftol": 1e-11},
    )
    fit = mkl.learn(method, duals, data["grams"], penalty.start(3))
    assert fit.converged and fit.convex
    assert fit.objective == pytest.approx(best.fun, rel=1e-4)


@pytest.mark.parametrize("penalty", [CONVEX["simplex"], CONVEX["l1"], CONVEX["lp ball"]])
def test_working_set_and_plain_gradient_reach_the_same_optimum(penalty):
    duals, data = problem(count=420)
    stack, start = data["grams"], penalty.start(3)
    fast = mkl.learn_each(Method(penalty=penalty), duals[:1], stack, start)[0]
    plain = mkl.learn_each(
        Method(penalty=penalty, accelerate=False, solver=solve_with_libsvm), duals[:1], stack, start
    )[0]
    assert fast.converged and plain.converged
    assert fast.objective == pytest.approx(plain.objective, rel=1e-3)
    assert fast.objective == pytest.approx(
        at(Method(penalty=penalty), duals[:1], stack, fast.weights).objective, rel=1e-5
    )


def test_negative_weights_keep_the_kernel_definite():
    duals, data = problem()
    stack = data["grams"] + 0.1 * np.eye(24)
    penalty = penalties.Gaussian(np.array([1, 1, -8.0]), np.full(3, 5.0), signed=True)
    fit = mkl.learn(Method(penalty=penalty, definite=True), duals, stack, np.full(3, 1 / 3))
    assert fit.converged
    assert fit.weights.min() < 0
    assert -1e-6 < np.linalg.eigvalsh(np.tensordot(fit.weights, stack, 1))[0] < 0.01


def test_an_unfinished_fit_says_so():
    duals, data = problem()
    method = Method(COMBINATIONS["product"](), gap=1e-9, iterations=1)
    fit = mkl.learn(method, duals, data["distances"], np.full(3, 1 / 3))
    assert not fit.converged and not fit.convex and fit.gap > 1e-9


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("penalty", [penalties.Simplex(), penalties.Ball(1.2), penalties.Ball(2), penalties.Ball(4)])
def test_projection_is_nearest(penalty, seed):
    rng = np.random.default_rng(seed)
    point = 2 * rng.normal(size=6)
    found = penalty.project(point)
    for other in (penalty.project(row) for row in rng.normal(size=(30, 6))):
        assert (point - found) @ (other - found) < 1e-6


def test_the_simplex_keeps_exact_zeros():
    for rng in map(np.random.default_rng, range(50)):
        weights = np.append(rng.dirichlet(np.ones(7)), np.zeros(40))
        assert np.count_nonzero(penalties.Simplex().project(weights)) == 7
