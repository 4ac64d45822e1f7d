"""The pipeline on folders of images."""

import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tifffile

from mklseg.cli import COMMANDS
from mklseg.files.config import shipped_names

MKLSEG = f"'{sys.executable}' -m mklseg"


def scores(table):
    return np.array(table["score"], float)


def assert_same_features(first, second):
    first, second = np.load(first), np.load(second)
    assert first.files == second.files
    for member in first.files:
        if first[member].dtype.kind == "f":
            np.testing.assert_allclose(first[member], second[member], rtol=1e-3, atol=1e-6)
        else:
            np.testing.assert_array_equal(first[member], second[member])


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
    assert_same_features("f.npz", "g.npz")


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


@pytest.mark.parametrize("config", sorted(set(shipped_names()) - {"pretrained", "best", "bank"}))
def test_shipped_configs_need_no_learning(run, album, config, monkeypatch):
    monkeypatch.setattr("mklseg.features.extractor.fit_vocabulary", None)
    run(f"features photos -c {config} -o f.npz")
    run("kernels f.npz -o k.npz")
    run("train-mkl k.npz --labels train.tsv --combine average -C 10 -o m.npz")
    assert run.table("classify k.npz --model m.npz --only train.tsv")["label"] == [label for _, label in album[::2]]


def stripes(rng, upright, side=32):
    """Noisy stripes between 0 and 1."""
    wave = np.sin(np.mgrid[:side, :side][int(upright)] * rng.uniform(0.5, 0.8) + rng.uniform(0, 6))
    return np.clip(0.5 + 0.35 * wave + rng.normal(0, 0.04, wave.shape), 0, 1)


def two_classes(run, make, **keywords):
    """tiles/ with eight TIFFs of `make(rng, is_second)` for each of two classes, and train.tsv and test.tsv."""
    rng = np.random.default_rng(0)
    rows = [(f"{label}/{k}.tif", label) for label in "ab" for k in range(8)]
    for name, label in rows:
        Path("tiles", label).mkdir(parents=True, exist_ok=True)
        tifffile.imwrite(Path("tiles", name), make(rng, label == "b"), **keywords)
    run.write("train.tsv", "id label", rows[::2])
    run.write("test.tsv", "id label", rows[1::2])
    Path("c.toml").write_text(
        '[image]\nsize = 64\n[channels.edges]\ndescriptor = "phog"\ngrids = [1]\n'
        '[channels.raw]\ndescriptor = "thumbnail"\nheight = 1\nwidth = 1\nstandardise = false\n'
    )
    return [label for _, label in rows[1::2]]


def last_tells(count, top, dtype, axis):
    def make(rng, is_second):
        others = [rng.uniform(0, 1, (32, 32)) for _ in range(count - 1)]
        return (np.stack([*others, stripes(rng, is_second)], axis) * top).astype(dtype)

    return make


GREY = {"photometric": "minisblack"}
KINDS = {
    "dim or bright": (lambda rng, bright: (stripes(rng, 0) * (3000 if bright else 190)).astype(np.uint16), {}),
    "two pages": (last_tells(2, 255, np.uint8, 0), GREY),
    "five planes": (last_tells(5, 9000, np.int16, 0), GREY | {"planarconfig": "separate"}),
    "infrared marked as alpha": (last_tells(4, 255, np.uint8, 2), {}),
    "floats with a page a row": (last_tells(6, 0.02, np.float32, 2), {}),
}


@pytest.mark.parametrize("kind", KINDS)
def test_every_band_reaches_the_learner_and_the_model_remembers_how(run, kind):
    expected = two_classes(run, KINDS[kind][0], **KINDS[kind][1])
    run("features tiles -c c.toml -o f.npz")
    run("train-mkl f.npz --labels train.tsv -o m.npz")
    found = run.table("classify f.npz --model m.npz --only test.tsv")
    assert found["label"] == expected
    shutil.copy("tiles/a/1.tif", "alone.tif")
    assert np.allclose(scores(run.table("classify alone.tif --model m.npz")), scores(found)[0], atol=1e-2)


def test_shards_and_subsets_share_the_sets_range(run):
    two_classes(run, lambda rng, bright: (20000 + stripes(rng, 0) * (900 if bright else 300)).astype(np.uint16))
    run("features tiles -c c.toml -o whole.npz")
    for shard in (1, 2):
        run(f"features tiles -c c.toml --shard {shard}/2 -o {shard}.npz")
    run("merge 1.npz 2.npz -o merged.npz")
    assert_same_features("whole.npz", "merged.npz")
    Path("one.txt").write_text("a/0.tif\n")
    run("features tiles -c c.toml --only one.txt -o one.npz")
    run("features tiles/a -c whole.npz -o again.npz")
    for name in ("one.npz", "again.npz"):
        assert np.allclose(np.load(name)["raw"][0], np.load("whole.npz")["raw"][0])
    assert "reused 0 of 2" in run("features tiles -c c.toml --range 0,40000 --reuse whole.npz -o other.npz")


def test_choosing_bands_and_pages(run):
    two_classes(run, last_tells(5, 255, np.uint8, 0), **GREY)

    def channels(options):
        run(f"features tiles -c thumbnail {options} -o f.npz")
        return list(run.json("inspect f.npz")["channels"])

    assert channels("") == [f"page{k}.thumbnail" for k in range(1, 6)]
    assert channels("--bands 2,5") == ["band2.thumbnail", "band5.thumbnail"]
    assert channels("--page 5") == channels("--bands 5,1,2") == ["thumbnail"]
    assert "--page" in run("segment run tiles/a/0.tif -o out", code=2)
    assert "5 pages" in run("features tiles -c thumbnail --page 6 -o f.npz", code=1)
    tifffile.imwrite("tiles/b/7.tif", np.zeros((32, 32), np.uint8))
    assert "b/7.tif: has 1 band" in run("features tiles -c thumbnail -o f.npz", code=1)


def test_several_images_and_unreadable_kinds(run, album):
    run("features photos/brick/0.png photos/grass -c thumbnail -o f.npz")
    assert np.load("f.npz")["ids"].tolist()[:2] == ["brick/0.png", "grass/0.png"]
    Path("photos/grass/scan.dcm").write_bytes(bytes(128) + b"DICM")
    assert "convert it" in run("features photos -c thumbnail -o f.npz", code=1)
    assert "scan.dcm" in run("features photos -c thumbnail --skip-bad -o f.npz")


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


def test_many_images_give_the_same_archive_in_processes_as_on_one_thread(run):
    Path("many").mkdir()
    for number, pixels in enumerate(np.random.default_rng(0).integers(256, size=(120, 20, 30, 3), dtype=np.uint8)):
        tifffile.imwrite(f"many/{number}.tif", pixels)
    run("features many -c fast --threads 1 -o one.npz")
    subprocess.run(f"{MKLSEG} features many -c fast --threads 2 | cat > two.npz", shell=True, check=True)
    assert Path("one.npz").read_bytes() == Path("two.npz").read_bytes()
