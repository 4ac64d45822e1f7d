import json
from pathlib import Path

import numpy as np
import pytest
from huggingface_hub import constants
from safetensors.numpy import save_file


@pytest.fixture(autouse=True)
def own_caches(tmp_path_factory, tmp_path, monkeypatch):
    """No test reads or writes the user's caches, or reaches the hub."""
    monkeypatch.setattr(constants, "HF_ASSETS_CACHE", str(tmp_path_factory.getbasetemp() / "assets"))
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    monkeypatch.chdir(tmp_path)


def write_tiny_dinov2(folder="tiny", width=32, seed=0, rename=lambda key: key, **config):
    """Write a random DINOv2 of two layers, without PyTorch. A few of its channels are huge, as a trained one's are."""
    rng = np.random.default_rng(seed)
    tensors = {
        "embeddings.cls_token": rng.normal(size=(1, 1, width)),
        "embeddings.position_embeddings": rng.normal(size=(1, 17, width)),
        "embeddings.patch_embeddings.projection.weight": rng.normal(size=(width, 3, 8, 8)) / 8,
        "embeddings.patch_embeddings.projection.bias": 40.0 * (np.arange(width) == 3),
        "layernorm.weight": 1.0 * (np.arange(width) != 3),
        "layernorm.bias": np.zeros(width),
    }
    linears = {f"attention.attention.{name}": (width, width) for name in ("query", "key", "value")}
    linears |= {"attention.output.dense": (width, width), "mlp.fc1": (4 * width, width)}
    linears |= {"mlp.fc2": (width, 4 * width)}
    for prefix in ("encoder.layer.0.", "encoder.layer.1."):
        for name, shape in linears.items():
            tensors[f"{prefix}{name}.weight"] = rng.normal(size=shape) / shape[1] ** 0.5
            tensors[f"{prefix}{name}.bias"] = rng.normal(size=shape[0]) / 10
        for number in "12":
            tensors[f"{prefix}norm{number}.weight"] = np.where(np.arange(width) == 3, 0.05, 3)
            tensors[f"{prefix}norm{number}.bias"] = np.zeros(width)
            tensors[f"{prefix}layer_scale{number}.lambda1"] = np.ones(width)
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    save_file({rename(key): value.astype(np.float32) for key, value in tensors.items()}, folder / "model.safetensors")
    sizes = {"hidden_size": width, "num_hidden_layers": 2, "num_attention_heads": 2, "patch_size": 8}
    (folder / "config.json").write_text(json.dumps({"model_type": "dinov2", "image_size": 32, **sizes, **config}))
    (folder / "preprocessor_config.json").write_text('{"size": {"shortest_edge": 40}, "crop_size": 32}')
    return str(folder)


@pytest.fixture
def write_dinov2():
    return write_tiny_dinov2
