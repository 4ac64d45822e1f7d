"""Channels of features or of pairwise measures, and the kernels that are fitted to their training rows."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from mklseg.kernels.forms import Bank, Form
from mklseg.kernels.pairwise import pairwise, self_values
from mklseg.kernels.scaling import Scaling, fit_scaling
from mklseg.support.errors import DataError, about
from mklseg.support.resources import bands, empty
from mklseg.support.stored import stored


@dataclass(frozen=True)
class Channel:
    """Features (rows, width) or, if `paired`, the measures (rows, columns) between rows and training rows.

    `mirror` is the features' mirror, or the measures against mirrored columns. `own` is each row's measure with
    itself, where that is known. Channels with equal `signature` were made in the same way.
    """

    values: np.ndarray
    form: Form = field(default_factory=Form)
    paired: bool = False
    mirror: np.ndarray | None = None
    own: np.ndarray | None = None
    signature: str = ""
    columns: tuple[str, ...] = ()  # a table's headings
    bank: Bank | None = None

    def take(self, rows: np.ndarray | slice, columns: np.ndarray | None = None) -> "Channel":
        """Some rows and, if paired, some columns."""
        if not self.paired:
            return replace(self, values=block(self.values, rows, None))
        mirror = None if self.mirror is None else block(self.mirror, rows, columns)
        own = None if self.own is None else self.own[rows]
        return replace(self, values=block(self.values, rows, columns), mirror=mirror, own=own)

    @cached_property
    def needs_fitting(self) -> bool:
        """Whether the measure depends on the training rows, so that the channel must travel as features."""
        if self.paired:
            return False
        return (
            self.form.scale != "none" or bool(self.bank) or (bool(self.columns) and bool(np.isnan(self.values).any()))
        )

    def forms(self, name: str) -> dict[str, Form]:
        """The channel's kernels by name. A bank skips columns that never vary."""
        if not self.bank:
            return {name: self.form}
        varying = np.flatnonzero(fit_scaling(self.values, "standard").factors)
        headings = self.columns if len(set(self.columns)) == self.values.shape[1] else range(self.values.shape[1])
        columns = {int(place): str(headings[place]) for place in varying}
        return {f"{name}.{part}": form for part, form in self.bank.forms(columns).items()}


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


def measured(channel: Channel, others: np.ndarray | None = None, mirrored: bool = True) -> Channel:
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
    return replace(channel, values=values, paired=True, mirror=mirror, own=own)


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
