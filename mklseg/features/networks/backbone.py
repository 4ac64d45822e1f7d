"""Names a pretrained network in a way that archives can store, and loads exactly that network."""

import threading
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal, Self

from mklseg.features.networks.checkpoints import Checkpoint, find_checkpoint
from mklseg.features.networks.families import architecture_of
from mklseg.features.networks.onnx_file import OnnxFile
from mklseg.features.networks.runners import Runner
from mklseg.features.networks.torch_model import TorchModel, has_gpu
from mklseg.features.networks.transformer import VisionTransformer
from mklseg.support.errors import DataError
from mklseg.support.stored import stored

# The models of the shipped configs: the commit that is fetched, and the SHA-256 of its weights.
PINNED = {
    "facebook/dinov2-small": (
        "ed25f3a31f01632728cabb09d1542f84ab7b0056",
        "ae1e99fcefd534ed978cdeb8326f08030c96e28b7a81ffcbc98a857c84d14be1",
    ),
    "facebook/dinov2-base": (
        "f9e44c814b77203eaa57a6bdbbd535f21ede1415",
        "d73036b56966966d07975d696bde331762f37297e2f095de8cea0040c3aa0841",
    ),
    "google/siglip2-base-patch16-224": (
        "75de2d55ec2d0b4efc50b3e9ad70dba96a7b2fa2",
        "612923381c76ec5a9bed335d1c48827e3f2e506ac31b044b63b2031fadee6a0b",
    ),
}
# Keys of config.json that mark a model whose tokens are not the image's patches.
_REFUSED = {
    "mask_ratio": "hides patches at random",
    "num_detection_tokens": "mixes detection tokens with its patches",
    "num_queries": "returns detection queries in place of patches",
}

_runners: dict[tuple[str, ...], Runner] = {}
_loading = threading.Lock()


def _new_runner(checkpoint: Checkpoint, quantised: bool) -> Runner:
    kind = checkpoint.weights[0].suffix.lower()
    if kind == ".onnx":
        return OnnxFile(checkpoint)
    for key, fault in _REFUSED.items():
        if checkpoint.config.get(key):
            raise DataError(f"{checkpoint.name}: {fault}, so it cannot describe images; choose a model such as DINOv2")
    architecture = architecture_of(checkpoint)
    if architecture is None or kind != ".safetensors":
        return TorchModel(checkpoint)
    takes_images = not checkpoint.config["model_type"].startswith("siglip2")  # Transformers' NaFlex takes patches
    if takes_images and has_gpu():
        return TorchModel(checkpoint)
    return VisionTransformer(checkpoint, architecture, quantised)


@stored("features.backbone", "model revision sha256 settings_hash precision")
@dataclass(frozen=True)
class Backbone:
    """`model` is a name on the Hugging Face hub, a folder in Transformers' format, or an .onnx file.

    `sha256` pins its weights and `settings_hash` its JSON files. Call `pinned` before training, and store the result.
    Without a `precision`, an unpinned network runs in float32.
    """

    model: str = "facebook/dinov2-small"
    revision: str | None = None
    sha256: str | None = None
    settings_hash: str | None = None
    precision: Literal["int8", "float32"] | None = None

    def checkpoint(self) -> Checkpoint:
        """The network's files, downloaded if need be. Any that differ from the pinned ones are refused."""
        revision = self.revision
        sha256 = self.sha256
        if self.model in PINNED and not Path(self.model).exists():
            usual_revision, usual_sha256 = PINNED[self.model]
            if revision in (None, usual_revision):
                revision = usual_revision
                sha256 = sha256 or usual_sha256
        found = find_checkpoint(self.model, revision)
        folder = found.weights[0].parent
        remedy = "put the old ones back, or describe the images and train again"
        if found.commit:
            remedy = f"delete {folder.parent.parent}, and they will be fetched again"
        if sha256 not in (None, found.sha256):
            raise DataError(
                f"{self.model}: its weights have changed (their SHA-256 begins {found.sha256[:12]}, "
                f"not {str(sha256)[:12]}); {remedy}"
            )
        if self.settings_hash not in (None, found.settings_hash):
            raise DataError(f"{self.model}: its config.json or its preprocessing settings have changed; {remedy}")
        return found

    def pinned(self) -> Self:
        """The same, tied to the files that it names today, and at the fastest precision unless one was chosen."""
        found = self.checkpoint()
        return replace(
            self,
            revision=found.commit,
            sha256=found.sha256,
            settings_hash=found.settings_hash,
            precision=self.precision or "int8",
        )

    @property
    def depth(self) -> int:
        """The number of the network's last layer."""
        return self.runner().depth

    def runner(self) -> Runner:
        """The loaded network, which the whole process shares."""
        with _loading:
            found = self.checkpoint()
            key = (str(found.weights[0].resolve()), found.sha256, found.settings_hash, str(self.precision))
            if key not in _runners:
                _runners[key] = _new_runner(found, quantised=self.precision == "int8")
            return _runners[key]
