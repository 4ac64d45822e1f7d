"""A fingerprint tells a picture's copies, but does not hold the picture."""

import numpy as np
from PIL import Image

from mklseg.rows.fingerprints import FINGERPRINT_BYTES, Fingerprints, fingerprint
from mklseg.rows.seen import Contents, Seen
from mklseg.rows.thumbnails import THUMBNAIL_BYTES


def speckle_of(pixels):
    return Fingerprints.unpacked(fingerprint(Image.fromarray(pixels))[None]).speckles[0]


def test_the_speckle_keeps_no_phase(photos):
    pixels = np.asarray(photos["astronaut"].convert("L").resize((48, 48)))
    for same_magnitudes in (255 - pixels, pixels[::-1, ::-1]):
        assert np.mean(speckle_of(same_magnitudes) == speckle_of(pixels)) > 0.99
    assert abs(np.corrcoef(speckle_of(pixels.T), speckle_of(pixels))[0, 1]) < 0.3
    assert FINGERPRINT_BYTES < 200


def test_a_model_never_takes_over_other_kinds_of_fingerprint():
    contents = Contents(["a", "b"], [["1", "2"]], np.ones((2, THUMBNAIL_BYTES), np.uint8))
    assert Seen.of(contents).fingerprints is None
    assert contents.copy_groups().tolist() == [0, 1]
