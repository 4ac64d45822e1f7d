"""Channels from a pretrained network: its own embedding of the image, or a layer's token or pooled patches."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import ClassVar, Literal

import numpy as np
from PIL import Image

from mklseg.features.networks.backbone import Backbone
from mklseg.features.networks.runners import EMBEDDING, LAST, Activations, Layer, Runner
from mklseg.features.picture import normalised
from mklseg.features.pyramid import axis_shares
from mklseg.support.errors import OptionError
from mklseg.support.stored import stored

_LARGEST_OWN_SIDE = 520  # of the inputs that models' own preprocessing makes
_LARGEST_SIDE = 2048  # attention costs the fourth power of the side


@stored("features.network", "model revision sha256 settings_hash precision side layer output grid")
@dataclass(frozen=True)
class Network(Backbone):
    """One vector of unit length from the output of `layer` (default: the last).

    The whole image is squeezed to `side` pixels a side; without `side`, the model's own preprocessing frames it.
    `embedding` is the model's own vector for the image or, with a `layer`, that layer's `token`. `patches` are
    averaged over the cells of a `grid`, and `spread` is their deviation over the image.
    """

    kernel: ClassVar[str] = "rbf"

    side: int | None = None
    layer: int | None = None
    output: Literal["embedding", "token", "patches", "spread"] = "embedding"
    grid: int = 1

    def __post_init__(self) -> None:
        if self.side is not None and self.side > _LARGEST_SIDE:
            raise OptionError(f"side must be at most {_LARGEST_SIDE}")

    @property
    def backbone(self) -> Backbone:
        """The network alone."""
        return Backbone(**{entry.name: getattr(self, entry.name) for entry in fields(Backbone)})

    @property
    def least_side(self) -> int:
        """The least side that images should be loaded at."""
        return self.side or _LARGEST_OWN_SIDE

    def mirror(self) -> None:
        """A network's features do not mirror by reordering."""

    @property
    def needs(self) -> int:
        """What a pass must be asked for."""
        usual = EMBEDDING if self.output == "embedding" else LAST
        return self.layer or usual

    def layer_in(self, activations: Activations) -> Layer:
        """The layer that this channel reads."""
        return activations.layers[self.layer or LAST]

    def vector(self, activations: Activations) -> np.ndarray:
        """The channel's float32 values, from a pass that gave its layer."""
        if self.needs == EMBEDDING and activations.embedding is not None:
            return normalised(activations.embedding)
        layer = self.layer_in(activations)
        if self.output in ("embedding", "token"):
            return normalised(layer.token)
        patches = layer.unit_patches
        rows, columns, width = patches.shape
        if self.output == "spread":
            flat = patches.reshape(-1, width)
            centred = flat - flat.mean(0)
            return normalised(np.sqrt(np.einsum("ij,ij->j", centred, centred)))
        bands = axis_shares(rows, self.grid) @ patches.reshape(rows, -1)
        cells = axis_shares(columns, self.grid) @ bands.reshape(self.grid, columns, width)
        return normalised(cells.ravel())


@dataclass(frozen=True)
class _Pass:
    """One run of a network on an image, and the channels that read it."""

    runner: Runner
    side: int | None
    layers: frozenset[int]
    channels: list[str]

    def run(self, image: Image.Image) -> Activations:
        if self.side is None:
            return self.runner.run(self.runner.framed(image), self.layers)
        squeezed = image.resize((self.side, self.side), Image.Resampling.BICUBIC, reducing_gap=3)
        return self.runner.run(self.runner.normalised(squeezed), self.layers)


class NetworkChannels:
    """The loaded networks of some channels. Channels with the same network and side share one pass."""

    def __init__(self, networks: Mapping[str, Network]) -> None:
        self._networks = networks
        groups: dict[tuple[Backbone, int | None], list[str]] = defaultdict(list)
        for name, network in networks.items():
            groups[network.backbone, network.side].append(name)
        self._passes = [
            _Pass(backbone.runner(), side, frozenset(networks[name].needs for name in names), names)
            for (backbone, side), names in groups.items()
        ]

    def activations(self, image: Image.Image) -> dict[str, Activations]:
        """What each channel's pass gives for an RGB image."""
        found: dict[str, Activations] = {}
        for one_pass in self._passes:
            found |= dict.fromkeys(one_pass.channels, one_pass.run(image))
        return found

    def describe(self, image: Image.Image) -> dict[str, np.ndarray]:
        """Each channel's vector."""
        return {name: self._networks[name].vector(found) for name, found in self.activations(image).items()}
