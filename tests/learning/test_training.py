"""Whole trainings, against scikit-learn, refitting by hand, and planted answers."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import average_precision_score, balanced_accuracy_score
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.svm import SVC

from mklseg.features.mirror import reflect
from mklseg.kernels.channels import Features, Pairwise
from mklseg.kernels.forms import Form
from mklseg.learning.landmarks import train_on_landmarks
from mklseg.learning.options import COMBINES, training_options
from mklseg.learning.selection import leave_one_out
from mklseg.learning.selection.folds import Selection
from mklseg.learning.targets import Target
from mklseg.learning.training import train


def views(*arrays, **form):
    return {f"v{k}": Features(array, Form(**form)) for k, array in enumerate(arrays)}


def classes(y, **more):
    return Target(y, tuple("abcdefghij"[: y.max() + 1]), **more)


def blobs(count, kinds=3, apart=2.0, seed=0):
    y = np.arange(count) % kinds
    return np.random.default_rng(seed).normal(size=(count, 4)) + apart * np.eye(4)[y], y


def fitted(channels, target, **flags):
    return train(channels, target, training_options(**flags))


@pytest.mark.parametrize("combine", [name for name in COMBINES if name != "projection"])
def test_validation_is_at_chance_on_shuffled_labels(combine):
    rng = np.random.default_rng(0)
    model = fitted(
        views(*rng.normal(size=(20, 60, 2))), classes(np.arange(60) % 2), combine=combine, C=1, calibrate=True
    )
    held = model.out_of_fold
    assert np.mean(held.scores.argmax(1) == held.truth) < 0.68
    assert model.probabilities(held.scores).max(1).mean() < 0.68


def test_out_of_fold_scores_equal_refitting_with_libsvm():
    x, y = blobs(60, kinds=2, apart=1)
    gram = rbf_kernel(x, gamma=0.2)
    channels = {"k": Pairwise(gram, Form("gram"))}
    held = fitted(channels, classes(y), combine="average", C=2, calibrate=True, gap=1e-6).out_of_fold
    assert sorted(held.rows) == list(range(60))
    for fold in range(5):
        rows = held.rows[held.folds == fold]
        rest = np.setdiff1d(np.arange(60), rows)
        reference = SVC(kernel="precomputed", C=2).fit(gram[np.ix_(rest, rest)], y[rest])
        expected = reference.decision_function(gram[np.ix_(rows, rest)])
        assert held.scores[held.folds == fold, 1] == pytest.approx(expected, abs=0.01)


@pytest.mark.parametrize("each", [2, 5, 20])
def test_automatic_selection_finds_the_one_useful_channel(each):
    x, y = blobs(4 * each + 400, kinds=4, apart=4)
    arrays = [x, *np.random.default_rng(1).normal(size=(11, *x.shape))]
    known = views(*(array[: 4 * each] for array in arrays))
    new = views(*(array[4 * each :] for array in arrays))

    def accuracy(model):
        return np.mean(model.scores(new).argmax(1) == y[4 * each :])

    model = fitted(known, classes(y[: 4 * each]))
    assert model.report.weights.argmax() == 0
    assert accuracy(model) > accuracy(fitted(views(x[: 4 * each]), classes(y[: 4 * each]))) - 0.1
    assert accuracy(model) > accuracy(fitted(known, classes(y[: 4 * each]), combine="average"))


def test_automatic_selection_takes_a_product_where_channels_interact():
    first, second = np.random.default_rng(0).normal(size=(2, 120, 1))
    model = fitted(views(first, second), classes((first * second > 0).ravel().astype(int)))
    assert model.settings["combine"] == "tuned-product"


def test_one_row_a_class_trains_without_validation():
    x, y = blobs(3, apart=5)
    model = fitted(views(x, x[:, :1]), classes(y))
    assert model.out_of_fold is None
    assert model.scores(views(x, x[:, :1])).argmax(1).tolist() == [0, 1, 2]


def test_many_classes_are_tuned_in_problems_of_whole_classes():
    y = np.arange(1200) % 60
    problems = leave_one_out.separate_problems(Target(y, tuple(map(str, range(60)))), 0)
    assert sorted(np.concatenate(problems)) == list(range(1200))
    assert [len(set(y[rows])) for rows in problems] == [20, 20, 20]


@pytest.mark.parametrize("combine", ["auto", "average", "single", "fixed-product", "nearest", "boost", "probe", "sum"])
def test_every_method_learns_from_mirror_images(combine):
    x, y = blobs(24, kinds=2, apart=0)
    x[:, 0] += 5 * y
    x[:, 1] += 5 * (1 - y)
    flip = np.array([3, 4, 1, 2])
    x[:4] = reflect(x[:4], flip)
    channels = {"x": Features(x, mirror=flip)}
    assert fitted(channels, classes(y), combine=combine).settings["mirror"] > 0
    model = fitted(channels, classes(y), combine=combine, mirror=1, C=1)
    assert model.scores({"x": Features(reflect(x, flip), mirror=flip)}) == pytest.approx(model.scores(channels))


@pytest.mark.parametrize("named", [False, True])
def test_the_order_of_rows_changes_nothing(named):
    x, y = blobs(30, apart=1)
    target = classes(y, groups=np.arange(30) // 2, names=np.arange(30).astype(str) if named else None)
    order = np.random.default_rng(0).permutation(30)
    first = fitted(views(x[:, :2], x[:, 2:]), target)
    second = fitted(views(x[order, :2], x[order, 2:]), target.take(order))
    assert first.trials == second.trials
    assert np.array_equal(first.support, order[second.support])
    assert np.array_equal(first.out_of_fold.rows, order[second.out_of_fold.rows])


def test_the_users_own_part_is_the_only_fold():
    held_out = np.arange(12) >= 8
    (fold,) = Selection().split(classes(np.arange(12) % 2, held_out=held_out))
    assert fold.held.tolist() == [8, 9, 10, 11]


def test_novelty_rejects_its_share_of_new_normal_rows():
    x = np.random.default_rng(0).normal(size=(2150, 200))
    model = fitted(views(x[:150]), Target(np.zeros(150)), task="novelty", nu=0.1)
    assert np.mean(model.scores(views(x[150:])) < 0) == pytest.approx(0.1, abs=0.05)


@pytest.mark.parametrize("kinds", [2, 3])
def test_validation_favours_a_rare_class(kinds):
    x, y = blobs(900, kinds, apart=1.5)
    rows = np.flatnonzero((np.arange(900) < 300) & ((y > 0) | (np.arange(900) < 30)))
    chosen = fitted(views(x[rows]), classes(y[rows]))
    plain = fitted(views(x[rows]), classes(y[rows]), class_weight="none")
    scores = chosen.scores(views(x[300:]))
    before = balanced_accuracy_score(y[300:], plain.scores(views(x[300:])).argmax(1))
    assert balanced_accuracy_score(y[300:], scores.argmax(1)) > before + 0.03
    assert np.array_equal(chosen.probabilities(scores).argmax(1), scores.argmax(1))


@pytest.mark.parametrize("machine", ["svm", "ridge"])
def test_several_labels_are_ranked_and_cut(machine):
    x = np.random.default_rng(0).normal(size=(500, 3))
    truth = x > np.array([0, 0.5, 1.2])
    model = fitted(views(x[:150]), Target(truth[:150], ("a", "b", "c")), task="multilabel", machine=machine)
    scores = model.scores(views(x[150:]))
    assert average_precision_score(truth[150:], scores) > 0.93
    assert np.mean((scores > 0) == truth[150:]) > 0.93
    assert np.array_equal(model.probabilities(scores) > 0.5, scores > 0)


def test_ridge_equals_scikit_learns():
    x, y = blobs(40)
    weights = np.random.default_rng(0).uniform(0.5, 2, 40)
    flags = {"combine": "average", "machine": "ridge", "C": 0.5, "normalize": "none"}
    model = fitted(views(x, kernel="linear"), classes(y, weights=weights), **flags)
    expected = Ridge(alpha=2).fit(x, 2 * np.eye(3)[y] - 1, weights).predict(x + 1)
    assert np.allclose(model.scores(views(x + 1)), expected)


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_the_probe_equals_logistic_regression_on_the_features(kernel):
    x, y = blobs(45, apart=1)
    unit = (cdist(x, x, "sqeuclidean").sum() / (45 * 44)) ** 0.5
    expected = LogisticRegression(tol=1e-8).fit(x / unit, y, np.full(len(y), 5)).decision_function((x + 1) / unit)
    model = fitted(views(x, kernel=kernel), classes(y), combine="probe", C=5)
    assert np.allclose(model.scores(views(x + 1)), expected, atol=0.02)


@pytest.mark.parametrize("flags", [{"penalty": "l1"}, {"sigma": 1, "weights": "per-class", "multiclass": "one-vs-one"}])
def test_a_repair_attracts_no_weight(flags):
    x, y = blobs(90)
    good = rbf_kernel(x, gamma=0.3)
    sign = np.where(np.arange(90) % 2, 1, -1)
    flaw = np.outer(sign, sign) / 30
    broken = rbf_kernel(x, gamma=0.01) - flaw + np.diag(flaw.diagonal())  # one eigenvalue of −3
    channels = {"good": Pairwise(good, Form("gram")), "broken": Pairwise(broken, Form("gram"))}
    weights = fitted(channels, classes(y), C=100, **flags).report.weights
    assert weights[:, 1].sum() < 0.02 * weights.sum()


@pytest.mark.parametrize("combine", ["average", "fixed-product"])
def test_ridge_is_steady_on_an_indefinite_kernel(combine):
    x, y = blobs(300, apart=3)
    noise = np.triu(np.random.default_rng(0).uniform(0, 2, (300, 300)), 1)
    distances = Pairwise(cdist(x, x, "sqeuclidean") + noise + noise.T, Form("distance"))
    known = np.arange(90)
    model = fitted({"d": distances.take(known, known)}, classes(y[:90]), combine=combine, machine="ridge", C=1e4)
    scores = model.scores({"d": distances.take(np.arange(90, 300), model.support)})
    assert np.mean(scores.argmax(1) == y[90:]) > 0.9


@pytest.mark.parametrize("count", [25, 120])
def test_landmarks_equal_ridge_regression_on_nystroms_features(count):
    x = np.random.default_rng(0).normal(size=(120, 3))
    target = Target(np.sin(x[:, 0]) + x[:, 1])
    options = training_options(task="regress", combine="average", C=1, landmarks=count)
    model = train_on_landmarks(lambda rows: views(x[rows], gamma=0.3), target, options)
    marks = x[model.support]
    inner = rbf_kernel(marks, gamma=0.3)
    values, vectors = np.linalg.eigh(inner)
    basis = vectors / np.sqrt(values)
    reference = Ridge(model.settings["ridge"] * (1 - inner.mean()))
    reference.fit(rbf_kernel(x, marks, gamma=0.3) @ basis, target.values)
    expected = reference.predict(rbf_kernel(x + 0.2, marks, gamma=0.3) @ basis)
    assert len(marks) == count
    assert np.allclose(model.scores(views(x + 0.2))[:, 0], expected, atol=2e-3)


def test_landmarks_count_a_row_by_its_share():
    x = np.zeros((60, 1))
    target = Target(np.arange(60) % 2 * 1.0)
    options = training_options(task="regress", combine="average", C=1, landmarks=10)
    model = train_on_landmarks(lambda rows: views(x[rows]), replace(target, weights=1 + 2 * target.values), options)
    assert model.scores(views(x[:1])).item() == pytest.approx(0.75, abs=1e-3)
