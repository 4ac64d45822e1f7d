"""`segment` and its scores, as a user runs them."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from mklseg.grouping.methods import METHODS


@pytest.mark.parametrize("method", [*METHODS, "ncut --recursive", "ncut --superpixels 0 --cues colour,contours"])
def test_every_method_writes_the_same_regions_twice(run, shapes, method):
    line = f"segment run scenes/0.png --method {method} {'--regions 4' * (method != 'mean-shift')}"
    line += " --draw overlay,contours -o out"
    run(line)
    first = Path("out/0.png").read_bytes()
    run(line)
    assert Path("out/0.png").read_bytes() == first and Image.open("out/0.png").mode == "I;16"
    assert Image.open("out/0.png").size == Image.open("out/0.overlay.png").size == (150, 120)


def test_a_hierarchy_finds_the_shape_at_the_images_own_size(run, shapes, capfd):
    run("segment run scenes --only test.tsv --size 100 --draw dendrogram,eigenvectors -o out")
    Path("list.tsv").write_text(capfd.readouterr().out)
    assert np.load("out/16.npz")["ucm"].shape == (241, 301)
    scores = run.json("evaluate regions list.tsv --truth masks --thresholds 9")
    assert scores["images"] == 8 and scores["covering"] > 0.95
    assert "no result for '0'" in run("evaluate regions out --truth masks", code=1)
    assert "regions" in run("inspect out/16.npz")


def test_users_files_are_never_replaced(run, shapes):
    assert "was not written by mklseg" in run("segment run scenes --regions 2 -o masks", code=1)
    assert "lies in scenes" in run("segment run scenes -o scenes/out", code=2)
    Image.open("scenes/0.png").save("scenes/0.jpg")
    assert "share their output's name" in run("segment run scenes -o out", code=1)


def test_tables_and_kernels_are_clustered(run, blobs):
    from sklearn.metrics import adjusted_rand_score

    run("kernels a.csv --scale none -o k.npz")
    for source in ("a.csv", "k.npz", "a.csv --method agglomerative --draw dendrogram"):
        assert adjusted_rand_score(blobs[1], run.table(f"segment run {source} --regions 3")["label"]) > 0.55
    assert Path("out.dendrogram.png").exists()
    assert "does not go with" in run("segment run a.csv --method kmeans --bandwidth 2", code=2)


def test_circles_are_fitted_to_coins(run, photos):
    photos["coins"].save("coins.png")
    table = run.table("segment fit coins.png --shape circle --count 6 --draw out")
    assert len(table["radius"]) == 6 and all(15 < float(radius) < 35 for radius in table["radius"])
    run.write("points.tsv", "x y", [(k, 2 * k + 1) for k in range(20)] + [(5, 40)])
    assert run.table("segment fit points.tsv --method ransac --members")["label"] == ["1"] * 20 + ["0"]


def test_a_stored_hierarchy_is_cut_again(run, shapes):
    run("segment run scenes/0.png --size 100 -o trees")
    run("segment run scenes/0.png --size 100 --regions 5 -o direct")
    for source in ("trees", "trees/0.npz"):
        run(f"segment run {source} --regions 5 -o again")
        assert np.mean(np.asarray(Image.open("again/0.png")) == np.asarray(Image.open("direct/0.png"))) > 0.97
    assert "say where to cut" in run("segment run trees -o again", code=2)
    assert "does not go with" in run("segment run trees --regions 2 --size 50 -o again", code=2)
