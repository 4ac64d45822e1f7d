from pathlib import Path

import numpy as np
import pytest


@pytest.mark.parametrize("family", ["Dinov2", "ResNet"])
def test_a_model_in_a_folder_gives_channels(run, album, family):
    torch, transformers = (
        pytest.importorskip(name, reason="needs the extra `pretrained`") for name in ("torch", "transformers")
    )
    sizes = (
        {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2}
        if family == "Dinov2"
        else {"hidden_sizes": [8, 16], "depths": [1, 1]}
    )
    model = getattr(transformers, f"{family}Model")(getattr(transformers, f"{family}Config")(**sizes)).eval()
    model.save_pretrained("tiny")
    Path("tiny/preprocessor_config.json").write_text('{"image_mean": [0.4, 0.5, 0.6], "image_std": [0.2, 0.2, 0.2]}')
    common = 'descriptor = "network"\nmodel = "tiny"\nside = 56\n'
    Path("net.toml").write_text(
        f'[channels.token]\n{common}[channels.inner]\n{common}layer = 1\noutput = "patches"\ngrid = 2\n'
        '[channels.hog]\ndescriptor = "hog"'
    )
    from PIL import Image

    from mklseg.features.networks.descriptor import _load

    _load.cache_clear()
    run("features photos -c net.toml -o f.npz")
    pixels = (
        np.asarray(Image.open("photos/brick/0.png").resize((56, 56), Image.Resampling.BICUBIC)) / 255 - [0.4, 0.5, 0.6]
    ) / 0.2
    expected = (
        model(torch.tensor(pixels, dtype=torch.float32).permute(2, 0, 1)[None]).pooler_output.detach().numpy().ravel()
    )
    assert np.allclose(np.load("f.npz")["token"][0], expected / np.linalg.norm(expected), atol=1e-4)
    run("train-mkl f.npz --labels train.tsv --combine average -C 10 -o m.npz")
    assert run.table("classify photos --model m.npz")["label"] == run.table("classify f.npz --model m.npz")["label"]


def test_without_the_extra_the_error_gives_the_command(run, album, monkeypatch):
    monkeypatch.setitem(__import__("sys").modules, "transformers", None)
    assert "pip install '.[pretrained]'" in run("features photos -c pretrained -o f.npz", code=2)
