"""Stratified splits and folds in which a group never straddles two parts."""

from collections.abc import Sequence
from typing import Any

import numpy as np

_TRIES = 20  # orders tried before groups that do not fit are left out


def codes(values: Sequence[Any] | np.ndarray) -> np.ndarray:
    """Number the distinct values from 0, in sorted order."""
    return np.unique(np.asarray(values), return_inverse=True)[1]


def merge_groups(*keys: Sequence[Any] | np.ndarray) -> np.ndarray:
    """Group numbers for rows that are linked by sharing any key. The empty string links nothing."""
    parents = list(range(len(keys[0])))

    def root(row: int) -> int:
        while parents[row] != row:
            parents[row] = parents[parents[row]]
            row = parents[row]
        return row

    for key in keys:
        first: dict[Any, int] = {}
        for row, value in enumerate(key):
            if value != "":
                low, high = sorted((root(row), root(first.setdefault(value, row))))
                parents[high] = low
    return codes([root(row) for row in range(len(parents))])


def _members(classes: np.ndarray, groups: np.ndarray) -> list[dict[int, int]]:
    """How many rows of each class each group has."""
    members: list[dict[int, int]] = [{} for _ in range(groups.max() + 1)]
    for label, group in zip(classes.tolist(), groups.tolist(), strict=True):
        members[group][label] = members[group].get(label, 0) + 1
    return members


def draw(
    classes: np.ndarray, groups: np.ndarray, quotas: np.ndarray, exact: bool, rng: np.random.Generator
) -> np.ndarray:
    """Each row's part, or −1. `quotas` is (parts, classes); unless `exact`, a group may overrun by half its size."""
    members = _members(classes, groups)
    best, least = np.empty(0, int), np.inf
    for _ in range(_TRIES):
        room, parts = quotas.tolist(), np.full(len(members), -1)
        for group in rng.permutation(len(members)):
            held = members[group]
            for part, free in enumerate(room):
                if exact:
                    fits = all(free[label] >= count for label, count in held.items())
                else:
                    fits = sum(count * (2 * free[label] - count) for label, count in held.items()) >= 0
                if fits:
                    parts[group] = part
                    for label, count in held.items():
                        free[label] -= count
                    break
        if (miss := np.abs(room).sum()) < least:
            best, least = parts, miss
        if least == 0 or len(members) == len(groups):
            break
    return best[groups]


def folds(classes: np.ndarray, groups: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Each row's fold. Groups go, largest first, to the fold that has least of their classes."""
    members = _members(classes, groups)
    order = rng.permutation(len(members))
    order = order[np.argsort(-np.bincount(groups)[order], kind="stable")]
    load, sizes = np.zeros((classes.max() + 1, count)), np.zeros(count)
    chosen = np.empty(len(members), int)
    for group in order:
        crowding = sum(load[label] * rows for label, rows in members[group].items())
        chosen[group] = fold = np.argmin(crowding + sizes / (len(groups) + 1))
        for label, rows in members[group].items():
            load[label, fold] += rows
            sizes[fold] += rows
    return chosen[groups]
