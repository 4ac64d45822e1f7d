"""The multiplicative kernel, k_pose × k_image, and the SVM on tuples of a window and a member of the family."""

from dataclasses import dataclass

import numpy as np

from mklseg.kernels.pairwise import squared_distances
from mklseg.learning.losses import hinge
from mklseg.learning.svm.dual import solve
from mklseg.recognition.grams import extended_gram

_POSE_DEVIATION = 0.75  # of k_pose, in the usual steps between poses
_IMAGE_SCALE = 0.25  # of k_pose on features, as a share of their mean squared distance


@dataclass(frozen=True)
class PoseKernel:
    """k_pose between the members of a family, which is 0 between classes."""

    nearness: np.ndarray  # (members, members)
    likeness: np.ndarray  # the same at a width of 1: how alike two poses are, however much their detectors share
    positives: np.ndarray  # (members,): the positive that stands for each member
    members: np.ndarray  # (positives,): each positive's member

    @classmethod
    def on_poses(cls, points: np.ndarray, classes: np.ndarray, width: float) -> "PoseKernel":
        """A member for each distinct class and pose. `points`, (positives, n), come from `Poses.embedded`."""
        keys = np.column_stack([classes, points.round(6) + 0])  # adding 0 turns −0 into 0
        _, positives, members = np.unique(keys, axis=0, return_index=True, return_inverse=True)
        distances = _distances(points[positives])
        scale = 2 * _POSE_DEVIATION**2
        nearness = _gaussian(distances, scale * width**2, classes[positives])
        return cls(nearness, _gaussian(distances, scale, classes[positives]), positives, members)

    @classmethod
    def on_images(cls, features: np.ndarray, classes: np.ndarray, width: float) -> "PoseKernel":
        """A member for each positive, whose features, (positives, features), stand in for its pose."""
        distances = _distances(features)
        scale = _IMAGE_SCALE * distances.mean()
        nearness = _gaussian(distances, scale * width**2, classes)
        everyone = np.arange(len(features))
        return cls(nearness, _gaussian(distances, scale, classes), everyone, everyone)


def _distances(points: np.ndarray) -> np.ndarray:
    distances = squared_distances(points, points)
    np.fill_diagonal(distances, 0)
    return distances


def _gaussian(distances: np.ndarray, scale: float, classes: np.ndarray) -> np.ndarray:
    same_class = classes[:, None] == classes
    return (np.exp(-distances / (scale + 1e-9)) * same_class).astype(np.float32)


class TupleSvm:
    """An SVM whose positives, (positives, features), stay, while negatives come and go.

    k_image is 1 plus the product of two windows' features, both less the positives' mean. The detectors that it gives
    are `weights`, (members, features), and `biases`. `shares`, (members, tuples), is β·k_pose; positives come first.
    """

    def __init__(self, positives: np.ndarray, kernel: PoseKernel, cost: float) -> None:
        self._nearness = kernel.nearness
        self._cost = cost
        self._positive_count = len(positives)
        self._mean = positives.mean(0)
        self._centred = positives - self._mean
        self._products = extended_gram(np.empty((0, 0)), np.empty(0, int), self._centred)
        self._members = kernel.members
        self.beta = np.zeros(len(positives))
        self.shares = np.zeros((len(kernel.nearness), len(positives)), np.float32)
        self.weights = np.zeros((len(kernel.nearness), positives.shape[1]), np.float32)
        self.biases = np.zeros(len(kernel.nearness), np.float32)

    def scores(self, features: np.ndarray) -> np.ndarray:
        """Every member's score for each window: (n, features) to (n, members)."""
        return features @ self.weights.T + self.biases

    def add_negatives(self, features: np.ndarray, members: np.ndarray) -> None:
        """Drop the negatives that are no support vectors, add these, (n, features) and (n,), and solve again."""
        kept = self.beta != 0
        kept[: self._positive_count] = True
        self._centred = np.vstack([self._centred[kept], features - self._mean])
        self._products = extended_gram(self._products, np.flatnonzero(kept), self._centred)
        self._members = np.append(self._members[kept], members)
        start = np.append(self.beta[kept], np.zeros(len(features)))

        gram = self._nearness[self._members].take(self._members, 1)
        gram *= self._products + 1
        rows = np.arange(len(gram))
        solution = solve(hinge(rows, rows < self._positive_count, self._cost), gram, 0.01, start)

        self.beta = solution.beta
        self.shares = self._nearness[:, self._members] * self.beta.astype(np.float32)
        self.weights = self.shares @ self._centred
        self.biases = (solution.offsets[0] + self.shares.sum(1) - self.weights @ self._mean).astype(np.float32)
