"""Finds a model of the Hugging Face hub in the hub's own cache, and downloads it once if it is not there."""

import json
import os
from pathlib import Path

from mklseg.support.errors import DataError
from mklseg.support.messages import note

CONFIG = "config.json"
PREPROCESSORS = ("preprocessor_config.json", "processor_config.json")
WEIGHTS = ("model.safetensors", "model.safetensors.index.json", "pytorch_model.bin", "pytorch_model.bin.index.json")


def first_file(folder: Path, names: tuple[str, ...]) -> Path | None:
    """The first of these files that the folder holds."""
    return next((folder / name for name in names if (folder / name).is_file()), None)


def _shard_names(index: Path) -> list[str]:
    try:
        return sorted(set(json.loads(index.read_bytes())["weight_map"].values()))
    except (ValueError, KeyError, TypeError, AttributeError):
        raise DataError(f"{index}: is no index of weight files; save or fetch the model again") from None


def weight_files(folder: Path) -> list[Path]:
    """A folder's one file of weights, or its shards. The list is empty unless all of them are there."""
    found = first_file(folder, WEIGHTS)
    if found is None:
        return []
    if found.suffix != ".json":
        return [found]
    shards = [folder / name for name in _shard_names(found)]
    return shards if all(shard.is_file() for shard in shards) else []


def _cached_snapshot(name: str, revision: str | None) -> Path | None:
    """Reads the cache's documented layout: importing the hub's client would double the time to start."""
    from huggingface_hub import constants

    home = Path(constants.HF_HUB_CACHE, "--".join(["models", *name.split("/")]))
    reference = home / "refs" / (revision or "main")
    commit = reference.read_text().strip() if reference.is_file() else revision
    if commit is None:
        return None
    folder = home / "snapshots" / commit
    complete = (folder / CONFIG).is_file() and first_file(folder, PREPROCESSORS) and weight_files(folder)
    return folder if complete else None


def _download_first(name: str, commit: str, candidates: tuple[str, ...], announce: bool = False) -> Path:
    """Download the first of these files that the model has. The hub's client locks it, and shows its progress."""
    from huggingface_hub import constants, errors, get_hf_file_metadata, hf_hub_download, hf_hub_url

    for candidate in candidates:
        try:
            if announce and not candidate.endswith(".json"):
                size = get_hf_file_metadata(hf_hub_url(name, candidate, revision=commit)).size or 0
                note(f"downloading {name}: {candidate}, {size / 1e6:,.0f} MB, once, into {constants.HF_HUB_CACHE}")
            return Path(hf_hub_download(name, candidate, revision=commit))
        except errors.LocalEntryNotFoundError:  # the hub is out of reach
            raise
        except errors.EntryNotFoundError:
            continue
    raise DataError(f"{name}: has no {candidates[0]} on the hub; choose a vision model in Transformers' format")


def _download(name: str, revision: str | None) -> Path:
    from huggingface_hub import hf_hub_download

    folder = Path(hf_hub_download(name, CONFIG, revision=revision)).parent
    commit = folder.name
    _download_first(name, commit, PREPROCESSORS)
    weights = _download_first(name, commit, WEIGHTS, announce=True)
    if weights.suffix == ".json":
        for shard in _shard_names(weights):
            _download_first(name, commit, (shard,), announce=True)
    return folder


def snapshot(name: str, revision: str | None) -> Path:
    """The folder, named by its commit, that holds this model. Once it is complete, the hub is never asked again."""
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    folder = _cached_snapshot(name, revision)
    if folder is not None:
        return folder
    from huggingface_hub import constants, errors

    try:
        return _download(name, revision)
    except DataError:
        raise
    except errors.GatedRepoError:
        raise DataError(f"{name}: is gated; accept its terms on the hub, and set HF_TOKEN") from None
    except (errors.RepositoryNotFoundError, errors.HFValidationError):
        raise DataError(
            f"{name}: is no folder or .onnx file here, and no public model on the hub; check `model` in the config"
        ) from None
    except errors.RevisionNotFoundError:
        raise DataError(f"{name}: has no revision {revision!r} on the hub; check `revision` in the config") from None
    except Exception as error:  # the client's releases raise the errors of different HTTP libraries
        out_of_reach = isinstance(error, errors.LocalEntryNotFoundError)
        cause = "the hub is out of reach" if out_of_reach else str(error).strip().partition("\n")[0]
        raise DataError(
            f"{name}: is not in {constants.HF_HUB_CACHE}, and downloading it failed ({cause}); "
            "on a machine that is online, run `mklseg fetch` on the config or the model, "
            "then share that cache with this machine through HF_HOME"
        ) from None
