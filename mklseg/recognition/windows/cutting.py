"""The working set of an SVM with structured outputs (Tsochantaridis, Joachims, Hofmann, Altun 2005)."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import numpy as np

from mklseg.learning.svm.dual import Dual, solve
from mklseg.recognition.grams import extended_gram

_NEARLY_ACTIVE = 0.1  # a constraint without weight is kept while it comes this near to its example's slack


@dataclass(frozen=True)
class Constraint:
    """weights·vector ≥ margin − slack, where all constraints of one `example` share the slack."""

    example: Hashable
    vector: np.ndarray
    margin: float

    def violation(self, weights: np.ndarray) -> float:
        """The slack that these weights need."""
        return self.margin - self.vector @ weights


class WorkingSet:
    """Minimises ½‖w‖² + cost·Σ slacks over the constraints so far. `weights` is w, (width,).

    Row 0 is the empty constraint, which every example has: it keeps the slack from being negative.
    """

    def __init__(self, width: int, cost: float) -> None:
        self.cost = cost
        self.weights = np.zeros(width, np.float32)
        self._vectors = np.zeros((1, width), np.float32)
        self._gram = np.zeros((1, 1), np.float32)
        self._owners = np.zeros(1, int)  # the number of each row's example
        self._margins = np.zeros(1)
        self._alphas = np.zeros(1)
        self._numbers: dict[Hashable, int] = {}

    def add(self, constraints: Sequence[Constraint], tolerance: float = 0.02) -> int:
        """Add those that are violated by more than their example's slack, solve again, and say how many there were."""
        for constraint in constraints:
            self._numbers.setdefault(constraint.example, len(self._numbers))
        violations = self._margins - self._vectors @ self.weights
        slacks = np.zeros(len(self._numbers) + 1)
        np.maximum.at(slacks, self._owners, violations)
        violated = [
            constraint
            for constraint in constraints
            if constraint.violation(self.weights) > slacks[self._numbers[constraint.example]] + tolerance
        ]
        if not violated:
            return 0

        useful = (self._alphas > 0) | (violations > slacks[self._owners] - _NEARLY_ACTIVE)
        useful[0] = True
        self._replace_rows(np.flatnonzero(useful), violated)
        self._solve(tolerance)
        return len(violated)

    def _replace_rows(self, kept: np.ndarray, new: Sequence[Constraint]) -> None:
        old = len(kept)
        vectors = np.empty((old + len(new), len(self.weights)), np.float32)
        self._vectors.take(kept, 0, vectors[:old], mode="clip")  # the usual mode copies twice
        np.stack([constraint.vector for constraint in new], out=vectors[old:])
        self._vectors = vectors
        self._gram = extended_gram(self._gram, kept, vectors)
        self._owners = np.append(self._owners[kept], [self._numbers[constraint.example] for constraint in new])
        self._margins = np.append(self._margins[kept], [constraint.margin for constraint in new])
        self._alphas = np.append(self._alphas[kept], np.zeros(len(new)))

    def _solve(self, tolerance: float) -> None:
        """Each example is a group whose alphas sum to the cost; its variable on row 0 takes what the others leave."""
        examples, owners = np.unique(self._owners[1:], return_inverse=True)
        unspent = np.maximum(self.cost - np.bincount(owners, self._alphas[1:]), 0)
        rows = np.append(np.zeros(len(examples), int), np.arange(1, len(owners) + 1))
        groups = np.append(np.arange(len(examples)), owners)
        start = np.append(unspent, self._alphas[1:])

        order = np.argsort(groups, kind="stable")
        dual = Dual.of(rows[order], self._margins[rows[order]], 0, self.cost, start[order], groups[order])
        self._alphas = solve(dual, self._gram, tolerance).coefficients[0]
        self.weights = self._alphas.astype(np.float32) @ self._vectors
