"""What is exported reads back the same."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from pycocotools.coco import COCO

from mklseg.files.annotations.reading import read_boxes
from mklseg.files.masks.sets import open_masks

IMAGES = {"coco": "out/images", "yolo": "out/images", "voc": "out/JPEGImages", "labelme": "out"}
IDS = ["a.png", "deep/b.png"]
SIZE = (40, 30)


@pytest.fixture(autouse=True)
def images(run, noise):
    for folder in ("photos", "masks"):
        Path(folder, "deep").mkdir(parents=True)
    for seed, name in enumerate(IDS):
        noise(*SIZE, seed).save(Path("photos", name))


@pytest.mark.parametrize("kind", IMAGES)
def test_detections_come_back_clipped_and_named(run, kind):
    found = [
        ("a.png", "<é & co>", -3, 2, 12, 35, 0.9, 1),
        ("a.png", "no", 5, 6, 7, 8, 0.5, 1),
        ("a.png", "no", 50, 6, 70, 8, 0.5, 1),
        ("deep/b.png", "no", 1, 2, 3, 4, -1, 0),
    ]
    run.write("found.tsv", "id label x0 y0 x1 y1 score accepted", found)
    run(f"export photos --boxes found.tsv --format {kind} -o out")
    rows = list(zip(*list(read_boxes("out", IMAGES[kind]).columns.values())[:6], strict=True))
    assert rows == [("a.png", "<é & co>", "0", "2", "12", "30"), ("a.png", "no", *"5678"), ("deep/b.png", *[""] * 5)]


@pytest.mark.parametrize("kind", IMAGES)
def test_class_masks_come_back_pixel_for_pixel(run, kind):
    rng = np.random.default_rng(0)
    maps = {name: rng.choice(3, SIZE[::-1], p=odds) for name, odds in zip(IDS, ([0.2, 0.7, 0.1], None), strict=True)}
    for name, values in maps.items():
        Image.fromarray(values.astype(np.uint8)).save(Path("masks", name))
    Path("names.txt").write_text("background\nweed\ncrop\n")
    run(f"export photos --masks masks --classes names.txt --format {kind} -o out")
    masks = open_masks("out", IDS)
    read = masks.reader(masks.classes("names.txt"))
    assert all(np.array_equal(read(name, SIZE), values) for name, values in maps.items())
    if kind != "voc":
        assert run.json("evaluate pixels masks --truth out --classes names.txt")["mean_iou"] == 1


@pytest.mark.parametrize("kind", IMAGES)
def test_instances_stay_apart_and_whole(run, kind):
    numbers = np.zeros(SIZE[::-1], np.uint16)
    numbers[2:12, 3:20] = 1
    numbers[5:9, 6:10] = 2
    numbers[14:20, 3:9] = numbers[23:30, 25:40] = 3
    Image.fromarray(numbers).save("masks/a.png")
    run(f"export photos --masks masks --instances --format {kind} -o out")
    source = "out/SegmentationObject" if kind == "voc" else "out"
    assert np.array_equal(open_masks(source, ["a.png"]).instances("a.png", SIZE), numbers)
    assert read_boxes("out", IMAGES[kind]).columns["x1"] == ["20", "10", "40"]
    if kind == "coco":
        data = COCO("out/annotations.json")
        assert all(np.array_equal(data.annToMask(entry), numbers == key) for key, entry in data.anns.items())


def test_only_an_untouched_export_is_replaced(run):
    run.write("boxes.tsv", "id label x0 y0 x1 y1", [("a.png", "cat", 1, 2, 3, 4)])
    line = "export photos --boxes boxes.tsv --format"
    run(f"{line} coco -o out")
    run(f"{line} yolo -o out")
    assert not Path("out/annotations.json").exists()
    Path("out/labels/a.txt").write_text("corrected")
    assert "labels/a.txt" in run(f"{line} yolo -o out", code=1)
    assert Path("out/labels/a.txt").read_text() == "corrected"
    assert "did not write" in run(f"{line} yolo -o masks", code=1)
    assert "overlaps" in run(f"{line} yolo -o photos/out", code=2)


@pytest.mark.parametrize("kind", IMAGES)
def test_detections_bring_their_masks_or_nothing(run, kind):
    pixels = np.hypot(*(np.mgrid[:30, :40] - 14)) < 9
    Image.fromarray(pixels).save("masks/a.1.png")
    run.write("found.tsv", "id label x0 y0 x1 y1 score mask", [("a.png", "cell", 6, 6, 23, 23, 0.5, "masks/a.1.png")])
    run(f"export photos --boxes found.tsv --format {kind} -o out")
    assert np.array_equal(open_masks("out", ["a.png"]).objects("a.png", SIZE), pixels)
    run(f"export photos --boxes found.tsv --threshold 1 --format {kind} -o out")
    assert read_boxes("out", IMAGES[kind]).columns["label"] == [""]
