"""Stratified splits and folds in which a group never straddles two parts."""

from collections.abc import Sequence
from typing import Any

import numpy as np

_TRIES = 20  # orders tried before groups that do not fit are left out


def codes(values: Sequence[Any] | np.ndarray) -> np.ndarray:
    """Number the distinct values from 0, in sorted order."""
    return np.unique(np.asarray(values), return_inverse=True)[1]


def merge_groups(*keys: Sequence[Any] | np.ndarray) -> np.ndarray:
    """Group numbers, in order of appearance, for rows that share any key. The empty string links nothing."""
    roots = list(range(len(keys[0])))

    def root_of(row: int) -> int:
        while roots[row] != row:
            roots[row] = roots[roots[row]]
            row = roots[row]
        return row

    for key in keys:
        first: dict[Any, int] = {}
        for row, value in enumerate(key):
            if value != "" and first.setdefault(value, row) != row:
                earlier, later = sorted((root_of(first[value]), root_of(row)))
                roots[later] = earlier
    return codes([root_of(row) for row in range(len(roots))])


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
    best = np.empty(0, int)
    least = np.inf
    for _ in range(_TRIES):
        room = quotas.tolist()
        parts = np.full(len(members), -1)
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
        miss = np.abs(room).sum()
        if miss < least:
            best = parts
            least = miss
        if least == 0 or len(members) == len(groups):
            break
    return best[groups]


def folds(classes: np.ndarray, groups: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Each row's fold. Groups go, largest first, to the fold that has least of their classes."""
    members = _members(classes, groups)
    order = rng.permutation(len(members))
    order = order[np.argsort(-np.bincount(groups)[order], kind="stable")]
    load = [[0] * count for _ in range(classes.max() + 1)]
    sizes = [0] * count
    chosen = np.empty(len(members), int)
    for group in order.tolist():
        crowding = [size / (len(groups) + 1) for size in sizes]
        for label, rows in members[group].items():
            crowding = [total + rows * held for total, held in zip(crowding, load[label], strict=True)]
        fold = crowding.index(min(crowding))
        chosen[group] = fold
        for label, rows in members[group].items():
            load[label][fold] += rows
            sizes[fold] += rows
    return chosen[groups]
