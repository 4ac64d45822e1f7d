"""Every way of running a network, against Transformers on small random checkpoints."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from mklseg.features.networks.backbone import Backbone
from mklseg.features.networks.runners import EMBEDDING, LAST
from mklseg.features.networks.transformer import VisionTransformer
from mklseg.support.errors import DataError

torch = pytest.importorskip("torch", reason="needs the extra `pretrained`")
transformers = pytest.importorskip("transformers", reason="needs the extra `pretrained`")

SIZES = {"hidden_size": 24, "num_hidden_layers": 2, "num_attention_heads": 2, "patch_size": 8, "image_size": 48}
WIDE = SIZES | {"intermediate_size": 40}
TEXT = {"hidden_size": 24, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 8, "vocab_size": 9}
CROP = {"size": {"shortest_edge": 54}, "crop_size": {"height": 48, "width": 48}}
SQUEEZE = {"size": {"height": 48, "width": 48}}
FAMILIES = {
    "ViTForImageClassification": ("ViTConfig", WIDE | {"qkv_bias": False}, "ViT", SQUEEZE),
    "Dinov2Model": ("Dinov2Config", SIZES | {"use_swiglu_ffn": True, "image_size": 80}, "Bit", CROP),
    "Dinov2WithRegistersModel": ("Dinov2WithRegistersConfig", SIZES | {"image_size": 80}, "Bit", CROP),
    "CLIPModel": ("CLIPConfig", {"vision_config": WIDE, "text_config": TEXT, "projection_dim": 7}, "CLIP", CROP),
    "CLIPVisionModel": ("CLIPVisionConfig", WIDE, "CLIP", CROP),
    "SiglipModel": ("SiglipConfig", {"vision_config": WIDE, "text_config": TEXT}, "Siglip", SQUEEZE),
    "Siglip2VisionModel": ("Siglip2VisionConfig", WIDE | {"num_patches": 36}, "Siglip2", {"patch_size": 8}),
    "ResNetModel": ("ResNetConfig", {"hidden_sizes": [8, 16], "depths": [1, 1]}, "ConvNext", {"size": 48}),
}


def saved(name, dtype=None, **options):
    """A model whose every tensor is random, and its image processor, both saved in `net`."""
    config, sizes, processor, settings = FAMILIES[name]
    torch.manual_seed(0)
    model = getattr(transformers, name)(getattr(transformers, config)(**sizes)).eval().requires_grad_(False)
    for parameter in model.parameters():
        parameter += 0.1 * torch.randn_like(parameter)
    model.to(dtype).save_pretrained("net", **options)
    processor = getattr(transformers, f"{processor}ImageProcessor")(**settings)
    processor.save_pretrained("net")
    return model.float(), processor


def expected(model, inputs, **options):
    """Layer 1, the last layer, and the embedding."""
    vision = getattr(model, "vision_model", getattr(model, "vit", model))
    result = vision(*inputs, output_hidden_states=True, **options)
    embedding = result.last_hidden_state[:, 0] if result.pooler_output is None else result.pooler_output
    embedding = getattr(model, "visual_projection", torch.nn.Identity())(embedding)
    return result.hidden_states[1][0].numpy(), result.last_hidden_state[0].numpy(), embedding.numpy().ravel()


def assert_same(found, first, last, embedding):
    assert np.allclose(found.embedding, embedding, atol=2e-4)
    for layer, tokens in ((found.layers[1], first), (found.layers[LAST], last)):
        patches = layer.patches.reshape(-1, layer.patches.shape[2])
        assert np.allclose(patches, tokens[-len(patches) :], atol=2e-4)
        assert np.allclose(layer.token, tokens[0] if len(tokens) > len(patches) else tokens.mean(0), atol=2e-4)


@pytest.mark.parametrize("gpu_route", [False, True])
@pytest.mark.parametrize("name", list(FAMILIES)[:6])
def test_a_transformer_equals_the_reference_at_any_size(name, gpu_route, photos, monkeypatch):
    monkeypatch.setattr("mklseg.features.networks.backbone.has_gpu", lambda: gpu_route)
    model, processor = saved(name)
    runner = Backbone("net").runner()
    assert isinstance(runner, VisionTransformer) != gpu_route
    assert runner.depth == 2
    image = photos["coffee"]
    inputs = processor(images=image, return_tensors="pt")["pixel_values"]
    assert np.allclose(runner.framed(image), inputs[0].permute(1, 2, 0), atol=0.02)  # torchvision rounds otherwise
    options = {} if name.startswith("Dinov2") else {"interpolate_pos_encoding": True}
    for pixels in (runner.framed(image), runner.normalised(image.resize((104, 32)))):
        inputs = torch.from_numpy(pixels).permute(2, 0, 1)[None]
        first, last, embedding = expected(model, [inputs], **options)
        assert_same(runner.run(pixels, [1, LAST]), first, last, embedding)
        assert np.allclose(runner.run(pixels, [EMBEDDING]).embedding, embedding, atol=2e-4)


def test_naflex_keeps_the_aspect_as_the_reference_does(photos):
    model, processor = saved("Siglip2VisionModel")
    runner = Backbone("net").runner()
    for image in (photos["coffee"], photos["coffee"].resize((31, 170))):
        inputs = processor(images=image, return_tensors="pt")
        found = runner.run(runner.framed(image), [1, LAST])
        rows, columns = inputs["spatial_shapes"][0].tolist()
        assert found.layers[1].patches.shape[:2] == (rows, columns)
        arguments = [inputs[key] for key in ("pixel_values", "pixel_attention_mask", "spatial_shapes")]
        assert np.allclose(found.embedding, expected(model, arguments)[2], atol=5e-3)


def test_shards_of_bfloat16_load(photos):
    model, _ = saved("Dinov2Model", torch.bfloat16, max_shard_size="20KB")
    assert len(Backbone("net").checkpoint().weights) > 1
    runner = Backbone("net").runner()
    pixels = runner.framed(photos["coffee"])
    assert_same(runner.run(pixels, [1, LAST]), *expected(model, [torch.from_numpy(pixels).permute(2, 0, 1)[None]]))


def test_another_architecture_runs_through_transformers(run, album):
    model, processor = saved("ResNetModel")
    common = 'descriptor = "network"\nmodel = "net"\n'
    Path("net.toml").write_text(f'[channels.own]\n{common}[channels.inner]\n{common}layer = 1\noutput = "patches"')
    run("features photos -c net.toml -o f.npz")
    inputs = processor(images=Image.open("photos/brick/0.png"), return_tensors="pt")["pixel_values"]
    embedding = expected(model, [inputs])[2]
    assert np.allclose(np.load("f.npz")["own"][0], embedding / np.linalg.norm(embedding), atol=1e-5)
    config = Path("net/config.json")
    config.write_text(config.read_text().replace("    1,\n    1\n", "    2,\n    1\n"))
    with pytest.raises(DataError, match=r"do not fit its config\.json"):
        Backbone("net").runner()
