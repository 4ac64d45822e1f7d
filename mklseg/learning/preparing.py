"""Turns the training rows' channels into what a combination works on, and new rows' channels likewise."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from mklseg.kernels.channels import Channel, Pairwise, features_among, fit_scalings, pairs_for, scaled
from mklseg.kernels.definite import definite_part
from mklseg.kernels.fitted import Kernel, fit_distance, fit_kernel
from mklseg.kernels.pairwise import self_values
from mklseg.kernels.scaling import Scaling, fit_scaling
from mklseg.learning.combinations import Combination, Rows, restricted
from mklseg.learning.spreading import each_on
from mklseg.learning.targets import Target
from mklseg.support.errors import DataError, OptionError, some
from mklseg.support.lazy import cached_property
from mklseg.support.resources import empty
from mklseg.support.stored import stored

_DOUBLE_VALUES = 2**21  # a smaller stack keeps the double precision that it came in


@stored("learning.inputs", "needs channels scalings kernels own mirrored")
@dataclass(frozen=True)
class Inputs:
    """All that was fitted before the weights.

    `own`, (kernels, training rows), holds each row's measure with itself. If `mirrored`, the stack of distances is
    followed by those to the training rows' mirror images.
    """

    needs: str
    channels: list[str]
    scalings: dict[str, Scaling]
    kernels: list[Kernel] = field(default_factory=list)
    own: np.ndarray = field(default_factory=lambda: np.empty((0, 0)))
    mirrored: bool = False

    def keep(self, kernels: np.ndarray, rows: np.ndarray) -> "Inputs":
        """Only these kernels, and these training rows."""
        if self.needs == "features":
            return self
        kept = [self.kernels[k] for k in kernels]
        channels = list(dict.fromkeys(kernel.channel for kernel in kept))
        scalings = {name: scaling for name, scaling in self.scalings.items() if name in channels}
        return replace(self, channels=channels, scalings=scalings, kernels=kept, own=self.own[np.ix_(kernels, rows)])

    def towards(self, channels: Mapping[str, Channel]) -> "Inputs":
        """The same kernels, towards these rows of features instead of the training rows."""
        if self.needs == "features":
            return self
        channels = scaled(channels, self.scalings)
        own = []
        for kernel in self.kernels:
            features = kernel.form.columns_of(channels[kernel.channel].values)
            own.append(self_values(kernel.form.measure, features))
        return replace(self, own=np.array(own, self.own.dtype))

    def across(
        self, channels: Mapping[str, Channel], support: Mapping[str, np.ndarray], skip: frozenset[str] = frozenset()
    ) -> Any:
        """Data between new rows and the training rows, whose scaled features `support` holds where they are needed.

        The kernels of the channels in `skip` are left at 0.
        """
        channels = scaled(channels, self.scalings)
        if self.needs == "features":
            left = _side_by_side([channels[name].values for name in self.channels])
            return Rows(left, _side_by_side([support[name] for name in self.channels]))
        count = len(next(iter(channels.values())).values)
        sides = 2 if self.mirrored else 1
        shape = (count, self.own.shape[1])
        stack = np.zeros((sides, len(self.kernels), *shape), np.result_type(self.own, np.float32))
        needed = {k: kernel for k, kernel in enumerate(self.kernels) if kernel.channel not in skip}
        wanted = [(kernel.channel, kernel.form, bool(kernel.mirror)) for kernel in needed.values()]
        for (k, kernel), pairs in zip(needed.items(), pairs_for(wanted, channels, support), strict=True):
            if self.needs == "grams":
                stack[0, k] = kernel.gram(pairs)
                continue
            for side in range(sides):
                stack[side, k] = kernel.distance(pairs, self.own[k], mirrored=side == 1)
        return stack.reshape(-1, *shape)


def _side_by_side(features: list[np.ndarray]) -> np.ndarray:
    """Standardised columns differ by 2 in the mean square; this makes it 1."""
    return np.hstack(features, dtype=float) * 0.5**0.5


@dataclass(frozen=True)
class Prepared:
    """The `data` between all training rows that a combination works on, and the `names` of its kernels or features."""

    inputs: Inputs
    names: list[str]
    data: Any

    @cached_property
    def repaired(self) -> np.ndarray | None:
        """The stack that weights are learned on, if `data` would let a shifted diagonal attract them."""
        kernels = self.inputs.kernels
        if len(kernels) < 2 or not any(kernel.shift for kernel in kernels):
            return None
        stack = empty(self.data.shape, self.data.dtype)
        for matrix, shifted, kernel in zip(stack, self.data, kernels, strict=True):
            matrix[:] = shifted
            if kernel.shift:
                matrix.flat[:: len(matrix) + 1] -= kernel.shift
                matrix[:] = definite_part(matrix)
        return stack


@dataclass(frozen=True)
class TrainingSet:
    """The prepared `rows` that one fit trains on, or all of them, with their target."""

    prepared: Prepared
    target: Target
    rows: np.ndarray | None = None

    def take(self, rows: np.ndarray) -> "TrainingSet":
        """Some of these rows."""
        return TrainingSet(self.prepared, self.target.take(rows), self._places(rows))

    def _places(self, rows: np.ndarray) -> np.ndarray:
        return rows if self.rows is None else self.rows[rows]

    def _restricted(self, data: Any) -> Any:
        return data if self.rows is None else restricted(data, self.rows)

    def data(self) -> Any:
        """The data between these rows. It is gathered anew each time, so that folds hold no copies."""
        return self._restricted(self.prepared.data)

    def weighing_data(self) -> Any:
        """Like `data`, for learning weights on."""
        repaired = self.prepared.repaired
        return self._restricted(self.prepared.data if repaired is None else repaired)

    def kernel(self, combination: Combination, weights: np.ndarray) -> np.ndarray:
        """The combined kernel between these rows. Combining first is cheaper than gathering a whole stack."""
        return self._restricted(combination.kernel(weights, self.prepared.data)[None])[0]

    def across(self, held: np.ndarray, train: np.ndarray) -> Any:
        """The data between the rows `held` and the rows `train`."""
        return restricted(self.prepared.data, self._places(held), self._places(train))


@dataclass(frozen=True)
class _Measured:
    title: str
    channel: str
    pairs: Pairwise


class Preparer:
    """Prepares channels that hold the training rows only. Their measures are computed once.

    Given the `room` that the channels' values lie in, it overwrites them with the Gram matrices, and can be used once.
    """

    def __init__(
        self, channels: Mapping[str, Channel], normalize: str = "diagonal", room: np.ndarray | None = None
    ) -> None:
        self.channels = channels
        self.normalize = normalize
        self._room = room
        self._measures: list[_Measured] = []
        self._has_mirrors = False

    @cached_property
    def _scalings(self) -> dict[str, Scaling]:
        return fit_scalings(self.channels)

    @property
    def can_mirror(self) -> bool:
        """Whether any channel can be compared with mirror images."""
        return any(channel.mirror is not None and name not in self._scalings for name, channel in self.channels.items())

    def _features(self) -> Prepared:
        features = features_among(self.channels)
        others = [name for name in self.channels if name not in features]
        if others:
            raise OptionError(
                f"this combination works on features, but {some(others)} came as kernels; give the features"
            )
        scalings = {name: fit_scaling(channel.values, "standard") for name, channel in features.items()}
        values = _side_by_side([channel.values for channel in scaled(features, scalings).values()])
        names = []
        for name, channel in features.items():
            prefix = f"{name}." if len(features) > 1 else ""
            names += [prefix + column for column in channel.column_names]
        return Prepared(Inputs("features", list(features), scalings), names, Rows(values, values))

    def _measured(self, mirrored: bool) -> list[_Measured]:
        if self._measures and (self._has_mirrors or not mirrored):
            return self._measures
        titles = []
        wanted = []
        for name, channel in self.channels.items():
            for title, form in channel.forms(name).items():
                titles.append((title, name))
                wanted.append((name, form, mirrored))
        if not wanted:
            raise DataError("no column varies among the training rows")
        found = pairs_for(wanted, scaled(self.channels, self._scalings), {})
        self._measures = [_Measured(title, name, pairs) for (title, name), pairs in zip(titles, found, strict=True)]
        self._has_mirrors = mirrored
        return self._measures

    def __call__(self, needs: str, mirror: float = 0.0) -> Prepared:
        """Prepare "grams", "distances" or "features", in which mirror images count for the share `mirror`."""
        if needs == "features":
            return self._features()
        measured = self._measured(bool(mirror))
        size = len(measured[0].pairs.values)
        mirrored = needs == "distances" and bool(mirror)
        double = all(entry.pairs.values.dtype == np.float64 for entry in measured)
        dtype = np.float64 if double and len(measured) * size**2 < _DOUBLE_VALUES else np.float32
        own = np.array([entry.pairs.values.diagonal() for entry in measured], dtype)
        if self._room is not None and needs == "grams":
            stack = self._room[None]
        else:
            stack = empty((2 if mirrored else 1, len(measured), size, size), dtype)

        def finish(k: int) -> Kernel:
            entry = measured[k]
            if needs == "distances":
                return fit_distance(entry.title, entry.channel, entry.pairs, stack[:, k], mirror)
            return fit_kernel(entry.title, entry.channel, entry.pairs, self.normalize, stack[0, k], mirror)

        kernels = each_on(size, finish, range(len(measured)))
        inputs = Inputs(needs, list(self.channels), self._scalings, kernels, own, mirrored)
        return Prepared(inputs, [kernel.name for kernel in kernels], stack.reshape(-1, size, size))


def average_kernel(channels: Mapping[str, Channel]) -> np.ndarray:
    """The mean of the channels' kernels, each of unit diagonal: (rows, rows)."""
    return Preparer(channels)("grams").data.mean(0)
