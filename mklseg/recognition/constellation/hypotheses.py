"""The constellation model's sum over hypotheses (Weber, Welling, Perona 2000).

A hypothesis gives each part one candidate or none. Positions count from the first part that is present, so the
model does not depend on translation. Clutter falls evenly, and a candidate's strength is exponential. A subset of the
parts is a number with a bit for each part.
"""

from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from mklseg.support.compiled import compiled, subroutine
from mklseg.support.stored import stored

CUTOFF = 50.0  # a hypothesis is dropped once its squared Mahalanobis distance passes this
TINY = 1e-300  # keeps logarithms and quotients finite
_USUAL_ROOM = 2**18  # hypotheses; a search that finds more is repeated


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


@subroutine
def _list(
    keys: np.ndarray, logs: np.ndarray, place: int, image: int, subset: int, choice: np.ndarray, log: float
) -> None:
    """Write one hypothesis down, if there is room."""
    if place < len(logs):
        logs[place] = log
        keys[0, place] = image
        keys[1, place] = subset
        for part in range(len(choice)):
            keys[2 + part, place] = choice[part]


@compiled
def _enumerate(
    counts: np.ndarray,
    places: np.ndarray,
    gains: np.ndarray,
    whiteners: np.ndarray,
    means: np.ndarray,
    constants: np.ndarray,
    cutoff: float,
    indices: tuple[np.ndarray, ...],
    sums: tuple[np.ndarray, ...],
    keys: np.ndarray,
    logs: np.ndarray,
) -> int:
    """Count the hypotheses that survive, and list as many as fit in `keys` and `logs`, (room,).

    A column of `keys` is an image, a subset and each part's candidate. The first hypothesis of each image is empty.
    The search is depth first. A whitener is lower triangular, so each part adds to the distance of those before it,
    and a branch can end early. `indices` and `sums` are room to work in, full of zeros.
    """
    part_count = counts.shape[1]
    parts, choice = indices  # the subset's parts, by depth; each part's candidate
    errors, distances, total_gains = sums  # of each offset from its mean; over the parts above each depth
    found = 0
    for image in range(len(counts)):
        for subset in range(len(constants)):
            size = 0
            for part in range(part_count):
                errors[2 * part] = errors[2 * part + 1] = 0
                choice[part] = 0
                if (subset >> part) & 1:
                    parts[size] = part
                    size += 1
            if not size:
                _list(keys, logs, found, image, subset, choice, constants[0])
                found += 1
                continue

            first = parts[0]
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
                    log = constants[subset] + total_gains[size] - distance / 2
                    _list(keys, logs, found, image, subset, choice, log)
                    found += 1
    return found


def _hypotheses(counts: np.ndarray, *others: Any) -> tuple[np.ndarray, np.ndarray]:
    """The keys and the logs of all that `_enumerate` finds with these arguments."""
    part_count = counts.shape[1]
    indices = tuple(np.zeros((2, part_count), np.int64))
    sums = tuple(np.zeros((3, 2 * part_count)))
    room = int(min(np.prod(counts + 1.0, 1).sum(), _USUAL_ROOM))
    while True:
        keys = np.empty((2 + part_count, room), np.int64)
        logs = np.empty(room)
        arguments: tuple[Any, ...] = (counts, *others, indices, sums, keys, logs)
        found = _enumerate(*arguments)
        if found <= room:
            return keys[:, :found], logs[:found]
        room = found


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

        keys, logs = _hypotheses(
            np.ascontiguousarray(found.counts[:, parts]),
            np.ascontiguousarray(found.places[:, parts]),
            np.ascontiguousarray(_gains(component, clutter, found)),
            np.ascontiguousarray(np.linalg.inv(roots)),
            self._offsets @ component.mean,
            constants,
            float(cutoff),
        )
        self.images, self.subsets = keys[:2]
        self.choices = keys[2:].T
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
    return np.logaddexp.reduce([Posterior(component, clutter, found, cutoff).joint for component in components])
