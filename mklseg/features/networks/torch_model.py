"""Runs any other vision model, and every model on a GPU, through Transformers: the extra `pretrained`."""

import inspect
import shutil
from collections.abc import Collection
from functools import cache
from importlib.util import find_spec
from typing import Any

import numpy as np
from PIL import Image

from mklseg.features.networks.checkpoints import Checkpoint
from mklseg.features.networks.families import architecture_of
from mklseg.features.networks.preprocessing import Preprocessing
from mklseg.features.networks.runners import LAST, Activations, Layer, foreign_layer, layer_number
from mklseg.support.errors import DataError, OptionError, some
from mklseg.support.lazy import cached_property


@cache
def has_gpu() -> bool:
    """Whether the extra is installed, and sees a CUDA device. PyTorch is imported only where there is a driver."""
    if not (shutil.which("nvidia-smi") and find_spec("torch") and find_spec("transformers")):
        return False
    import torch

    return bool(torch.cuda.is_available())


def _first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0]


class TorchModel:
    """A Runner in float32. Its layers are the model's hidden states."""

    def __init__(self, checkpoint: Checkpoint) -> None:
        self._name = checkpoint.name
        self._folder = str(checkpoint.weights[0].parent)
        try:
            import torch
            import transformers
        except ImportError:
            raise OptionError(
                f"{self._name}: this architecture needs PyTorch and Transformers; "
                "in mklseg's folder, run: pip install '.[pretrained]'"
            ) from None
        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        torch.set_num_threads(1)  # images are spread over the threads
        torch.backends.cudnn.allow_tf32 = False  # a GPU then gives a processor's features
        self._device = "cuda" if has_gpu() else "cpu"
        whole, self._has_pooler = self._load()
        whole = whole.eval().to(self._device)
        self._model = getattr(whole, "vision_model", whole)
        self._projection = getattr(whole, "visual_projection", None)
        arguments = inspect.signature(self._model.forward).parameters
        if "pixel_values" not in arguments:
            raise DataError(f"{self._name}: is not a vision model; choose one that takes images")
        self._options = {"interpolate_pos_encoding": True} if "interpolate_pos_encoding" in arguments else {}
        patch = getattr(self._model.config, "patch_size", None)
        self.patch = patch if isinstance(patch, int) and patch >= 8 else 16
        architecture = architecture_of(checkpoint)
        self._is_known = architecture is not None
        defaults = architecture.family.preprocessor if architecture else {}
        self._preprocessing = Preprocessing(self._name, {**defaults, **checkpoint.preprocessor})
        if checkpoint.config.get("model_type") == "vit":  # its embedding is its class token, here as on a processor
            self._has_pooler = False

    def _load(self) -> tuple[Any, bool]:
        """The model, and whether the checkpoint holds the weights of its pooler."""
        import torch
        import transformers

        try:
            config = transformers.AutoConfig.from_pretrained(self._folder, trust_remote_code=False)
            projected = "CLIPVisionModelWithProjection" in (config.architectures or ())
            kind = transformers.CLIPVisionModelWithProjection if projected else transformers.AutoModel
            model, report = kind.from_pretrained(
                self._folder, trust_remote_code=False, dtype=torch.float32, output_loading_info=True
            )
        except Exception as error:  # each architecture and format fails in its own way
            raise DataError(
                f"{self._name}: Transformers cannot load it ({_first_line(error)}); choose another"
            ) from None
        unused = ("mask_token", "num_batches_tracked")
        missing = sorted(key for key in report["missing_keys"] if not key.endswith(unused))
        needed = [key for key in missing if not key.startswith("pooler.")]
        if needed:
            raise DataError(
                f"{self._name}: the weights do not fit its config.json (they lack {some(needed)}); "
                "save or fetch it again"
            )
        return model, not missing

    @cached_property
    def _processor(self) -> Any:
        import transformers

        try:
            return transformers.AutoImageProcessor.from_pretrained(self._folder, trust_remote_code=False)
        except (ImportError, OSError, ValueError) as error:
            raise DataError(
                f"{self._name}: its image processor does not load ({_first_line(error)}); set `side` in the config"
            ) from None

    def framed(self, image: Image.Image) -> np.ndarray:
        if self._is_known:
            return self.normalised(self._preprocessing.framed(image))
        return self._processor(images=image, return_tensors="pt")["pixel_values"][0].numpy().transpose(1, 2, 0)

    def normalised(self, image: Image.Image) -> np.ndarray:
        return self._preprocessing.normalised(image)

    def _embedding(self, result: Any) -> Any:
        pooled = getattr(result, "pooler_output", None) if self._has_pooler else None
        return pooled if pooled is None or self._projection is None else self._projection(pooled)

    def _forward(self, pixels: np.ndarray) -> tuple[list[Any], Any]:
        """The hidden states from the embedding layer on, and the model's own pooling of them, if it has one."""
        import torch

        batch = torch.from_numpy(pixels).permute(2, 0, 1)[None].to(self._device)
        with torch.inference_mode():
            try:
                result = self._model(pixel_values=batch, output_hidden_states=True, **self._options)
                return [*result.hidden_states[:-1], result.last_hidden_state], self._embedding(result)
            except (ValueError, RuntimeError, TypeError, AttributeError) as error:
                raise DataError(
                    f"{self._name}: fails on an image of {pixels.shape[1]}×{pixels.shape[0]} ({_first_line(error)}); "
                    "set `side` in the config, or choose another model"
                ) from None

    @cached_property
    def depth(self) -> int:
        side = getattr(self._model.config, "image_size", None)
        side = side if isinstance(side, int) else 224
        states, _ = self._forward(np.zeros((side, side, 3), np.float32))
        return len(states) - 1

    def run(self, pixels: np.ndarray, layers: Collection[int]) -> Activations:
        states, embedding = self._forward(pixels)

        def read(layer: int) -> Layer:
            state = states[layer_number(self._name, layer, len(states) - 1)]
            return foreign_layer(self._name, state[0].cpu().numpy(), pixels.shape)

        found = {layer: read(layer) for layer in layers}
        return Activations(found, read(LAST).token if embedding is None else embedding.cpu().numpy().ravel())
