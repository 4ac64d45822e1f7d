"""Exemplars and their votes, against general solvers and planted answers."""

import numpy as np
import pytest
from scipy.optimize import minimize
from sklearn.linear_model import LogisticRegression

from mklseg.recognition.regions.bags import Bag
from mklseg.recognition.regions.categories import DescriptorSets, Matcher, class_likelihoods
from mklseg.recognition.regions.exemplars import LearnedDistance, learn_distance, margin_weights
from mklseg.recognition.regions.voting import Exemplar, Voting

OBJECT = np.array([10.0, 20, 110, 80])
REGIONS = np.array([[10.0, 20, 60, 80], [60, 30, 110, 70], [40, 20, 80, 50]])
WEIGHTS = np.array([0.5, 0.3, 0.2])
EXEMPLAR = Exemplar("a.png", False, 0, OBJECT, Bag(REGIONS, np.eye(3, 4)), LearnedDistance(WEIGHTS, 30.0, -3.0))


def moved(boxes, scales, shift):
    return boxes * np.tile(scales, 2) + np.tile(shift, 2)


def test_exemplar_weights_solve_their_programme():
    steps = np.random.default_rng(0).normal([0.8, 0.5, -0.5, -0.3], 1, (40, 4))
    rule = {"type": "ineq", "fun": lambda v: steps @ v[:4] + v[4:] - 1}
    best = minimize(
        lambda v: v[:4] @ v[:4] / 2 + 0.1 * v[4:].sum(),
        np.ones(44),
        bounds=[(0, None)] * 44,
        constraints=rule,
        tol=1e-10,
    )
    weights = margin_weights(steps, 0.1)
    assert weights == pytest.approx(best.x[:4], abs=0.03) and not weights[2:].any()


def test_similarities_equal_a_logistic_regression():
    rng = np.random.default_rng(0)
    same = np.arange(60) < 15
    distances = rng.random((60, 5)) + 0.3 * ~same[:, None]
    learned = learn_distance(distances, same)
    totals = distances @ learned.weights
    standard = ((totals - totals.mean()) / totals.std())[:, None]
    peer = LogisticRegression(tol=1e-8).fit(standard, same, np.where(same, 1 / 15, 1 / 45) / 0.02)
    assert learned.similarity(distances) == pytest.approx(peer.predict_proba(standard)[:, 1], abs=1e-3)


def test_votes_find_a_whole_object_and_a_part_of_another():
    """One copy has every region, and the other only the first. A mode's vote is its regions' weight."""
    whole = ((2.0, 1.5), (300, 40))
    part = ((0.5, 0.5), (20, 400))
    boxes = np.vstack([moved(REGIONS, *whole), moved(REGIONS[:1], *part), [0, 0, 900, 900]])
    found = Voting().detect(Bag(boxes, np.eye(4)[[0, 1, 2, 0, 3]]), [EXEMPLAR])
    assert found.boxes[:2] == pytest.approx(np.array([moved(OBJECT, *whole), moved(OBJECT, *part)]))

    pull = 1 - Voting.window
    distances = np.array([0, WEIGHTS[1:].sum() * Voting.unmatched])
    verification = 1 / (1 + np.exp(30 * distances - 3))
    assert np.exp(found.scores[:2]) == pytest.approx(pull * np.array([1, WEIGHTS[0]]) * verification)


def test_regions_of_another_aspect_do_not_vote():
    found = Voting().detect(Bag(moved(REGIONS, (3.0, 1.0), (0, 0)), np.eye(3, 4)), [EXEMPLAR])
    assert np.exp(found.scores).max() < 1e-12


def test_verification_counts_how_far_a_region_is_from_its_place():
    boxes = REGIONS.copy()
    boxes[2] += (20, 0, 20, 0)  # a fifth of the object's width, at both ends
    (distances,) = Voting(position=0.5).within(Bag(boxes, np.eye(3, 4)), [EXEMPLAR], OBJECT[None])
    assert distances[0] == pytest.approx([0, 0, 0.5 * 2 * 0.2**2], abs=1e-6)


def random_sets(rng, images):
    histograms = rng.dirichlet(np.full(12, 4.0), (images, 5)).astype("f4")
    return DescriptorSets(histograms, 0.2 * rng.random((images, 5, 2), "f4"))


def test_matches_are_as_near_as_the_nearest_by_chi2():
    sets = random_sets(np.random.default_rng(0), 30)
    p = sets.histograms[:4, None, :, None]
    q = sets.histograms[None, :, None]
    steps = sets.coordinates[:4, None, :, None] - sets.coordinates[None, :, None]
    exact = np.sqrt((((p - q) ** 2 / (p + q)).sum(-1) / 2 + (steps**2).sum(-1)).min(-1))
    found = Matcher(sets, 4).distances(np.arange(4))
    assert np.isclose(found, exact, atol=1e-5).mean() > 0.95
    assert found == pytest.approx(exact, abs=0.01)


def test_exemplars_find_the_one_region_that_marks_a_class():
    rng = np.random.default_rng(0)
    classes = np.arange(30) % 3
    sets = random_sets(rng, 30)
    sets.histograms[np.arange(30), rng.integers(5, size=30)] = rng.dirichlet(np.full(12, 4.0), 3)[classes]
    likelihoods = class_likelihoods({"cue": Matcher(sets, 18)}, {"row": ["cue"]}, classes[:18])
    assert (likelihoods["row"].argmax(1) == classes[18:]).all()
