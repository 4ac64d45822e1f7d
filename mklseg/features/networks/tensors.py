"""Reads a vision transformer's tensors from safetensors, and refuses a checkpoint that lacks any."""

from contextlib import ExitStack
from dataclasses import dataclass

import ml_dtypes  # noqa: F401 (teaches NumPy bfloat16)
import numpy as np
from safetensors import SafetensorError, safe_open

from mklseg.features.networks.checkpoints import Checkpoint
from mklseg.support.errors import DataError


@dataclass(frozen=True)
class Affine:
    """x ↦ x @ weight + bias, with `weight` as (inputs, outputs)."""

    weight: np.ndarray
    bias: np.ndarray

    def after(self, matrix: np.ndarray) -> "Affine":
        """This map, applied to x @ matrix."""
        return Affine(matrix @ self.weight, self.bias)

    def then(self, matrix: np.ndarray) -> "Affine":
        """This map's output @ matrix."""
        return Affine(self.weight @ matrix, self.bias @ matrix)

    def after_scaling(self, gain: np.ndarray, offset: np.ndarray) -> "Affine":
        """This map, applied to x·gain + offset."""
        return Affine(gain[:, None] * self.weight, offset @ self.weight + self.bias)

    def then_scaling(self, gain: np.ndarray) -> "Affine":
        """This map's output times `gain`."""
        return Affine(self.weight * gain, self.bias * gain)


class Tensors(ExitStack):
    """A checkpoint's tensors, as float64, by their names inside the vision model.

    That model may be part of a classifier, or stand beside a text model; the tensor `anchor` shows where it is.
    """

    def __init__(self, checkpoint: Checkpoint, anchor: str) -> None:
        super().__init__()
        self._name = checkpoint.name
        try:
            files = [self.enter_context(safe_open(path, "np")) for path in checkpoint.weights]
        except SafetensorError as error:
            raise DataError(f"{self._name}: its weights are damaged ({error}); delete and fetch them again") from None
        self._files = {key: file for file in files for key in file.keys()}  # noqa: SIM118 (it is no dict)
        prefixes = [key.removesuffix(anchor) for key in self._files if key.endswith(anchor)]
        self._prefix = min(prefixes, key=len, default="")

    def _key(self, name: str) -> str | None:
        return next((key for key in (self._prefix + name, name) if key in self._files), None)

    def __contains__(self, name: str) -> bool:
        return self._key(name) is not None

    def __getitem__(self, name: str) -> np.ndarray:
        key = self._key(name)
        if key is None:
            raise self.mismatch(f"they lack {name!r}")
        values = self._files[key].get_tensor(key).astype(np.float64)
        if not np.isfinite(values).all():
            raise DataError(f"{self._name}: its tensor {key!r} holds NaN or infinity; choose another checkpoint")
        return values

    def mismatch(self, reason: str) -> DataError:
        """The error for weights that belong to another network."""
        return DataError(f"{self._name}: the weights do not fit its config.json ({reason}); save or fetch it again")

    def affine(self, name: str, has_bias: bool = True) -> Affine:
        """A linear layer. A convolution's inputs are ordered as an image's pixels are: by row, column and colour."""
        weight = self[f"{name}.weight"]
        if weight.ndim == 4:
            weight = weight.transpose(0, 2, 3, 1).reshape(len(weight), -1)
        return Affine(weight.T, self[f"{name}.bias"] if has_bias else np.zeros(len(weight)))

    def norm(self, name: str) -> tuple[np.ndarray, np.ndarray]:
        """A layer norm's gain and offset."""
        return self[f"{name}.weight"], self[f"{name}.bias"]
