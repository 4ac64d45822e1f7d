"""The constellation's sums and EM, against enumeration and planted answers."""

from itertools import product

import numpy as np
import pytest
from scipy import ndimage
from scipy.stats import multivariate_normal

from mklseg.recognition.constellation.em import fit_em
from mklseg.recognition.constellation.hypotheses import Candidates, Clutter, Component, Posterior
from mklseg.recognition.constellation.patterns import _local_maxima

SHAPE = np.array([[0, 0], [30, 5], [10, 40]], float)
CLUTTER = Clutter(np.full(3, 2e-4), np.ones(3))


def planted(rng, count, shapes=(SHAPE,)):
    """Each part is there nine times in ten, among two false candidates."""
    places = rng.uniform(0, 100, (count, 3, 3, 2))
    strengths = rng.exponential(1, (count, 3, 3))
    places[:, :, 2] = (
        np.array(shapes)[np.arange(count) % len(shapes)]
        + rng.uniform(0, 60, (count, 1, 2))
        + rng.normal(0, 2, (count, 3, 2))
    )
    counts = 2 + (rng.random((count, 3)) < 0.9)
    return Candidates(counts, places, strengths, np.full(count, 1e4))


def guess(shape, rng, prior=1.0):
    return Component(
        np.arange(3), shape.ravel() + rng.normal(0, 4, 6), 60 * np.eye(6), np.full(8, 1 / 8), np.full(3, 1.5), prior
    )


def test_pruned_sums_equal_full_enumeration():
    rng = np.random.default_rng(0)
    found = planted(rng, 6)
    root = rng.normal(0, 3, (6, 6))
    model = Component(
        np.arange(3), SHAPE.ravel(), root @ root.T + 4 * np.eye(6), rng.dirichlet(np.ones(8)), np.array([1, 2, 3.0])
    )
    totals = np.zeros(6)
    for image in range(6):
        for choice in product(*(range(-1, count) for count in found.counts[image])):
            parts = [k for k in range(3) if choice[k] >= 0]
            term = model.presence[sum(1 << k for k in parts)] / (1e4 if parts else 1)
            for k in parts:
                term *= (
                    np.exp(found.strengths[image, k, choice[k]] * (1 - 1 / model.strengths[k]))
                    / model.strengths[k]
                    / 2e-4
                )
            if len(parts) > 1:
                offsets = np.kron(np.eye(3)[parts[1:]] - np.eye(3)[parts[0]], np.eye(2))
                seen = offsets @ found.places[image, range(3), choice].ravel()
                term *= multivariate_normal(offsets @ model.mean, offsets @ model.covariance @ offsets.T).pdf(seen)
            totals[image] += term
    assert Posterior(model, CLUTTER, found).ratios == pytest.approx(np.log(totals), abs=1e-6)


@pytest.mark.parametrize("shapes", [(SHAPE,), (SHAPE, SHAPE[:, ::-1] * (-1, 1))])
def test_em_never_falls_and_recovers_a_planted_model(shapes):
    rng = np.random.default_rng(1)
    starts = [guess(shape, rng, 1 / len(shapes)) for shape in shapes]
    components, history = fit_em(starts, CLUTTER, planted(rng, 300, shapes), 100, cutoff=np.inf)
    assert len(history) > 3 and np.diff(history).min() > -1e-6
    for component, shape in zip(components, shapes, strict=True):
        places = component.mean.reshape(3, 2)
        assert np.abs(places - places[0] - shape).max() < 1
        assert component.presence[7] == pytest.approx(0.9**3, abs=0.1)


def test_local_maxima_are_the_highest_of_those_that_a_maximum_filter_finds():
    for rng in map(np.random.default_rng, range(20)):
        maps = rng.normal(size=(*rng.integers(1, 14, 2), 3))
        maps[rng.random(maps.shape) < rng.random()] = -np.inf
        places, values = _local_maxima(maps, 2, 4)
        for plane, own_places, own_values in zip(np.moveaxis(maps, 2, 0), places, values, strict=True):
            maxima = plane[plane == ndimage.maximum_filter(plane, 5)]
            assert own_values.tolist() == sorted([*maxima, *[-np.inf] * 4], reverse=True)[:4]
            is_real = own_values > -np.inf
            assert (plane.ravel()[own_places[is_real]] == own_values[is_real]).all()


def test_a_search_with_too_little_room_is_repeated(monkeypatch):
    rng = np.random.default_rng(0)
    found = Candidates(np.full((2, 2), 3), rng.normal(size=(2, 2, 3, 2)), rng.random((2, 2, 3)), np.ones(2))
    component = Component(np.arange(2), np.zeros(4), 9 * np.eye(4), np.full(4, 0.25), np.ones(2))
    clutter = Clutter(np.ones(2), np.ones(2))
    expected = Posterior(component, clutter, found).logs
    monkeypatch.setattr("mklseg.recognition.constellation.hypotheses._USUAL_ROOM", 5)
    assert len(expected) == 2 * 4 * 4
    assert Posterior(component, clutter, found).logs.tolist() == expected.tolist()
