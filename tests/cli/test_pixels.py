"""`segment train`, `segment run --model` and `segment measure`, as a user runs them."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageDraw

from mklseg.api import pixels as api
from mklseg.recognition.pixels import training
from mklseg.recognition.pixels.pilot import Pilot
from mklseg.recognition.pixels.tiles import Resolution


@pytest.fixture(autouse=True)
def quick(monkeypatch):
    """These scenes need only a few steps."""
    monkeypatch.setattr(training, "_descent", lambda count: training.Descent(rank=12, landmarks=24, steps=120))
    monkeypatch.setattr(training, "_SAMPLE", 8000)
    monkeypatch.setattr(training, "run_pilot", lambda *arguments: Pilot(Resolution()))
    monkeypatch.setattr("mklseg.recognition.pixels.weighing._ROWS", 200)
    monkeypatch.setattr("mklseg.recognition.pixels.region_training._LANDMARKS", (100, 100))


def save(name, array):
    Path(name).parent.mkdir(exist_ok=True)
    Image.fromarray(array.astype(np.uint8)).save(name)


def iou(first, second):
    return (first & second).sum() / (first | second).sum()


def cracks(rng, side=80):
    """Dark lines, one pixel wide, on noise."""
    mask = Image.new("1", (side, side))
    for _ in range(side // 25):
        ImageDraw.Draw(mask).line(rng.integers(side, size=4).tolist(), 1)
    return (rng.normal(150, 12, (side, side)) - 60 * np.asarray(mask)).astype(np.uint8), np.asarray(mask)


def cells(rng):
    """Two pairs of touching discs with dark rims, and their numbers."""
    y, x = np.mgrid[:64, :64]
    centres = np.array([(16, 16), (16, 33), (46, 26), (46, 43)]) + rng.integers(-3, 4, 2)
    distances = np.hypot(y[..., None] - centres[:, 0], x[..., None] - centres[:, 1])
    numbers = np.where(distances.min(2) < 10, distances.argmin(2) + 1, 0)
    return (rng.normal(40, 4, (64, 64)) + (numbers > 0) * (200 - 10 * distances.min(2))).astype(np.uint8), numbers


@pytest.mark.parametrize("method", ["pixels", "regions"])
def test_pixels_are_labelled(run, shapes, capfd, method):
    run.write("masked.tsv", "id", [(f"{k}.png",) for k in range(5)])
    run.write("weak.tsv", "id label", [("5.png", "#000000"), ("5.png", "#ffffff")])
    run(f"segment train scenes --only masked.tsv --labels weak.tsv --masks masks --method {method} -o model.npz")
    assert run.json("inspect model.npz")["held_out_iou"]["#ffffff"] > 0.8
    run.write("new.tsv", "id", [("16.png",), ("17.png",)])
    run("segment run scenes --only new.tsv --model model.npz --draw confidence,overlay -o out")
    Path("list.tsv").write_text(capfd.readouterr().out)
    scores = run.json("evaluate pixels list.tsv --truth masks")
    assert scores["mean_iou"] > 0.9 and scores["pixel_ap"] > 0.9 and Image.open("out/16.png").mode == "P"
    run("segment run scenes --only weak.tsv --model model.npz -o out")
    assert "training saw 1" in run("evaluate pixels out --truth masks --only weak.tsv", code=1)
    assert "--size does not go with --model" in run("segment run scenes --model model.npz --size 99 -o out", code=2)


def test_thin_lines_are_found_in_an_image_of_many_tiles(run):
    rng = np.random.default_rng(0)
    images, masks = zip(*(cracks(rng) for _ in range(4)), strict=True)
    api.train_labeller(images, masks).save("model.npz")
    model = api.load("model.npz")
    image, mask = (np.hstack(parts) for parts in zip(*(cracks(rng) for _ in range(16)), strict=True))
    (labels,) = model.predict([image])
    assert iou(labels == 1, mask) > 0.7
    (probabilities,) = model.predict_proba([image])
    assert np.allclose(probabilities.sum(2), 1, atol=1e-4) and (probabilities.argmax(2) == labels).all()


def test_one_command_labels_images_from_the_strokes_on_one(run):
    rng = np.random.default_rng(0)
    left = np.arange(48) < 22
    for name in "ab":
        save(f"images/{name}.png", rng.integers(30, size=(48, 48, 3)) + np.where(left[:, None], (200, 60, 40), 90))
    strokes = np.zeros((48, 48))
    strokes[8:40, 8:10] = 1
    strokes[8:40, 38:40] = 2
    save("strokes/a.png", strokes)
    run("segment run images --scribbles strokes -o out")
    assert np.mean(np.asarray(Image.open("out/b.png")) == np.where(left, 1, 2)) > 0.95


def test_instance_masks_teach_where_touching_objects_part(run):
    rng = np.random.default_rng(0)
    for k in range(4):
        image, numbers = cells(rng)
        save(f"images/{k}.png", image)
        save(f"numbers/{k}.png", numbers)
        save(f"masks/{k}.png", 255 * (numbers > 0))
    save("new/a.png", cells(rng)[0])
    run("segment train images --masks masks --instances numbers -o model.npz")
    run("segment run new --model model.npz --objects objects.tsv -o out")
    assert np.asarray(Image.open("out/a.instances.png")).max() == 4
    assert run("segment measure out") == Path("objects.tsv").read_text()
    assert all(270 < float(area) < 320 for area in run.table("segment measure out")["area"])


def test_objects_in_masks_are_split_counted_and_measured(run):
    mask = 255 * (cells(np.random.default_rng(0))[1] > 0)
    save("masks/cells.png", mask)
    save("masks/empty.png", 0 * mask)
    save("masks/plank.png", 255 * np.pad(np.ones((10, 40)), ((5, 9), (3, 7))))
    assert run.table("segment measure masks --counts --instances out")["objects"] == ["4", "0", "1"]
    assert run.table("segment measure masks --counts --no-split")["objects"] == ["2", "0", "1"]
    assert np.asarray(Image.open("out/cells.instances.png")).max() == 4
    plank = run.table("segment measure masks/plank.png")
    assert [float(plank[key][0]) for key in ("area", "x", "y", "x0", "y0", "x1", "y1")] == [
        400,
        22.5,
        9.5,
        3,
        5,
        43,
        15,
    ]


def test_bad_masks_are_refused_by_name(run, shapes):
    line = "segment train scenes --only train.tsv --masks masks -o p.npz"
    Image.new("L", (5, 5)).save("masks/1.png")
    assert "1.png: is 5×5" in run(line, code=1)
    Path("masks/1.png").unlink()
    assert "no mask for '1.png'" in run(line, code=1)
    save("blank/0.png", np.zeros((120, 150)))
    assert "blank" in run("segment train scenes/0.png --masks blank -o p.npz", code=1)


def test_boxes_and_clicks_become_masks(run, shapes):
    run.write("two.tsv", "id", [("16.png",), ("17.png",)])
    run("segment cutout scenes --boxes test.tsv --only two.tsv --objects objects.tsv -o boxed")
    assert run.json("evaluate pixels boxed --truth masks --only two.tsv")["mean_iou"] > 0.9
    centres = run.table("segment measure boxed")
    run.write("clicks.tsv", "id x y", zip(centres["id"], centres["x"], centres["y"], strict=True))
    run("segment cutout scenes --clicks clicks.tsv -o clicked")
    assert run.json("evaluate pixels clicked --truth masks --only two.tsv")["mean_iou"] > 0.9
    run.write("clicks.tsv", "id x y", [("16.png", 500, 3)])
    assert "line 2: the click lies outside" in run("segment cutout scenes --clicks clicks.tsv -o clicked", code=1)
