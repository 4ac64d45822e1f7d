"""The pixel labeller's parts, against SciPy, finite differences and planted answers."""

import numpy as np
import pytest
from PIL import Image
from scipy import ndimage
from scipy.special import log_softmax

from mklseg.recognition.pixels import descent
from mklseg.recognition.pixels.descent import Parameters, loss_gradient
from mklseg.recognition.pixels.examples import Example
from mklseg.recognition.pixels.filter_bank import line_extremes
from mklseg.recognition.pixels.held_out import prior_offsets
from mklseg.recognition.pixels.machine import Machine, softmax
from mklseg.recognition.pixels.maps import Map, stacked_roots
from mklseg.recognition.pixels.pilot import run_pilot
from mklseg.recognition.pixels.presence import train_presence
from mklseg.recognition.pixels.sampling import Pixels, draw_points
from mklseg.recognition.pixels.tiles import Resolution, Tiling
from mklseg.recognition.pixels.views import TURNS, cut_views


def example(pixels, mask, group):
    image = Image.fromarray(np.clip(pixels, 0, 255).astype(np.uint8)).convert("RGB")
    return Example(lambda side: image, image.size, group, lambda: mask.astype(np.int16))


def test_the_gradient_equals_finite_differences():
    rng = np.random.default_rng(0)
    shapes = ((5, 3), (4, 3), (4, 2), (3, 2), (1, 2), (2, 1))
    parameters = Parameters(*(rng.normal(0, 0.4, (1, *shape)) for shape in shapes))
    features = rng.normal(size=(1, 7, 5))
    votes = rng.normal(size=(1, 7, 2, 2))
    truth = np.eye(2)[rng.integers(2, size=(1, 7))]

    def loss():
        projection, landmarks, coefficients, linear, bias, weights = (array[0] for array in parameters)
        points = features[0] @ projection
        kernel = np.exp(-((points[:, None] - landmarks) ** 2).sum(2))
        scores = kernel @ coefficients + points @ linear + bias + votes[0] @ weights[:, 0]
        return -(truth[0] * log_softmax(scores, 1)).sum()

    for array, gradient in zip(parameters, loss_gradient(parameters, features, votes, truth), strict=True):
        step = 1e-6 * rng.normal(size=array.shape)
        before = loss()
        array += step
        assert loss() - before == pytest.approx(np.vdot(gradient, step), rel=1e-3)


def test_line_extremes_equal_a_plain_loop():
    plane = np.random.default_rng(0).random((7, 9), np.float32)
    kernels = [np.eye(5)[[2]].T @ np.ones((1, 5)), np.ones((5, 1)) @ np.eye(5)[[2]]]
    means = np.array([ndimage.correlate(plane, kernel / 5, mode="reflect") for kernel in kernels])
    assert np.allclose(line_extremes(plane, 2, 2), [means.min(0), means.max(0)] - means.mean(0), atol=1e-6)


def test_planes_are_rooted_and_read_like_any_map():
    rng = np.random.default_rng(0)
    planes = rng.normal(size=(3, 6, 5)).astype(np.float32)
    y, x = rng.uniform(-1, 13, (2, 40))
    roots = np.sign(planes) * np.abs(planes) ** 0.5
    wanted = [ndimage.map_coordinates(root, [y / 2 - 0.25, x / 2 - 0.25], order=1, mode="nearest") for root in roots]
    assert np.allclose(stacked_roots(list(planes), 2).at(y, x).T, wanted, atol=1e-5)


def test_the_descent_is_adams_whatever_the_threads(monkeypatch):
    rng = np.random.default_rng(0)
    features = {"a": rng.normal(size=(600, 40)).astype(np.float32)}
    labels = (features["a"][:, 0] > 0).astype(int)
    pixels = Pixels(features, labels, np.ones(600), np.arange(600), np.arange(600) % 4, 2)
    fits = []
    for count in (1, 2):
        monkeypatch.setattr(descent, "thread_count", lambda count=count: count)
        fits += descent.fit_machines([(pixels, descent.Plan({"a": 1}, descent=descent.Descent(steps=60)))], 0)
    assert np.array_equal(fits[0].scores, fits[1].scores)
    assert (fits[0].scores.argmax(1) == labels).mean() > 0.8

    values, slopes, momentum, energy = rng.random((4, 1, 9), np.float32)
    moments = np.array([momentum, energy])
    step = 3 * (0.9 * momentum + 0.1 * slopes) / np.sqrt(0.99 * energy + 0.01 * slopes**2)
    wanted = np.maximum(values * (1 - 0.1 * 2) - 0.1 * step, 0)
    descent._adam_step(values, slopes, moments, np.array([[3], [2], [0]], np.float32).repeat(9, 1), 0.1)
    assert np.allclose(values, wanted, atol=1e-4)


def test_a_whole_image_gets_what_its_sampled_pixels_get():
    rng = np.random.default_rng(0)

    def random(*shape):
        return rng.normal(0, 0.5, shape).astype(np.float32)

    maps = {"fine": Map(random(21, 30, 2)), "coarse": Map(random(8, 10, 3), (4, 4), -3)}
    y, x = np.mgrid[:21, :30].reshape(2, -1)
    cells = [(place + 3.5) / 4 - 0.5 for place in (y, x)]
    wanted = ndimage.map_coordinates(maps["coarse"].values[..., 1], cells, order=1, mode="nearest")
    assert np.allclose(maps["coarse"].at(y, x)[:, 1], wanted, atol=1e-5)
    projections = {"fine": random(2, 4), "coarse": random(3, 4)}
    machine = Machine(projections, random(4), random(5, 4), random(5, 3), random(4, 3), random(3), {"coarse": 0.7})
    sampled = softmax(machine.scores({name: part.at(y, x) for name, part in maps.items()}))
    assert np.allclose(machine.probabilities(maps, (21, 30)).reshape(-1, 3), sampled, atol=1e-5)


@pytest.mark.parametrize("size", [(30, 20), (97, 200), (333, 150)])
def test_tiles_fade_into_the_whole(noise, size):
    image = noise(*size)
    bands = Tiling(side=64, overlap=16, grid=8).blended(image, lambda tile: np.asarray(tile, np.float32))
    assert np.allclose(np.vstack(list(bands)), np.asarray(image), atol=1e-3)


def test_points_stand_for_the_classes_areas():
    mask = np.random.default_rng(0).choice([-1, 0, 1], (300, 300), p=[0.2, 0.79, 0.01])
    points = draw_points(mask, (75, 75), 5000, np.random.default_rng(1))
    assert points.class_areas(2) == pytest.approx(np.bincount(mask[mask >= 0]), rel=0.1)


@pytest.mark.parametrize("turn", TURNS)
def test_points_turn_with_their_view(turn):
    mask = np.random.default_rng(0).integers(2, size=(12, 20))
    view = cut_views([example(255 * mask, mask, 0)], Resolution(), 1e6, 0)[0].turned(turn)
    points = view.points
    assert (np.asarray(view.image)[points.y.astype(int), points.x.astype(int), 0] == 255 * points.labels).all()


def test_the_pilot_shrinks_only_coarse_classes_and_refuses_a_turn_that_swaps_them(monkeypatch):
    monkeypatch.setattr("mklseg.recognition.pixels.pilot._LEAST_SIDE", 16)
    rng = np.random.default_rng(0)
    specks = [rng.integers(2, size=(32, 32)) for _ in range(3)]
    assert run_pilot([example(100 * m, m, k) for k, m in enumerate(specks)], 2, 0).resolution.scale == 1
    halves = np.tile(np.arange(32) < 16, (32, 1))
    pilot = run_pilot([example(np.full((32, 32), 120), halves, k) for k in range(3)], 2, 0)
    assert pilot.resolution.scale == 0.5 and pilot.turns == (Image.Transpose.FLIP_TOP_BOTTOM,)


def test_the_shares_of_the_classes_are_found_without_labels():
    rng = np.random.default_rng(0)
    values = rng.normal(np.where(rng.random(20_000) < 0.05, 2, -2))
    offsets = prior_offsets(np.column_stack([0 * values, 4 * values]), np.array([0.5, 0.5]))
    assert 0.4 < (offsets[1] - offsets[0]) / np.log(0.05 / 0.95) < 1


def test_presence_learns_from_every_part_of_a_long_list():
    rng = np.random.default_rng(0)
    shown = np.column_stack([np.arange(90) < 70, np.arange(90) >= 70])
    images = [{"channel": rng.normal(3 * row[1], 1, 4)} for row in shown]
    presence, _ = train_presence(images, shown, np.arange(90), part=30)
    assert presence.probabilities({"channel": np.full(4, 3.0)}).argmax() == 1
