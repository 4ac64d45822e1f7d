"""Arithmetic on boxes. A box is x0, y0, x1, y1 in pixels, and covers x0 ≤ x < x1."""

import numpy as np


def sizes(boxes: np.ndarray) -> np.ndarray:
    """Widths and heights: (..., 4) to (..., 2)."""
    return boxes[..., 2:] - boxes[..., :2]


def centres(boxes: np.ndarray) -> np.ndarray:
    """The middle points: (..., 4) to (..., 2)."""
    return (boxes[..., :2] + boxes[..., 2:]) / 2


def areas(boxes: np.ndarray) -> np.ndarray:
    """Areas: (..., 4) to (...)."""
    return (boxes[..., 2] - boxes[..., 0]) * (boxes[..., 3] - boxes[..., 1])


def with_margin(boxes: np.ndarray, margin: float) -> np.ndarray:
    """Boxes grown on each side by a share of their size. −m/(1 + 2m) undoes m."""
    return boxes + margin * (boxes - np.roll(boxes, 2, -1))


def mirrored(boxes: np.ndarray, width: float) -> np.ndarray:
    """The same boxes in the left-right mirror image of a picture this wide."""
    x0, y0, x1, y1 = np.moveaxis(boxes, -1, 0)
    return np.stack([width - x1, y0, width - x0, y1], -1)


def paired_intersections(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The area that each box shares with its partner. The leading axes broadcast."""
    width = np.minimum(first[..., 2], second[..., 2]) - np.maximum(first[..., 0], second[..., 0])
    height = np.minimum(first[..., 3], second[..., 3]) - np.maximum(first[..., 1], second[..., 1])
    return np.maximum(width, 0) * np.maximum(height, 0)


def paired_iou(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Each box's intersection over union with its partner. The leading axes broadcast."""
    shared = paired_intersections(first, second)
    return shared / (areas(first) + areas(second) - shared)


def intersections(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The area that every two boxes share, (len(first), len(second))."""
    return paired_intersections(first[:, None], second)


def iou(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Intersection over union of every two boxes, (len(first), len(second))."""
    return paired_iou(first[:, None], second)
