"""Every bound and every route of the search against brute force."""

from itertools import combinations, product

import numpy as np
import pytest

from mklseg.recognition import search
from mklseg.recognition.search import Histograms, Limits, Pyramid, best_boxes, upper_bound
from mklseg.support.boxes import iou

KINDS = ("sum", "pyramid", "chi2", "intersection")


def problem(kind, rng):
    """A score, every box, and each box's score computed plainly."""
    height, width = rng.integers(1, 9, 2)
    boxes = np.array(
        [
            (x0, y0, x1, y1)
            for (x0, x1), (y0, y1) in product(combinations(range(width + 1), 2), combinations(range(height + 1), 2))
        ]
    )
    if kind in ("sum", "pyramid"):
        grids = (1,) if kind == "sum" else (1, 2, 3)
        planes, values = rng.normal(rng.choice([0, -1.5]), 1, (height, width, sum(g * g for g in grids))), []
        for x0, y0, x1, y1 in boxes:
            lines = [
                [a + np.floor((b - a) * np.arange(g + 1) / g + 0.5).astype(int) for a, b in ((y0, y1), (x0, x1))]
                for g in grids
            ]
            cells = [
                np.s_[ys[i] : ys[i + 1], xs[j] : xs[j + 1]]
                for ys, xs in lines
                for i, j in np.ndindex(len(ys) - 1, len(xs) - 1)
            ]
            values.append(sum(planes[cell][..., k].sum() for k, cell in enumerate(cells)))
        return Pyramid(planes, grids), boxes, np.array(values)
    words, support, coefficients = (
        rng.integers(4, size=(height, width)),
        rng.dirichlet(np.ones(4), 5),
        rng.normal(size=5),
    )
    h = np.array(
        [np.bincount(words[y0:y1, x0:x1].ravel(), minlength=4) / (x1 - x0) / (y1 - y0) for x0, y0, x1, y1 in boxes]
    )
    if kind == "chi2":
        return Histograms(words, search.chi2_to(support[0])), boxes, -((h - support[0]) ** 2 / (h + support[0])).sum(1)
    return (
        Histograms(words, search.intersection_svm(support, coefficients)),
        boxes,
        np.minimum(h[:, None], support).sum(2) @ coefficients,
    )


def truths_for(rng, count):
    corners = rng.uniform(-1, 5, (count, 2))
    return np.hstack([corners, corners + rng.uniform(1, 5, (count, 2))])


@pytest.mark.parametrize("kind", KINDS)
def test_bounds_are_valid_and_exact_on_one_box(kind):
    for rng in map(np.random.default_rng, range(30)):
        (score, boxes, values), truths = problem(kind, rng), truths_for(rng, rng.integers(3))
        values -= iou(boxes, truths).max(1, initial=0)
        for first, second in rng.integers(len(boxes), size=(10, 2)):
            least, most = np.minimum(boxes[first], boxes[second]), np.maximum(boxes[first], boxes[second])
            assert (
                upper_bound(score, least, most, truths)
                >= values[((boxes >= least) & (boxes <= most)).all(1)].max() - 1e-9
            )
            assert upper_bound(score, boxes[first], boxes[first], truths) == pytest.approx(values[first])


@pytest.mark.parametrize("swept", [0, 400])
@pytest.mark.parametrize("kind", KINDS)
def test_every_search_equals_brute_force(kind, swept, monkeypatch):
    monkeypatch.setattr(search, "_SWEPT", swept)
    for seed in range(60):
        rng = np.random.default_rng(seed)
        (score, boxes, values), truths = problem(kind, rng), truths_for(rng, seed % 3)
        limits, floor = Limits((3, 20), (0.6, 2)) if seed % 2 else Limits(), 0 if seed % 5 == 0 else -np.inf
        values -= iou(boxes, truths).max(1, initial=0)
        allowed = limits.allow(*(boxes[:, 2:] - boxes[:, :2]).T) & (values > floor)
        found, scores = best_boxes(score, limits, 1, truths, floor)
        assert len(found) == allowed.any()
        if allowed.any():
            assert scores[0] == pytest.approx(values[allowed].max(), abs=1e-4)
            assert values[allowed & (boxes == found[0]).all(1)] == pytest.approx(scores, abs=1e-4)


def test_later_boxes_are_the_best_that_keep_clear():
    for rng in map(np.random.default_rng, range(20)):
        score, boxes, values = problem("intersection", rng)
        found, scores = best_boxes(score, Limits(overlap=0.2), 3)
        for k, value in enumerate(scores):
            assert value == pytest.approx(values[iou(boxes, found[:k]).max(1, initial=0) <= 0.2].max())
