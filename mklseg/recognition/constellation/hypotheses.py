"""The constellation model's sum over hypotheses, and its EM (Weber, Welling, Perona 2000).

A hypothesis gives each part one candidate or none. Positions count from the first part that is present, so the
model does not depend on translation. Clutter falls evenly, and a candidate's strength is exponential.
"""

from dataclasses import dataclass, replace
from functools import cache

import numpy as np
from scipy.special import logsumexp

from mklseg.support.compiled import compiled
from mklseg.support.stored import stored

_FLOOR = 1.5**2  # the least variance of a position, in pixels squared
CUTOFF = 50.0  # a hypothesis is dropped once its squared Mahalanobis distance passes this


@dataclass(frozen=True)
class Candidates:
    """`counts` is (images, patterns); `places` and `strengths` hold that many for each; `areas` are the images'."""

    counts: np.ndarray
    places: np.ndarray
    strengths: np.ndarray
    areas: np.ndarray

    def take(self, rows: np.ndarray) -> "Candidates":
        return Candidates(self.counts[rows], self.places[rows], self.strengths[rows], self.areas[rows])


@stored("detection.component", "parts mean covariance presence strengths prior")
@dataclass(frozen=True)
class Component:
    """One view. `presence` has a probability for each set of `parts`, as bits. `strengths` are the parts' means."""

    parts: np.ndarray
    mean: np.ndarray
    covariance: np.ndarray
    presence: np.ndarray
    strengths: np.ndarray
    prior: float = 1.0


@stored("detection.clutter", "rates strengths")
@dataclass(frozen=True)
class Clutter:
    """For each pattern: false candidates per pixel, and their mean strength."""

    rates: np.ndarray
    strengths: np.ndarray


@cache
def _sets(count: int) -> tuple[np.ndarray, np.ndarray]:
    """For each set of parts: which are in it, and the matrix that takes positions to offsets from its first."""
    present = (np.arange(2**count)[:, None] >> np.arange(count) & 1).astype(bool)
    offsets = present[..., None] * (np.eye(count) - np.eye(count)[present.argmax(1), None])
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
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Each hypothesis that survives: its image, set, log weight and candidates. The first of each image is empty."""
    width = counts.shape[1]
    found = [(0, 0, 0.0, 0) for _ in range(0)]
    choice, order, z = np.zeros(width, np.int64), np.zeros(width, np.int64), np.zeros(2 * width)
    spent, gained = np.zeros(width + 1), np.zeros(width + 1)
    for image in range(len(counts)):
        found.append((image, 0, constants[0], 0))
        for subset in range(1, len(constants)):
            size, depth, z[:] = 0, 0, 0
            for part in range(width):
                order[size] = part
                size += subset >> part & 1
            choice[:] = 0
            choice[order[0]] = -1
            while depth >= 0:
                part, first = order[depth], order[0]
                choice[part] += 1
                if choice[part] >= counts[image, part]:
                    choice[part], depth = 0, depth - 1
                    continue
                distance = spent[depth]
                for row in range(2 * part, 2 * part + 2 * (depth > 0)):
                    z[row] = (
                        places[image, part, choice[part], row % 2]
                        - places[image, first, choice[first], row % 2]
                        - means[subset, row]
                    )
                    residual = 0.0
                    for k in range(row + 1):
                        residual += whiteners[subset, row, k] * z[k]
                    distance += residual * residual
                if distance > cutoff:
                    continue
                spent[depth + 1], gained[depth + 1] = distance, gained[depth] + gains[image, part, choice[part]]
                if depth + 1 < size:
                    depth += 1
                    choice[order[depth]] = -1
                else:
                    code = 0
                    for k in range(width):
                        code |= choice[k] << 8 * k
                    found.append((image, subset, constants[subset] + gained[size] - distance / 2, code))
    images, subsets, logs, codes = (
        np.empty(len(found), np.int64),
        np.empty(len(found), np.int64),
        np.empty(len(found)),
        np.empty(len(found), np.int64),
    )
    for k in range(len(found)):
        images[k], subsets[k], logs[k], codes[k] = found[k]
    return images, subsets, logs, codes


class Posterior:
    """One component's hypotheses. `ratios` is each image's log-likelihood ratio against clutter alone."""

    def __init__(self, component: Component, clutter: Clutter, found: Candidates, cutoff: float = CUTOFF) -> None:
        self.component, self.found, parts = component, found, component.parts
        self.present, self.offsets = _sets(len(parts))
        used = np.abs(self.offsets).sum(2) > 0
        self.spreads = self.offsets @ component.covariance @ self.offsets.mT + np.eye(used.shape[1]) * ~used[:, None]
        roots = np.linalg.cholesky(self.spreads)
        constants = (
            np.log(component.presence + 1e-300)
            - np.log(roots.diagonal(axis1=1, axis2=2)).sum(1)
            - used.sum(1) * np.log(2 * np.pi) / 2
        )
        own, usual = component.strengths[:, None], clutter.strengths[parts, None]
        gains = found.strengths[:, parts] * (1 / usual - 1 / own) + np.log(usual / own / clutter.rates[parts, None])
        arrays = (
            np.ascontiguousarray(a)
            for a in (found.counts[:, parts], found.places[:, parts], gains, np.linalg.inv(roots))
        )
        self.images, self.subsets, logs, codes = _enumerate(
            next(arrays), next(arrays), next(arrays), next(arrays), self.offsets @ component.mean, constants, cutoff
        )
        self.logs, self.choices = (
            logs - np.log(found.areas)[self.images] * (self.subsets > 0),
            codes[:, None] >> 8 * np.arange(len(parts)) & 255,
        )
        starts = np.flatnonzero(self.subsets == 0)
        peaks = np.maximum.reduceat(self.logs, starts)
        self.ratios = peaks + np.log(np.add.reduceat(np.exp(self.logs - peaks[self.images]), starts))

    def completed(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """These hypotheses' expected shapes, with missing parts filled in, and each set's remaining covariance."""
        mean, covariance, subsets = self.component.mean, self.component.covariance, self.subsets[rows]
        gains = np.linalg.solve(self.spreads, self.offsets @ covariance).mT @ self.offsets
        seen = self.found.places[self.images[rows, None], self.component.parts, self.choices[rows]].reshape(
            len(rows), -1
        )
        return mean + np.einsum("nij,nj->ni", gains[subsets], seen - mean), covariance - gains @ covariance

    def best(self) -> tuple[np.ndarray, np.ndarray] | None:
        """Where the likeliest hypothesis that is not empty puts every part, and which of them it saw."""
        if not self.subsets.any():
            return None
        row = np.where(self.subsets > 0, self.logs, -np.inf).argmax()
        shape, present = self.completed(np.array([row]))[0].reshape(-1, 2), self.present[self.subsets[row]]
        first = present.argmax()
        return shape - shape[first] + self.found.places[
            self.images[row], self.component.parts[first], self.choices[row, first]
        ], present

    def updated(self, shares: np.ndarray) -> tuple[Component, np.ndarray]:
        """The M step, given this component's share of each image; and how often each part is expected to be present."""
        weights = np.exp(self.logs - self.ratios[self.images]) * shares[self.images]
        rows = np.flatnonzero(weights >= 1e-12 * weights.max())
        total, weights, subsets = weights[rows].sum() + 1e-300, weights[rows], self.subsets[rows]
        (shapes, remaining), presence = self.completed(rows), np.bincount(subsets, weights, len(self.present)) / total
        mean = weights @ shapes / total
        spread, axes = np.linalg.eigh(
            (shapes - mean).T * weights @ (shapes - mean) / total + np.tensordot(presence, remaining, 1)
        )
        seen, strengths = (
            weights @ self.present[subsets],
            self.found.strengths[self.images[rows, None], self.component.parts, self.choices[rows]],
        )
        strength = np.maximum(weights @ (strengths * self.present[subsets]) / (seen + 1e-300), 1e-3)
        return Component(
            self.component.parts, mean, axes * np.maximum(spread, _FLOOR) @ axes.T, presence, strength, shares.mean()
        ), seen


def log_ratios(components: list[Component], clutter: Clutter, found: Candidates) -> np.ndarray:
    return logsumexp([Posterior(c, clutter, found).ratios + np.log(c.prior + 1e-300) for c in components], 0)


def fit_em(
    components: list[Component], clutter: Clutter, found: Candidates, steps: int, cutoff: float = CUTOFF
) -> tuple[list[Component], list[float]]:
    """The components after EM, and the log-likelihood before each step. It fits clutter rates too."""
    history: list[float] = []
    counts, area = found.counts.sum(0), found.areas.sum()
    while len(history) < steps and not (len(history) > 2 and history[-1] - history[-2] < 1e-3 * len(found.areas)):
        posteriors = [Posterior(component, clutter, found, cutoff) for component in components]
        joint = np.array([p.ratios + np.log(p.component.prior + 1e-300) for p in posteriors])
        ratios = logsumexp(joint, 0)
        history.append(float(ratios.sum() + counts @ np.log(clutter.rates) - area * clutter.rates.sum()))
        updates, left = (
            [p.updated(np.exp(row - ratios)) for p, row in zip(posteriors, joint, strict=True)],
            counts.astype(float),
        )
        for component, seen in updates:
            left[component.parts] -= seen
        components, clutter = (
            [component for component, _ in updates],
            replace(clutter, rates=np.maximum(left, 0.5) / area),
        )
    return components, history
