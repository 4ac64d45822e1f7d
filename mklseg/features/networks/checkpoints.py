"""A network's files, wherever they come from, with the hashes that pin them."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mklseg.features.networks import hub
from mklseg.features.networks.cache import remembered
from mklseg.support.errors import DataError, OptionError
from mklseg.support.hashes import digest

_BOOKKEEPING = ("transformers_version", "_name_or_path")  # saving a model again rewrites these


@dataclass(frozen=True)
class Checkpoint:
    """The files of `weights`, with the model's `config` and `preprocessor` settings. `commit` is the hub's."""

    name: str
    weights: list[Path]
    config: dict[str, Any]
    preprocessor: dict[str, Any]
    commit: str | None = None

    @property
    def sha256(self) -> str:
        """The hash of the weights' file; of several files, the hash of their hashes."""
        hashes = [remembered(path, "sha256", _sha256) for path in self.weights]
        return hashes[0] if len(hashes) == 1 else hashlib.sha256("".join(hashes).encode()).hexdigest()

    @property
    def settings_hash(self) -> str:
        """A hash of what decides the network's output, besides the weights."""
        config = {key: value for key, value in self.config.items() if key not in _BOOKKEEPING}
        return digest(json.dumps([config, self.preprocessor], sort_keys=True).encode())


def _sha256(path: Path) -> str:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _read_settings(path: Path) -> dict[str, Any]:
    try:
        settings = json.loads(path.read_bytes())
    except ValueError as error:
        raise DataError(f"{path}: is not valid JSON ({error}); save or fetch the model again") from None
    if not isinstance(settings, dict):
        raise DataError(f"{path}: holds no table of settings; save or fetch the model again")
    return settings


def _preprocessor(folder: Path) -> dict[str, Any] | None:
    path = hub.first_file(folder, hub.PREPROCESSORS)
    if path is None:
        return None
    settings = _read_settings(path)
    return settings.get("image_processor", settings)


def _from_folder(name: str, folder: Path, commit: str | None = None) -> Checkpoint:
    weights = hub.weight_files(folder)
    if not weights or not (folder / hub.CONFIG).is_file():
        raise DataError(f"{name}: lacks {hub.CONFIG} or the weights; give a folder that `save_pretrained` wrote")
    preprocessor = _preprocessor(folder)
    if preprocessor is None:
        raise DataError(f"{name}: lacks {hub.PREPROCESSORS[0]}; save the model's image processor into that folder too")
    return Checkpoint(name, weights, _read_settings(folder / hub.CONFIG), preprocessor, commit)


def _external_files(path: Path) -> str:
    """The files in which an ONNX model keeps its large tensors, a line for each."""
    import onnx
    from google.protobuf.message import DecodeError

    try:
        tensors = onnx.load(path, load_external_data=False).graph.initializer
    except DecodeError:
        raise DataError(f"{path}: is not an ONNX model; export it again") from None
    names = {entry.value for tensor in tensors for entry in tensor.external_data if entry.key == "location"}
    return "\n".join(sorted(names))


def _from_onnx(name: str, path: Path) -> Checkpoint:
    weights = [path] + [path.parent / part for part in remembered(path, "external", _external_files).splitlines()]
    for part in weights:
        if not part.is_file():
            raise DataError(f"{name}: keeps its weights in {part}, which is missing; copy that file too")
    preprocessor = _preprocessor(path.parent)
    if preprocessor is None and path.parent.name == "onnx":  # the hub's layout
        preprocessor = _preprocessor(path.parent.parent)
    return Checkpoint(name, weights, {}, preprocessor or {})


def find_checkpoint(name: str, revision: str | None = None) -> Checkpoint:
    """The checkpoint behind a folder, an .onnx file, or a name on the hub, which is downloaded if need be."""
    path = Path(name).expanduser()
    is_onnx = path.suffix.lower() == ".onnx"
    if not path.exists():
        if is_onnx or path.is_absolute() or name.startswith("."):
            raise DataError(f"{name}: there is no such network; put it back, or run from the folder that holds it")
        folder = hub.snapshot(name, revision)
        return _from_folder(name, folder, commit=folder.name)
    if revision is not None:
        raise OptionError(f"{name}: is on this disk, but `revision` is for a model on the hub; rename or remove one")
    if path.is_dir():
        return _from_folder(name, path)
    if not is_onnx:
        raise DataError(f"{name}: is not an .onnx file; give one, or the folder that holds the weights and config.json")
    return _from_onnx(name, path)
