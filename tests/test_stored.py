"""Files that a release wrote still open, and still give the outputs that are stored beside them."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from mklseg.files.archive import read_archive
from mklseg.files.segmentations import tree_from
from mklseg.files.text import number
from mklseg.support.stored import schema_for

VERSIONS = sorted((Path(__file__).parent / "stored").glob("[0-9]*"))


def same_table(text, path):
    for ours, stored in zip(text.split(), path.read_text().split(), strict=True):
        assert ours == stored or number(ours) == pytest.approx(number(stored), abs=0.02, rel=0.01)


@pytest.mark.parametrize("folder", VERSIONS, ids=lambda folder: folder.name)
def test_stored_files_give_their_outputs(run, folder):
    kinds = {run.json("inspect", path)["kind"] for path in folder.glob("*.npz")}
    assert kinds == {"features", "kernels", "model", "hierarchy", "detector", "parser"}
    for source in ("features.npz", "kernels.npz"):
        same_table(run("classify --model", folder / "model.npz", folder / source), folder / "model.tsv")
    scene = folder / "scene.png"
    same_table(run("classify --model", folder / "images.npz", scene), folder / "images.tsv")
    for method in ("structured", "intersection", "regions", "multiplicative", "constellation"):
        same_table(run("detect run --most 1 --model", folder / f"{method}.npz", scene), folder / f"{method}.tsv")
    run("segment run -o out --model", folder / "parser.npz", scene)
    assert np.mean(np.asarray(Image.open("out/scene.png")) == np.asarray(Image.open(folder / "parser.png"))) > 0.99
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
