"""Finds near copies of images from small fingerprints."""

import numpy as np
from PIL import Image

FINGERPRINT_SIDE = 32  # an image may be decoded this small
FINGERPRINT_BYTES = 32 * 32


def fingerprint(*views: Image.Image) -> np.ndarray:
    """The fingerprint of an image, from its RGB views: (FINGERPRINT_BYTES,) bytes."""
    small = [np.asarray(view.convert("L").resize((32, 32), Image.Resampling.BOX)) for view in views]
    return np.mean(small, 0).round().astype(np.uint8).ravel()
