"""A user's own .onnx file as a network."""

from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper
from PIL import Image

MIXING = np.random.default_rng(0).normal(size=(100, 3)).astype(np.float32)


def write_network(shape=("n", 3, "h", "w"), mixing=MIXING, noisy=False, **options):
    """It mixes the colours of 8×8 blocks into a map, and returns the map and its mean."""
    nodes = [
        helper.make_node("RandomUniformLike" if noisy else "Identity", ["image"], ["same"]),
        helper.make_node("AveragePool", ["same"], ["blocks"], kernel_shape=[8, 8], strides=[8, 8]),
        helper.make_node("Conv", ["blocks", "mixing"], ["map"]),
        helper.make_node("ReduceMean", ["map"], ["mean"], axes=[2, 3], keepdims=0),
    ]
    inputs = [helper.make_tensor_value_info("image", TensorProto.FLOAT, shape)]
    outputs = [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in ("map", "mean")]
    graph = helper.make_graph(
        nodes, "net", inputs, outputs, [numpy_helper.from_array(mixing[..., None, None], "mixing")]
    )
    onnx.save(
        helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8), "net.onnx", **options
    )
    common = 'descriptor = "network"\nmodel = "net.onnx"\n'
    Path("net.toml").write_text(f'[channels.own]\n{common}[channels.grid]\n{common}output = "patches"\ngrid = 2')


@pytest.mark.parametrize("shape", [("n", 3, "h", "w"), (2, 3, 32, 48)])
def test_its_vector_and_its_map_become_channels(run, album, shape):
    write_network(shape)
    colour = np.asarray(Image.open("photos/brick/0.png")).mean((0, 1)) / 255
    for mean, deviation in (([0.485, 0.456, 0.406], [0.229, 0.224, 0.225]), ([0.1, 0.2, 0.9], [1, 2, 3])):
        run("features photos -c net.toml -o f.npz")
        expected = MIXING @ ((colour - mean) / deviation)
        assert np.load("f.npz")["own"][0] @ expected / np.linalg.norm(expected) > 0.999
        assert np.load("f.npz")["grid"].shape == (24, 400)
        Path("preprocessor_config.json").write_text('{"image_mean": [0.1, 0.2, 0.9], "image_std": [1, 2, 3]}')


def test_weights_in_a_second_file_are_pinned_too(run, album):
    write_network(save_as_external_data=True, location="tensors")
    run("features photos -c net.toml -o f.npz")
    Path("tensors").write_bytes(Path("tensors").read_bytes()[::-1])
    assert "weights have changed" in run("features photos -c f.npz -o g.npz", code=1)


def test_unsuitable_files_are_refused(run, album):
    write_network(noisy=True)
    assert "different outputs" in run("features photos -c net.toml -o f.npz", code=1)
    write_network(mixing=MIXING * np.nan)
    assert "no finite" in run("features photos -c net.toml -o f.npz", code=1)
    Path("net.onnx").write_text("version https://git-lfs")
    assert "not an ONNX model" in run("features photos -c net.toml -o f.npz", code=1)
