import numpy as np
import pytest
from sklearn.datasets import load_wine
from sklearn.impute import SimpleImputer
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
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


@pytest.mark.filterwarnings("ignore:the gap")  # the optimum is a kink, where the gradient does not vanish
def test_a_projection_finds_a_planted_direction():
    x = np.random.default_rng(0).normal(size=(200, 6))
    model = MKLRegressor(combine="projection", dimensions=1, C=3).fit(x, np.tanh(x[:, 0] - x[:, 1]))
    assert abs(model.weights_[0] @ [1, -1, 0, 0, 0, 0]) / 2**0.5 > 0.99
