"""An exemplar's distance to an image, D = Σ wᵢ·dᵢ, with sparse max-margin weights (Frome, Singer, Malik 2006).

dᵢ is the distance from the exemplar's region i to its nearest region in the image.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mklseg.support.compiled import vectorised
from mklseg.support.stored import stored
from mklseg.support.threads import each

_TRIPLETS = 2000


def nearest_distances(regions: np.ndarray, others: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """d, (sets, regions), for descriptors of length 1. Set k of the `others` begins at starts[k]."""
    return np.maximum(1 - np.maximum.reduceat(regions @ others.T, starts, 1).T, 0)


@vectorised
def _ascend(steps: np.ndarray, cost: float) -> np.ndarray:
    """Coordinate ascent on the dual, in which w is the positive part of Σ α·step."""
    total, alphas = np.zeros(steps.shape[1], np.float32), np.zeros(len(steps))
    for _ in range(30):
        worst = 0.0
        for t in range(len(steps)):
            margin, square = np.float32(0), np.float32(1e-12)
            for k in range(len(total)):
                margin += max(total[k], np.float32(0)) * steps[t, k]
                square += steps[t, k] * steps[t, k]
            change = min(max(alphas[t] + (1 - margin) / square, 0), cost) - alphas[t]
            if change:
                alphas[t], worst = alphas[t] + change, max(worst, abs(change) * square)
                for k in range(len(total)):
                    total[k] += np.float32(change) * steps[t, k]
        if worst < 0.01:
            break
    return np.maximum(total, np.float32(0))


def margin_weights(steps: np.ndarray, cost: float) -> np.ndarray:
    """Minimise ½‖w‖² + cost·Σ max(0, 1 − w·step) over w ≥ 0."""
    return _ascend(np.ascontiguousarray(steps, np.float32), cost)


@stored("detection.weighted-regions", "weights slope offset")
@dataclass(frozen=True)
class Weighted:
    """`weights` sum to 1. The exemplar's class has the probability 1/(1 + exp(slope·D + offset)), at even priors."""

    weights: np.ndarray
    slope: float
    offset: float

    def similarity(self, distances: np.ndarray) -> np.ndarray:
        return 1 / (1 + np.exp(np.clip(self.slope * (distances @ self.weights) + self.offset, -50, 50)))


def weighted(distances: np.ndarray, same: np.ndarray, cost: float = 10.0) -> Weighted:
    """Learn from d to other images, some of the `same` class. Triplets pair those with the nearest of the rest."""
    weights = np.full(distances.shape[1], 1 / distances.shape[1], np.float32)
    if not same.any() or same.all():
        return Weighted(weights, 30.0, -3.0)
    order = np.argsort(distances.mean(1), kind="stable")
    own = order[same[order]][:40]
    rivals = order[~same[order]][: _TRIPLETS // len(own)]
    steps = (distances[rivals, None] - distances[own]).reshape(-1, len(weights))
    steps = steps[np.random.default_rng(0).permutation(len(steps))] / (np.sqrt((steps**2).sum(1).mean()) + 1e-9)
    if (found := margin_weights(steps, cost / len(steps))).any():
        weights = found / found.sum()
    totals = distances @ weights
    x, shares = (
        np.column_stack([(totals - totals.mean()) / (totals.std() + 1e-9), np.ones(len(totals))]),
        np.where(same, 1 / same.sum(), 1 / (~same).sum()),
    )
    line, ridge = np.zeros(2), np.diag([0.02, 1e-6])
    for _ in range(8):
        chances = 1 / (1 + np.exp(np.clip(x @ line, -50, 50)))
        line -= np.linalg.solve(
            x.T * (shares * chances * (1 - chances)) @ x + ridge, x.T @ (shares * (same - chances)) + ridge @ line
        )
    slope = max(line[0], 0) / (totals.std() + 1e-9)
    return Weighted(weights, float(slope), float(line[1] - slope * totals.mean()))


def class_likelihoods(cues: Sequence[np.ndarray], classes: np.ndarray) -> np.ndarray:
    """The mean similarity of each test image to each class's exemplars: by each cue, and then by all together.

    Each cue is (images, regions, width). The first images train, with these `classes`, and the rest test.
    """
    count, starts = len(classes), np.arange(len(cues[0])) * cues[0].shape[1]

    def similarities(exemplar: int) -> list[np.ndarray]:
        parts = [nearest_distances(cue[exemplar], cue.reshape(-1, cue.shape[2]), starts) for cue in cues]
        others = np.flatnonzero(np.arange(count) != exemplar)
        return [
            weighted(d[others], classes[others] == classes[exemplar]).similarity(d[count:])
            for d in (*parts, np.hstack(parts))
        ]

    members = classes[:, None] == np.arange(classes.max() + 1)
    return np.array(each(similarities, range(count))).transpose(1, 2, 0) @ (members / members.sum(0))
