"""The dense detector's parts, against brute force, finite differences and scikit-learn."""

import numpy as np
import pytest
from PIL import Image
from scipy.optimize import minimize
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import Ridge

from mklseg.recognition.dense.channels import Channel
from mklseg.recognition.dense.geometry import around, shifted, shifts_to
from mklseg.recognition.dense.maps import Levels, Maps, Pyramid, Sample, fit_reductions, maps_of
from mklseg.recognition.dense.pooling import Pooler, affinities, profiles
from mklseg.recognition.dense.ridge import Kernel, Rows, fit_ridges
from mklseg.recognition.dense.sources import Gradients
from mklseg.recognition.dense.symmetry import bin_places, cell_turns, turned_shifts
from mklseg.recognition.dense.weighting import HeldOutError, learn_weighting
from mklseg.recognition.suppression import non_maximum_suppression, survivors
from mklseg.recognition.tiles import Tiling
from mklseg.support.boxes import mirrored

COLUMNS = {"signal": slice(0, 2), "noise": slice(2, 6)}


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def rows(rng):
    features = rng.normal(size=(300, 6)).astype(np.float32)
    targets = np.column_stack([np.sin(features[:, 0]), features[:, 0] * features[:, 1]])
    return Rows(features, targets, rng.uniform(0.5, 1.5, 300), np.ones(300), np.arange(300) % 3)


def test_pooling_averages_fractions_of_cells_and_zeros_outside(rng):
    cells = rng.integers(-127, 128, (6, 8, 3)).astype(np.int8)
    pixels = np.pad(cells.repeat(5, 0).repeat(5, 1), ((20, 20), (20, 20), (0, 0)))
    boxes = np.array([[3, 2, 27, 20], [-7, 11, 14, 41], [31, -5, 49, 4]])
    pooled = Pooler(Maps((40, 30), {"map": Levels.of([cells])}))("map", boxes.astype(float), 3, 0, 1)
    for (x0, y0, x1, y1), bins in zip(boxes + 20, pooled, strict=True):
        expected = pixels[y0:y1, x0:x1].reshape(3, (y1 - y0) // 3, 3, (x1 - x0) // 3, 3).mean((1, 3))
        assert bins == pytest.approx(expected, abs=0.01)


def test_a_box_is_read_from_the_level_that_fits_it_best(rng):
    shapes = np.array([(40, 60), (28, 42), (20, 30), (7, 11)])
    levels = Levels.of([np.full((*shape, 1), number, np.int8) for number, shape in enumerate(shapes)])
    boxes = np.column_stack([np.zeros((50, 2)), rng.uniform(5, 100, (50, 2))])
    misfits = np.abs(np.log(boxes[:, 2:].prod(1, keepdims=True) / 100**2 * shapes.prod(1) / 12**2))
    pooled = Pooler(Maps((100, 100), {"map": levels}))("map", boxes, 1, 0, 12)
    assert pooled.ravel() == pytest.approx(misfits.argmin(1), abs=1e-3)


def test_affinities_compare_bins_with_the_middle_and_the_rim(rng):
    grid = rng.normal(size=(6, 6, 3)).astype(np.float32)
    rim = np.pad(np.zeros((4, 4), bool), 1, constant_values=True)
    to_middle = ((grid - grid[2:4, 2:4].mean((0, 1))) ** 2).sum(2)
    to_rim = ((grid - grid[rim].mean(0)) ** 2).sum(2)
    likeness = (1 + to_middle / ((to_middle + to_rim).mean() + 4 * 1.5)) ** -2
    expected = np.dstack([likeness, 0.6 * (to_rim - to_middle) / (to_rim + to_middle + 1.5)])
    assert affinities(grid[None], 0.5, 0.6)[0] == pytest.approx(expected, abs=1e-5)


def test_profiles_are_means_and_peaks(rng):
    grids = rng.normal(size=(2, 6, 6, 3)).astype(np.float32)
    rows, columns = grids[:, 1:-1], grids[:, :, 1:-1]
    expected = np.stack([rows.mean(1), columns.mean(2), 0.6 * rows.max(1), 0.6 * columns.max(2)], 1)
    assert profiles(grids, 1, 0.6) == pytest.approx(expected.reshape(2, 4, -1), abs=1e-5)


def test_a_turned_box_is_described_as_in_the_turned_image(photos, rng):
    image = photos["astronaut"].resize((128, 128))
    samples = [Sample(photos[name].resize((128, 128)), np.array([0, 0, 1, 1])) for name in ("coffee", "astronaut")]
    pyramid = fit_reductions(Pyramid(Gradients(), 4, 0, 1, {}), {"map": 24}, 0, samples, rng)
    flips = cell_turns(pyramid.reductions["map"].flips)
    box = np.array([[20.0, 12, 84, 60]])
    channel = Channel("map", 4, 0.1, 8, 8)
    turns = {
        1: (Image.Transpose.FLIP_LEFT_RIGHT, mirrored(box, 128)),
        4: (Image.Transpose.TRANSPOSE, box[:, [1, 0, 3, 2]]),
        6: (Image.Transpose.ROTATE_270, mirrored(box[:, [1, 0, 3, 2]], 128)),
    }
    for turn, (flip, turned_box) in turns.items():
        ours = channel.values(Pooler(maps_of(image, [pyramid])), box, np.array([turn]), flips)
        true = channel.values(Pooler(maps_of(image.transpose(flip), [pyramid])), turned_box, None, flips)
        assert np.linalg.norm(ours - true) < 0.1 * np.linalg.norm(true)


def test_shifts_turn_with_the_grids():
    rows, columns = np.divmod(bin_places(5)[:, 3, 4].astype(int), 5)
    shifts = turned_shifts(np.tile([2.0, 1, 0, 0], (8, 1)), np.arange(8))
    assert (np.column_stack([columns, rows]) - 2).tolist() == shifts[:, :2].tolist()
    assert len(np.unique(shifts, axis=0)) == 8


def test_shifts_reach_their_goal(rng):
    boxes, goals = (around(rng.normal(size=(9, 2)), rng.uniform(1, 4, (9, 2))) for _ in range(2))
    assert shifted(boxes, shifts_to(boxes, goals)) == pytest.approx(goals)


def test_each_folds_ridge_is_the_one_trained_without_it(rows, rng):
    ridges = fit_ridges(rows, Kernel(np.full(6, 0.4), 0.5), 3, 40, rng)
    for fold, ridge in enumerate(ridges):
        used = ridge.landmarks[ridge.weights.any(1), :6] / ridge.scales
        train = rows.folds != fold
        assert all(np.isclose(rows.features[train], landmark, atol=1e-5).all(1).any() for landmark in used)
        basis = Nystroem(gamma=0.2, n_components=len(used)).fit(used)
        weights = rows.weights[train] / rows.weights.mean()
        theirs = Ridge(0.5).fit(basis.transform(rows.features[train]), rows.targets[train], weights)
        expected = theirs.predict(basis.transform(rows.features))
        # The folds share the mean of all rows, which the whole model has exactly.
        assert ridge(rows.features) == pytest.approx(expected, abs=0.01 if train.all() else 0.1)


def test_hinge_steps_approach_the_squared_hinge(rows, rng):
    labels = (rows.features[:, :1] > 0.8).astype(float)
    rows = Rows(rows.features, labels, np.ones(300), np.ones(300), rows.folds)
    ridge = fit_ridges(rows, Kernel(np.full(6, 0.2), 0.5), 3, 30, rng, hinge_steps=100)[-1]
    basis = Nystroem(gamma=0.1, n_components=30).fit(ridge.landmarks[:, :6] / ridge.scales).transform(rows.features)
    basis -= basis.mean(0)

    def loss(weights):
        outputs = basis @ weights + labels.mean()
        shortfalls = np.where(labels[:, 0] > 0, 1 - outputs, outputs).clip(0)
        return shortfalls @ shortfalls + 0.5 * weights @ weights

    expected = basis @ minimize(loss, np.zeros(30)).x + labels.mean()
    assert ridge(rows.features)[:, 0] == pytest.approx(expected, abs=0.02)


def test_the_held_out_errors_gradient(rows, rng):
    error = HeldOutError(rows, COLUMNS, 3, rng)
    point = np.log([0.5, 0.3, 1.0])
    slopes = [(error(point + step)[0] - error(point - step)[0]) / 0.04 for step in 0.02 * np.eye(3)]
    assert error(point)[1] == pytest.approx(slopes, abs=0.01)


def test_a_channel_of_noise_loses_its_weight(rows, rng):
    assert learn_weighting(rows, COLUMNS, 3, rng).shares()["signal"] > 0.95


@pytest.mark.parametrize("limit", [0.2, 0.55, 0.8])
def test_suppression_by_sweeping_equals_the_plain_one(rng, limit):
    boxes = around(rng.uniform(0, 200, (400, 2)), rng.lognormal(3, 0.6, (400, 2)))
    scores = rng.random(400)
    assert survivors(boxes, scores, limit).tolist() == non_maximum_suppression(boxes, scores, limit, 400).tolist()


@pytest.mark.parametrize(
    "size, scale, largest", [((8000, 6000), 1, 150), ((9000, 400), 1, 900), ((7000, 5000), 0.4, 9000)]
)
def test_every_object_lies_whole_in_a_tile_that_owns_it(rng, size, scale, largest):
    tiling = Tiling(scale, largest)
    tiles = list(tiling.tiles(size))
    extents = np.minimum(np.exp(rng.uniform(2, np.log(largest), (500, 2))), size)
    boxes = around(extents / 2 + rng.random((500, 2)) * (size - extents), extents)
    owned = np.array([tile.owns(boxes) for tile in tiles])
    whole = np.array([((boxes[:, :2] >= t.region[:2]) & (boxes[:, 2:] <= t.region[2:])).all(1) for t in tiles])
    assert owned.any(0).all() and whole[owned].all()
    pixels = [tile.size[0] * tile.size[1] for tile in tiles]
    assert max(pixels) <= (tiling.side + 2) ** 2 and sum(pixels) < 2.2 * size[0] * size[1] * scale**2
    assert tiles[-1].to_image(tiles[-1].from_image(boxes)) == pytest.approx(boxes)
