"""Which files are images, their ids, and what their folders say."""

import pytest
from PIL import Image

from mklseg.files.images.finding import find_images
from mklseg.files.images.folders import folder_labels
from mklseg.support.errors import DataError


def test_odd_names_are_ids_and_no_image_is_passed_over(tmp_path):
    names = ["#1.png", " lead.png", "Shot 9.41\u202fAM.png", "no\u00a0break.png", "download", "slide.svs", "a.jpg"]
    for name in [*names, "._a.png", "a.png.bak"]:
        Image.new("L", (4, 4)).save(tmp_path / name, "PNG")
    for name in ("Thumbs.db", "notes.txt", "README", "a.CR2", "b.CR2", "brain.nii.gz"):
        (tmp_path / name).write_text("x")
    with pytest.warns(UserWarning, match=r"a\.CR2"):
        assert list(find_images(str(tmp_path))) == sorted([*names, "b.CR2", "brain.nii.gz"])


@pytest.mark.parametrize(
    ("ids", "labels", "parts"),
    [
        ("cat/1 dog/day/2", "cat dog", None),
        ("train/1 bus/2", "train bus", None),
        ("Pets/cat/1 Pets/dog/2", "cat dog", None),
        ("good/1 good/2", "good good", None),
        ("1 2", None, None),
        ("Train/cat/1 valid/dog/2 test/cat/3", "cat dog cat", "train val test"),
        ("data/seg_train/seg_train/sea/1 data/seg_test/seg_test/ice/2", "sea ice", "train test"),
        ("train/train/1 train/bus/2 test/train/3 test/bus/4", "train bus train bus", "train train test test"),
        ("train/a/1 eval/a/2 test/b/3", "a a b", "train val test"),
        ("training/a/1 evaluation/b/2", "a b", "train test"),
        ("cat/train/1 cat/test/2 dog/train/3", "cat cat dog", "train test train"),
        ("train/images/1 val/images/2", None, "train val"),
        ("images/train/1 images/val/2", None, "train val"),
        ("train/cat/1 train/dog/2 test/3", "cat dog", "train train"),
    ],
)
def test_layouts(ids, labels, parts):
    found = folder_labels(ids.split())
    assert found.labels == (labels and labels.split())
    assert found.parts == (parts and parts.split())


@pytest.mark.parametrize("ids", ["cat/1 2", "train/cat/1 train/2", "train/cat/1 test/cat/2 extra/cat/3"])
def test_unclear_layouts_are_refused(ids):
    with pytest.raises(DataError, match="--only"):
        folder_labels(ids.split())


@pytest.mark.parametrize("name", ["TestImages", "holdout", "TEST", "test_set"])
def test_other_names_for_the_test_part(name):
    found = folder_labels([f"{part}/{label}/1.png" for part in ("train", name) for label in "ab"])
    assert found.labels == list("abab") and found.parts == ["train", "train", "test", "test"]
