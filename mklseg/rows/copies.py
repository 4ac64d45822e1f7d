"""Finds near copies of images: re-saved, resized, mirrored, turned, lightly cropped, brightened or noisy.

An image's fingerprint is a small grey thumbnail, its size and its tint.
`copy_search` proposes pairs, and `copy_check` judges each.
"""

import numpy as np
from PIL import Image

from mklseg.rows.copy_check import agreement, coarse_warps
from mklseg.rows.copy_search import Pairs, likely_pairs, shows_usual_scene, sketches
from mklseg.rows.thumbnails import QUARTER_TURNS, SIDE, Thumbnails
from mklseg.support.threads import each

FINGERPRINT_SIDE = 2 * SIDE  # an image may be decoded this small
FINGERPRINT_BYTES = SIDE * SIDE + 4
_BATCH = 128  # pairs
_ROUNDS = 4


def _tint(view: Image.Image) -> np.ndarray:
    """Cb and Cr, (2,), averaged so that the most colourful places count most. Grey is 128."""
    sampled = view.resize((SIDE, SIDE), Image.Resampling.NEAREST).convert("RGB").reduce(4)
    chroma = np.asarray(sampled.convert("YCbCr"), float)[..., 1:].reshape(-1, 2) - 128
    return np.rint(np.average(chroma, 0, weights=(chroma**2).sum(1) + 1)) + 128


def fingerprint(*views: Image.Image) -> np.ndarray:
    """The fingerprint of an image, from its views: (FINGERPRINT_BYTES,) bytes. All zeros stand for no fingerprint."""
    small = [view.convert("L").resize((SIDE, SIDE), Image.Resampling.BILINEAR, reducing_gap=2) for view in views]
    pixels = np.array(small).sum(0) // len(small)
    size = np.minimum(views[0].size, 255)
    return np.concatenate([pixels.ravel(), size, _tint(views[0])]).astype(np.uint8)


def _thumbnails(fingerprints: np.ndarray) -> Thumbnails:
    pixels, sizes, tints = np.split(fingerprints, [SIDE * SIDE, SIDE * SIDE + 2], axis=1)
    return Thumbnails(pixels.reshape(-1, SIDE, SIDE), sizes, tints - 128.0)


def _copies(pairs: Pairs, first: Thumbnails, second: Thumbnails) -> Pairs:
    """The pairs that are copies."""

    def judge(rows: np.ndarray) -> np.ndarray:
        ours = first.take(pairs.first[rows])
        theirs = second.take(pairs.second[rows]).oriented(pairs.orientations[rows])
        places, warps = coarse_warps(ours, theirs)
        if len(places):
            turned = pairs.orientations[rows[places]] >= QUARTER_TURNS
            places = places[agreement(ours.take(places), theirs.take(places), warps).are_copies(turned)]
        return rows[places]

    count = len(pairs.first)
    if not count:
        return pairs
    return pairs.take(np.concatenate(each(judge, np.array_split(np.arange(count), count // _BATCH + 1))))


def _joined(groups: np.ndarray, copies: Pairs) -> np.ndarray:
    """The groups once these pairs have linked them."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    links = (np.ones(len(copies.first)), (groups[copies.first], groups[copies.second]))
    return connected_components(coo_array(links, shape=(len(groups), len(groups))), directed=False)[1][groups]


def _untried(pairs: Pairs, count: int, tried: np.ndarray) -> tuple[Pairs, np.ndarray]:
    """The pairs that have not been judged either way round, and the longer list of those that then have."""
    low, high = np.sort([pairs.first, pairs.second], 0)
    inverses = np.array([0, 1, 2, 3, 4, 6, 5, 7])  # the two quarter turns undo each other; the rest undo themselves
    orientations = np.where(pairs.first < pairs.second, pairs.orientations, inverses[pairs.orientations])
    keys, places = np.unique((low * count + high) * len(inverses) + orientations, return_index=True)
    return pairs.take(places[~np.isin(keys, tried)]), np.union1d(keys, tried)


def copy_groups(fingerprints: np.ndarray) -> np.ndarray:
    """A number for each image, (images,), which its near copies share. `fingerprints` is (images, FINGERPRINT_BYTES).

    Images that much of the set resembles so closely, as from a fixed camera, differ in what thumbnails cannot show.
    They are no copies.
    """
    count = len(fingerprints)
    groups = np.arange(count)
    if count < 2:
        return groups
    thumbnails = _thumbnails(fingerprints)
    layouts = sketches(thumbnails)
    layouts[shows_usual_scene(layouts, layouts)] = 0
    asking = np.arange(count)
    tried = np.empty(0, int)
    # An image's nearest neighbours may all be its closest copies, so those in a group that grew ask again.
    for _ in range(_ROUNDS):
        found = likely_pairs(layouts[asking], layouts, groups[asking], groups)
        pairs, tried = _untried(Pairs(asking[found.first], found.second, found.orientations), count, tried)
        copies = _copies(pairs, thumbnails, thumbnails)
        if not len(copies.first):
            break
        groups = _joined(groups, copies)
        asking = np.flatnonzero(np.isin(groups, groups[copies.first]))
    is_chain_of_lookalikes = np.bincount(groups)[groups] > max(count / 4, 16)
    groups = np.where(is_chain_of_lookalikes, count + np.arange(count), groups)
    return np.unique(groups, return_inverse=True)[1]


def copies_among(new: np.ndarray, known: np.ndarray) -> np.ndarray:
    """For each of the `new` fingerprints, the row in `known` of a near copy, or -1: (new,)."""
    originals = np.full(len(new), -1)
    if not len(new) or not len(known):
        return originals
    new_thumbnails = _thumbnails(new)
    known_thumbnails = _thumbnails(known)
    new_layouts = sketches(new_thumbnails)
    known_layouts = sketches(known_thumbnails)
    new_layouts[shows_usual_scene(new_layouts, known_layouts)] = 0
    pairs = likely_pairs(new_layouts, known_layouts, np.zeros(len(new)), np.ones(len(known)))
    copies = _copies(pairs, new_thumbnails, known_thumbnails)
    rows, likeliest = np.unique(copies.first, return_index=True)
    originals[rows] = copies.second[likeliest]
    return originals
