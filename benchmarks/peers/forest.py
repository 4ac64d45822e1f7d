"""ilastik's recipe for labelling pixels: scikit-image's multiscale features and smoothed colour, in a random forest."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from skimage.color import rgb2gray
from skimage.feature import multiscale_basic_features
from skimage.filters import gaussian
from sklearn.ensemble import RandomForestClassifier

from mklseg.files.images.loading import as_image

_TRAINING_PIXELS = 60_000


def features(path: Path) -> np.ndarray:
    """An image's features, (pixels, depth)."""
    rgb = np.asarray(as_image(path), np.float32) / 255
    basic = multiscale_basic_features(rgb2gray(rgb), sigma_min=1, sigma_max=16)
    colours = [gaussian(rgb, sigma, channel_axis=2) for sigma in (1, 4)]
    return np.dstack([basic, *colours]).reshape(-1, basic.shape[2] + 6)


def sample(paths: Sequence[Path], masks: Sequence[np.ndarray], count: int) -> tuple[np.ndarray, np.ndarray]:
    """The features and classes of about `count` labelled pixels."""
    rng = np.random.default_rng(0)
    rows = []
    labels = []
    for path, mask in zip(paths, masks, strict=True):
        chosen = rng.permutation(np.flatnonzero(mask >= 0))[: count // len(paths)]
        rows.append(features(path)[chosen])
        labels.append(mask.ravel()[chosen])
    return np.vstack(rows), np.concatenate(labels)


def train(paths: Sequence[Path], masks: Sequence[np.ndarray]) -> RandomForestClassifier:
    """50 trees of depth 12."""
    return RandomForestClassifier(50, max_depth=12, random_state=0).fit(*sample(paths, masks, _TRAINING_PIXELS))
