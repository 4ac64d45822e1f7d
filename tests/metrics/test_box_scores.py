"""`evaluate boxes` against pycocotools and worked examples."""

import numpy as np
import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

HEADER = "id label x0 y0 x1 y1"


@pytest.mark.parametrize("seed", range(12))
def test_coco_ap_equals_pycocotools(run, seed):
    rng = np.random.default_rng(seed)
    truths = [
        (*rng.integers(1, (6, 3)).tolist(), rng.uniform((0, 0, 10, 10), 50), int(rng.random() < 0.15))
        for _ in range(30)
    ]
    found = [
        (i, c, np.abs(box + rng.normal(0, 2.5, 4)) + 0.1, round(rng.random(), 1 + seed % 3))
        for i, c, box, _ in truths * (2 + 60 * (seed == 0))
    ]

    def rows(items):
        return [(i, c, *box[:2], *box[:2] + box[2:], last) for i, c, box, last in items] + [(i,) for i in range(1, 6)]

    run.write("truth.tsv", f"{HEADER} crowd", rows(truths))
    run.write("found.tsv", f"{HEADER} score", rows(found))
    coco = COCO()
    entries = [
        {"id": k, "image_id": i, "category_id": c, "bbox": list(box), "iscrowd": crowd, "area": 1}
        for k, (i, c, box, crowd) in enumerate(truths, 1)
    ]
    coco.dataset = {
        "info": {},
        "images": [{"id": i} for i in range(1, 6)],
        "categories": [{"id": 1}, {"id": 2}],
        "annotations": entries,
    }
    coco.createIndex()
    peer = COCOeval(
        coco,
        coco.loadRes([{"image_id": i, "category_id": c, "bbox": list(b), "score": s} for i, c, b, s in found]),
        "bbox",
    )
    peer.evaluate(), peer.accumulate(), peer.summarize()
    assert run.json("evaluate boxes found.tsv --truth truth.tsv --protocol coco")["map"] == pytest.approx(
        peer.stats[0], abs=1e-6
    )


def test_a_worked_voc_example(run):
    run.write(
        "truth.tsv",
        f"{HEADER} difficult",
        [("a", "x", 0, 0, 10, 10, 0), ("a", "x", 20, 0, 30, 10, 1), ("b", "x", 0, 0, 10, 10, 0), ("c",)],
    )
    hits = [
        ("a", "x", 0, 0, 10, 10, 9),
        ("a", "x", 20, 0, 30, 10, 8),
        ("a", "x", 1, 0, 10, 10, 7),
        ("c", "x", 0, 0, 5, 5, 6),
        ("b", "x", 0, 0, 10, 9, 5),
    ]
    run.write("found.tsv", f"{HEADER} score", hits)
    scores = run.json("evaluate boxes found.tsv --truth truth.tsv --fppi 0.7")
    assert (scores["protocol"], scores["map"], scores["recall_at_equal_error"], scores["detection_rate"]) == (
        "voc12",
        0.75,
        0.5,
        1,
    )
    assert run.json("evaluate boxes found.tsv --truth truth.tsv --protocol voc07")["map"] == pytest.approx(8.5 / 11)
    run.write("found.tsv", f"{HEADER} score", [("a",), ("b",), ("c",)])
    assert run.json("evaluate boxes found.tsv --truth truth.tsv")["map"] == 0
    run.write("found.tsv", f"{HEADER} score", hits[:3])
    assert "no row for 'b'" in run("evaluate boxes found.tsv --truth truth.tsv", code=1)


@pytest.mark.parametrize(("dx", "dy", "hit"), [(25, 0, 1), (0, 10, 1), (26, 0, 0), (20, 7, 0)])
def test_the_uiuc_ellipse(run, dx, dy, hit):
    run.write("truth.tsv", HEADER, [("a", "car", 0, 0, 100, 40)])
    run.write("found.tsv", f"{HEADER} score", [("a", "car", dx, dy, dx + 100, dy + 40, 1)])
    assert run.json("evaluate boxes found.tsv --truth truth.tsv --protocol uiuc")["map"] == hit


@pytest.mark.parametrize("box", [(45, 18, 55, 22), (-100, -40, 200, 80), (0, -80, 100, 120)])
def test_uiuc_refuses_a_centred_box_of_another_size(run, box):
    run.write("truth.tsv", HEADER, [("a", "car", 0, 0, 100, 40)])
    run.write("found.tsv", f"{HEADER} score", [("a", "car", *box, 1)])
    assert run.json("evaluate boxes found.tsv --truth truth.tsv --protocol uiuc")["map"] == 0


def test_errors_are_sorted_and_objects_counted(run):
    objects = [("a", "x", 0, 0, 10, 10), ("a", "x", 20, 0, 30, 10), ("a", "y", 40, 0, 50, 10), ("b", "x", 0, 0, 9, 9)]
    run.write("truth.tsv", HEADER, objects)
    found = [
        ("a", "x", 0, 0, 10, 10, 9, 1),  # a hit
        ("a", "x", 1, 0, 10, 10, 8, 1),  # its duplicate
        ("a", "x", 26, 0, 36, 10, 7, 1),  # beside the second object
        ("a", "x", 40, 0, 50, 10, 6, 1),  # on the y
        ("a", "x", 70, 0, 80, 10, 5, 1),  # on nothing
        ("b", "x", 0, 0, 9, 9, 1, 0),  # right, but under the threshold
    ]
    run.write("found.tsv", f"{HEADER} score accepted", found)
    scores = run.json("evaluate boxes found.tsv --truth truth.tsv")
    assert scores["errors"] == {"place": 1, "class": 1, "duplicate": 1, "background": 1, "missed": 3}
    assert scores["counts"]["a"] == {"x": {"true": 2, "found": 5}, "y": {"true": 1, "found": 0}}
    assert [scores["per_class"][name]["count_error"] for name in "xy"] == [2, 0.5]


def test_coco_style_ap_stands_beside_the_other_protocols(run):
    rng = np.random.default_rng(0)
    corners = rng.uniform((0, 0, 60, 60), (40, 40, 99, 99), (40, 4))
    run.write("truth.tsv", HEADER, [(k % 9, k % 2, *box) for k, box in enumerate(corners)])
    found = [(k % 9, k % 2, *box + rng.normal(0, 4, 4), rng.random()) for k, box in enumerate(corners)]
    run.write("found.tsv", f"{HEADER} score", found)
    line = "evaluate boxes found.tsv --truth truth.tsv"
    coco = run.json(f"{line} --protocol coco")
    assert run.json(line)["coco_ap"] == pytest.approx(coco["map"]) and 0.1 < coco["map"] < coco["ap50"]
    assert coco["ap50"] == run.json(f"{line} --protocol coco --iou 0.5")["map"]
