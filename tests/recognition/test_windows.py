"""Cells and the structured trainer, against exact arithmetic, a general solver and every window of an image."""

from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest
from PIL import Image
from scipy.optimize import minimize

from mklseg.features.vocabulary import Vocabulary
from mklseg.jobs.detect.train import shipped_tools
from mklseg.recognition.examples import Example
from mklseg.recognition.search import cell_edges
from mklseg.recognition.stages import Plan, Task
from mklseg.recognition.windows.cells import CellDescriber, nearest_words
from mklseg.recognition.windows.cutting import Constraint, WorkingSet
from mklseg.recognition.windows.extent import Extent
from mklseg.recognition.windows.training import Trainer, untrained
from mklseg.support.boxes import iou


@pytest.fixture(scope="module")
def tools():
    return shipped_tools()


def exact_distances(projected, vocabulary):
    return ((projected[:, None].astype(float) - vocabulary.centres) ** 2).sum(2)


@pytest.mark.parametrize("side", [-1, 1])
def test_rounding_does_not_choose_between_a_word_and_its_mirror_image(tools, side):
    """Symmetric descriptors are pushed off the tie, to either side, by about as much as rounding can push them."""
    words = tools.words
    odd = words.signs < 0
    symmetric = np.where(odd, 0, words.centres).astype(np.float32)
    pushed = np.where(odd, side * 1e-5 * words.centres, symmetric)
    distances = exact_distances(symmetric, words)
    half = len(words.centres) // 2
    assert distances[:, :half] == pytest.approx(distances[:, half:])
    assert (nearest_words(pushed, words) == half + distances[:, half:].argmin(1)).all()


def test_other_descriptors_take_their_nearest_word(tools):
    projected = np.random.default_rng(0).normal(0, 0.15, (300, len(tools.words.signs))).astype(np.float32)
    assert (nearest_words(projected, tools.words) == exact_distances(projected, tools.words).argmin(1)).all()


@pytest.mark.parametrize("favoured", [0, 1])
def test_a_flat_image_has_the_same_word_however_the_products_round(tools, favoured, monkeypatch):
    flat = Image.new("L", (40, 30), 90)
    expected = CellDescriber().describe(flat, 4, tools.words).words
    codes = Vocabulary.codes
    half = len(tools.words.centres) // 2

    def rounded_one_way(self, projected, most):
        found = codes(self, projected, most)
        return replace(found, words=found.words % half + favoured * half)

    monkeypatch.setattr(Vocabulary, "codes", rounded_one_way)
    assert (CellDescriber().describe(flat, 4, tools.words).words == expected).all()


def test_the_working_set_solves_its_programme():
    rng = np.random.default_rng(0)
    vectors = rng.normal(0.3, 1, (24, 5)).astype("f4")
    margins = rng.random(24)
    owners = np.arange(24) % 6
    working = WorkingSet(5, 0.7)
    while working.add([Constraint(*row) for row in zip(owners, vectors, margins, strict=True)], 1e-5):
        pass
    rule = {"type": "ineq", "fun": lambda v: vectors @ v[:5] + v[5:][owners] - margins}
    best = minimize(
        lambda v: v[:5] @ v[:5] / 2 + 0.7 * v[5:].sum(),
        np.ones(11),
        bounds=[(None, None)] * 5 + [(0, None)] * 6,
        constraints=rule,
        tol=1e-10,
    )
    assert working.weights == pytest.approx(best.x[:5], abs=2e-3)


def every_window(model, scales):
    ((height, width),) = scales.shapes
    shapes = model.extents[0].limits(model.side, model.ratio, 1).shapes(width, height)
    boxes = [(x, y, x + w, y + h) for w, h in shapes for y in range(height - h + 1) for x in range(width - w + 1)]
    return scales.to_image(np.array(boxes), 0)


def test_structured_training_separates_every_window_by_its_loss(tools, noise):
    """At a high cost, the object beats every window of its image by 1 − IoU; binary training promises no such thing."""
    examples = []
    for seed, (x, y) in enumerate([(4, 8), (12, 4), (8, 12)]):
        image = noise(48, 48, seed)
        image.paste("white", (x + 4, y + 4, x + 20, y + 20))
        examples.append(Example(image.copy, image.size, np.array([[x, y, x + 24, y + 24]], float), np.zeros(1, int)))
    model = untrained(Task(examples, 1, True, Plan(), tools))
    # One scale, at which a cell is 4 pixels, and a window about 6 cells a side.
    model = replace(model, side=6, ratio=2**0.5, border=0, extents=[Extent((24, 24), (0.7, 1.4))])

    def worst_violation(structured):
        trainer = Trainer(replace(model, weights=model.weights.copy()), examples, structured, cost=1000)
        trainer.fit(seed=0)
        assert any(trainer.learn(np.arange(3)) == 0 for _ in range(50))
        violations = []
        for index, example in enumerate(examples):
            scales = trainer.scales(index)
            windows = np.vstack([example.boxes, every_window(model, scales)])
            scores = trainer.model.vectors(scales, windows, np.zeros(len(windows), int)) @ trainer.model.weights[0]
            losses = 1 - iou(windows, example.boxes)[:, 0]
            violations.append((scores + losses - scores[0]).max())
        return max(violations)

    assert worst_violation(structured=True) < 0.05
    assert worst_violation(structured=False) > 0.1


def test_windows_score_as_their_vectors_do_however_the_scales_are_batched(tools, noise, monkeypatch):
    image = noise(90, 70, 0)
    example = Example(image.copy, image.size, np.array([[10.0, 10, 50, 40]]), np.zeros(1, int))
    model = untrained(Task([example], 1, False, Plan(), tools))
    # Vectors are averaged with their mirror image, so the weights must be made of vectors too.
    scales = model.scales(image)
    model.weights[:] = model.vectors(scales, example.boxes, np.ones(1, int))
    together = model.search(scales, 0, 20, example.boxes)
    assert len(set(together.columns["scale"])) > 2
    scores = model.vectors(scales, together.boxes, together.columns["scale"]) @ model.weights[0]
    assert together.scores == pytest.approx(scores - example.overlap(together.boxes), rel=1e-3, abs=1e-3)

    monkeypatch.setattr("mklseg.recognition.windows.scales._BATCH", 1)
    assert model.search(scales, 0, 20, example.boxes).boxes.tolist() == together.boxes.tolist()


def test_all_boxes_are_searched_and_an_object_of_a_new_shape_is_found(tools, noise):
    def scene(seed, box):
        image = noise(64, 64, seed)
        image.paste("white", box)
        return Example(image.copy, image.size, np.array([box], float), np.zeros(1, int))

    boxes = [(8, 8, 48, 44), (20, 16, 58, 56), (6, 22, 50, 58), (16, 6, 52, 50), (12, 12, 54, 52), (22, 8, 60, 46)]
    examples = [scene(seed, box) for seed, box in enumerate(boxes)]
    trainer = Trainer(untrained(Task(examples, 1, False, Plan(all_boxes=True), tools)), examples, True, cost=1)
    convergence = trainer.fit(seed=0, most_rounds=40)
    assert convergence.added == 0 and "converged" in str(convergence)

    new = scene(9, (18, 5, 46, 59))
    model = trainer.model
    assert new.overlap(model.propose(new.load(), 1).boxes)[0] > 0.7

    coarse = replace(model, across=7)
    scales = coarse.scales(new.load())
    side = scales.shapes[0, 0]
    spans = list(combinations(range(side + 1), 2))
    every_box = [(x0, y0, x1, y1) for x0, x1 in spans for y0, y1 in spans if (x1 - x0) * (y1 - y0) >= 16]
    planes = scales.planes([0], model.part_weights(0), model.mean).reshape(side, side, -1)
    best = max(pyramid_sum(planes, box) for box in every_box) + model.weights[0, -1]
    assert coarse.search(scales, 0, 1).scores == pytest.approx([best], abs=1e-4)


def pyramid_sum(planes, box):
    columns = cell_edges(box[0], box[2], 4)
    rows = cell_edges(box[1], box[3], 4)
    return sum(planes[rows[i] : rows[i + 1], columns[j] : columns[j + 1], 4 * i + j].sum() for i, j in np.ndindex(4, 4))
