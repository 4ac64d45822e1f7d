"""What holds for every scorer: the truth scores perfectly, order and numbering change nothing, and leaks are caught."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from scipy.io import savemat
from scipy.ndimage import gaussian_filter

from mklseg.files.masks.classes import Classes, Entry
from mklseg.files.outputs import write_png
from mklseg.files.stamps import Stamp
from mklseg.metrics.boundaries import thinned
from mklseg.metrics.regions import boundary_of

BOXES = "id label x0 y0 x1 y1"
LABEL_SETS = "id label score:a score:b score:c"


def tables(kind, rng):
    """The truth's header and rows; then the header, perfect rows, and noisy rows with many ties, of predictions."""
    rows = range(60)
    if kind == "classes":
        truth = [(k, "abc"[k % 3]) for k in rows]
        noisy = [(k, "abc"[rng.integers(3)], rng.integers(3)) for k in rows]
        return "id label", truth, "id label score", [(*row, 1) for row in truth], noisy
    if kind == "labels":
        has = np.eye(3, dtype=int)[np.arange(60) % 3] | (rng.random((60, 3)) < 0.3)
        truth = [(k, "abc"[number]) for k, number in np.argwhere(has)]
        perfect = [(k, ";".join(np.array(list("abc"))[has[k] > 0]), *has[k]) for k in rows]
        return "id label", truth, LABEL_SETS, perfect, [(k, "a", *rng.integers(4, size=3)) for k in rows]
    if kind == "values":
        truth = [(k, k % 7) for k in rows]
        return "id value", truth, "id value", truth, [(k, rng.integers(7)) for k in rows]
    corners = rng.integers((0, 0, 40, 40), (30, 30, 70, 70), (60, 4))
    truth = [(k % 11, "ab"[k % 2], *corners[k]) for k in rows]
    noisy = [(*row[:2], *row[2:] + rng.integers(-4, 5, 4) * 2, rng.integers(3)) for row in truth * 2]
    noisy = [row for row in noisy if row[2] < row[4] and row[3] < row[5]]
    return BOXES, truth, f"{BOXES} score", [(*row, 1) for row in truth], noisy


@pytest.mark.parametrize(
    ("kind", "command", "best"),
    [
        ("classes", "classes", {"mean_class_accuracy": 1, "accuracy": 1, "macro_f1": 1}),
        ("labels", "classes", {"map": 1, "macro_f1": 1, "exact_match": 1}),
        ("values", "values", {"mae": 0, "rmse": 0, "correlation": 1, "kendall_tau": 1}),
        ("boxes", "boxes", {"map": 1, "coco_ap": 1, "recall_at_equal_error": 1, "count_error": 0}),
        ("boxes", "boxes --protocol voc07", {"map": 1}),
        ("boxes", "boxes --protocol uiuc", {"map": 1}),
    ],
)
def test_the_truth_is_perfect_and_row_order_changes_nothing(run, kind, command, best):
    rng = np.random.default_rng(0)
    true_header, truth, header, perfect, noisy = tables(kind, rng)

    def scored(predictions):
        run.write("truth.tsv", true_header, [truth[k] for k in rng.permutation(len(truth))])
        run.write("found.tsv", header, [predictions[k] for k in rng.permutation(len(predictions))])
        return run.json(f"evaluate {command} found.tsv --truth truth.tsv")

    scores = scored(perfect)
    assert {key: scores[key] for key in best} == pytest.approx(best)
    first, second = scored(noisy), scored(noisy)
    for key in first:
        inexact = isinstance(first[key], float) or key == "interval"
        assert first[key] == (pytest.approx(second[key]) if inexact else second[key]), key
    assert first["interval"][0] < first[first["metric"]] < first["interval"][1]
    assert run(f"evaluate {command} found.tsv --truth truth.tsv").count("95% interval") == 1


def test_crowded_images_score_perfectly(run):
    run.write("truth.tsv", BOXES, [("a", "cell", 10 * k, 0, 10 * k + 9, 9) for k in range(150)])
    assert run.json("evaluate boxes truth.tsv --truth truth.tsv")["coco_ap"] == 1


def test_ids_without_extensions_score(run):
    run.write("truth.tsv", BOXES, [("a", "x", 0, 0, 9, 9), ("b", "x", 0, 0, 9, 9)])
    run.write("found.tsv", f"{BOXES} score", [("a.jpg", "x", 0, 0, 9, 9, 1), ("b.jpg", "x", 0, 0, 9, 9, 1)])
    assert run.json("evaluate boxes found.tsv --truth truth.tsv")["map"] == 1
    assert run.json("evaluate classes found.tsv --truth truth.tsv")["accuracy"] == 1


@pytest.mark.parametrize("kind", ["classes", "values", "boxes"])
def test_copies_are_left_out_and_seen_groups_refused(run, kind):
    header = "id label value x0 y0 x1 y1"
    truth = [(k, "a", 1, 0, 0, 9, 9) for k in range(4)]
    run.write("truth.tsv", header, truth)
    wrong = [(k, "b", 5, 20, 20, 29, 29, "no") for k in (2, 3)]
    run.write("found.tsv", f"{header} seen", [(*truth[0], "copy"), (*truth[1], "no"), *wrong])
    line = f"evaluate {kind} found.tsv --truth truth.tsv"
    honest, published = run.json(line), run.json(f"{line} --allow-seen")
    assert (honest["copies"], honest["copies_left_out"], published["copies_left_out"]) == (1, 1, 0)
    expected = (8 / 3, 2) if kind == "values" else (1 / 3, 1 / 2)
    assert (honest[honest["metric"]], published[honest["metric"]]) == pytest.approx(expected)
    run(f"{line} --json -o r/default.json")
    assert all("eft out 1 copies" in text for text in (run(line), run("report r --format markdown")))

    run.write("found.tsv", f"{header} seen", [(*row, "group") for row in truth])
    assert "saw the groups of 4" in run(line, code=1)
    assert run.json(f"{line} --allow-seen")["seen"] == 4


def save(name, values):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(values).save(name)


@pytest.fixture
def regions():
    y, x = np.mgrid[:90, :120]
    return (1 + (np.hypot(y - 40, x - 45) < 27) + 2 * (x + y / 3 > 105)).astype(np.uint8)


def test_a_segmentation_scores_perfectly_in_every_format(run, regions):
    lines = thinned(boundary_of(regions))
    ucm = np.pad(boundary_of(regions.repeat(2, 0).repeat(2, 1)), (1, 0), "edge").astype(float)
    save("grey/a.png", regions)
    save("renumbered/a.png", np.array([0, 9000, 7, 300], np.uint16)[regions])
    save("colour/a.bmp", np.array([(0, 0, 0), (9, 0, 200), (0, 90, 0), (250, 0, 0)], np.uint8)[regions])
    save("outline/a.png", lines)
    save("inverted/a.png", np.where(lines, 0, 255).astype(np.uint8))
    save("annotators/a/1.png", regions)
    save("annotators/a/2.png", 9 - regions)
    for folder in ("people", "segs", "ucm", "strengths"):
        Path(folder).mkdir()
    people = np.array([[{"Segmentation": regions, "Boundaries": lines}]])
    savemat("people/a.mat", {"groundTruth": people})
    savemat("segs/a.mat", {"segs": regions})
    savemat("ucm/a.mat", {"ucm2": ucm})
    np.save("strengths/a.npy", 0.7 * lines)
    drawn = {"outline", "inverted", "strengths"}
    pairs = [(result, "people") for result in ("grey", "renumbered", "colour", "segs", "ucm", *drawn)]
    pairs += [("grey", truth) for truth in ("grey", "renumbered", "colour", "outline", "inverted", "annotators")]
    for result, truth in pairs:
        scores = run.json(f"evaluate regions {result} --truth {truth} --thresholds 3")
        assert scores["ods"] == scores["ois"] == 1, (result, truth)
        expected = [None] * 3 if drawn & {result, truth} else pytest.approx([1, 1, 0])
        assert [scores[key] for key in ("covering", "pri", "vi")] == expected, (result, truth)


def test_soft_edges_and_blank_pictures_are_edge_maps(run, regions):
    soft = gaussian_filter(boundary_of(regions) * 1.0, 1.5)
    save("found/a.png", (250 * soft / soft.max()).astype(np.uint8))
    save("truth/a.png", regions)
    for folder in ("found", "truth"):
        save(f"{folder}/blank.png", 0 * regions)
    scores = run.json("evaluate regions found --truth truth --thresholds 9")
    assert scores["ods"] > 0.95 and len(scores["recall"]) == 9
    assert len(run.json("evaluate regions found --truth truth --results-are regions")["recall"]) == 1


@pytest.fixture
def labelled(run):
    """Writes masks as a model would, whose training ignored white."""
    classes = Classes((Entry("a", 0), Entry("b", 0xC80000), Entry("void", 0xFFFFFF, ignored=True)))
    colours = np.array([(0, 0, 0), (200, 0, 0), (255, 255, 255)], np.uint8)

    def write(name, seen="no", model="one"):
        save(f"truth/{name}.png", colours[np.array([[0, 0, 1, 2, 2]])])
        stamp = Stamp(f"{name}.jpg", model, seen, classes)
        write_png(Path(f"out/{name}.png"), classes.picture(np.array([[0, 0, 1, 1, 0]])), stamp.texts())

    return write


def test_a_folder_is_scored_as_its_run_was(run, labelled):
    line = "evaluate pixels out --truth truth"
    labelled("p")
    labelled("q", seen="copy")
    scores = run.json(line)
    assert (scores["mean_iou"], scores["object_iou"], scores["images"], scores["copies"]) == (1, 1, 1, 1)
    assert list(scores["per_class"]) == ["a", "b"] and run(line).startswith("mean IoU")
    labelled("q", seen="yes")
    assert "training saw 1" in run(line, code=1)
    labelled("q", model="another")
    assert "mixes the results of 2" in run(line, code=1)
    labelled("q")
    np.save("out/p.npy", np.zeros((1, 5)))
    assert "several results" in run("evaluate regions out --truth truth", code=1)


def test_renumbering_classes_changes_nothing(run, regions):
    guess = np.roll(regions, 5, 1)
    for name, levels in (("first", [0, 0, 1, 2]), ("second", [0, 2, 0, 1])):
        save(f"{name}/truth/a.png", np.array(levels, np.uint8)[regions])
        save(f"{name}/found/a.png", np.array(levels, np.uint8)[guess])
    first, second = (run.json(f"evaluate pixels {name}/found --truth {name}/truth") for name in ("first", "second"))
    keys = ("mean_iou", "mean_dice", "accuracy", "mean_class_accuracy", "pixel_ap")
    assert [first[key] for key in keys] == pytest.approx([second[key] for key in keys]) and first["mean_iou"] < 0.9
    perfect = run.json("evaluate pixels first/truth --truth first/truth")
    assert [perfect[key] for key in keys] == [1] * 5
