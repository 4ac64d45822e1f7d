"""Graph cuts, cut-outs, and boundaries that follow edges."""

from itertools import product

import numpy as np
import pytest
from PIL import Image
from skimage.measure import label

from mklseg.files.segmentations import contour_weights
from mklseg.grouping.cutouts import METHODS, Cutter, Prompt
from mklseg.grouping.enlarging import enlarged, enlarged_regions
from mklseg.grouping.graph_cut import graph_cut
from mklseg.grouping.smoothing import smooth_within_edges
from mklseg.grouping.trees import resized
from mklseg.reports.pictures import region_overlay


@pytest.fixture(scope="module")
def disc():
    y, x = np.mgrid[:160, :200]
    mask = np.hypot(x - 90, y - 77) < 45
    pixels = np.random.default_rng(0).integers(25, size=(160, 200, 3)) + np.where(mask[..., None], (210, 80, 40), 60)
    return Image.fromarray(pixels.astype(np.uint8)), mask


@pytest.mark.parametrize("seed", range(8))
def test_the_graph_cut_equals_brute_force(seed):
    rng = np.random.default_rng(seed)
    pairs = np.argwhere(np.triu(rng.random((8, 8)) < 0.5, 1))
    bonds = rng.random(len(pairs))
    preferences = rng.normal(0, 1.5, 8)

    def worth(side):
        return preferences[side].sum() - bonds[side[pairs[:, 0]] != side[pairs[:, 1]]].sum()

    best = max(worth(np.array(side)) for side in product((False, True), repeat=8))
    assert worth(graph_cut(preferences, pairs, bonds)) == pytest.approx(best, abs=1e-5)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("prompt", [Prompt(np.array([42.0, 30, 138, 125])), Prompt(inside=np.array([[80.0, 70]]))])
def test_a_disc_is_cut_out(disc, method, prompt):
    image, mask = disc
    cutout = Cutter(image, contour_weights(), method)(prompt)
    found = np.zeros_like(mask)
    found[cutout.window] = cutout.mask
    assert (found & mask).sum() / (found | mask).sum() > 0.93


@pytest.mark.parametrize("box", [(0, 0, 200, 160), (-20, -20, 30, 30), (5, 5, 6, 6), (3, 0, 4, 160)])
def test_any_box_gives_a_mask(disc, box):
    for image in (disc[0], Image.new("RGB", (200, 160))):
        assert Cutter(image, contour_weights())(Prompt(np.array(box, float))).mask.any()


def test_enlarged_boundaries_find_the_edge(disc):
    image, mask = disc
    small = resized(mask.astype(np.int32), (25, 20))
    assert (enlarged(small, image) != mask).sum() < 0.05 * (resized(small, image.size) != mask).sum()


def test_enlarged_regions_stay_whole_and_none_is_lost(noise):
    small = label(np.random.default_rng(0).integers(3, size=(12, 15)), background=-1, connectivity=1) - 1
    large = enlarged_regions(small, noise(90, 72))
    assert len(np.unique(large)) == small.max() + 1
    assert label(large, background=-1, connectivity=1).max() == small.max() + 1


def test_smoothing_stops_at_edges(disc):
    mask = disc[1].astype(np.float32)
    noisy = mask + np.random.default_rng(0).normal(0, 0.5, mask.shape)
    assert np.abs(smooth_within_edges(noisy[..., None], [mask], 20, 0.1)[..., 0] - mask).max() < 0.25


def test_an_overlay_of_bright_colours_stays_bright():
    overlay = region_overlay(
        Image.new("RGB", (4, 4), (200,) * 3), np.zeros((4, 4), int), np.full((1, 3), 250, np.uint8)
    )
    assert overlay.getpixel((1, 1)) == (225, 225, 225)
