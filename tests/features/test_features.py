import numpy as np
import pytest
from PIL import Image, ImageOps
from scipy import ndimage
from scipy.spatial.distance import cdist
from scipy.special import softmax
from scipy.stats import norm

from mklseg.features import encoders, filters
from mklseg.features.extractor import DESCRIPTORS, Extractor, Recipe
from mklseg.features.mirror import reflect
from mklseg.features.picture import Picture
from mklseg.features.pyramid import pyramid_cells
from mklseg.features.sift import Sift
from mklseg.features.vocabulary import Design
from mklseg.features.vocabulary_fitting import fit_vocabulary

RECIPES = {
    name: Recipe(kind(), encoders.Fisher(4, 8, balance=0.5) if hasattr(kind, "points") else None)
    for name, kind in DESCRIPTORS.items()
    if name != "network"
}
RECIPES |= {
    kind.__name__: Recipe(Sift((6,)), kind(16, 8))
    for kind in (encoders.Words, encoders.SoftWords, encoders.Llc, encoders.Vlad)
}


@pytest.fixture(scope="module")
def extractor(photos):
    return Extractor(RECIPES).fitted([photos["coffee"]], lambda image: image)


def test_a_mirror_image_has_reordered_features(extractor, photos):
    plain, mirrored = extractor.describe(
        [photos["astronaut"], ImageOps.mirror(photos["astronaut"])], lambda image: image
    )
    for name in RECIPES:
        x, y = plain[name].astype(float), mirrored[name].astype(float)
        assert np.linalg.norm(reflect(x, extractor.mirror(name)) - y) < 0.2 * np.linalg.norm(x - y) + 0.002, name


def test_odd_images_give_finite_features(extractor, noise):
    images = [
        noise(1, 1),
        noise(900, 2),
        noise(3, 700),
        Image.new("RGB", (50, 40)),
        Image.new("RGB", (50, 40), "white"),
    ]
    for vectors in extractor.describe(images, lambda image: image):
        for name, vector in vectors.items():
            assert np.isfinite(vector).all() and len(vector) == len(extractor.mirror(name)), name


@pytest.mark.parametrize("sigma", [0.5, 2, 9])
def test_blur_equals_scipy(sigma):
    image = np.random.default_rng(0).random((20, 31), np.float32)
    assert np.allclose(
        filters.blur(image, sigma), ndimage.gaussian_filter(image, sigma, mode="nearest", truncate=3), atol=1e-5
    )


@pytest.mark.parametrize("depth", [1, 3, 8])
@pytest.mark.parametrize("size", [1, 2, 5])
def test_pooling_equals_scipy_inside_and_outside_the_image(depth, size):
    planes = np.random.default_rng(0).random((9, 14, depth), np.float32)
    rows = np.array([-3, 0, 4, 8, 11])
    columns = np.array([16, -2, 5, 13])
    expected = np.pad(planes, ((3, 3), (3, 3), (0, 0)), mode="edge")
    for axis in (0, 1):
        expected = ndimage.correlate1d(expected, filters.triangle(size), axis, mode="nearest")
    found = filters.pool(planes, rows, columns, filters.triangle(size))
    assert np.allclose(found, expected[rows + 3][:, columns + 3], atol=1e-6)


@pytest.mark.parametrize(("bins", "folds"), [(8, 1), (6, 2)])
def test_orientations_equal_numpys_gradient(bins, folds):
    image = np.random.default_rng(0).random((7, 37), np.float32)
    dy, dx = np.gradient(image)
    places = np.arctan2(dy, dx)[..., None] / (2 * np.pi) * bins * folds
    apart = (places - np.arange(bins) + bins / 2) % bins - bins / 2
    expected = np.hypot(dy, dx)[..., None] * np.maximum(1 - np.abs(apart), 0)
    assert np.allclose(filters.orientation_planes(image, bins, folds), expected, atol=4e-3)


def test_points_are_shared_linearly_between_cells():
    positions = np.random.default_rng(0).uniform(-0.1, 1.1, (50, 2)).astype(np.float32)
    cells = pyramid_cells(positions, (1, 3))
    found = np.zeros((50, cells.count))
    np.add.at(found, (np.arange(50)[:, None], cells.index), cells.share)
    across, down = ([np.interp(axis, [1 / 6, 1 / 2, 5 / 6], peak) for peak in np.eye(3)] for axis in positions.T)
    assert np.allclose(found[:, 0], 1)
    assert np.allclose(found[:, 1:], np.einsum("in,jn->nij", down, across).reshape(50, 9), atol=2e-4)


def test_sift_equals_a_plain_implementation(photos):
    image = Picture(photos["camera"], 96).grey
    points = Sift((6,), root=False, contrast=0).of_planes(image[None])
    dy, dx = np.gradient(ndimage.gaussian_filter(image.astype(float), 1, mode="nearest", truncate=3))
    apart = (np.arctan2(dy, dx)[..., None] * 4 / np.pi - np.arange(8) + 4) % 8 - 4
    planes = np.hypot(dy, dx)[..., None] * np.maximum(1 - np.abs(apart), 0)
    window = np.exp(-0.5 * ((np.arange(4)[:, None] - 1.5 + np.linspace(-1, 1, 17)[1:-1]) / 1.5) ** 2).mean(1)
    index = np.abs(points.positions - 0.5).sum(1).argmin()  # clear of the border, which repeats
    x, y = points.positions[index] * 97 - 0.5
    rows, columns = (
        window[:, None] * np.maximum(1 - np.abs(np.arange(97) - (c + 6 * (np.arange(4)[:, None] - 1.5))) / 6, 0)
        for c in (y, x)
    )
    expected = np.einsum("iy,jx,yxk->ijk", rows, columns, planes).ravel()
    expected = np.minimum(expected / np.linalg.norm(expected), 0.2)
    assert np.allclose(points.values[index], expected / np.linalg.norm(expected), atol=2e-3)


def test_words_and_fisher_vectors_equal_their_formulas(photos):
    points = Sift((8,), 8).points(Picture(photos["coffee"]))
    cells = pyramid_cells(points.positions, (1,))
    vocabulary = fit_vocabulary(points, Sift().mirror(), Design(20, 10))
    x = vocabulary.project(points)
    words = encoders.Words(20, 10, (1,))
    distances = cdist(x, vocabulary.centres)
    nearest = distances <= distances.min(1, keepdims=True) + 1e-7  # blank patches tie
    counts = (nearest / nearest.sum(1, keepdims=True)).mean(0)
    assert np.abs(words.pool(x, words.codes(x, vocabulary), cells, vocabulary) - counts).sum() < 0.003

    vocabulary, fisher = (
        fit_vocabulary(points, Sift().mirror(), Design(4, 10, mixture=True)),
        encoders.Fisher(4, 10, (1,)),
    )
    x = vocabulary.project(points)
    shares = softmax(
        norm.logpdf(x[:, None], vocabulary.centres, vocabulary.deviations).sum(2) + np.log(vocabulary.priors), 1
    )
    u = (x[:, None] - vocabulary.centres) / vocabulary.deviations
    sums = np.einsum("nk,nkd->kd", shares, np.dstack([u, (u**2 - 1) / 2**0.5]))
    sums = np.sign(sums) * np.abs(sums) ** 0.5
    sums /= np.linalg.norm(sums, axis=1, keepdims=True) ** 0.7
    assert fisher.pool(x, fisher.codes(x, vocabulary), cells, vocabulary) @ sums.ravel() / np.linalg.norm(sums) > 0.999
