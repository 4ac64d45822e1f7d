"""Runs a user's own .onnx file, which takes one image and returns vectors, tokens or maps."""

from collections.abc import Collection

import numpy as np
from PIL import Image

from mklseg.features.networks.checkpoints import Checkpoint
from mklseg.features.networks.preprocessing import IMAGENET, Preprocessing
from mklseg.features.networks.runners import Activations, Layer, foreign_layer, layer_number
from mklseg.features.networks.sessions import open_session
from mklseg.support.errors import DataError
from mklseg.support.messages import note

_INPUT_TYPES = {"tensor(float)": np.float32, "tensor(float16)": np.float16, "tensor(uint8)": np.uint8}
_EMBEDDING_NAMES = ("image_embeds", "pooler_output")  # as Transformers' models are exported


class OnnxFile:
    """A Runner whose layers are the file's outputs of tokens or maps, in order; without any, its vectors are."""

    patch = 16

    def __init__(self, checkpoint: Checkpoint) -> None:
        self._name = checkpoint.name
        try:
            self._session = open_session(checkpoint.weights[0])
        except Exception as error:  # the runtime's errors share no other base
            raise DataError(f"{self._name}: ONNX Runtime cannot load it ({error}); export it again") from None
        inputs = self._session.get_inputs()
        shape = inputs[0].shape if len(inputs) == 1 else []
        if len(shape) != 4 or inputs[0].type not in _INPUT_TYPES:
            raise DataError(f"{self._name}: must take one input, of images as (1, 3, height, width); export it so")
        self._input = inputs[0]
        self._colour_last = shape[3] == 3 and shape[1] != 3
        height, width = shape[1:3] if self._colour_last else shape[2:]
        self._fixed_size = (width, height) if isinstance(width, int) and isinstance(height, int) else None
        self._batch = shape[0] if isinstance(shape[0], int) else 1
        self._preprocessing = Preprocessing(self._name, checkpoint.preprocessor or self._usual_settings())
        noise = self.framed(Image.fromarray(np.random.default_rng(0).integers(256, size=(224, 224, 3), dtype=np.uint8)))
        outputs = self._outputs(noise)
        if not all(map(np.array_equal, outputs.values(), self._outputs(noise).values())):
            raise DataError(f"{self._name}: gives one image different outputs; export it without dropout or masking")
        self.depth = sum(value.ndim > 1 for value in outputs.values()) or len(outputs)

    def _usual_settings(self) -> dict[str, object]:
        width, height = self._fixed_size or (224, 224)
        resizing = {"size": {"width": width, "height": height}, "resample": Image.Resampling.BICUBIC}
        if self._input.type == "tensor(uint8)":
            return resizing | {"do_rescale": False, "do_normalize": False}
        note(f"{self._name}: has no preprocessor_config.json beside it, so images are normalised as for ImageNet")
        return {**resizing, **IMAGENET}

    def framed(self, image: Image.Image) -> np.ndarray:
        return self.normalised(self._preprocessing.framed(image))

    def normalised(self, image: Image.Image) -> np.ndarray:
        return self._preprocessing.normalised(image.resize(self._fixed_size or image.size, Image.Resampling.BICUBIC))

    def _outputs(self, pixels: np.ndarray) -> dict[str, np.ndarray]:
        """The outputs that hold real numbers, without their batch axis."""
        image = pixels if self._colour_last else pixels.transpose(2, 0, 1)
        batch = np.repeat(image[None], self._batch, 0).astype(_INPUT_TYPES[self._input.type])
        try:
            values = self._session.run(None, {self._input.name: batch})
        except Exception as error:
            size = f"{pixels.shape[1]}×{pixels.shape[0]}"
            raise DataError(f"{self._name}: fails on an RGB image of {size} ({error}); set `side`") from None
        outputs = {
            output.name: value[0].astype(np.float32)
            for output, value in zip(self._session.get_outputs(), values, strict=True)
            if isinstance(value, np.ndarray) and value.dtype.kind == "f" and 2 <= value.ndim <= 4
        }
        if not outputs or not all(np.isfinite(value).all() for value in outputs.values()):
            raise DataError(f"{self._name}: returns no finite vector, tokens or map for an image; export its features")
        return outputs

    def _layer(self, state: np.ndarray, shape: tuple[int, ...]) -> Layer:
        if state.ndim == 1:
            return Layer(state, state[None, None])
        colour_last = state.ndim == 3 and self._colour_last
        return foreign_layer(self._name, state.transpose(2, 0, 1) if colour_last else state, shape)

    def run(self, pixels: np.ndarray, layers: Collection[int]) -> Activations:
        outputs = self._outputs(pixels)
        vectors = [value for value in outputs.values() if value.ndim == 1]
        states = [value for value in outputs.values() if value.ndim > 1] or vectors
        found = {
            layer: self._layer(states[layer_number(self._name, layer, self.depth) - 1], pixels.shape)
            for layer in layers
        }
        embeddings = [outputs[name].ravel() for name in _EMBEDDING_NAMES if name in outputs] + vectors
        return Activations(found, embeddings[0] if embeddings else self._layer(states[-1], pixels.shape).token)
