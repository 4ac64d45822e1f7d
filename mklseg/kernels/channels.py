"""Channels: features, and the pairwise measures that are computed from them."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from mklseg.kernels.forms import Bank, Form
from mklseg.kernels.mirrored import mirrored_products
from mklseg.kernels.pairwise import DOT, pairwise, self_values
from mklseg.kernels.scaling import Scaling, fit_scaling
from mklseg.support.errors import DataError, about
from mklseg.support.lazy import cached_property
from mklseg.support.resources import empty

_GATHERED = 2**17  # values of whole rows that stay in the cache while their columns are picked


@dataclass(frozen=True)
class Channel:
    """One view of some rows: either `Features` or `Pairwise`.

    Channels with equal `signature` were made in the same way. `columns` are the headings of the table, if any, that
    the channel came from.
    """

    values: np.ndarray
    form: Form = field(default_factory=Form)
    mirror: np.ndarray | None = None
    signature: str = ""
    columns: tuple[str, ...] = ()

    def take(self, rows: np.ndarray | slice, columns: np.ndarray | None = None) -> Self:
        """These rows and, of a pairwise matrix, these columns."""
        raise NotImplementedError

    def forms(self, name: str) -> dict[str, Form]:
        """The channel's kernels by name."""
        return {name: self.form}


@dataclass(frozen=True)
class Features(Channel):
    """A vector for each row: `values` is (rows, width).

    `mirror`, (width,), is the signed permutation that turns a row into its mirror image's. A `bank` gives the channel
    many kernels in place of `form`.
    """

    bank: Bank | None = None

    def take(self, rows: np.ndarray | slice, columns: np.ndarray | None = None) -> Self:
        """These rows. Features have no training columns to choose among."""
        return replace(self, values=block(self.values, rows, None))

    @cached_property
    def needs_fitting(self) -> bool:
        """Whether the measure depends on the training rows, so that the channel must travel as features."""
        if self.form.scale != "none" or self.bank:
            return True
        return bool(self.columns) and bool(np.isnan(self.values).any())

    @property
    def column_names(self) -> list[str]:
        """A distinct name for each column: its heading, or else its place from 0."""
        width = self.values.shape[1]
        if len(set(self.columns)) == width:
            return list(self.columns)
        return [str(place) for place in range(width)]

    def forms(self, name: str) -> dict[str, Form]:
        """The channel's kernels by name. A bank skips columns that never vary."""
        if not self.bank:
            return {name: self.form}
        names = self.column_names
        varying = np.flatnonzero(fit_scaling(self.values, "standard").factors)
        columns = {int(place): names[place] for place in varying}
        return {f"{name}.{part}": form for part, form in self.bank.forms(columns).items()}


@dataclass(frozen=True)
class Pairwise(Channel):
    """The measures between rows and training rows: `values` is (rows, training rows).

    `mirror`, of the same shape, holds the measures against the training rows' mirror images. `own`, (rows,), is each
    row's measure with itself, where that is known.
    """

    own: np.ndarray | None = None

    def take(self, rows: np.ndarray | slice, columns: np.ndarray | None = None) -> Self:
        """These rows, and these columns or all."""
        mirror = None if self.mirror is None else block(self.mirror, rows, columns)
        own = None if self.own is None else self.own[rows]
        return replace(self, values=block(self.values, rows, columns), mirror=mirror, own=own)


def block(
    matrix: np.ndarray, rows: np.ndarray | slice, columns: np.ndarray | None, out: np.ndarray | None = None
) -> np.ndarray:
    """A submatrix, gathered a few rows at a time, which is faster than `np.ix_` and holds no more."""
    if columns is None and isinstance(rows, slice) and out is None:
        return matrix[rows]
    rows = np.arange(len(matrix))[rows]
    if out is None:
        out = empty((len(rows), matrix.shape[1] if columns is None else len(columns)), matrix.dtype)
    step = max(_GATHERED // max(matrix.shape[1], 1), 1)
    for start in range(0, len(rows), step):
        band = slice(start, start + step)
        if columns is None:
            out[band] = matrix[rows[band]]
        else:
            matrix[rows[band]].take(columns, axis=1, out=out[band], mode="clip")
    return out


def measured(channel: Features, others: np.ndarray | None = None, mirrored: bool = True) -> Pairwise:
    """Compare a channel's features with `others`, (training rows, width), or with themselves."""
    form = channel.form
    x = form.columns_of(channel.values)
    if others is not None:
        others = form.columns_of(others)
    if form.measure.histograms and any(side.min() < 0 for side in (x, others) if side is not None):
        raise DataError(f"has negative values, but the {form.kernel} kernel is for histograms; use rbf")
    flip = channel.mirror if mirrored and not form.variables else None
    if flip is not None and form.measure is DOT:
        values, mirror = mirrored_products(x, others, flip)
    else:
        values = pairwise(form.measure, x, others)
        mirror = None if flip is None else pairwise(form.measure, x, others, flip)
    own = None
    if not form.measure.distance:
        own = values.diagonal().copy() if others is None else self_values(form.measure, x)
    return Pairwise(values, form, mirror, channel.signature, channel.columns, own)


def pairs_for(
    wanted: Iterable[tuple[str, Form, bool]], channels: Mapping[str, Channel], others: Mapping[str, np.ndarray]
) -> Iterator[Pairwise]:
    """The measures for each (channel name, form, mirrored). Neighbours that share a measure compute it once.

    Features are compared with those of their name in `others`, or else with themselves.
    """
    last = None
    for name, form, mirrored in wanted:
        channel = replace(channels[name], form=form)
        if isinstance(channel, Pairwise):
            yield channel
            continue
        assert isinstance(channel, Features)
        key = (name, form.kind.measure, form.variables, mirrored)
        if key != last:
            last = key
            with about(f"channel {name!r}"):
                pairs = measured(channel, others.get(name), mirrored)
        yield replace(pairs, form=form)


def features_among(channels: Mapping[str, Channel]) -> dict[str, Features]:
    """Those channels that are features."""
    return {name: channel for name, channel in channels.items() if isinstance(channel, Features)}


def fit_scalings(channels: Mapping[str, Channel]) -> dict[str, Scaling]:
    """The scaling of every channel of features that needs one, or that is a table and so may miss values later."""
    scalings = {}
    for name, channel in features_among(channels).items():
        if channel.needs_fitting or channel.columns:
            scalings[name] = fit_scaling(channel.values, "standard" if channel.bank else channel.form.scale)
    return scalings


def scaled(channels: Mapping[str, Channel], scalings: Mapping[str, Scaling]) -> dict[str, Channel]:
    """The channels with their scalings applied. A scaled channel has no mirror."""
    out = dict(channels)
    for name, channel in features_among(channels).items():
        if name in scalings:
            out[name] = replace(channel, values=scalings[name](channel.values), mirror=None)
    return out
