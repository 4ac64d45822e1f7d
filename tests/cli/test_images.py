"""The pipeline on folders of images."""

import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from mklseg.cli import COMMANDS
from mklseg.files.config import shipped_names

MKLSEG = f"'{sys.executable}' -m mklseg"


def scores(table):
    return np.array(table["score"], float)


def test_real_pipes(run, album):
    script = f"""set -e -o pipefail
    {MKLSEG} features photos -c fast | {MKLSEG} kernels - | tee k.npz | {MKLSEG} train-mkl - --labels train.tsv > m.npz
    {MKLSEG} classify k.npz --model m.npz --only test.tsv | {MKLSEG} evaluate classes - --truth test.tsv"""
    assert "100.00%" in subprocess.run(["bash", "-c", script], check=True, capture_output=True, text=True).stdout
    failed = subprocess.run(
        ["bash", "-c", f"{MKLSEG} features nowhere | {MKLSEG} kernels - -o k.npz"], capture_output=True, text=True
    )
    assert failed.returncode == 1 and "did the command before this one fail" in failed.stderr
    assert run.json("inspect k.npz")["rows"] == 24


@pytest.mark.parametrize(
    "options", ["--combine average --mirror 0.5", "--penalty l2 --weights per-class", "--combine fixed-product"]
)
def test_every_route_gives_the_same_scores(run, album, options):
    run("features photos -o f.npz")
    run("kernels f.npz -o k.npz")
    run(f"train-mkl k.npz --labels train.tsv -C 10 {options} -o m.npz")
    expected = run.table("classify k.npz --model m.npz --only test.tsv")
    run(f"train-mkl k.npz --labels train.tsv -C 10 {options} --features f.npz -o whole.npz")
    run(f"train-mkl f.npz --labels train.tsv -C 10 {options} -o direct.npz")
    run("features photos --only test.tsv -o new.npz")
    run("kernels new.npz --against f.npz -o across.npz")
    for source, model in (
        ("photos", "whole"),
        ("new.npz", "whole"),
        ("k.npz", "whole"),
        ("photos", "direct"),
        ("f.npz", "m"),
        ("across.npz", "m"),
    ):
        found = run.table(f"classify {source} --model {model}.npz --only test.tsv")
        assert found["label"] == expected["label"] and set(found["seen"]) == {"no"}
        assert np.allclose(scores(found), scores(expected), atol=5e-3), (source, model)
    assert "--features" in run("classify photos --model m.npz", code=1)


def test_seen_rows_and_copies(run, album):
    shutil.copy("photos/brick/0.png", "photos/brick/1.png")
    run("features photos -c fast -o f.npz")
    run("train-mkl f.npz --labels train.tsv -o m.npz")
    run("classify f.npz --model m.npz -o p.tsv")
    assert "--allow-seen" in run("evaluate classes p.tsv --truth train.tsv", code=1)
    assert run.json("evaluate classes p.tsv --truth train.tsv --allow-seen")["seen"] == 12
    assert run.json("evaluate classes p.tsv --truth test.tsv")["copies"] == 1
    run("labels photos -o all.tsv")
    run("split all.tsv --train 4 --test 4 --repeats 6 -o s")
    for path in Path("s").glob("*/*.tsv"):
        assert ("brick/0.png" in path.read_text()) == ("brick/1.png" in path.read_text())


def test_rows_that_a_vocabulary_saw_count_as_seen(run, album):
    Path("c.toml").write_text('[channels.w]\ndescriptor = "sift"\nsizes = [8]\nencoding = "words"\nwords = 10')
    run("features photos -c c.toml --fit-on test.tsv -o f.npz")
    run("kernels f.npz -o k.npz")
    run("train-mkl k.npz --labels train.tsv -o m.npz")
    assert set(run.table("classify k.npz --model m.npz --only test.tsv")["seen"]) == {"yes"}
    run("features photos -c c.toml --fit-on train.tsv -o other.npz")
    assert "does not match" in run("classify other.npz --model m.npz", code=1)


def test_reuse_equals_starting_afresh(run, album, noise):
    Path("c.toml").write_text('[channels.a]\ndescriptor = "hog"\n[channels.b]\ndescriptor = "phog"\n')
    run("features photos -c c.toml -o f.npz")
    noise(80, 60).save("photos/coffee/3.png")
    Path("c.toml").write_text(Path("c.toml").read_text() + "degrees = 360\n")
    assert "1 of 2 channels for 23 of 24" in run("features photos -c c.toml --reuse f.npz -o f.npz")
    run("features photos -c c.toml --threads 1 -o g.npz")
    assert Path("f.npz").read_bytes() == Path("g.npz").read_bytes()


def test_named_boxes_give_channels_for_each_part(run, album):
    parts = {"left": (0, 0, 70, 120), "right": (70, -5, 160, 120)}
    run.write(
        "boxes.tsv", "id label x0 y0 x1 y1", [(name, part, *box) for name, _ in album for part, box in parts.items()]
    )
    run("features photos -c thumbnail --crop boxes.tsv -o f.npz")
    assert list(run.json("inspect f.npz")["channels"]) == ["left.thumbnail", "right.thumbnail"]
    run("train-mkl f.npz --labels train.tsv --combine average -o m.npz")
    expected = scores(run.table("classify f.npz --model m.npz"))
    assert np.allclose(scores(run.table("classify photos --crop boxes.tsv --model m.npz")), expected, atol=1e-2)
    assert "--crop" in run("classify photos --model m.npz", code=2)
    run.write("bad.tsv", "id label x0 y0 x1 y1", [("brick/0.png", "a", 500, 0, 600, 9)])
    assert "line 2" in run("features photos -c thumbnail --crop bad.tsv -o f.npz", code=1)


@pytest.mark.parametrize("config", sorted(set(shipped_names()) - {"pretrained", "bank"}))
def test_shipped_configs_need_no_learning(run, album, config, monkeypatch):
    monkeypatch.setattr("mklseg.features.extractor.fit_vocabulary", None)
    run(f"features photos -c {config} -o f.npz")
    run("kernels f.npz -o k.npz")
    run("train-mkl k.npz --labels train.tsv --combine average -C 10 -o m.npz")
    assert run.table("classify k.npz --model m.npz --only train.tsv")["label"] == [label for _, label in album[::2]]


def test_bad_images_and_configs(run, album):
    Path("f.npz").write_text("earlier")
    Path("c.toml").write_text('[channels.a]\ndescriptor = "phog"\ndegres = 360')
    assert "'degrees'" in run("features photos -c c.toml -o f.npz", code=2)
    assert "also an input" in run("features photos -c thumbnail -o photos/brick/0.png", code=2)
    Path("photos/grass/7.png").write_bytes(Path("photos/grass/7.png").read_bytes()[:900])
    assert "grass/7.png" in run("features photos -c thumbnail -o f.npz", code=1)
    assert Path("f.npz").read_text() == "earlier"


@pytest.mark.parametrize("command", COMMANDS)
def test_help_has_an_example(run, command):
    assert "Example" in run(f"{command} --help")


def test_the_first_help_imports_no_numpy():
    code = "import sys; from mklseg.cli import main; main(['-h'], standalone_mode=False)"
    code += "; assert 'numpy' not in sys.modules"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True).returncode == 0
