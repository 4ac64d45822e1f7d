"""Scores for classes, values and pixels, against scikit-learn."""

import numpy as np
import pytest
from scipy.stats import kendalltau
from sklearn import metrics

from mklseg.metrics.classes import class_scores, label_precisions
from mklseg.metrics.pixels import confusion, pixel_scores
from mklseg.metrics.values import roc_scores, value_scores


@pytest.mark.parametrize("seed", range(5))
def test_scores_equal_scikit_learn(seed):
    truth, guess = np.random.default_rng(seed).integers(0, 4, (2, 60))
    scores = class_scores(list(map(str, truth)), list(map(str, guess)))
    assert scores.accuracy == pytest.approx(metrics.accuracy_score(truth, guess))
    assert scores.mean_class_accuracy == pytest.approx(metrics.balanced_accuracy_score(truth, guess))
    by_class = [(own.precision, own.recall, own.f1, own.size) for own in scores.by_class.values()]
    assert np.allclose(np.transpose(by_class), metrics.precision_recall_fscore_support(truth, guess))
    assert roc_scores(truth > 1, guess)["roc_auc"] == pytest.approx(metrics.roc_auc_score(truth > 1, guess))
    assert value_scores(truth, guess)["rmse"] == pytest.approx(metrics.root_mean_squared_error(truth, guess))

    pixels = pixel_scores(confusion(truth, guess, 4))
    assert np.allclose(pixels.iou, metrics.jaccard_score(truth, guess, average=None))
    assert np.allclose(pixels.dice, metrics.f1_score(truth, guess, average=None))


def test_label_precisions_equal_scikit_learn():
    rng = np.random.default_rng(0)
    truth = rng.random((50, 4)) < 0.3
    scores = (truth + rng.normal(size=truth.shape)).round(1)
    assert np.allclose(label_precisions(truth, scores), metrics.average_precision_score(truth, scores, average=None))


def test_equal_error():
    assert roc_scores(np.array([1, 1, 1, 0, 1, 0, 0, 0], bool), -np.arange(8.0))["equal_error"] == 0.25
    assert roc_scores(np.array([True, False]), np.zeros(2))["equal_error"] == 0.5


def test_kendalls_tau_equals_scipys_with_and_without_ties():
    for rng in map(np.random.default_rng, range(30)):
        truth = np.append([0, 1], rng.integers(rng.choice([2, 5, 10**6]), size=rng.integers(60)))
        predicted = np.append([1, 0], rng.integers(rng.choice([2, 5, 10**6]), size=len(truth) - 2)) / 2
        assert value_scores(truth, predicted)["kendall_tau"] == pytest.approx(kendalltau(truth, predicted).statistic)
