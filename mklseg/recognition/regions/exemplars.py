"""An exemplar's distance to an image, D = Σ wᵢ·dᵢ, with sparse max-margin weights (Frome, Singer, Malik 2006).

dᵢ is the distance from the exemplar's region i to its nearest region in the image.
"""

from dataclasses import dataclass, replace

import numpy as np

from mklseg.support.compiled import vectorised
from mklseg.support.stored import stored

_MOST_OF_CLASS = 40  # images of the exemplar's own class in its triplets
_PASSES = 30
_TOLERANCE = 0.01  # of a margin
_NEWTON_STEPS = 8
_RIDGE = np.diag([0.02, 1e-6])  # on the logistic's slope and offset


@stored("detection.weighted-regions", "weights slope offset")
@dataclass(frozen=True)
class LearnedDistance:
    """`weights`, (regions,), sum to 1.

    At even priors, an image has the exemplar's class with the probability 1/(1 + exp(slope·D + offset)).
    """

    weights: np.ndarray
    slope: float
    offset: float

    def similarity(self, distances: np.ndarray) -> np.ndarray:
        """That probability, from d: (images, regions) to (images,)."""
        return _falling_logistic(self.slope * (distances @ self.weights) + self.offset)

    def at_odds(self, odds: float) -> "LearnedDistance":
        """The same, where the exemplar's class has these prior odds against all others."""
        return replace(self, offset=self.offset - np.log(odds))


def _falling_logistic(values: np.ndarray) -> np.ndarray:
    return 1 / (1 + np.exp(np.clip(values, -50, 50)))


def nearest_distances(regions: np.ndarray, others: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """d, (sets, regions), for descriptors of length 1. Set k of the `others` begins at starts[k]."""
    nearest_cosines = np.maximum.reduceat(regions @ others.T, starts, 1)
    return np.maximum(1 - nearest_cosines.T, 0)


@vectorised
def _ascend(triplets: np.ndarray, cost: float, alphas: np.ndarray, total: np.ndarray) -> None:
    """Coordinate ascent on the dual, in which w is the positive part of `total`, Σ α·triplet."""
    for _ in range(_PASSES):
        worst = 0.0
        for t in range(len(triplets)):
            margin = np.float32(0)
            square = np.float32(1e-12)
            for k in range(len(total)):
                margin += max(total[k], np.float32(0)) * triplets[t, k]
                square += triplets[t, k] * triplets[t, k]
            change = min(max(alphas[t] + (1 - margin) / square, 0.0), cost) - alphas[t]
            if change:
                alphas[t] += change
                worst = max(worst, abs(change) * square)
                for k in range(len(total)):
                    total[k] += np.float32(change) * triplets[t, k]
        if worst < _TOLERANCE:
            break


def margin_weights(triplets: np.ndarray, cost: float) -> np.ndarray:
    """Minimise ½‖w‖² + cost·Σ max(0, 1 − w·triplet) over w ≥ 0: (triplets, regions) to (regions,)."""
    total = np.zeros(triplets.shape[1], np.float32)
    _ascend(np.ascontiguousarray(triplets, np.float32), float(cost), np.zeros(len(triplets)), total)
    return np.maximum(total, 0)


def _triplets(distances: np.ndarray, same: np.ndarray, most: int) -> np.ndarray:
    """d to a near image of another class less d to one of the same, shuffled, and scaled to a mean square of 1."""
    order = np.argsort(distances.mean(1), kind="stable")
    own = order[same[order]][:_MOST_OF_CLASS]
    rivals = order[~same[order]][: most // len(own)]
    triplets = (distances[rivals, None] - distances[own]).reshape(-1, distances.shape[1])
    length = np.sqrt((triplets**2).sum(1).mean()) + 1e-9
    return triplets[np.random.default_rng(0).permutation(len(triplets))] / length


def _calibration(totals: np.ndarray, same: np.ndarray) -> tuple[float, float]:
    """The slope and offset of a logistic regression on D, with both sides weighing the same.

    There are thousands of these fits, of two numbers each, so a library's overhead would outweigh them.
    """
    deviation = totals.std() + 1e-9
    x = np.column_stack([(totals - totals.mean()) / deviation, np.ones(len(totals))])
    shares = np.where(same, 1 / same.sum(), 1 / (~same).sum())
    line = np.zeros(2)
    for _ in range(_NEWTON_STEPS):
        chances = _falling_logistic(x @ line)
        gradient = x.T @ (shares * (same - chances)) + _RIDGE @ line
        hessian = (x.T * (shares * chances * (1 - chances))) @ x + _RIDGE
        line -= np.linalg.solve(hessian, gradient)
    slope = max(line[0], 0) / deviation
    return float(slope), float(line[1] - slope * totals.mean())


def learn_distance(distances: np.ndarray, same: np.ndarray, cost: float = 10.0, most: int = 2000) -> LearnedDistance:
    """Learn from d to other images, (images, regions), of which some are of the `same` class, (images,).

    `cost` is shared among the triplets, of which the `most` with the nearest images count.
    """
    weights = np.full(distances.shape[1], 1 / distances.shape[1], np.float32)
    if not same.any() or same.all():  # nothing to compare, so guess that D = 0.1 is the border
        return LearnedDistance(weights, 30.0, -3.0)
    triplets = _triplets(distances, same, most)
    learned = margin_weights(triplets, cost / len(triplets))
    if learned.any():
        weights = learned / learned.sum()
    return LearnedDistance(weights, *_calibration(distances @ weights, same))
