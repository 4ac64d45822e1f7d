"""Downloads and prepares the networks that a config or a model needs, so that later commands can run offline."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, fields, is_dataclass
from pathlib import Path
from typing import Any

from PIL import Image

from mklseg.features.networks.backbone import Backbone
from mklseg.features.networks.dense import DenseMaps
from mklseg.features.networks.descriptor import Network, NetworkChannels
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


def _networks_in(value: Any) -> Iterator[Backbone | DenseMaps]:
    if isinstance(value, Backbone | DenseMaps):
        yield value
    elif is_dataclass(value):
        yield from _networks_in([getattr(value, entry.name) for entry in fields(value)])
    elif isinstance(value, Mapping):
        yield from _networks_in(list(value.values()))
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _networks_in(item)


def _networks_of(name: str) -> list[Backbone | DenseMaps]:
    config = read_config(name)
    if Path(name).suffix != ".npz":
        return list(_networks_in(recipes_of(spelled_out(config))))
    if config.channels:
        return list(_networks_in(recipes_of(config)))
    archive = read_archive(name)
    return list(_networks_in(deserialise(archive))) if "tree" in archive.meta else []


def _build_graphs(networks: list[Backbone | DenseMaps]) -> None:
    """Run everything once, so that later jobs find its graphs in the cache."""
    blank = Image.new("RGB", (224, 224))
    channels = {str(place): network for place, network in enumerate(networks) if isinstance(network, Network)}
    NetworkChannels(channels).describe(blank)
    for network in networks:
        if isinstance(network, DenseMaps):
            network(blank, 14, 14)


def _fetched(network: Backbone | DenseMaps) -> Fetched:
    checkpoint = (network.backbone if isinstance(network, DenseMaps) else network).checkpoint()
    return Fetched(checkpoint.name, checkpoint.sha256, checkpoint.weights[0].parent)


def fetch(names: Sequence[str]) -> list[Fetched]:
    """Make ready every network of these shipped configs, TOML files, features archives or trained models."""
    found: list[Fetched] = []
    for name in names:
        networks = _networks_of(name)
        if not networks:
            note(f"{name}: needs no network")
        _build_graphs(networks)
        found += map(_fetched, networks)
    return list(dict.fromkeys(found))
