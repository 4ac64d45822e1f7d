"""Turns the training rows' channels into what a combination works on, and new rows' channels likewise."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from mklseg.kernels.channels import Channel, Kernel, fit_kernel, fit_scalings, pairs_for, scaled
from mklseg.kernels.pairwise import self_values
from mklseg.kernels.scaling import Scaling, fit_scaling
from mklseg.learning.combinations import Rows
from mklseg.support.errors import DataError, OptionError, some
from mklseg.support.resources import empty
from mklseg.support.stored import stored
from mklseg.support.threads import imap


@stored("learning.inputs", "needs channels scalings kernels own")
@dataclass(frozen=True)
class Inputs:
    """All that was fitted before the weights. `own` holds each kernel's measure of each training row with itself."""

    needs: str
    channels: list[str]
    scalings: dict[str, Scaling]
    kernels: list[Kernel] = field(default_factory=list)
    own: np.ndarray = field(default_factory=lambda: np.empty((0, 0)))

    def keep(self, kernels: np.ndarray, rows: np.ndarray) -> "Inputs":
        """Only these kernels, and these training rows."""
        if self.needs == "features":
            return self
        kept = [self.kernels[k] for k in kernels]
        channels = list(dict.fromkeys(kernel.channel for kernel in kept))
        scalings = {name: scaling for name, scaling in self.scalings.items() if name in channels}
        return Inputs(self.needs, channels, scalings, kept, self.own[np.ix_(kernels, rows)])

    def on(self, channels: Mapping[str, Channel]) -> "Inputs":
        """The same kernels, towards these rows of features instead of the training rows."""
        if self.needs == "features":
            return self
        channels, own = scaled(channels, self.scalings), []
        for kernel in self.kernels:
            values, variables = channels[kernel.channel].values, kernel.form.variables
            own.append(self_values(kernel.form.measure, values[:, np.subtract(variables, 1)] if variables else values))
        return replace(self, own=np.array(own, self.own.dtype))

    def across(
        self, channels: Mapping[str, Channel], support: Mapping[str, np.ndarray], skip: frozenset[str] = frozenset()
    ) -> Any:
        """Data between new rows and the training rows, whose scaled features `support` holds where they are needed."""
        channels = scaled(channels, self.scalings)
        if self.needs == "features":
            return _rows([channels[name].values for name in self.channels], [support[name] for name in self.channels])
        count = len(next(iter(channels.values())).values)
        stack = np.zeros((len(self.kernels), count, self.own.shape[1]), np.result_type(self.own, np.float32))
        places = [k for k, kernel in enumerate(self.kernels) if kernel.channel not in skip]
        wanted = [(self.kernels[k].channel, self.kernels[k].form, bool(self.kernels[k].mirror)) for k in places]
        for k, pairs in zip(places, pairs_for(wanted, channels, support), strict=True):
            stack[k] = (
                self.kernels[k].gram(pairs) if self.needs == "grams" else self.kernels[k].distance(pairs, self.own[k])
            )
        return stack


def _rows(left: list[np.ndarray], right: list[np.ndarray]) -> Rows:
    """Standardised columns differ by 2 in the mean square; this makes it 1."""
    return Rows(*(np.hstack(side, dtype=float) * 0.5**0.5 for side in (left, right)))


@dataclass(frozen=True)
class Prepared:
    inputs: Inputs
    names: list[str]  # of the kernels, or of the features
    data: Any


class Preparer:
    """Measures between training rows are computed once, however often the kernels are finished."""

    def __init__(self, channels: Mapping[str, Channel], normalize: str) -> None:
        self.channels, self.normalize = channels, normalize
        self._measured: dict[bool, list[tuple[str, str, Channel]]] = {}

    @property
    def can_mirror(self) -> bool:
        return any(channel.mirror is not None and not channel.needs_fitting for channel in self.channels.values())

    def _features(self) -> Prepared:
        if paired := [name for name, channel in self.channels.items() if channel.paired]:
            raise OptionError(
                f"this combination works on features, but {some(paired)} came as kernels; give the features"
            )
        scalings = {name: fit_scaling(channel.values, "standard") for name, channel in self.channels.items()}
        values = [channel.values for channel in scaled(self.channels, scalings).values()]
        names = [
            f"{name}.{column}" if len(self.channels) > 1 else str(column)
            for name, c in self.channels.items()
            for column in (c.columns if len(set(c.columns)) == c.values.shape[1] else range(c.values.shape[1]))
        ]
        return Prepared(Inputs("features", list(self.channels), scalings), names, _rows(values, values))

    def __call__(self, needs: str, mirror: float = 0.0) -> Prepared:
        if needs == "features":
            return self._features()
        scalings = fit_scalings(self.channels)
        if True not in self._measured and bool(mirror) not in self._measured:
            forms = [(title, name, form) for name, c in self.channels.items() for title, form in c.forms(name).items()]
            if not forms:
                raise DataError("no column varies among the training rows")
            pairs = pairs_for(
                [(name, form, bool(mirror)) for _, name, form in forms], scaled(self.channels, scalings), {}
            )
            self._measured[bool(mirror)] = [
                (title, name, paired) for (title, name, _), paired in zip(forms, pairs, strict=True)
            ]
        measured = self._measured.get(True) or self._measured[False]
        size, doubles = len(measured[0][2].values), all(pairs.values.dtype == np.float64 for *_, pairs in measured)
        # Double precision is kept where it came in and is cheap.
        stack = empty(
            (len(measured), size, size), np.float64 if doubles and len(measured) * size**2 < 2**21 else np.float32
        )

        def finish(k: int) -> Kernel:
            title, name, pairs = measured[k]
            return fit_kernel(title, name, pairs, self.normalize, stack[k], mirror, needs == "distances")

        kernels = list(imap(finish, range(len(stack))) if size > 400 else map(finish, range(len(stack))))
        own = np.array([pairs.values.diagonal() for *_, pairs in measured], stack.dtype)
        return Prepared(Inputs(needs, list(self.channels), scalings, kernels, own), [k.name for k in kernels], stack)
