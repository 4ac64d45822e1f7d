"""A detection's mask: training masks give a prior, and the image's own colours and regions sharpen it."""

import numpy as np
from PIL import Image
from scipy import ndimage

from mklseg.features.filters import blur
from mklseg.features.picture import unit
from mklseg.grouping.graphs import region_means
from mklseg.grouping.trees import RegionTree, resized
from mklseg.support.boxes import with_margin

SIDE = 48
_MARGIN = 0.1
_WORKING = 320
_LEAVES = 400


def framed(mask: np.ndarray, box: np.ndarray) -> np.ndarray:
    """The part of a mask in and around a box, as SIDE × SIDE levels up to 255."""
    x0, y0, x1, y1 = np.rint(with_margin(box, _MARGIN)).astype(int).tolist()
    part = Image.fromarray(mask.astype(np.uint8) * 255).crop((x0, y0, max(x1, x0 + 1), max(y1, y0 + 1)))
    return np.asarray(part.resize((SIDE, SIDE), Image.Resampling.BILINEAR))


def _placed(prior: np.ndarray, box: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    x0, y0, x1, y1 = with_margin(box, _MARGIN).tolist()
    across, down = SIDE / (x1 - x0), SIDE / (y1 - y0)
    affine = (across, 0, -across * x0, 0, down, -down * y0)
    return unit(
        Image.fromarray(prior.astype(np.uint8)).transform(
            size, Image.Transform.AFFINE, affine, Image.Resampling.BILINEAR
        )
    )


def _propagated(tree: RegionTree, chances: np.ndarray) -> np.ndarray:
    """Leaves that are clearly object or not are seeds. Any other takes the side of those it first merges with."""
    means = region_means(tree.leaves, chances)[:, 0]
    seeds = np.where(np.abs(means - 0.5) > 0.2, np.sign(means - 0.5) * np.bincount(tree.leaves.ravel()), 0)
    votes = tree.totals(seeds[:, None])[:, 0]
    for node in range(len(votes) - 2, -1, -1):
        votes[node] = votes[node] or votes[tree.parents[node]]
    return votes[tree.leaves] > 0


def drawn(image: Image.Image, prior: np.ndarray, tree: RegionTree | None, box: np.ndarray) -> np.ndarray:
    """The mask at the image's size, from a prior that is laid out as by `framed`."""
    scale = min(_WORKING / (image.width * image.height) ** 0.5, 1)
    size = (
        (tree.leaves.shape[1], len(tree.leaves))
        if tree
        else (max(round(scale * image.width), 1), max(round(scale * image.height), 1))
    )
    box = box * np.tile(np.divide(size, image.size), 2)
    chances, around = _placed(prior, box, size), _placed(np.full((SIDE, SIDE), 255), with_margin(box, 0.1), size)
    odds = np.log((chances + 0.01) / (1.01 - chances)) - 20 * (_placed(np.full((SIDE, SIDE), 255), box, size) == 0)
    colours = (np.asarray(image.resize(size, reducing_gap=3)) // 16).astype(int) @ (256, 16, 1)
    for _ in range(3):
        counts = (np.bincount(colours.ravel(), (side * around).ravel(), 4096) for side in (chances, 1 - chances))
        inside, outside = (
            ndimage.gaussian_filter(c.reshape(16, 16, 16), 0.6).ravel() / (c.sum() + 1) + 1e-5 for c in counts
        )
        evidence = blur(np.clip(np.log(inside / outside), -5, 5).astype(np.float32)[colours], 1)
        chances = 1 / (1 + np.exp(-np.clip(odds + evidence, -30, 30)))
    return resized(_propagated(tree.pruned(_LEAVES), chances) if tree else chances > 0.5, image.size)
