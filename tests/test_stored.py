"""Files that a release wrote still open, and still give the outputs that are stored beside them."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from mklseg.files.archive import read_archive
from mklseg.files.segmentations import tree_from
from mklseg.files.text import number
from mklseg.support.stored import schema_for

STORED = Path(__file__).parent / "stored"
VERSIONS = sorted(STORED.glob("[0-9]*"))
# The archives that have their answers beside them.
MODELS = sorted(path for path in STORED.glob("*/*.npz") if len(list(path.parent.glob(f"{path.stem}.*"))) > 1)


def same_table(text, path):
    for ours, stored in zip(text.split(), path.read_text().split(), strict=True):
        assert ours == stored or number(ours) == pytest.approx(number(stored), abs=0.02, rel=0.01)


@pytest.mark.parametrize("path", MODELS, ids=lambda path: f"{path.parent.name}-{path.stem}")
def test_a_stored_model_gives_its_answers(run, path):
    folder = path.parent
    scene = folder / "scene.png"
    if (folder / "tiny").exists():
        shutil.copytree(folder / "tiny", "tiny")
    kind = run.json("inspect", path)["kind"]
    if kind == "parser":
        run("segment run -o out --model", path, scene)
        assert (
            np.mean(np.asarray(Image.open("out/scene.png")) == np.asarray(Image.open(path.with_suffix(".png")))) > 0.99
        )
    elif kind == "detector":
        same_table(run("detect run --most 1 --model", path, scene), path.with_suffix(".tsv"))
    else:
        source = scene if path.stem.startswith("images") else folder / "features.npz"
        same_table(run("classify --model", path, source), path.with_suffix(".tsv"))


@pytest.mark.parametrize("folder", VERSIONS, ids=lambda folder: folder.name)
def test_stored_matrices_and_hierarchies_open(run, folder):
    kinds = {run.json("inspect", path)["kind"] for path in folder.glob("*.npz")}
    assert kinds == {"features", "kernels", "model", "hierarchy", "detector", "parser"}
    same_table(run("classify --model", folder / "model.npz", folder / "kernels.npz"), folder / "model.tsv")
    archive = read_archive(str(folder / "hierarchy.npz"))
    assert (next(tree_from(archive).ucm_bands((150, 120))) == archive["ucm"]).all()


def objects(node):
    """The tag and the keys of every object in a stored tree."""
    if not isinstance(node, list) or node[0] in ("array", "half"):
        return
    tag, content = node
    if tag not in ("list", "tuple", "dict"):
        yield tag, set(content)
    for item in content.values() if isinstance(content, dict) else content:
        yield from objects(item)


@pytest.mark.parametrize("folder", VERSIONS, ids=lambda folder: folder.name)
def test_no_stored_model_rests_on_a_default(folder):
    """A new field needs its old value in the migration; else retuning its default would change users' models."""
    trees = [read_archive(str(path)).meta.get("tree") for path in folder.glob("*.npz")]
    found = [entry for tree in trees for entry in objects(tree)]
    assert len(found) > 50
    for tag, keys in found:
        assert keys == set(schema_for(tag).attributes), tag
