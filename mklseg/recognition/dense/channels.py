"""Describes boxes by channels, each pooled from one map in its own way and cut to its main components."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from mklseg.recognition.dense.pooling import Pooler, affinities, profiles
from mklseg.recognition.dense.ridge import chunks
from mklseg.recognition.dense.symmetry import cell_turns, transposes
from mklseg.support.boxes import sizes
from mklseg.support.lazy import cached_property
from mklseg.support.stored import stored
from mklseg.support.threads import each

ASPECT = "aspect"  # the channel that every describer ends with

_CHUNK = 256  # boxes whose pooled values stay in the cache together
_SPARE = 16  # directions beyond those wanted, in the search for main components
_ASPECT_SPREAD = 0.3  # the least that is assumed of log(width / height)


@stored("detection.box-channel", "map grid margin cells dimensions affinity profile weight noise")
@dataclass(frozen=True)
class Channel:
    """`grid`² bins of a `map`, over the box grown by `margin`, at the level where the box spans so many `cells`.

    With `affinity` the bins are compared with each other, and with `profile` they are summed up by row and column.
    See `affinities` and `profiles` for `weight` and `noise`.
    """

    map: str
    grid: int
    margin: float
    cells: float
    dimensions: int
    affinity: bool = False
    profile: bool = False
    weight: float = 0.6
    noise: float = 4.0

    def values(self, pooler: Pooler, boxes: np.ndarray, turns: np.ndarray | None, matrices: np.ndarray) -> np.ndarray:
        """(boxes, length), as they would be if each box's image were turned by its entry in `turns`.

        `matrices` are the map's `cell_turns`.
        """
        grids = pooler(self.map, boxes, self.grid, self.margin, self.cells, turns)
        if self.affinity:
            grids = affinities(grids, self.noise, self.weight)
        elif turns is not None:
            bins = grids.reshape(len(boxes), self.grid**2, grids.shape[3])
            grids = (bins @ matrices[turns]).reshape(grids.shape)
        if self.profile:
            grids = profiles(grids, round(self.grid * self.margin / (1 + 2 * self.margin)), self.weight)
        return grids.reshape(len(boxes), math.prod(grids.shape[1:]))


@stored("detection.projected-channel", "channel flips axes offset")
@dataclass(frozen=True)
class Projected:
    """A channel with its map's `flips`, and the `axes`, (length, dimensions), that give it a total variance of 1."""

    channel: Channel
    flips: np.ndarray
    axes: np.ndarray
    offset: np.ndarray

    @cached_property
    def _matrices(self) -> np.ndarray:
        return cell_turns(self.flips)

    def __call__(self, pooler: Pooler, boxes: np.ndarray, turns: np.ndarray | None) -> np.ndarray:
        """The components of `boxes` under their `turns`, (boxes, dimensions)."""
        return self.channel.values(pooler, boxes, turns, self._matrices) @ self.axes - self.offset


@stored("detection.box-describer", "channels aspect_spread")
@dataclass(frozen=True)
class Describer:
    """Lays its channels' components end to end, and then the box's log aspect in units of `aspect_spread`."""

    channels: Mapping[str, Projected]
    aspect_spread: float

    @cached_property
    def columns(self) -> dict[str, slice]:
        """Where each channel lies in the features."""
        widths = {name: len(projected.offset) for name, projected in self.channels.items()} | {ASPECT: 1}
        ends = np.cumsum(list(widths.values())).tolist()
        return {name: slice(end - width, end) for (name, width), end in zip(widths.items(), ends, strict=True)}

    @property
    def maps(self) -> set[str]:
        """The maps that it reads."""
        return {projected.channel.map for projected in self.channels.values()}

    def only(self, names: Collection[str]) -> "Describer":
        """The same with fewer channels."""
        return Describer({name: part for name, part in self.channels.items() if name in names}, self.aspect_spread)

    def taken_from(self, wider: "Describer", features: np.ndarray) -> np.ndarray:
        """Its own columns of the features that a describer with more channels gave."""
        return np.hstack([features[:, wider.columns[name]] for name in self.columns])

    def __call__(self, pooler: Pooler, boxes: np.ndarray, turns: np.ndarray | None = None) -> np.ndarray:
        """The features of `boxes`, (count, 4), as float32 (count, dimensions)."""
        features = np.empty((len(boxes), self.columns[ASPECT].stop), np.float32)

        def fill(rows: slice) -> None:
            own_turns = None if turns is None else turns[rows]
            for name, part in self.channels.items():
                features[rows, self.columns[name]] = part(pooler, boxes[rows], own_turns)

        each(fill, chunks(len(boxes), _CHUNK))
        features[:, -1] = log_aspects(boxes) / self.aspect_spread
        if turns is not None:
            features[transposes(turns), -1] *= -1
        return features


def log_aspects(boxes: np.ndarray) -> np.ndarray:
    """The logarithm of width over height: (count, 4) to (count,)."""
    widths, heights = sizes(boxes).T
    return np.log(widths / heights)


def _projected(channel: Channel, flips: np.ndarray, values: np.ndarray, rng: np.random.Generator) -> Projected:
    """Main components by subspace iteration (Halko, Martinsson, Tropp 2011). The `values` are overwritten."""
    mean = values.mean(0)
    values -= mean
    basis = values[rng.integers(len(values), size=channel.dimensions + _SPARE)].T
    for _ in range(2):
        basis = np.linalg.qr(values.T @ (values @ basis)).Q
    reduced = values @ basis
    variances, directions = np.linalg.eigh(reduced.T.astype(float) @ reduced / len(values))
    kept = slice(-channel.dimensions, None)
    axes = np.ascontiguousarray(basis @ directions[:, kept] / np.sqrt(variances[kept].sum() + 1e-4), np.float32)
    return Projected(channel, flips, axes, mean @ axes)


def fit_describer(
    channels: Mapping[str, Channel],
    flips: Mapping[str, np.ndarray],
    values: Sequence[Mapping[str, np.ndarray]],
    boxes: np.ndarray,
    rng: np.random.Generator,
) -> Describer:
    """A describer from each channel's `values` for some `boxes`, given in parts. `flips` has each map's."""

    def project(job: tuple[str, np.random.Generator]) -> Projected:
        name, own_rng = job
        channel = channels[name]
        return _projected(channel, flips[channel.map], np.vstack([part[name] for part in values]), own_rng)

    projected = dict(zip(channels, each(project, zip(channels, rng.spawn(len(channels)), strict=True)), strict=True))
    return Describer(projected, max(float(log_aspects(boxes).std()), _ASPECT_SPREAD))
