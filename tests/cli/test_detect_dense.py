"""The default detector, from the command line and from Python, on drawn discs and arrows."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageDraw

from mklseg.api import detectors
from mklseg.files.records import read_record
from mklseg.recognition.examples import Detections
from mklseg.reports.detectors import with_detections
from mklseg.support.boxes import iou
from mklseg.support.errors import DataError, OptionError

ARROW = np.array([[0, 0.5], [1, 0], [0.7, 0.5], [1, 1]])


def scene(seed, places, count, pitch=48, kinds=("disc", "left", "right")):
    """An image with `count` objects in a grid of `places`², their boxes and their labels."""
    rng = np.random.default_rng(seed)
    side = places * pitch + 16
    image = Image.fromarray(rng.normal(110, 12, (side, side, 3)).astype(np.uint8))
    drawing = ImageDraw.Draw(image)
    boxes, labels = [], []
    for number, place in enumerate(rng.permutation(places**2)[:count]):
        size = rng.integers(28, 33)
        corner = 8 + pitch * np.array(divmod(place, places)) + rng.integers(0, max(pitch - 34, 1), 2)
        box = [*corner.tolist(), *(corner + size).tolist()]
        label = kinds[(seed + number) % len(kinds)]
        if label == "disc":
            drawing.ellipse(box, (230, 220, 40), "black", 2)
        else:
            outline = ARROW if label == "left" else ARROW * (-1, 1) + (1, 0)
            drawing.polygon((corner + size * outline).ravel().tolist(), (240, 240, 240))
        boxes.append(box)
        labels.append(label)
    return image, np.array(boxes, float).reshape(-1, 4), labels


def write(run, folder, scenes):
    Path(folder).mkdir()
    rows = []
    for number, (image, boxes, labels) in enumerate(scenes):
        image.save(f"{folder}/{number}.png")
        rows += [(f"{number}.png", label, *box) for box, label in zip(boxes, labels, strict=True)]
        rows += [] if labels else [(f"{number}.png",)]
    run.write(f"{folder}.tsv", "id label x0 y0 x1 y1", rows)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    images, boxes, labels = zip(*(scene(seed, 3, 3) for seed in range(8)), strict=True)
    path = tmp_path_factory.mktemp("dense") / "model.npz"
    detectors.train_detector([np.asarray(image) for image in images], boxes, labels).save(path)
    return path


def test_all_of_many_objects_are_found_counted_and_drawn(run, model):
    write(run, "many", [scene(20, 9, 69), scene(21, 4, 0)])
    table = run.table("detect run many --threshold 0 --counts counts.tsv --draw drawn --model", model)
    assert table["id"].count("0.png") == 69 and table["label"][-1] == ""
    assert all(0.25 <= float(score) <= 1 for score in table["score"][:-1])
    assert [line.split("\t")[2] for line in Path("counts.tsv").read_text().splitlines()[1:]] == ["23"] * 3 + ["0"] * 3
    assert np.array_equal(Image.open("drawn/1.overlay.png"), Image.open("many/1.png"))
    run("detect run many -o found.tsv --model", model)
    scores = run.json("evaluate boxes found.tsv --truth many.tsv")
    assert scores["map"] > 0.99 and scores["coco_ap"] > 0.7
    assert len(run.table("detect run many/0.png --most 2 --model", model)["id"]) == 6
    assert "between 0 and 1" in run("detect run many --threshold 2 --model", model, code=2)


def test_classes_that_mirror_each_other_are_not_mirrored(run, model):
    facts = run.json("inspect", model)
    assert facts["symmetry"] == "none" and min(facts["held_out_ap"].values()) > 0.9


def test_touching_objects_survive(model):
    image, boxes, _ = scene(3, 5, 25, pitch=29, kinds=["disc"])
    (found,) = detectors.load(str(model)).predict([image])
    assert len(found) == 25 and iou(boxes, np.array([detection.box for detection in found])).max(1).min() > 0.7


def test_tiles_find_each_object_once(model):
    detector = read_record(str(model), "detector").value
    layout = replace(detector.stage.layout, side=250, reach=48, largest=48)
    image, boxes, _ = scene(5, 10, 80)
    assert len(list(layout.tiles(image.size))) == 9
    found = replace(detector, stage=replace(detector.stage, layout=layout)).detect(image)
    overlaps = iou(boxes, found.boxes[detector.accepts(found)])
    assert overlaps.shape == (80, 80) and overlaps.max(1).min() > 0.7


@pytest.mark.parametrize("size", [(1, 1), (3, 400), (40, 40)])
def test_tiny_and_blank_images_have_no_objects(model, size):
    assert detectors.load(str(model)).count([Image.new("L", size, 110)]).tolist() == [[0, 0, 0]]


def test_one_image_with_several_objects_is_enough(run):
    write(run, "one", [scene(0, 4, 6, kinds=["disc"])])
    write(run, "new", [scene(1, 4, 9, kinds=["disc"])])
    printed = run("detect train one --labels one.tsv -o d.npz")
    assert "dense" in printed and "AP at 0.5" in printed
    assert len(run.table("detect run new --threshold 0 --model d.npz")["id"]) == 9


def test_a_named_method_has_no_cap_either(run):
    write(run, "few", [scene(0, 2, 1, kinds=["disc"])])
    write(run, "many", [scene(1, 6, 34, kinds=["disc"])])
    assert "several in one" in run("detect train few --labels few.tsv --method dense -o d.npz", code=1)
    assert "structured" in run("detect train few --labels few.tsv -o d.npz")
    scores = run.table("detect run many --threshold 0 --model d.npz")["score"]
    assert len(scores) == 34 and all(0.5 <= float(score) <= 1 for score in scores)


def test_crops_of_one_shape_get_the_window_search_and_held_out_probabilities(run):
    crops = []
    for seed in range(12):
        image, (box,), labels = scene(seed, 1, 1, kinds=["disc"])
        crops.append((image.crop(box.tolist()).resize((30, 30)), [[0, 0, 30, 30]], labels))
    write(run, "crops", crops + [(scene(seed, 1, 0)[0].resize((30, 30)), [], []) for seed in range(12)])
    write(run, "new", [scene(20, 3, 4, kinds=["disc"])])
    printed = run("detect train crops --labels crops.tsv -o d.npz")
    assert "structured" in printed and "AP at 0.5" in printed
    table = run.table("detect run new --model d.npz")
    assert table["accepted"].count("1") == 4 and all(0 <= float(score) <= 1 for score in table["score"])


def test_bad_arguments_in_python_name_the_parameter():
    images = [Image.new("RGB", (50, 50))]
    with pytest.raises(DataError, match="`boxes` of image 0"):
        detectors.train_detector(images, [[5, 5, 20, 20]])
    with pytest.raises(DataError, match="1 `boxes` but 2 `labels`"):
        detectors.train_detector(images, [[[5, 5, 20, 20]]], [["a", "b"]])
    with pytest.raises(OptionError, match="`parts` does not go with method='dense'"):
        detectors.train_detector(images, [[[5, 5, 20, 20]]], parts=3)


@pytest.mark.parametrize("side", [300, 2400])
def test_captions_leave_small_objects_in_view(side):
    corners = np.random.default_rng(0).permutation(np.indices((8, 8)).reshape(2, -1).T)[:30] * side / 12 + side / 6
    boxes = np.hstack([corners, corners + side / 15])
    found = Detections(boxes, np.arange(30) % 2, np.full(30, 0.9))
    drawn = np.asarray(with_detections(Image.new("RGB", (side, side)), found, ["nucleus", "debris"]))
    insides = [drawn[y0 + 3 : y1 - 2, x0 + 3 : x1 - 2] for x0, y0, x1, y1 in boxes.astype(int)]
    assert drawn.any() and not any(inside.any() for inside in insides)
