"""Descriptors and encoders against slow implementations of their papers' formulas, and against planted answers."""

from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image
from scipy import ndimage, optimize, signal
from scipy.spatial.distance import cdist

from mklseg.features import encoders
from mklseg.features.geometric_blur import GeometricBlur
from mklseg.features.gist import Gist
from mklseg.features.histograms import CompletedPatterns, Texture
from mklseg.features.jet import Jet
from mklseg.features.picture import Picture
from mklseg.features.pyramid import pyramid_cells
from mklseg.features.similarity import SelfSimilarity
from mklseg.features.vocabulary import Vocabulary


def smooth(values, sigma, mode="nearest"):
    return ndimage.gaussian_filter(values.astype(float), sigma, mode=mode, truncate=3, axes=(0, 1))


def pixel_of(points, index, shape):
    column, row = np.rint(points.positions[index] * shape[::-1] - 0.5).astype(int)
    return row, column


@pytest.mark.parametrize(("scale", "orientation"), [(0, 0), (1, 3), (2, 4), (3, 7)])
def test_gist_finds_a_planted_grating(scale, orientation):
    rows, columns = np.mgrid[:112, :112]
    angle = orientation * np.pi / 8
    phase = 2 * np.pi * 0.3 / 1.85**scale * (columns * np.cos(angle) + rows * np.sin(angle))
    in_corner = (rows < 56) & (columns >= 56)
    image = Image.fromarray((128 + 60 * np.sin(phase) * in_corner).astype(np.uint8))
    energy = Gist(grid=2).describe(Picture(image)).reshape(2, 2, 4, 8)
    assert np.unravel_index(energy.argmax(), energy.shape) == (0, 1, scale, orientation)


def test_gist_equals_convolution_in_space(photos):
    picture = Picture(photos["astronaut"])
    image = np.log1p(255 * picture.squeezed(24, 24).astype(float))
    image -= smooth(image, 6)
    image /= 0.2 + np.sqrt(smooth(image**2, 6))
    padded = np.pad(image, 8, mode="symmetric")
    frequencies = np.fft.fftfreq(40)
    waves = np.exp(2j * np.pi * np.outer(np.arange(40), frequencies)) / 40
    complex_frequency = frequencies + 1j * frequencies[:, None]
    expected = []
    for orientation in range(8):
        apart = np.angle(complex_frequency * np.exp(-1j * orientation * np.pi / 8))
        gain = np.exp(-3.5 * (np.abs(complex_frequency) / 0.3 - 1) ** 2 - 2 * np.pi * apart**2)
        gain[0, 0] = 0
        response = signal.convolve2d(np.tile(padded, (2, 2)), waves @ gain @ waves.T, "valid")[1:, 1:]
        expected.append(np.abs(response[8:-8, 8:-8]).mean() ** 0.5)
    assert np.allclose(Gist(1, 24, 1).describe(picture), expected / np.linalg.norm(expected), atol=1e-4)


def test_geometric_blur_equals_a_plain_implementation(photos):
    picture = Picture(photos["camera"], 96)
    points = GeometricBlur(radius=20).points(picture)
    dy, dx = np.gradient(smooth(picture.grey, 1))
    apart = (np.arctan2(dy, dx)[..., None] * 4 / np.pi - np.arange(4) + 2) % 4 - 2
    edges = smooth(np.hypot(dy, dx)[..., None] * np.maximum(1 - np.abs(apart), 0), 0.8)[::2, ::2]
    edges /= smooth(edges.sum(2), 4)[..., None] + 0.01
    index = np.abs(points.positions - 0.5).sum(1).argmin()
    row, column = pixel_of(points, index, edges.shape[:2])
    expected = []
    for distance, count in ((0, 1), (2, 6), (4.5, 12), (10, 12)):
        blurred = smooth(edges, 0.25 * distance + 0.7, "constant")
        for offset in np.round(distance * np.exp(2j * np.pi * np.arange(count) / count), 6):
            expected.extend(np.sqrt(blurred[row + round(offset.imag), column + round(offset.real)]))
    assert np.allclose(points.values[index], expected / np.linalg.norm(expected), atol=1e-3)


@pytest.mark.parametrize("step", [2, 4, 6])
def test_self_similarity_equals_a_search_of_every_patch(photos, step):
    picture = Picture(photos["astronaut"], 96)
    points = SelfSimilarity(radius=24, step=step).points(picture)
    half = smooth(picture.grey, 0.8)[::2, ::2]
    index = np.abs(points.positions - 0.5).sum(1).argmin()
    row, column = pixel_of(points, index, half.shape)
    patches = np.lib.stride_tricks.sliding_window_view(half, (3, 3))

    def error(dy, dx):
        return ((patches[row + dy - 1, column + dx - 1] - patches[row - 1, column - 1]) ** 2).sum()

    variance = max(9 * 0.002, error(0, 1), error(0, -1), error(1, 0), error(-1, 0))
    expected = np.zeros((3, 12))
    for dy, dx in np.ndindex(25, 25):
        offset = complex(dx - 12, dy - 12)
        if 1.5 < abs(offset) <= 12:
            ring = (abs(offset) >= 3) + (abs(offset) >= 6.6)
            sectors = np.abs(np.angle(offset / np.exp(2j * np.pi * np.arange(12) / 12))) < 0.62 * 2 * np.pi / 12
            similarity = np.exp(-error(dy - 12, dx - 12) / variance)
            expected[ring, sectors] = np.maximum(expected[ring, sectors], similarity)
    assert np.allclose(points.values[index], expected.ravel() / expected.max(), atol=1e-4)


@pytest.fixture
def coded():
    """Random descriptors in the left and right cells of a grid, and a vocabulary whose twins differ in dimension 0."""
    rng = np.random.default_rng(0)
    signs = np.array([-1, 1, 1, 1, 1, 1], np.float32)
    half = rng.normal(size=(5, 6)).astype(np.float32)
    vocabulary = Vocabulary(np.zeros(8), np.eye(8, 6), signs, np.vstack([half, half * signs]))
    values = rng.normal(size=(24, 6)).astype(np.float32)
    positions = np.array([[0.1, 0.1], [0.9, 0.1]], np.float32).repeat(12, 0)
    return values, pyramid_cells(positions, (2,)), vocabulary


def test_codes_are_the_nearest_words_within_reach(coded):
    *_, vocabulary = coded
    values = np.random.default_rng(1).normal(size=(20_000, 6)).astype(np.float32)  # more than one block
    distances = cdist(values, vocabulary.centres, "sqeuclidean")
    ranked = np.sort(distances, axis=1)[:, :4]
    gaps = ranked - ranked[:, :1]
    clear = (np.diff(ranked).min(1) > 1e-3) & (np.abs(gaps - 2).min(1) > 1e-3)
    expected = np.where(gaps <= 2, distances.argsort(1)[:, :4], -1)[:, :3]
    assert np.array_equal(vocabulary.codes(values, 3, reach=2).words[clear], expected[clear])


def test_llc_equals_constrained_least_squares(coded):
    values, cells, vocabulary = coded
    expected = np.zeros((4, 10))
    for index, value in enumerate(values.astype(float)):
        nearest = cdist([value], vocabulary.centres)[0].argsort()[:5]
        words = vocabulary.centres[nearest]
        ridge = 0.01 * ((words - value) ** 2).sum()

        def cost(weights, value=value, words=words, ridge=ridge):
            return ((value - weights @ words) ** 2).sum() + ridge * weights @ weights

        sums_to_one = {"type": "eq", "fun": lambda weights: weights.sum() - 1}
        weights = optimize.minimize(cost, np.full(5, 0.2), constraints=sums_to_one, tol=1e-10).x
        expected[index // 12, nearest] = np.maximum(expected[index // 12, nearest], weights)
    llc = encoders.Llc(10, 6, (2,))
    found = llc.pool(values, llc.codes(values, vocabulary), cells, vocabulary)
    assert np.allclose(found, expected.ravel() / np.linalg.norm(expected), atol=1e-4)


def test_vlad_equals_its_formula(coded):
    values, cells, vocabulary = coded
    sums = np.zeros((4, 10, 6))
    for index, word in enumerate(cdist(values, vocabulary.centres).argmin(1)):
        sums[index // 12, word] += values[index] - vocabulary.centres[word]
    sums = np.sign(sums) * np.abs(sums) ** 0.5
    sums /= np.linalg.norm(sums, axis=2, keepdims=True) + 1e-30
    vlad = encoders.Vlad(10, 6, (2,))
    found = vlad.pool(values, vlad.codes(values, vocabulary), cells, vocabulary)
    assert np.allclose(found, sums.ravel() / np.linalg.norm(sums), atol=1e-5)


@pytest.mark.parametrize("kind", [encoders.Words, encoders.SoftWords, encoders.Llc])
def test_rounding_does_not_choose_between_a_word_and_its_twin(coded, kind):
    values, cells, vocabulary = coded
    encoder = kind(10, 6, (2,))
    found = []
    for rounding in (-5e-8, 5e-8):
        values[:, 0] = rounding
        found.append(encoder.pool(values, encoder.codes(values, vocabulary), cells, vocabulary))
    assert np.allclose(*found, atol=1e-5)


def test_the_jet_of_a_quadratic_has_its_known_invariants():
    y, x = np.mgrid[-34:35, -34:35].astype(np.float32)
    surface = 1e-3 * (2 * x + x * x / 4 + x * y / 2)
    picture = SimpleNamespace(opponent=np.stack([surface, 0 * x, 0 * x]))
    points = Jet(scales=(2,)).points(picture)
    values = points.values[np.abs(points.positions - 0.5).sum(1).argmin()]
    curvatures = np.linalg.eigvalsh([[0.5, 0.5], [0.5, 0]])
    expected = 1e-3 * np.array([2 * 2, 0, 0, 4 * curvatures.sum(), 0, 0, 4 * np.ptp(curvatures)])
    assert np.allclose(np.expm1(values[:7]) / 100, expected, atol=1e-6)


@pytest.mark.parametrize("step", [1, 2])
def test_texture_counts_the_patterns_of_a_ramp(step):
    ramp = Image.fromarray(np.tile(np.arange(65, dtype=np.uint8) * 3, (65, 1))).convert("RGB")
    histogram = Texture((2,), (1,), step=step).describe(Picture(ramp, 64))
    uniform = [byte for byte in range(256) if (byte ^ (byte >> 1 | (byte & 1) << 7)).bit_count() <= 2]
    assert histogram[uniform.index(0b10000011)] > 0.95  # the three neighbours on the right are brighter


def test_a_quarter_turn_changes_neither_jets_nor_completed_patterns(photos):
    upright, turned = (Picture(photos["astronaut"].rotate(angle), 96) for angle in (0, 90))
    assert np.abs(CompletedPatterns().describe(upright) - CompletedPatterns().describe(turned)).sum() < 0.1
    assert np.allclose(Jet().points(upright).values.mean(0), Jet().points(turned).values.mean(0), atol=0.01)
