"""Intervals and the paired test, against SciPy and by simulation."""

import numpy as np
import pytest
from scipy import stats

from mklseg.jobs.evaluate.classes import score_classes
from mklseg.metrics.uncertainty import jackknife_error, paired_test, rate_interval, student_bound, student_p


@pytest.mark.parametrize("freedom", [1, 2, 4, 19, 300, 100_000])
def test_students_t_equals_scipy(freedom):
    assert student_bound(freedom) == pytest.approx(stats.t.ppf(0.975, freedom), rel=1e-3)
    for statistic in (0, -0.7, 2.1, 3.5):
        assert student_p(statistic, freedom) == pytest.approx(2 * stats.t.sf(abs(statistic), freedom), rel=0.01)


def test_the_jackknife_of_a_mean_is_its_standard_error():
    values = np.random.default_rng(0).normal(size=40)
    assert jackknife_error(lambda kept: values[kept].mean(), np.arange(40)) == pytest.approx(stats.sem(values))


@pytest.mark.parametrize("right", [0, 7, 19, 20])
def test_the_interval_of_a_rate_is_wilsons(right):
    rate = right / 20
    wilson = stats.binomtest(right, 20).proportion_ci(method="wilson")
    assert rate_interval(rate, 1.96 * np.sqrt(rate * (1 - rate) / 20), 20) == pytest.approx(wilson, abs=1e-4)


def test_the_interval_covers_the_true_accuracy_also_in_groups():
    rng = np.random.default_rng(0)
    ids = [str(row) for row in range(60)]
    truth = np.array(["a", "b"] * 30)
    covered = {"rows": 0, "groups": 0, "groups unnamed": 0}
    for _ in range(100):
        alone = rng.random(60) < 0.8
        together = (rng.random(15) < 0.8).repeat(4)
        groups = [str(row // 4) for row in range(60)]
        for name, right, named in zip(covered, (alone, together, together), (None, groups, None), strict=True):
            low, high = score_classes(ids, list(truth), list(np.where(right, truth, "c")), groups=named).interval
            covered[name] += low <= 0.8 <= high
    assert covered["rows"] >= 90 and covered["groups"] >= 90 and covered["groups unnamed"] < 85


def test_equal_methods_are_seldom_told_apart():
    """Two nearest-mean classifiers, each on its own equally useful features, over 20 halvings of one sample."""
    rng = np.random.default_rng(0)
    signs = np.tile([1, -1], 40)
    corrected = plain = 0
    for _ in range(200):
        signed = signs[:, None, None] * rng.normal(size=(80, 2, 3)) + 0.4
        orders = rng.permuted(np.tile(np.arange(80), (20, 1)), axis=1)
        directions = signed[orders[:, :40]].mean(1, keepdims=True)
        accuracies = ((signed[orders[:, 40:]] * directions).sum(3) > 0).mean(1)
        differences = accuracies[:, 0] - accuracies[:, 1]
        corrected += paired_test(differences, 1.0).p < 0.05
        plain += stats.ttest_1samp(differences, 0).pvalue < 0.05
    assert corrected <= 18 and plain > 80
