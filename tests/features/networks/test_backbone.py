"""Pinning, refusals, the caches and eight bits. None of it needs PyTorch."""

import hashlib
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from huggingface_hub import constants

from mklseg.features.networks import backbone, cache, sessions
from mklseg.features.networks.backbone import Backbone
from mklseg.features.networks.dense import DenseMaps, grid_for
from mklseg.features.networks.runners import LAST
from mklseg.features.picture import normalised
from mklseg.files.archive import read_archive

CHANNELS = """
[channels.own]
descriptor = "network"
model = "tiny"

[channels.inner]
descriptor = "network"
model = "tiny"
side = 48
layer = 1
output = "patches"
grid = 2
"""


@pytest.fixture
def config():
    Path("net.toml").write_text(CHANNELS)
    return "net.toml"


def embedding(network, image):
    runner = network.runner()
    return runner.run(runner.framed(image), [LAST]).embedding


def test_a_model_records_its_weights_and_refuses_others(run, album, write_dinov2, config):
    write_dinov2()
    run("features photos -c net.toml -o f.npz")
    run("train-mkl f.npz --labels train.tsv --combine average -C 10 -o m.npz")
    sha256 = hashlib.sha256(Path("tiny/model.safetensors").read_bytes()).hexdigest()
    assert read_archive("m.npz").meta["config"]["channels"]["own"]["sha256"] == sha256
    assert run.table("classify photos --model m.npz")["label"] == run.table("classify f.npz --model m.npz")["label"]
    write_dinov2(seed=1)
    assert "weights have changed" in run("classify photos --model m.npz", code=1)
    run("features photos -c net.toml --reuse f.npz -o other.npz")
    assert not np.allclose(np.load("other.npz")["own"], np.load("f.npz")["own"], atol=0.01)
    run("classify other.npz --model m.npz", code=1)
    write_dinov2()
    run("classify photos --model m.npz")
    Path("tiny/preprocessor_config.json").write_text('{"size": 32, "crop_size": 32}')
    assert "settings have changed" in run("classify photos --model m.npz", code=1)


def test_an_image_alone_has_the_features_that_it_has_among_others(run, album, write_dinov2, config):
    write_dinov2(width=192)
    run("features photos -c net.toml -o all.npz")
    run("features photos/brick/0.png -c net.toml -o one.npz")
    for channel in ("own", "inner"):
        assert np.allclose(np.load("one.npz")[channel][0], np.load("all.npz")[channel][0], atol=1e-6)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"rename": lambda key: key.replace("mlp", "ffn")}, "they lack"),
        ({"num_hidden_layers": 1}, "more than 1 layers"),
        ({"hidden_size": 16}, "do not fit"),
        ({"patch_size": 4}, "do not fit"),
        ({"num_attention_heads": 5}, "do not fit"),
        ({"hidden_size": "wide"}, "config.json"),
        ({"model_type": "vit_mae", "mask_ratio": 0.75}, "at random"),
        ({"model_type": "yolos", "num_detection_tokens": 100}, "detection tokens"),
    ],
)
def test_what_cannot_run_rightly_is_refused(run, album, write_dinov2, config, changes, cause):
    write_dinov2(**changes)
    assert cause in run("features photos -c net.toml -o f.npz", code=1)
    assert not Path("f.npz").exists()


@pytest.mark.parametrize("name", ["model.safetensors", "config.json", "preprocessor_config.json"])
def test_a_file_that_is_cut_short_or_missing_is_named(run, album, write_dinov2, config, name):
    path = Path(write_dinov2(), name)
    path.write_bytes(path.read_bytes()[:-9])
    assert "again" in run("features photos -c net.toml -o f.npz", code=1)
    path.unlink()
    assert "lacks" in run("features photos -c net.toml -o f.npz", code=1)


@pytest.mark.parametrize("settings", ['{"image_mean": [null, 1, 1]}', '{"image_std": 0}', '{"size": "224"}'])
def test_unusable_preprocessing_is_refused(run, album, write_dinov2, config, settings):
    Path(write_dinov2(), "preprocessor_config.json").write_text(settings)
    assert "its preprocessing" in run("features photos -c net.toml -o f.npz", code=1)


def test_only_other_architectures_need_the_extra(run, album, write_dinov2, config, monkeypatch):
    monkeypatch.setitem(sys.modules, "transformers", None)
    monkeypatch.setitem(sys.modules, "torch", None)
    write_dinov2()
    run("features photos -c net.toml -o f.npz")
    write_dinov2(model_type="swin")
    assert "pip install '.[pretrained]'" in run("features photos -c net.toml -o f.npz", code=2)


@pytest.mark.parametrize("saturates", [False, True])
def test_eight_bits_stay_close_to_float32(write_dinov2, photos, monkeypatch, saturates):
    if saturates:
        monkeypatch.setattr(sessions, "_bytes_saturate", lambda: True)
    exact = Backbone(write_dinov2(width=192))
    assert exact.pinned().precision == "int8"
    found = [DenseMaps(network)(photos["coffee"], 6, 9)[0] for network in (exact, exact.pinned())]
    cosines = (normalised(found[0]) * normalised(found[1])).sum(2)
    assert 0.995 < cosines.mean() < 1 - 1e-6


def test_a_damaged_or_unwritable_cache_only_costs_time(write_dinov2, photos, monkeypatch, tmp_path):
    monkeypatch.setattr(constants, "HF_ASSETS_CACHE", str(tmp_path / "assets"))
    network = Backbone(write_dinov2())
    right = embedding(network, photos["coffee"])
    for path in (tmp_path / "assets").glob("*/*/weights.bin"):
        path.write_bytes(path.read_bytes()[:100])
    monkeypatch.setattr(backbone, "_runners", {})
    assert np.allclose(embedding(network, photos["coffee"]), right)
    shutil.rmtree(tmp_path / "assets")
    (tmp_path / "assets").write_text("a file, in which no folder can be made")
    monkeypatch.setattr(backbone, "_runners", {})
    assert np.allclose(embedding(network, photos["coffee"]), right)


def test_jobs_that_start_together_build_once(tmp_path):
    built = []

    def build(folder):
        built.append(folder)
        (folder / "result").write_text("whole")

    with ThreadPoolExecutor(8) as pool:
        folders = list(pool.map(lambda _: cache.cached_folder(str(tmp_path), build), range(20)))
    assert len(built) == 1
    assert {(folder / "result").read_text() for folder in folders} == {"whole"}


def test_tiles_agree_with_single_passes_and_cover_the_grid(write_dinov2, photos):
    whole = DenseMaps(Backbone(write_dinov2()), layers=(1, LAST))
    image = photos["coffee"].resize((8 * 14, 8 * 6))
    tiled = replace(whole, tile=8, overlap=2)(image, 6, 14)
    left = whole(image.crop((0, 0, 64, 48)), 6, 8)
    right = whole(image.crop((48, 0, 112, 48)), 6, 8)
    for layer in range(2):
        assert np.allclose(tiled[layer][:, :6], left[layer][:, :6], atol=1e-5)
        assert np.allclose(tiled[layer][:, 8:], right[layer][:, 2:], atol=1e-5)
        assert np.allclose(tiled[layer][:, 6], (2 * left[layer][:, 6] + right[layer][:, 0]) / 3, atol=1e-4)


@pytest.mark.parametrize("size", [(1, 1), (900, 2), (3, 700), (640, 480)])
def test_any_image_gets_a_map(write_dinov2, noise, size):
    rows, columns = grid_for(size, 50)
    assert 35 <= rows * columns <= 65
    (found,) = DenseMaps(Backbone(write_dinov2()), tile=5, overlap=1)(noise(*size), rows, columns)
    assert found.shape == (rows, columns, 32)
    assert np.abs(found).sum(2).min() > 1
