"""Trees, eigenvectors, cuts and fits against plain or exact answers."""

from itertools import product

import numpy as np
import pytest
from PIL import Image
from scipy import ndimage, sparse
from scipy.sparse.linalg import eigsh
from sklearn.cluster import MeanShift
from sklearn.datasets import make_blobs, make_moons
from sklearn.metrics import adjusted_rand_score

from mklseg.files.segmentations import contour_weights
from mklseg.grouping import clustering, eigen, fitting, hierarchy, spectral
from mklseg.grouping.convolution import convolve
from mklseg.grouping.graphs import borders_of
from mklseg.grouping.merging import merge_regions
from mklseg.grouping.methods import METHODS, Choices, group, segment
from mklseg.grouping.scene import Scene
from mklseg.grouping.shapes import SHAPES
from mklseg.grouping.tokens import pixel_affinity, point_tokens
from mklseg.grouping.trees import renumbered, resized
from mklseg.metrics.regions import regions_under


@pytest.fixture(scope="module")
def scene(photos):
    return Scene(photos["astronaut"], contour_weights(), 128)


@pytest.mark.parametrize("shape", [(9, 7), (1, 1), (2, 600), (150, 131)])
def test_a_layer_equals_scipy(shape):
    rng = np.random.default_rng(0)
    x, taps = rng.normal(size=(*shape, 3)).astype("f4"), rng.normal(size=(3, 3, 3, 2)).astype("f4")
    bias = rng.normal(size=2).astype("f4")
    wanted = [sum(ndimage.correlate(x[..., i], taps[..., i, o], mode="constant") for i in range(3)) for o in range(2)]
    wanted = np.dstack(wanted) + bias
    assert np.allclose(convolve(x, taps.reshape(3, 9, 2), bias, rectify=False), wanted, atol=1e-4)
    assert np.allclose(convolve(x, taps.reshape(3, 9, 2), bias, rectify=True), wanted.clip(0), atol=1e-4)


@pytest.mark.parametrize("seed", range(5))
def test_merging_equals_a_plain_loop(seed):
    rng = np.random.default_rng(seed)
    labels = leaves = renumbered(hierarchy.watershed(rng.random((12, 14), np.float32)))
    plane = rng.random(leaves.shape)
    tree = merge_regions(leaves, borders := borders_of(leaves), borders.along(plane))
    for count in range(tree.count - 1, 0, -1):
        first, second = (borders := borders_of(labels)).pairs[borders.along(plane).argmin()]
        labels = renumbered(np.where(labels == second, first, labels))
        assert adjusted_rand_score(labels.ravel(), tree.cut(count).ravel()) == 1


def test_the_contour_map_and_the_tree_agree(scene):
    tree = scene.hierarchy.tree
    ucm = tree.ucm()
    assert ucm.shape == (257, 257) and not ucm[1::2, 1::2].any() and ucm.max() <= 1
    for threshold in (0.05, 0.2, 0.4):
        assert (
            adjusted_rand_score(regions_under(ucm, threshold).ravel(), tree.cut(tree.count_at(threshold)).ravel()) == 1
        )
    assert adjusted_rand_score(tree.pruned(30).cut(7).ravel(), tree.cut(7).ravel()) == 1
    large = np.vstack(list(tree.ucm_bands((300, 600))))
    assert (
        adjusted_rand_score(regions_under(large, 0.2).ravel(), resized(regions_under(ucm, 0.2), (300, 600)).ravel())
        == 1
    )


def test_multigrid_finds_arpacks_eigenvalues(scene):
    affinity = pixel_affinity(scene, {"contours": 0.06}).astype(float)
    masses = sparse.diags_array(affinity.sum(1))
    exact = eigsh(sparse.csc_array(masses - affinity), 10, sparse.csc_array(masses), sigma=-1e-6)[0]
    assert eigen.smoothest(affinity, 10)[0].sum() == pytest.approx(exact.sum(), rel=0.02)


@pytest.mark.parametrize("seed", range(10))
def test_cuts_equal_brute_force(seed):
    rng = np.random.default_rng(seed)
    weights = np.triu(rng.random((8, 8)) ** 3, 1)
    weights += weights.T
    sides = [np.array(side) for side in product((False, True), repeat=8)][1:-1]
    value, side = spectral.minimum_cut(weights)
    assert value == pytest.approx(min(weights[s][:, ~s].sum() for s in sides)) == weights[side][:, ~side].sum()
    vector = rng.random(8)
    values = [spectral.cut_value(weights, (vector <= cut).astype(int)) for cut in np.sort(vector)[:-1]]
    assert spectral.best_threshold(weights, vector)[0] == pytest.approx(min(values))


@pytest.mark.parametrize("method", [name for name, method in METHODS.items() if method.cues])
def test_every_method_finds_far_apart_blobs(method):
    """Their graph falls into pieces."""
    points, truth = make_blobs(90, centers=[(0, 0), (40, 0), (0, 40)], random_state=0)
    choices = Choices(method) if method == "mean-shift" else Choices(method, regions=3)
    assert adjusted_rand_score(truth, group(point_tokens(points, 3), choices).labels) == 1


@pytest.mark.parametrize(
    "choices",
    [
        Choices("ncut", 2),
        Choices("ncut", 2, recursive=True),
        Choices("ng-jordan-weiss", 2),
        Choices("agglomerative", 2, linkage="single"),
    ],
)
def test_graphs_part_two_moons(choices):
    points, truth = make_moons(300, noise=0.04, random_state=0)
    assert adjusted_rand_score(truth, group(point_tokens(points), choices).labels) == 1


def test_mean_shift_agrees_with_scikit_learn():
    points = make_blobs(300, centers=5, random_state=3)[0]
    assert adjusted_rand_score(clustering.mean_shift(points, 2), MeanShift(bandwidth=2).fit(points).labels_) > 0.95


@pytest.mark.parametrize("method", METHODS)
def test_hard_images_give_labels(method, noise):
    for image in (Image.new("RGB", (40, 30), "red"), noise(1, 1), noise(9, 1), noise(1, 9), noise(3, 3)):
        choices = Choices(method) if method == "mean-shift" else Choices(method, regions=50)
        labels = segment(Scene(image, contour_weights()), choices).labels
        assert labels.shape == image.size[::-1] and len(np.unique(labels)) == labels.max() + 1
    assert not segment(Scene(Image.new("RGB", (40, 30), "red"), contour_weights()), choices).labels.any()


@pytest.mark.parametrize("method", fitting.FITTERS)
@pytest.mark.parametrize("shape", SHAPES)
def test_planted_shapes_are_found(method, shape):
    rng = np.random.default_rng(0)
    t = rng.uniform(0, 2 * np.pi, 150)
    planted = np.array([(0.3, 40), (2.0, 20)] if shape == "line" else [(30, 30, 20), (70, 60, 25)])
    if shape == "line":
        parts = [
            rho * np.array([np.cos(a), np.sin(a)]) + np.outer(15 * t - 40, [-np.sin(a), np.cos(a)])
            for a, rho in planted
        ]
    else:
        parts = [(x, y) + r * np.column_stack([np.cos(t), np.sin(t)]) for x, y, r in planted]
    outliers = rng.uniform(0, 100, (0 if method == "k-lines" else 80, 2))
    points = np.vstack([np.vstack(parts) + rng.normal(0, 0.3, (300, 2)), outliers])
    shapes = fitting.FITTERS[method](SHAPES[shape], points, 2, 1.0, rng).shapes
    assert np.allclose(shapes[np.argsort(shapes[:, 0])], planted, rtol=0.02, atol=0.02)
