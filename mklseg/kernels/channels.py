"""Channels of features or of pairwise measures, and the kernels that are fitted to their training rows."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

from mklseg.kernels.forms import Bank, Form
from mklseg.kernels.pairwise import pairwise, self_values
from mklseg.kernels.scaling import Scaling, fit_scaling
from mklseg.support.errors import DataError, about
from mklseg.support.resources import bands, empty
from mklseg.support.stored import stored


class _Dispatch(type):
    def __call__(cls, *arguments: Any, **named: Any) -> Any:
        if cls is not Channel:
            return super().__call__(*arguments, **named)
        values, form, paired, mirror, own, signature, columns, bank = _old(*arguments, **named)
        if paired:
            return Pairwise(values, form, mirror, signature, columns, own)
        return Features(values, form, mirror, signature, columns, bank)


def _old(
    values: Any,
    form: Any = None,
    paired: Any = False,
    mirror: Any = None,
    own: Any = None,
    signature: Any = "",
    columns: Any = (),
    bank: Any = None,
) -> Any:
    return values, form or Form(), paired, mirror, own, signature, columns, bank


@dataclass(frozen=True)
class Channel(metaclass=_Dispatch):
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
    paired: ClassVar[bool] = False
    own: ClassVar[None] = None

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
    paired: ClassVar[bool] = True
    bank: ClassVar[None] = None
    needs_fitting: ClassVar[bool] = False

    def take(self, rows: np.ndarray | slice, columns: np.ndarray | None = None) -> Self:
        """These rows, and these columns or all."""
        mirror = None if self.mirror is None else block(self.mirror, rows, columns)
        own = None if self.own is None else self.own[rows]
        return replace(self, values=block(self.values, rows, columns), mirror=mirror, own=own)


def block(matrix: np.ndarray, rows: np.ndarray | slice, columns: np.ndarray | None) -> np.ndarray:
    """A submatrix, gathered row by row, which is faster than `np.ix_` and holds no more."""
    if columns is None and isinstance(rows, slice):
        return matrix[rows]
    rows = np.arange(len(matrix))[rows]
    out = empty((len(rows), matrix.shape[1] if columns is None else len(columns)), matrix.dtype)
    if columns is None:
        for band in bands(out):
            out[band] = matrix[rows[band]]
        return out
    for row, target in zip(rows.tolist(), out, strict=True):
        matrix[row].take(columns, out=target, mode="clip")
    return out


def measured(channel: Features, others: np.ndarray | None = None, mirrored: bool = True) -> Pairwise:
    """Compare a channel's features with the features `others`, or with themselves."""
    x, measure = channel.values, channel.form.measure
    if channel.form.variables:
        if max(channel.form.variables) > x.shape[1]:
            raise DataError(f"has {x.shape[1]} columns, so there is no variable {max(channel.form.variables)}")
        chosen = np.array(channel.form.variables) - 1
        x, others, mirrored = x[:, chosen], None if others is None else others[:, chosen], False
    if measure.histograms and min(x.min(), 0 if others is None else others.min()) < 0:
        raise DataError(f"has negative values, but the {channel.form.kernel} kernel is for histograms; use rbf")
    mirror = pairwise(measure, x, others, channel.mirror) if mirrored and channel.mirror is not None else None
    values, own = pairwise(measure, x, others), None if measure.distance else self_values(measure, x)
    return Pairwise(values, channel.form, mirror, channel.signature, channel.columns, own)


def fit_scalings(channels: Mapping[str, Channel]) -> dict[str, Scaling]:
    """The scaling of every channel of features that needs one, or that is a table and so may miss values later."""
    wanted = {name: c for name, c in channels.items() if c.needs_fitting or (c.columns and not c.paired)}
    return {name: fit_scaling(c.values, "standard" if c.bank else c.form.scale) for name, c in wanted.items()}


def scaled(channels: Mapping[str, Channel], scalings: Mapping[str, Scaling]) -> dict[str, Channel]:
    """The channels with their scalings applied."""
    return {
        name: replace(c, values=scalings[name](c.values), mirror=None) if name in scalings and not c.paired else c
        for name, c in channels.items()
    }


@stored("kernels.kernel", "name channel form gamma factor mirror shift stretch")
@dataclass(frozen=True)
class Kernel:
    """A form with all that was fitted on the training rows.

    The Gram matrix is `factor`·(k(x, y) + `mirror`·k(x, mirrored y)). `shift` joins the training diagonal only.
    The distance is scaled by `stretch`; for a form that is no distance, it is the one that the kernel induces.
    """

    name: str
    channel: str
    form: Form
    gamma: float = 1.0
    factor: float = 1.0
    mirror: float = 0.0
    shift: float = 0.0
    stretch: float = 1.0

    def gram(self, pairs: Channel) -> np.ndarray:
        out = self.form.finished(pairs.values, self.gamma)
        if self.mirror:
            if pairs.mirror is None:
                raise DataError(f"channel {self.channel!r} lacks the mirrored matrix that the model was trained with")
            out += self.mirror * self.form.finished(pairs.mirror, self.gamma)
        if self.factor != 1:
            out *= self.factor
        return out

    def distance(self, pairs: Channel, trained: np.ndarray) -> np.ndarray:
        """`trained` holds the columns' measures with themselves."""
        if self.form.is_distance:
            return pairs.values * self.stretch
        if pairs.own is None and np.ptp(trained) > 1e-4 * np.abs(trained).max():
            raise DataError(
                f"a product needs k(x, x) for new rows of {self.channel!r}; give one square matrix of all rows"
            )
        own = trained[:1] if pairs.own is None else pairs.own
        left, right, cross = (self.form.finished(values, self.gamma) for values in (own, trained, pairs.values))
        return np.maximum(left[:, None] + right - 2 * cross, 0) * self.stretch


def _inverse(value: float) -> float:
    return 1 / float(value) if value > 1e-30 else 1.0


def _mean_apart(square: np.ndarray) -> float:
    """The mean off the diagonal."""
    return float(square.sum(1).sum(dtype=float) - square.trace(dtype=float)) / max(square.size - len(square), 1)


def _deficit(gram: np.ndarray) -> float:
    """What the diagonal lacks for positive definiteness among coefficients that sum to 0, which the bias allows."""
    from scipy.linalg import eigvalsh, get_lapack_funcs

    gram = gram[:: len(gram) // 6000 + 1, :: len(gram) // 6000 + 1]  # the cost is cubic
    means = gram.mean(0)
    centred = gram - means - (means - means.mean())[:, None]
    slack = 1e-3 * np.abs(gram.diagonal()).mean() + 1e-30
    centred.flat[:: len(gram) + 1] += slack
    if get_lapack_funcs("potrf", [centred])(centred.T, clean=False)[1] == 0:
        return 0.0
    return float(slack - eigvalsh(centred, subset_by_index=[0, 0])[0])


def fit_kernel(
    name: str,
    channel: str,
    pairs: Channel,
    normalize: str,
    out: np.ndarray,
    mirror: float = 0.0,
    as_distance: bool = False,
) -> Kernel:
    """Fit a kernel to the square block of training `pairs`, and write its Gram or distance matrix to `out`."""
    form, own = pairs.form, pairs.values.diagonal()
    typical = _mean_apart(pairs.values) if form.is_distance else own.mean()
    gamma, pairs = _inverse(typical) if form.gamma is None else form.gamma, replace(pairs, own=own)
    kernel = Kernel(name, channel, form, gamma, mirror=0.0 if pairs.mirror is None or as_distance else mirror)
    for band in bands(out):
        out[band] = kernel.distance(pairs.take(band), own) if as_distance else kernel.gram(pairs.take(band))
    if as_distance:
        out *= (stretch := gamma if form.is_distance else _inverse(_mean_apart(out)))
        return replace(kernel, stretch=stretch)
    if not np.isfinite(trace := np.abs(out.diagonal()).sum(dtype=float)):
        raise DataError(f"kernel {name!r} overflows; lower its degree or gamma")
    factor = {"none": 1.0, "trace": _inverse(trace), "diagonal": _inverse(trace / len(out))}[normalize]
    if factor != 1:
        out *= factor
    shift = 0.0 if form.kind.definite else _deficit(out)
    out.flat[:: len(out) + 1] += shift
    return replace(kernel, factor=factor, shift=shift)


def pairs_for(
    wanted: Iterable[tuple[str, Form, bool]], channels: Mapping[str, Channel], others: Mapping[str, np.ndarray]
) -> Iterable[Channel]:
    """The paired channel for each (channel name, form, mirrored). Neighbours that share a measure compute it once."""
    last, pairs = None, None
    for name, form, mirrored in wanted:
        channel = replace(channels[name], form=form)
        if channel.paired:
            yield channel
            continue
        key = (name, form.kind.measure, form.variables, mirrored)
        if pairs is None or key != last:
            with about(f"channel {name!r}"):
                last, pairs = key, measured(channel, others.get(name), mirrored)
        yield replace(pairs, form=form)
