import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.datasets import load_wine
from sklearn.impute import SimpleImputer
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import GridSearchCV, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC
from sklearn.utils.estimator_checks import check_estimator

from mklseg import MKLClassifier, MKLNoveltyDetector, MKLRegressor
from mklseg.kernels.forms import Bank


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.parametrize(
    "estimator",
    [MKLClassifier(), MKLClassifier(combine="sum", C=10, calibrate=True), MKLRegressor(), MKLNoveltyDetector()],
    ids=repr,
)
def test_scikit_learn_checks(estimator):
    assert {result["status"] for result in check_estimator(estimator)} <= {"passed", "skipped"}


def test_grid_search_over_a_pipeline():
    x, y = load_wine(return_X_y=True)
    model = MKLClassifier(
        views={"first": slice(0, 6), "rest": range(6, 13)}, kernel=Bank((2, 5), (1,), "all"), penalty="lp"
    )
    grid = {"mklclassifier__C": np.array([1, 10]), "mklclassifier__p": [1.5, 2]}
    found = GridSearchCV(make_pipeline(SimpleImputer(), model), grid, cv=3, error_score="raise").fit(x, y)
    assert found.best_score_ > 0.95
    assert found.best_estimator_[-1].weights_.shape == (1, 6)


def test_bandwidths_keep_five_useful_features_among_a_hundred():
    x = np.random.default_rng(0).normal(size=(900, 100))
    y = x[:, :3].sum(1) + 1.2 * (np.abs(x[:, 3]) - np.abs(x[:, 4])) * 1.5 > 0
    learned, plain = (MKLClassifier(combine=name, C=1).fit(x[:400], y[:400]) for name in ("bandwidths", "average"))
    assert set(np.argsort(-learned.weights_[0])[:5]) == set(range(5))
    assert learned.score(x[400:], y[400:]) > plain.score(x[400:], y[400:]) + 0.1


@pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")
def test_a_projection_converges_to_a_planted_direction():
    x = np.random.default_rng(0).normal(size=(200, 6))
    model = MKLRegressor(combine="projection", dimensions=1, C=3).fit(x, np.tanh(x[:, 0] - x[:, 1]))
    assert abs(model.weights_[0] @ [1, -1, 0, 0, 0, 0]) / 2**0.5 > 0.99


@pytest.fixture
def sample():
    x = np.random.default_rng(0).normal(size=(60, 4))
    return x, (x[:, 0] + x[:, 3] > 0).astype(int)


def test_precomputed_stacks_equal_libsvm_under_cross_validation(sample):
    x, y = sample
    grams = np.stack([rbf_kernel(x[:, :2]), rbf_kernel(x[:, 2:])], axis=2)
    weights = {"sample_weight": np.random.default_rng(1).integers(1, 4, 60)}
    ours = MKLClassifier(kernel="precomputed", combine="average", C=2, gap=1e-6)
    theirs = SVC(kernel="precomputed", C=2, tol=1e-6)
    found = cross_val_predict(ours, grams, y, method="decision_function", params=weights)
    expected = cross_val_predict(theirs, grams.mean(2), y, method="decision_function", params=weights)
    assert np.allclose(found, expected, atol=1e-4)


def test_precomputed_stacks_are_weighed_and_checked(sample):
    x, y = sample
    grams = np.stack([rbf_kernel(x[:, 1:3]), rbf_kernel(x[:, [0, 3]])], axis=2)
    model = MKLClassifier(kernel="precomputed").fit(grams[:40, :40], y[:40])
    assert model.weights_.argmax() == 1
    assert model.score(grams[40:, :40], y[40:]) > 0.85
    with pytest.raises(ValueError, match="1 kernels, but"):
        model.predict(grams[40:, :40, :1])
    with pytest.raises(ValueError, match="rows, rows, kernels"):
        model.fit(grams[:40], y[:40])


def test_sparse_input_data_frames_and_missing_values_equal_plain_arrays(sample):
    x, y = sample
    x[::7, 1] = np.nan
    filled = np.where(np.isnan(x), np.nanmean(x, 0), x)
    by_place = MKLClassifier(views={"first": [0, 1], "rest": slice(2, 4)}, penalty="l2", C=1)
    by_name = MKLClassifier(views={"first": ["a", "b"], "rest": ["c", "d"]}, penalty="l2", C=1)
    expected = by_place.fit(filled, y).decision_function(filled)
    for model, table in ((by_place, sparse.csr_array(filled)), (by_name, pd.DataFrame(x, columns=list("abcd")))):
        assert np.allclose(model.fit(table, y).decision_function(table), expected)


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"combine": "average", "sigma": 1}, "`sigma` does not go with combine='average'"),
        ({"class_weight": {5: 2}}, "`class_weight`: unknown class"),
        ({"views": {"v": [9]}}, "does not fit the 4 columns"),
        ({"kernel": "rbff"}, "nearest known one is 'rbf'"),
    ],
)
def test_errors_speak_of_parameters(sample, parameters, message):
    with pytest.raises(ValueError, match=message):
        MKLClassifier(**parameters).fit(*sample)
