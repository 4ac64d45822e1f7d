"""The working set of an SVM with structured outputs (Tsochantaridis, Joachims, Hofmann, Altun 2005)."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import numpy as np

from mklseg.learning.svm.dual import Dual, solve


@dataclass(frozen=True)
class Constraint:
    """weights·vector ≥ margin − slack, where all constraints of one `example` share the slack."""

    example: Hashable
    vector: np.ndarray
    margin: float


class WorkingSet:
    """Minimises ½‖w‖² + cost·Σ slacks over the constraints so far. Row 0 is the empty one of every example."""

    def __init__(self, width: int, cost: float) -> None:
        self.cost, self.weights = cost, np.zeros(width, np.float32)
        self._vectors, self._gram = np.zeros((1, width), np.float32), np.zeros((1, 1), np.float32)
        self._owners, self._margins, self._alphas = np.zeros(1, int), np.zeros(1), np.zeros(1)
        self._examples: dict[Hashable, int] = {}

    def add(self, constraints: Sequence[Constraint], tolerance: float = 0.02) -> int:
        """Add those that are violated by more than their example's slack, solve again, and say how many there were."""
        owners = np.array([self._examples.setdefault(c.example, len(self._examples)) for c in constraints], int)
        slacks, violations = np.zeros(len(self._examples) + 1), self._margins - self._vectors @ self.weights
        np.maximum.at(slacks, self._owners, violations)
        new = [
            k for k, c in enumerate(constraints) if c.margin - c.vector @ self.weights > slacks[owners[k]] + tolerance
        ]
        if not new:
            return 0
        kept = np.flatnonzero(
            (self._alphas > 0) | (violations > slacks[self._owners] - 0.1) | (np.arange(len(violations)) == 0)
        )
        self._vectors = np.vstack([self._vectors[kept], [constraints[k].vector for k in new]], dtype=np.float32)
        across = self._vectors[len(kept) :] @ self._vectors.T
        self._gram = np.block([[self._gram[np.ix_(kept, kept)], across[:, : len(kept)].T], [across]])
        self._owners, self._alphas = (
            np.append(self._owners[kept], owners[new]),
            np.append(self._alphas[kept], np.zeros(len(new))),
        )
        self._margins = np.append(self._margins[kept], [constraints[k].margin for k in new])
        self._solve(tolerance)
        return len(new)

    def _solve(self, tolerance: float) -> None:
        examples, owners = np.unique(self._owners[1:], return_inverse=True)
        rows, groups = (
            np.append(np.zeros(len(examples), int), np.arange(1, len(owners) + 1)),
            np.append(np.arange(len(examples)), owners),
        )
        start = np.append(np.maximum(self.cost - np.bincount(owners, self._alphas[1:]), 0), self._alphas[1:])
        order = np.argsort(groups, kind="stable")
        dual = Dual.of(rows[order], self._margins[rows[order]], 0, self.cost, start[order], groups[order])
        self._alphas = solve(dual, np.ascontiguousarray(self._gram), tolerance).coefficients[0]
        self.weights = self._alphas.astype(np.float32) @ self._vectors
