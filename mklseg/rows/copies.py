"""Finds near copies of images: re-saved, resized, mirrored, turned, lightly cropped, brightened or noisy.

`copy_search` proposes pairs, and a matcher judges each: `copy_check` by thumbnails, where the images are at hand, and
`fingerprint_check` by what files may hold of them.
"""

from collections.abc import Callable, Sequence

import numpy as np

from mklseg.learning.selection.splits import codes, merge_groups
from mklseg.rows.copy_search import Matcher, Pairs, likely_pairs, shows_usual_scene
from mklseg.support.threads import each

_BATCH = 768  # images, or pairs; with fewer, threads only queue for the interpreter
_ROUNDS = 4


def _batches(count: int) -> list[np.ndarray]:
    return np.array_split(np.arange(count), count // _BATCH + 1)


def _sketched(sketch: Callable[[np.ndarray], np.ndarray], images: np.ndarray) -> np.ndarray:
    return np.concatenate([sketch(images[rows]) for rows in _batches(len(images))], axis=-2)


def _copies(pairs: Pairs, first: np.ndarray, second: np.ndarray, matcher: Matcher) -> Pairs:
    """The pairs that are copies."""

    def judge(rows: np.ndarray) -> np.ndarray:
        return rows[matcher.judge(first[pairs.first[rows]], second[pairs.second[rows]], pairs.poses[rows])]

    if not len(pairs.first):
        return pairs
    return pairs.take(np.concatenate(each(judge, _batches(len(pairs.first)))))


def _joined(groups: np.ndarray, copies: Pairs) -> np.ndarray:
    """The groups once these pairs have linked them."""
    members = np.concatenate([groups, groups[copies.first], groups[copies.second]])
    links = [""] * len(groups) + 2 * list(range(len(copies.first)))
    return merge_groups(members.tolist(), links)[: len(groups)]


def _untried(pairs: Pairs, count: int, tried: np.ndarray, inverses: tuple[int, ...]) -> tuple[Pairs, np.ndarray]:
    """The pairs that have not been judged either way round, and the longer list of those that then have."""
    low, high = np.sort([pairs.first, pairs.second], 0)
    poses = np.where(pairs.first < pairs.second, pairs.poses, np.take(inverses, pairs.poses))
    keys, places = np.unique((low * count + high) * len(inverses) + poses, return_index=True)
    untried = ~np.isin(keys, tried, assume_unique=True)
    return pairs.take(places[untried]), np.concatenate([tried, keys[untried]])


def _grouped(images: np.ndarray, groups: np.ndarray, matcher: Matcher) -> np.ndarray:
    """The groups once this matcher's copies have linked them."""
    sketches = _sketched(matcher.sketches, images)
    posed = _sketched(matcher.posed_sketches, images)
    usual = shows_usual_scene(sketches, sketches, matcher.same_scene)
    posed[:, usual] = 0
    asking = np.flatnonzero(~usual)
    tried = np.empty(0, int)
    # An image's nearest neighbours may all be its closest copies, so those in a group that grew ask again.
    for _ in range(_ROUNDS):
        found = likely_pairs(sketches[asking], posed, groups[asking], groups, matcher.least_similarity)
        pairs = Pairs(asking[found.first], found.second, found.poses)
        pairs, tried = _untried(pairs, len(images), tried, matcher.inverses)
        copies = _copies(pairs, images, images, matcher)
        if not len(copies.first):
            break
        groups = _joined(groups, copies)
        asking = np.flatnonzero(np.isin(groups, groups[copies.first]))
    return groups


def copy_groups(images: np.ndarray, matchers: Sequence[Matcher]) -> np.ndarray:
    """A number for each of the matchers' `images`, (images, bytes), which its near copies share.

    Images that much of the set resembles so closely, as from a fixed camera, differ in what thumbnails cannot show.
    They are no copies.
    """
    count = len(images)
    groups = np.arange(count)
    if count < 2:
        return groups
    for matcher in matchers:
        groups = _grouped(images, groups, matcher)
    is_chain_of_lookalikes = np.bincount(groups)[groups] > max(count / 4, 16)
    return codes(np.where(is_chain_of_lookalikes, count + np.arange(count), groups))


def copies_among(new: np.ndarray, known: np.ndarray, matchers: Sequence[Matcher]) -> np.ndarray:
    """For each of the matchers' `new` images, the row in `known` of a near copy, or -1: (new,)."""
    originals = np.full(len(new), -1)
    if not len(new) or not len(known):
        return originals
    for matcher in matchers:
        sketches = _sketched(matcher.sketches, new)
        usual = shows_usual_scene(sketches, _sketched(matcher.sketches, known), matcher.same_scene)
        sketches[usual | (originals >= 0)] = 0
        posed = _sketched(matcher.posed_sketches, known)
        pairs = likely_pairs(sketches, posed, np.zeros(len(new)), np.ones(len(known)), matcher.least_similarity)
        copies = _copies(pairs, new, known, matcher)
        rows, likeliest = np.unique(copies.first, return_index=True)
        originals[rows] = copies.second[likeliest]
    return originals
