"""The rules that choose weights without the outer loop, and calibration."""

import numpy as np
import pytest
from scipy.optimize import linprog, minimize
from sklearn.metrics.pairwise import rbf_kernel

from mklseg.kernels.channels import Pairwise
from mklseg.kernels.forms import Form
from mklseg.learning.alignment import aligned_weights
from mklseg.learning.boosting import lp_beta
from mklseg.learning.combinations import Sum
from mklseg.learning.preparing import Preparer, TrainingSet
from mklseg.learning.selection import leave_one_out
from mklseg.learning.selection.calibration import calibrate_classes, calibrate_labels, probabilities
from mklseg.learning.targets import Target

RNG = np.random.default_rng(0)
Y = np.arange(45) % 3
X = RNG.normal(size=(3, 45, 3)) + np.array([2, 1, 0])[:, None, None] * np.eye(3)[Y]
STACK = np.array([rbf_kernel(view, gamma=0.2) for view in X])
CLASSES = Target(Y, ("a", "b", "c"))


@pytest.mark.parametrize("groups", [np.arange(45), np.arange(45) // 4])
def test_left_out_loss_equals_refitting(groups):
    target = Target(X[0, :, 0], groups=groups)
    table, kernel, guesses = target.table()[:, 0], STACK[0], np.empty(45)
    for held in (groups == group for group in set(groups)):
        count = np.count_nonzero(~held)
        system = np.block([[kernel[~held][:, ~held] + 0.1 * np.eye(count), np.ones((count, 1))], [np.ones(count), 0]])
        answer = np.linalg.solve(system, np.append(table[~held], 0))
        guesses[held] = kernel[held][:, ~held] @ answer[:-1] + answer[-1]
    assert leave_one_out.evaluate(kernel, target, 0.1).value == pytest.approx(
        np.log(np.hypot(guesses - table, 0.05).mean())
    )


@pytest.mark.parametrize(
    "target",
    [
        CLASSES,
        Target(X[0, :, :2] > 1, ("a", "b")),
        Target(X[0, :, 0], weights=1 + Y),
        Target(X[0, :, 0], groups=np.arange(45) // 4),
    ],
)
def test_left_out_gradient(target):
    up, down = (leave_one_out.evaluate(STACK[0] + step * STACK[1], target, 0.1).value for step in (1e-4, -1e-4))
    slope = np.vdot(leave_one_out.evaluate(STACK[0], target, 0.1).gradient(), STACK[1])
    assert slope == pytest.approx((up - down) / 2e-4, rel=2e-2)


def test_tuning_prefers_the_informative_kernel():
    rows = TrainingSet(
        Preparer({str(k): Pairwise(gram, Form("gram")) for k, gram in enumerate(STACK)})("grams"), CLASSES
    )
    assert leave_one_out.tuned_weights(Sum(), rows).argmax() == 0
    assert leave_one_out.single_losses(rows).argsort().tolist() == [0, 1, 2]


def test_alignment_is_the_largest_possible():
    centre = np.eye(45) - 1 / 45
    ideal = centre @ (Y[:, None] == Y) @ centre

    def misalignment(weights):
        kernel = centre @ np.tensordot(weights, STACK, 1) @ centre
        return -np.vdot(kernel, ideal) / np.linalg.norm(kernel)

    best = minimize(misalignment, np.ones(3), bounds=[(0, None)] * 3, tol=1e-12)
    assert misalignment(aligned_weights(STACK, CLASSES)) == pytest.approx(best.fun, rel=1e-6)


@pytest.mark.parametrize("nu", [0.2, 0.7])
def test_lp_beta_equals_the_whole_programme(nu):
    rows, rivals = np.nonzero(np.arange(3) != Y[:, None])
    margins = (X[:, rows, Y[rows]] - X[:, rows, rivals]).T
    upper = np.hstack([-margins, np.ones((90, 1)), -np.eye(45)[rows]])
    limits = [(0, None)] * 3 + [(None, None)] + [(0, None)] * 45
    best = linprog([0, 0, 0, -1] + [1 / (45 * nu)] * 45, upper, np.zeros(90), [[1] * 3 + [0] * 46], [1], limits)
    assert np.allclose(lp_beta(X, Y, nu), best.x[:3], atol=1e-6)


@pytest.mark.parametrize("count", [2, 5])
def test_calibration_recovers_a_planted_temperature(count):
    scores = np.random.default_rng(0).normal(size=(4000, count))
    drawn = (2 * scores + np.random.default_rng(1).gumbel(size=scores.shape)).argmax(1)
    found = calibrate_classes(scores, drawn)
    assert found.factor == pytest.approx(2, abs=0.15)
    assert np.allclose(probabilities(scores, found.array).sum(1), 1)


def test_calibration_recovers_planted_thresholds():
    rng = np.random.default_rng(0)
    scores = rng.normal(size=(4000, 2))
    found = calibrate_labels(scores, 2 * (scores + np.array([0.5, -1])) > rng.logistic(size=scores.shape))
    assert found.factor == pytest.approx(2, abs=0.15)
    assert found.offsets == pytest.approx([0.5, -1], abs=0.08)
