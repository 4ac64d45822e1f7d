"""Kernels: forms with all that was fitted to the training rows."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from mklseg.kernels.channels import Features, Pairwise, fit_scalings, pairs_for, scaled
from mklseg.kernels.definite import diagonal_deficit
from mklseg.kernels.forms import Form
from mklseg.support.errors import DataError
from mklseg.support.resources import bands, empty
from mklseg.support.stored import stored


@stored("kernels.kernel", "name channel form gamma factor mirror shift stretch")
@dataclass(frozen=True)
class Kernel:
    """The Gram matrix is `factor`·(k(x, y) + `mirror`·k(x, mirrored y)). `shift` joins the training diagonal only.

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

    def _mirror_values(self, pairs: Pairwise) -> np.ndarray:
        if pairs.mirror is None:
            raise DataError(f"channel {self.channel!r} lacks the mirrored matrix that the model was trained with")
        return pairs.mirror

    def gram(self, pairs: Pairwise) -> np.ndarray:
        """The kernel's values, (rows, training rows)."""
        out = self.form.finished(pairs.values, self.gamma)
        if self.mirror:
            out += self.mirror * self.form.finished(self._mirror_values(pairs), self.gamma)
        if self.factor != 1:
            out *= self.factor
        return out

    def distance(self, pairs: Pairwise, trained: np.ndarray, mirrored: bool = False) -> np.ndarray:
        """The distances, (rows, training rows). `trained` holds the training rows' measures with themselves.

        If `mirrored`, they are those to the mirror images. Without a `mirror`, a row is its own mirror image.
        """
        values = self._mirror_values(pairs) if mirrored and self.mirror else pairs.values
        if self.form.is_distance:
            return values * self.stretch
        if pairs.own is None and np.ptp(trained) > 1e-4 * np.abs(trained).max():
            raise DataError(
                f"a distance needs k(x, x) for new rows of {self.channel!r}; give one square matrix of all rows"
            )
        left = self.form.finished(trained[:1] if pairs.own is None else pairs.own, self.gamma)
        right = self.form.finished(trained, self.gamma)
        cross = self.form.finished(values, self.gamma)
        return np.maximum(left[:, None] + right - 2 * cross, 0) * self.stretch


def _inverse(value: float) -> float:
    return 1 / float(value) if value > 1e-30 else 1.0


def _mean_off_diagonal(square: np.ndarray) -> float:
    total = square.sum(1).sum(dtype=float) - square.trace(dtype=float)
    return float(total) / max(square.size - len(square), 1)


def _with_gamma(name: str, channel: str, pairs: Pairwise, mirror: float) -> Kernel:
    form = pairs.form
    if form.gamma is not None:
        gamma = form.gamma
    elif form.is_distance:
        gamma = _inverse(_mean_off_diagonal(pairs.values))
    else:
        gamma = _inverse(pairs.values.diagonal().mean())
    return Kernel(name, channel, form, gamma, mirror=0.0 if pairs.mirror is None else mirror)


def fit_kernel(
    name: str, channel: str, pairs: Pairwise, normalize: str, out: np.ndarray, mirror: float = 0.0
) -> Kernel:
    """Fit a kernel to the square block of training `pairs`, and write its Gram matrix to `out`."""
    kernel = _with_gamma(name, channel, pairs, mirror)
    for band in bands(out):
        out[band] = kernel.gram(pairs.take(band))
    trace = np.abs(out.diagonal()).sum(dtype=float)
    if not np.isfinite(trace):
        raise DataError(f"kernel {name!r} overflows; lower its degree or gamma")
    factor = {"none": 1.0, "trace": _inverse(trace), "diagonal": _inverse(trace / len(out))}[normalize]
    if factor != 1:
        out *= factor
    shift = 0.0 if kernel.form.kind.definite else diagonal_deficit(out)
    out.flat[:: len(out) + 1] += shift
    return replace(kernel, factor=factor, shift=shift)


def fit_distance(name: str, channel: str, pairs: Pairwise, out: np.ndarray, mirror: float = 0.0) -> Kernel:
    """Fit a distance to the square block of training `pairs`.

    `out`, (1 or 2, rows, rows), gets its matrix and, if there is room, the matrix against mirror images.
    """
    kernel = _with_gamma(name, channel, pairs, mirror)
    own = pairs.values.diagonal()
    pairs = replace(pairs, own=own)
    for side, matrix in enumerate(out):
        for band in bands(matrix):
            matrix[band] = kernel.distance(pairs.take(band), own, mirrored=side == 1)
    stretch = kernel.gamma if kernel.form.is_distance else _inverse(_mean_off_diagonal(out[0]))
    out *= stretch
    return replace(kernel, stretch=stretch)


def finished_grams(
    name: str, new: Features | None, others: Features, rows: np.ndarray
) -> Iterator[tuple[str, Pairwise]]:
    """A channel's Gram matrices by name, with all their settings fitted on the `rows` of `others`.

    They compare `new` with `others`, or without it `others` with themselves.
    """
    training = others.take(rows)
    scalings = fit_scalings({name: training})
    forms = training.forms(name)
    wanted = [(name, form, False) for form in forms.values()]
    right = scaled({name: others}, scalings)
    if new is None:
        whole = pairs_for(wanted, right, {})
    else:
        whole = pairs_for(wanted, scaled({name: new}, scalings), {name: right[name].values})
        squares = pairs_for(wanted, {name: right[name].take(rows)}, {})
    for title, pairs in zip(forms, whole, strict=True):
        square = pairs.take(rows, rows) if new is None else next(squares)
        kernel = fit_kernel(title, name, square, "diagonal", empty(square.values.shape, square.values.dtype))
        gram = empty(pairs.values.shape, np.float32)
        for band in bands(gram):
            gram[band] = kernel.gram(pairs.take(band))
        yield title, Pairwise(gram, Form("gram"), signature=(new or others).signature)
