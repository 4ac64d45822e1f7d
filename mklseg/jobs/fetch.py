"""Downloads and prepares the networks that a config or a model needs, so that later commands can run offline."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, fields, is_dataclass
from pathlib import Path
from typing import Any

from PIL import Image

from mklseg.features.networks.backbone import Backbone
from mklseg.features.networks.runners import EMBEDDING
from mklseg.files.archive import read_archive
from mklseg.files.channel_recipes import recipes_of, spelled_out
from mklseg.files.config import read_config
from mklseg.files.serialiser import deserialise
from mklseg.support.messages import note


@dataclass(frozen=True)
class Fetched:
    """A network that is ready to run: its name, the hash of its weights, and the folder that holds them."""

    model: str
    sha256: str
    folder: Path


def _backbones_in(value: Any) -> Iterator[Backbone]:
    if isinstance(value, Backbone):
        yield value
    elif is_dataclass(value):
        yield from _backbones_in([getattr(value, entry.name) for entry in fields(value)])
    elif isinstance(value, Mapping):
        yield from _backbones_in(list(value.values()))
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _backbones_in(item)


def _backbones_of(name: str) -> list[Backbone]:
    config = read_config(name)
    if Path(name).suffix != ".npz":
        return list(_backbones_in(recipes_of(spelled_out(config))))
    if config.channels:
        return list(_backbones_in(recipes_of(config)))
    archive = read_archive(name)
    return list(_backbones_in(deserialise(archive))) if "tree" in archive.meta else []


def _prepared(backbone: Backbone) -> Fetched:
    runner = backbone.runner()
    runner.run(runner.normalised(Image.new("RGB", (224, 224))), [EMBEDDING])  # builds its usual graph
    checkpoint = backbone.checkpoint()
    return Fetched(backbone.model, checkpoint.sha256, checkpoint.weights[0].parent)


def fetch(names: Sequence[str]) -> list[Fetched]:
    """Make ready every network of these shipped configs, TOML files, features archives or trained models."""
    networks: dict[tuple[Any, ...], Backbone] = {}
    for name in names:
        backbones = _backbones_of(name)
        if not backbones:
            note(f"{name}: needs no network")
        networks |= {(backbone.model, backbone.revision, backbone.precision): backbone for backbone in backbones}
    return list(dict.fromkeys(map(_prepared, networks.values())))
