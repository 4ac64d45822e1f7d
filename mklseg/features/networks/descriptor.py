"""Channels from a pretrained Transformers vision model, such as DINOv2 (Oquab et al. 2023)."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, Literal

import numpy as np

from mklseg.features.picture import Picture, normalised
from mklseg.features.pyramid import axis_shares
from mklseg.support.errors import DataError, OptionError
from mklseg.support.stored import stored
from mklseg.support.threads import thread_count

_INSTALL = "pretrained channels need PyTorch and Transformers; in mklseg's folder, run: pip install '.[pretrained]'"


@dataclass(frozen=True)
class Layer:
    """One layer's output: `token` is (images, width), and `patches` is (images, rows, columns, width)."""

    token: np.ndarray
    patches: np.ndarray


@stored("features.network", "model side layer output grid")
@dataclass(frozen=True)
class Network:
    """The class token, or patches pooled on a `grid`, from the output of `layer` (default: the last).

    `model` is a name on the model hub, or a folder. The whole image is squeezed to `side` pixels a side.
    """

    model: str = "facebook/dinov2-small"
    side: int = 224
    layer: int | None = None
    output: Literal["token", "patches"] = "token"
    grid: int = 1

    def mirror(self) -> None:
        """A network's features do not mirror by reordering."""

    def chosen(self, layers: list[Layer]) -> Layer:
        if self.layer and self.layer >= len(layers):
            raise OptionError(f"{self.model} has {len(layers) - 1} layers, so there is no layer {self.layer}")
        return layers[self.layer or -1]

    def pool(self, layers: list[Layer]) -> np.ndarray:
        layer = self.chosen(layers)
        if self.output == "token":
            return normalised(layer.token)
        down, across = (axis_shares(length, self.grid) for length in layer.patches.shape[1:3])
        pooled = np.einsum("ay,bx,nyxw->nabw", down, across, normalised(layer.patches), optimize=True)
        return normalised(pooled.reshape(len(pooled), -1))


@cache
def _load(name: str) -> tuple[Any, np.ndarray, np.ndarray]:
    """The model on the best device, and the mean and deviation of the pixels that it expects."""
    os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
    try:
        import torch
        import transformers
    except ImportError:
        raise OptionError(_INSTALL) from None
    transformers.logging.set_verbosity_error()
    torch.set_num_threads(thread_count())
    try:
        model = transformers.AutoModel.from_pretrained(name, trust_remote_code=False, dtype=torch.float32)
        # The processor's settings are read directly: building the processor itself would need torchvision.
        settings = transformers.ImageProcessingMixin.get_image_processor_dict(name)[0]
    except (OSError, ValueError, ImportError) as error:
        cause = str(error).strip().splitlines()[0]
        raise DataError(f"{name}: cannot load this model ({cause}); give its name on the hub, or a folder") from None
    model = getattr(model, "vision_model", model)
    if model.main_input_name != "pixel_values":
        raise DataError(f"{name}: is not a vision model; choose one that takes images")
    mean, deviation = (np.array(settings.get(key, 0.5), np.float32) for key in ("image_mean", "image_std"))
    return model.eval().to("cuda" if torch.cuda.is_available() else "cpu"), mean, deviation


def _layer(state: np.ndarray) -> Layer:
    if state.ndim == 4:  # a convolutional map, whose mean stands in for the class token
        return Layer(state.mean((2, 3)), state.transpose(0, 2, 3, 1))
    side = int(state.shape[1] ** 0.5)
    patches = state[:, -side * side :]
    token = state[:, 0] if state.shape[1] > side * side else patches.mean(1)
    return Layer(token, patches.reshape(len(state), side, side, -1))


def run_network(name: str, side: int, pictures: Sequence[Picture]) -> list[Layer]:
    """Every layer's output for a batch, from the embedding on."""
    model, mean, deviation = _load(name)
    import torch

    pixels = np.stack([(picture.squeezed(side, side, "RGB") - mean) / deviation for picture in pictures])
    with torch.inference_mode():
        try:
            result = model(torch.from_numpy(pixels).permute(0, 3, 1, 2).to(model.device), output_hidden_states=True)
        except ValueError as error:
            raise OptionError(f"{name}: {error} Set `side` in the config") from None
    return [_layer(state.cpu().numpy()) for state in (*result.hidden_states[:-1], result.last_hidden_state)]
