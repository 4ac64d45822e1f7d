"""Every bound and every route of the search against brute force."""

from itertools import combinations, product

import numpy as np
import pytest

from mklseg.recognition import search
from mklseg.recognition.search import Histograms, Limits, Pyramid, best_boxes, upper_bound
from mklseg.support.boxes import iou

KINDS = ("sum", "pyramid", "chi2", "intersection")


def pyramid_score(planes, grids, box):
    x0, y0, x1, y1 = box
    cells = []
    for grid in grids:
        shares = np.arange(grid + 1)
        rows = y0 + np.floor((y1 - y0) * shares / grid + 0.5).astype(int)
        columns = x0 + np.floor((x1 - x0) * shares / grid + 0.5).astype(int)
        cells += [planes[rows[i] : rows[i + 1], columns[j] : columns[j + 1]] for i, j in np.ndindex(grid, grid)]
    return sum(cell[..., plane].sum() for plane, cell in enumerate(cells))


def problem(kind, rng):
    """A score, every box, and each box's score computed plainly."""
    height, width = rng.integers(1, 9, 2)
    spans = product(combinations(range(width + 1), 2), combinations(range(height + 1), 2))
    boxes = np.array([(x0, y0, x1, y1) for (x0, x1), (y0, y1) in spans])
    if kind in ("sum", "pyramid"):
        grids = (1,) if kind == "sum" else (1, 2, 3)
        planes = rng.normal(rng.choice([0, -1.5]), 1, (height, width, sum(grid**2 for grid in grids)))
        return Pyramid(planes, grids), boxes, np.array([pyramid_score(planes, grids, box) for box in boxes])

    words = rng.integers(4, size=(height, width))
    support = rng.dirichlet(np.ones(4), 5)
    coefficients = rng.normal(size=5)
    counts = np.array([np.bincount(words[y0:y1, x0:x1].ravel(), minlength=4) for x0, y0, x1, y1 in boxes])
    histograms = counts / counts.sum(1, keepdims=True)
    if kind == "chi2":
        values = -((histograms - support[0]) ** 2 / (histograms + support[0])).sum(1)
        return Histograms(words, search.chi2_to(support[0])), boxes, values
    values = np.minimum(histograms[:, None], support).sum(2) @ coefficients
    return Histograms(words, search.intersection_svm(support, coefficients)), boxes, values


def truths_for(rng, count):
    corners = rng.uniform(-1, 5, (count, 2))
    return np.hstack([corners, corners + rng.uniform(1, 5, (count, 2))])


@pytest.mark.parametrize("kind", KINDS)
def test_bounds_are_valid_and_exact_on_one_box(kind):
    for rng in map(np.random.default_rng, range(30)):
        score, boxes, values = problem(kind, rng)
        truths = truths_for(rng, rng.integers(3))
        values -= iou(boxes, truths).max(1, initial=0)
        for first, second in rng.integers(len(boxes), size=(10, 2)):
            least = np.minimum(boxes[first], boxes[second])
            most = np.maximum(boxes[first], boxes[second])
            within = ((boxes >= least) & (boxes <= most)).all(1)
            assert upper_bound(score, least, most, truths) >= values[within].max() - 1e-9
            assert upper_bound(score, boxes[first], boxes[first], truths) == pytest.approx(values[first])


@pytest.mark.parametrize("swept", [0, 400])
@pytest.mark.parametrize("kind", KINDS)
def test_every_search_equals_brute_force(kind, swept, monkeypatch):
    monkeypatch.setattr(search, "_SWEPT", swept)
    for seed in range(60):
        rng = np.random.default_rng(seed)
        score, boxes, values = problem(kind, rng)
        truths = truths_for(rng, seed % 3)
        limits = Limits((3, 20), (0.6, 2)) if seed % 2 else Limits()
        floor = 0 if seed % 5 == 0 else -np.inf
        values -= iou(boxes, truths).max(1, initial=0)
        allowed = limits.allow(*(boxes[:, 2:] - boxes[:, :2]).T) & (values > floor)
        found, scores = best_boxes(score, limits, 1, truths, floor)
        assert len(found) == allowed.any()
        if allowed.any():
            assert scores[0] == pytest.approx(values[allowed].max(), abs=1e-4)
            assert values[allowed & (boxes == found[0]).all(1)] == pytest.approx(scores, abs=1e-4)


def every_sum(plane):
    """Each box of a plane, (n, 4), and its sum, (n,)."""
    spans = product(combinations(range(plane.shape[1] + 1), 2), combinations(range(len(plane) + 1), 2))
    boxes = np.array([(x0, y0, x1, y1) for (x0, x1), (y0, y1) in spans])
    return boxes, np.array([plane[y0:y1, x0:x1].sum() for x0, y0, x1, y1 in boxes])


def scattered(rng, shape):
    """Weighted points, of which many share a cell."""
    plane = np.zeros(shape)
    points = rng.integers(shape, size=(4, 2))[rng.integers(4, size=12)]
    np.add.at(plane, tuple(points.T), rng.normal(size=12))
    return plane


PLANES = {
    "noise": lambda rng, shape: rng.normal(size=shape),
    "ties": lambda rng, shape: rng.integers(-1, 2, shape),
    "inexact ties": lambda rng, shape: rng.choice([-0.3, 0.1], shape),
    "negative": lambda rng, shape: -rng.uniform(0.1, 2, shape),
    "zero": lambda rng, shape: np.zeros(shape),
    "scattered": scattered,
}


@pytest.mark.parametrize("kind", PLANES)
def test_the_best_plain_sum_equals_brute_force(kind):
    for rng in map(np.random.default_rng, range(25)):
        plane = PLANES[kind](rng, tuple(rng.integers(1, 12, 2)))
        boxes, sums = every_sum(plane)
        score = Pyramid(plane[..., None])
        found, values = best_boxes(score)
        assert values == pytest.approx([sums.max()], abs=1e-12)
        assert sums[(boxes == found[0]).all(1)] == pytest.approx(values, abs=1e-12)
        assert len(best_boxes(score, floor=values[0] + 1e-9)[0]) == 0
        assert best_boxes(score, floor=values[0] - 1e-9)[1] == pytest.approx(values, abs=1e-9)


@pytest.mark.parametrize("shape", [(0, 0), (0, 5), (5, 0)])
def test_an_empty_grid_has_no_box(shape):
    words = Histograms(np.zeros(shape, int), search.chi2_to(np.ones(2) / 2))
    for score in (Pyramid(np.zeros((*shape, 1))), Pyramid(np.zeros((*shape, 4)), (2,)), words):
        boxes, values = best_boxes(score)
        assert boxes.shape == (0, 4)
        assert values.shape == (0,)


def test_later_boxes_are_the_best_that_keep_clear():
    for rng in map(np.random.default_rng, range(20)):
        score, boxes, values = problem("intersection", rng)
        found, scores = best_boxes(score, Limits(overlap=0.2), 3)
        for k, value in enumerate(scores):
            assert value == pytest.approx(values[iou(boxes, found[:k]).max(1, initial=0) <= 0.2].max())
