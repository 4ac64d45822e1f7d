"""The constellation model's sum over hypotheses (Weber, Welling, Perona 2000).

A hypothesis gives each part one candidate or none. Positions count from the first part that is present, so the
model does not depend on translation. Clutter falls evenly, and a candidate's strength is exponential. A subset of the
parts is a number with a bit for each part.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy.special import logsumexp

from mklseg.support.compiled import compiled
from mklseg.support.stored import stored

CUTOFF = 50.0  # a hypothesis is dropped once its squared Mahalanobis distance passes this
TINY = 1e-300  # keeps logarithms and quotients finite
_CHOICE_BITS = 8  # of each part's candidate, in a hypothesis's code


@dataclass(frozen=True)
class Candidates:
    """Where each pattern may be in each image. Only the first `counts` of a pattern's places and strengths are real."""

    counts: np.ndarray  # (images, patterns)
    places: np.ndarray  # (images, patterns, most, 2)
    strengths: np.ndarray  # (images, patterns, most)
    areas: np.ndarray  # (images,)

    def take(self, rows: np.ndarray) -> "Candidates":
        """The candidates of these images."""
        return Candidates(self.counts[rows], self.places[rows], self.strengths[rows], self.areas[rows])


@stored("detection.component", "parts mean covariance presence strengths prior")
@dataclass(frozen=True)
class Component:
    """One view of the object, with its `prior` in the mixture."""

    parts: np.ndarray  # (parts,): each one's pattern
    mean: np.ndarray  # (2·parts,): x and y of each
    covariance: np.ndarray  # (2·parts, 2·parts)
    presence: np.ndarray  # (subsets,): the probability that just these parts are seen
    strengths: np.ndarray  # (parts,): means
    prior: float = 1.0


@stored("detection.clutter", "rates strengths")
@dataclass(frozen=True)
class Clutter:
    """For each pattern: false candidates per pixel, and their mean strength."""

    rates: np.ndarray
    strengths: np.ndarray


@dataclass(frozen=True)
class Placement:
    """Where a hypothesis puts every part, (parts, 2), and which of them it saw, (parts,)."""

    places: np.ndarray
    seen: np.ndarray


@cache
def _subsets(count: int) -> tuple[np.ndarray, np.ndarray]:
    """For each subset: which parts are in it, and the matrix that takes positions to offsets from its first."""
    present = ((np.arange(2**count)[:, None] >> np.arange(count)) & 1).astype(bool)
    first = np.eye(count)[present.argmax(1), None]
    offsets = present[..., None] * (np.eye(count) - first)
    return present, np.kron(offsets, np.eye(2))


@compiled
def _enumerate(
    counts: np.ndarray,
    places: np.ndarray,
    gains: np.ndarray,
    whiteners: np.ndarray,
    means: np.ndarray,
    constants: np.ndarray,
    cutoff: float,
) -> tuple[np.ndarray, np.ndarray]:
    """The hypotheses that survive: their image, subset and code, (n, 3), and their log weights, (n,).

    The first of each image is empty. The search is depth first. A whitener is lower triangular, so each part adds to
    the distance of those before it, and a branch can end early.
    """
    part_count = counts.shape[1]
    found = [(0, 0, 0, 0.0) for _ in range(0)]  # empty, but with a type
    parts = np.zeros(part_count, np.int64)  # of the subset, by depth
    choice = np.zeros(part_count, np.int64)  # each part's candidate
    errors = np.zeros(2 * part_count)  # of each offset from its mean
    distances = np.zeros(part_count + 1)  # sums over the parts above each depth
    total_gains = np.zeros(part_count + 1)
    for image in range(len(counts)):
        found.append((image, 0, 0, constants[0]))
        for subset in range(1, len(constants)):
            size = 0
            for part in range(part_count):
                if (subset >> part) & 1:
                    parts[size] = part
                    size += 1
            first = parts[0]
            errors[:] = 0
            choice[:] = 0
            choice[first] = -1
            depth = 0
            while depth >= 0:
                part = parts[depth]
                choice[part] += 1
                if choice[part] >= counts[image, part]:
                    choice[part] = 0
                    depth -= 1
                    continue

                distance = distances[depth]
                if depth > 0:
                    for axis in range(2):
                        row = 2 * part + axis
                        offset = places[image, part, choice[part], axis] - places[image, first, choice[first], axis]
                        errors[row] = offset - means[subset, row]
                        whitened = 0.0
                        for k in range(row + 1):
                            whitened += whiteners[subset, row, k] * errors[k]
                        distance += whitened * whitened
                if distance > cutoff:
                    continue

                distances[depth + 1] = distance
                total_gains[depth + 1] = total_gains[depth] + gains[image, part, choice[part]]
                if depth + 1 < size:
                    depth += 1
                    choice[parts[depth]] = -1
                else:
                    code = 0
                    for k in range(part_count):
                        code |= choice[k] << _CHOICE_BITS * k
                    found.append((image, subset, code, constants[subset] + total_gains[size] - distance / 2))

    keys = np.empty((len(found), 3), np.int64)
    logs = np.empty(len(found))
    for k in range(len(found)):
        keys[k, 0], keys[k, 1], keys[k, 2], logs[k] = found[k]
    return keys, logs


def _gains(component: Component, clutter: Clutter, found: Candidates) -> np.ndarray:
    """The log ratio of each candidate as a part to it as clutter: (images, parts, most)."""
    own = component.strengths[:, None]
    usual = clutter.strengths[component.parts, None]
    rates = clutter.rates[component.parts, None]
    return found.strengths[:, component.parts] * (1 / usual - 1 / own) + np.log(usual / own / rates)


class Posterior:
    """One component's hypotheses, each with its place in `images`, `subsets`, `logs` and `choices`, (n, parts).

    `ratios`, (images,), is each image's log-likelihood ratio against clutter alone. `present` is (subsets, parts).
    """

    def __init__(self, component: Component, clutter: Clutter, found: Candidates, cutoff: float = CUTOFF) -> None:
        self.component = component
        self.found = found
        parts = component.parts
        self.present, self._offsets = _subsets(len(parts))

        # The Gaussian of each subset's offsets. Those that it lacks get a variance of 1, which changes nothing.
        used = np.abs(self._offsets).sum(2) > 0
        padding = np.eye(used.shape[1]) * ~used[:, None]
        self._covariances = self._offsets @ component.covariance @ self._offsets.mT + padding
        roots = np.linalg.cholesky(self._covariances)
        log_volumes = np.log(roots.diagonal(axis1=1, axis2=2)).sum(1)
        constants = np.log(component.presence + TINY) - log_volumes - used.sum(1) * np.log(2 * np.pi) / 2

        keys, logs = _enumerate(
            np.ascontiguousarray(found.counts[:, parts]),
            np.ascontiguousarray(found.places[:, parts]),
            np.ascontiguousarray(_gains(component, clutter, found)),
            np.ascontiguousarray(np.linalg.inv(roots)),
            self._offsets @ component.mean,
            constants,
            cutoff,
        )
        self.images, self.subsets, codes = np.ascontiguousarray(keys.T)
        self.choices = (codes[:, None] >> _CHOICE_BITS * np.arange(len(parts))) & (2**_CHOICE_BITS - 1)
        # The first part of a hypothesis may lie anywhere in its image.
        self.logs = np.where(self.subsets > 0, logs - np.log(found.areas)[self.images], logs)

        starts = np.flatnonzero(self.subsets == 0)
        peaks = np.maximum.reduceat(self.logs, starts)
        self.ratios = peaks + np.log(np.add.reduceat(np.exp(self.logs - peaks[self.images]), starts))

    @property
    def joint(self) -> np.ndarray:
        """`ratios` plus the log of the component's prior."""
        return self.ratios + np.log(self.component.prior + TINY)

    def chosen(self, values: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """What these hypotheses pick: (images, patterns, most, ...) to (rows, parts, ...)."""
        return values[self.images[rows, None], self.component.parts, self.choices[rows]]

    def completed(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """These hypotheses' expected shapes with missing parts filled in, and the covariance that each subset leaves.

        They are (rows, 2·parts) and (subsets, 2·parts, 2·parts).
        """
        mean = self.component.mean
        covariance = self.component.covariance
        regressions = np.linalg.solve(self._covariances, self._offsets @ covariance).mT @ self._offsets
        seen = self.chosen(self.found.places, rows).reshape(len(rows), -1)
        shapes = mean + np.einsum("nij,nj->ni", regressions[self.subsets[rows]], seen - mean)
        return shapes, covariance - regressions @ covariance

    def best(self) -> Placement | None:
        """The likeliest hypothesis that is not empty."""
        if not self.subsets.any():
            return None
        row = np.array([np.where(self.subsets > 0, self.logs, -np.inf).argmax()])
        shapes, _ = self.completed(row)
        shape = shapes.reshape(-1, 2)
        seen = self.present[self.subsets[row[0]]]
        first = seen.argmax()
        return Placement(shape - shape[first] + self.chosen(self.found.places, row)[0, first], seen)


def log_ratios(components: list[Component], clutter: Clutter, found: Candidates, cutoff: float = CUTOFF) -> np.ndarray:
    """Each image's log-likelihood ratio of the mixture against clutter alone, (images,)."""
    return logsumexp([Posterior(component, clutter, found, cutoff).joint for component in components], 0)
