"""Scores for the masks that come with detections."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from mklseg.metrics.values import ranked_precision


@dataclass(frozen=True)
class MaskCounts:
    """One image's figures. `masks` and `boxes`, (detections, 2), hold the right and all pixels that each one adds."""

    iou: float
    area: int
    scores: np.ndarray
    masks: np.ndarray
    boxes: np.ndarray


def _claim(pixels: np.ndarray, covered: np.ndarray, truth: np.ndarray) -> tuple[int, int]:
    """Mark the pixels as covered, and count the right and all that were not yet."""
    new = pixels & ~covered
    covered |= pixels
    return int(np.count_nonzero(new & truth)), int(np.count_nonzero(new))


def mask_counts(
    truth: np.ndarray, objects: int, masks: Iterable[np.ndarray], corners: np.ndarray, scores: np.ndarray
) -> MaskCounts:
    """Compare an image's detections, best first, with the mask of its `objects`, (height, width).

    IoU takes as many detections as there are objects; it is NaN if there are none.
    """
    by_masks = np.zeros_like(truth)
    by_boxes = np.zeros_like(truth)
    union = np.zeros_like(truth)
    mask_claims = np.zeros((len(scores), 2))
    box_claims = np.zeros((len(scores), 2))
    for rank, mask in enumerate(masks):
        x0, y0, x1, y1 = np.maximum(np.rint(corners[rank]), 0).astype(int)
        box = np.zeros_like(truth)
        box[y0:y1, x0:x1] = True
        mask_claims[rank] = _claim(mask, by_masks, truth)
        box_claims[rank] = _claim(box, by_boxes, truth)
        if rank < objects:
            union |= mask
    iou = (union & truth).sum() / max((union | truth).sum(), 1) if objects else np.nan
    return MaskCounts(iou, int(truth.sum()), scores, mask_claims, box_claims)


def mask_scores(images: Sequence[MaskCounts]) -> dict[str, float]:
    """Mean IoU, and the average precision of pixels, each of which has the best score of the masks or boxes on it."""
    levels = np.unique(-np.concatenate([image.scores for image in images]), return_inverse=True)[1]
    area = sum(image.area for image in images)

    def precision(claims: list[np.ndarray]) -> float:
        right, claimed = np.vstack(claims).T
        return ranked_precision(np.bincount(levels, right), np.bincount(levels, claimed), area)

    return {
        "mask_iou": float(np.nanmean([image.iou for image in images])),
        "pixel_ap": precision([image.masks for image in images]),
        "box_pixel_ap": precision([image.boxes for image in images]),
    }
