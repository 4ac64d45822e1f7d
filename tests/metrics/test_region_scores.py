"""The Berkeley scores against SciPy, scikit-image, scikit-learn and the published figures."""

import numpy as np
import pytest
from scipy.optimize import linear_sum_assignment
from skimage.metrics import variation_of_information
from skimage.morphology import thin
from sklearn.metrics import rand_score

from mklseg.metrics.boundaries import assign, thinned
from mklseg.metrics.regions import Truth, boundary_of, image_counts, region_scores


@pytest.mark.parametrize("seed", range(5))
def test_thinning_equals_scikit_image(seed):
    image = np.random.default_rng(seed).random((30, 40)) < 0.3 + 0.1 * seed
    assert (thinned(image) == thin(image)).all()


@pytest.mark.parametrize("seed", range(40))
def test_the_matching_is_the_cheapest(seed):
    rng, miss = np.random.default_rng(seed), 30 + 970 * (seed % 2)
    rows, columns = rng.integers(1, 25, 2)
    costs, linked = rng.integers(0, 50, (rows, columns)).astype(np.int32), rng.random((rows, columns)) < 0.2
    owners = assign(
        np.append(0, linked.sum(1).cumsum()), np.nonzero(linked)[1].astype(np.int32), costs[linked], columns, miss
    )
    pairs = owners[owners >= 0], np.flatnonzero(owners >= 0)
    table = np.hstack([np.where(linked, costs, 10**6), np.full((rows, rows), miss)])
    assert linked[pairs].all() and len(set(pairs[0])) == len(pairs[0])
    assert costs[pairs].sum() + miss * (rows - len(pairs[0])) == table[linear_sum_assignment(table)].sum()


def test_rand_and_information_equal_the_libraries():
    ours, theirs = np.random.default_rng(0).integers(4, size=(2, 5, 6)).repeat(4, 1).repeat(4, 2)
    scores = region_scores([image_counts([ours], Truth([theirs], [boundary_of(theirs)]))])
    assert scores["pri"] == pytest.approx(rand_score(ours.ravel(), theirs.ravel()))
    assert scores["vi"] == pytest.approx(variation_of_information(ours, theirs).sum())


def test_the_published_scores(run, data):
    folder = data / "bsds500/bench"
    ours = run.json("evaluate regions --thresholds 5", folder / "ucm2", "--truth", folder / "groundTruth")
    boundary, cover, others = (np.loadtxt(folder / f"test_1/eval_{name}.txt") for name in ("bdry", "cover", "RI_VOI"))
    assert [ours[key] for key in ("ods", "ois", "ap")] == pytest.approx(boundary[[3, 6, 7]], abs=0.001)
    keys = ("covering", "covering_ois", "covering_best", "pri", "pri_ois", "vi", "vi_ois")
    assert [ours[key] for key in keys] == pytest.approx([*cover[1:], *others[[1, 2, 4, 5]]], abs=1e-4)
    flat = run.json("evaluate regions", folder / "segs", "--truth", folder / "groundTruth")
    assert flat["covering"] == pytest.approx(np.loadtxt(folder / "test_4/eval_cover.txt")[1], abs=1e-4)
    assert flat["ods"] == pytest.approx(np.loadtxt(folder / "test_4/eval_bdry.txt")[3], abs=0.003)


def test_edge_maps_get_the_published_scores(run, data):
    folder = data / "bsds500/bench"
    ours = run.json("evaluate regions --thresholds 5", folder / "png", "--truth", folder / "groundTruth")
    published = np.loadtxt(folder / "test_2/eval_bdry.txt")[[3, 6, 7]]
    assert [ours[key] for key in ("ods", "ois", "ap")] == pytest.approx(published, abs=0.001)
