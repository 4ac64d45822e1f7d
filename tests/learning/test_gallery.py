"""The gallery and the choice of what to label, against exact distances and plain greedy search."""

from pathlib import Path

import numpy as np
import pytest
from scipy.spatial.distance import cdist

import mklseg
from mklseg.kernels.channels import Features
from mklseg.learning.gallery import fit_gallery
from mklseg.learning.queries import label_next


def gallery_of(values, groups=None):
    return fit_gallery({"a": Features(values)}, np.arange(len(values)), [""] * len(values), groups, {"a": 1})


def test_sketches_find_the_exact_nearest_image():
    rng = np.random.default_rng(0)
    trained = rng.normal(size=(80, 3000))
    new = trained[::4] + 0.7 * rng.normal(size=(20, 3000))
    found = gallery_of(trained).compare({"a": Features(new)})
    assert found.nearest[:, 0].tolist() == cdist(new, trained).argmin(1).tolist()


def test_the_threshold_holds_for_new_groups_though_training_has_near_copies():
    rng = np.random.default_rng(0)
    trained = rng.normal(size=(100, 40)).repeat(2, 0) + 0.01 * rng.normal(size=(200, 40))
    gallery = gallery_of(trained, np.arange(200) // 2)
    own, strangers = (gallery.compare({"a": Features(rng.normal(mean, size=(500, 40)))}) for mean in (0, 2))
    assert (own.novelty > gallery.threshold).mean() < 0.05
    assert (strangers.novelty > gallery.threshold).mean() > 0.95
    assert own.novelty.mean() == pytest.approx(0, abs=0.4)


def test_the_lazy_choice_is_the_greedy_one():
    rng = np.random.default_rng(0)
    points, labelled = rng.normal(0, 0.3, (40, 5)), rng.normal(0, 0.3, (3, 5))
    weights = np.linspace(1, 0, 40, endpoint=False)
    chosen = []
    for _ in range(8):
        sets = [np.vstack([labelled, points[[*chosen, k]]]) for k in range(40)]
        chosen.append(int(np.argmax([np.exp(-cdist(points, own, "sqeuclidean")).max(1) @ weights for own in sets])))
    assert label_next(points, labelled, weights, 8).tolist() == chosen
    assert sorted(label_next(points, labelled, weights, 99)) == list(range(40))
    assert not len(label_next(points[:0], labelled, weights[:0], 3))


def test_classify_names_neighbours_strangers_and_what_to_label(run, album):
    Path("c.toml").write_text('[channels.a]\ndescriptor = "colour"\n[channels.b]\ndescriptor = "texture"\n')
    run("features photos -c c.toml -o f.npz")
    run("train-mkl f.npz --labels train.tsv -o m.npz")
    table = run.table("classify photos --model m.npz --only test.tsv --nearest 2")
    assert table["familiar"].count("yes") >= 11 and table["nearest_truth"] == table["label"]
    assert set(table["nearest2"]) <= {name for name, _ in album[::2]}
    assert run.table("classify f.npz --model m.npz --only test.tsv --nearest 2")["nearest"] == table["nearest"]
    wanted = run.table("classify f.npz --model m.npz --label-next 20")["id"]
    assert sorted(wanted) == sorted(table["id"])

    run.write("grey.tsv", "id label", [row for row in album if row[1] != "coffee"])
    run("train-mkl f.npz --labels grey.tsv -o m.npz")
    assert "of the 8 images are unlike the training images" in run("classify photos/coffee --model m.npz -o p.tsv")
    assert mklseg.load("m.npz").familiar(["photos/brick/0.png", "photos/coffee/0.png"]) == [True, False]
