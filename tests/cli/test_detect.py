"""`detect` and the readers of annotations, as a user runs them."""

import json
from pathlib import Path

import pytest
from PIL import Image


def scored(run, options="", judge=""):
    run(f"detect run scenes --only test.tsv --model d.npz {options} -o found.tsv")
    return run.json(f"evaluate boxes found.tsv --truth test.tsv {judge}")


@pytest.mark.parametrize("method", ["structured", "binary", "intersection", "regions"])
def test_both_stages_find_the_shape(run, shapes, method):
    run(f"detect train scenes --labels train.tsv --method {method} -o d.npz")
    assert scored(run, "--draw drawn")["map"] > 0.85 and Path("drawn/16.overlay.png").exists()
    assert scored(run, "--no-rescore", "--iou 0.3")["map"] > 0.7
    assert run.json("inspect d.npz")["classes"] == ["dart"]


def test_crops_train_and_a_rotated_photograph_keeps_its_box(run, shapes):
    for name, _, *box, _ in shapes[:16]:
        Image.open(f"scenes/{name}").crop(box).save(f"scenes/{name}")
    run.write(
        "train.tsv",
        "id label x0 y0 x1 y1",
        [(name, "dart", 0, 0, c - a, d - b) for name, _, a, b, c, d, _ in shapes[:16]],
    )
    exif = Image.Exif()
    exif[274] = 6
    for name, *_ in shapes[16:]:
        Image.open(f"scenes/{name}").transpose(Image.Transpose.ROTATE_90).save(f"scenes/{name}", exif=exif)
    run("detect train scenes --labels train.tsv -o d.npz")
    assert scored(run)["map"] > 0.7
    entries = json.loads(run("detect run scenes --only test.tsv --model d.npz --most 1 --coco"))
    assert [entry["image_id"] for entry in entries] == list(range(16, 24))
    assert "no background" in run("detect train scenes --labels train.tsv --method multiplicative -o d.npz", code=1)


def test_regions_draw_masks(run, shapes):
    run(
        "detect train scenes --labels train.tsv --method regions --masks masks --cues contour,colour"
        " --draw w.png -o d.npz"
    )
    scores = scored(run, "--write-masks out", "--masks masks")
    assert scores["mask_iou"] > 0.75 and scores["pixel_ap"] > scores["box_pixel_ap"] and Path("w.png").exists()


def test_a_family_gives_poses_and_masks(run, shapes):
    run("detect train scenes --labels train.tsv --method multiplicative --pose angle:360 --masks masks -o d.npz")
    scores = scored(run, "--write-masks out", "--pose angle:360 --masks masks")
    assert scores["view_accuracy"] == 1 and scores["mask_iou"] > 0.8
    tracked = run.table("detect run scenes --only test.tsv --model d.npz --track --most 1")["angle"]
    assert tracked[:2] == ["0", "0"]


def test_only_the_modes_need_a_pose(run, shapes):
    line = "detect train scenes --labels train.tsv --method multiplicative --modes 8 -o d.npz"
    run(line)
    modes = run.json("inspect d.npz")["modes"]
    for listed, code in ((modes[1:], 1), (modes, 0)):
        run.write(
            "train.tsv", "id label x0 y0 x1 y1 angle", [row if row[0] in listed else row[:-1] for row in shapes[:16]]
        )
        assert (modes[0] in run(f"{line} --non-parametric --pose angle:360", code=code)) == bool(code)
    assert scored(run, "", "--pose angle:360")["view_accuracy"] > 0.8
    assert "has no angle" in run(f"{line} --pose angle", code=1)


def test_a_patch_is_found(run, photos):
    photos["astronaut"].resize((256, 256)).save("whole.png")
    Image.open("whole.png").crop((80, 20, 144, 100)).save("face.png")
    table = run.table("detect find whole.png --query face.png")
    assert [float(table[key][0]) for key in ("x0", "y0", "x1", "y1")] == pytest.approx([80, 20, 144, 100], abs=9)


@pytest.mark.parametrize("box", [(9, 9, 5, 20), (500, 0, 600, 50)])
def test_bad_boxes_are_refused_with_their_line(run, shapes, box):
    run.write("train.tsv", "id label x0 y0 x1 y1", [("0.png", "dart", -5, -5, 40, 40), ("1.png", "dart", *box)])
    assert "line 3" in run("detect train scenes --labels train.tsv -o d.npz", code=1)


def test_a_constellation_learns_faces(run, data):
    images, train, test = (data / "faces" / name for name in ("images", "train.tsv", "test.tsv"))
    run(
        "detect train --method constellation --positive face --parts 3 --views 2 --draw m.png -o d.npz --labels",
        train,
        images,
    )
    run("detect run --model d.npz -o found.tsv --only", test, images)
    assert run.json("evaluate values found.tsv", "--truth", test)["equal_error"] < 0.1
    Image.new("L", (200, 150), 128).save("blank.png")
    assert float(run.table("detect run blank.png --model d.npz")["score"][0]) < -5
