"""A set's range holds its data, whatever else the images hold."""

import json

import numpy as np
import pytest
import tifffile

from mklseg.files.images.loading import as_image, rendering_for
from mklseg.files.images.rendering import stored_rendering


def frames(low, high, count=6, dtype=np.float32):
    rng = np.random.default_rng(0)
    wave = 0.5 + 0.45 * np.sin(np.arange(64) / 3)
    return [(low + (high - low) * (wave + rng.uniform(-0.05, 0.05, (64, 64)))).astype(dtype) for _ in range(count)]


def range_of(images):
    return rendering_for(images).views[0].ranges[0]


@pytest.mark.parametrize(("low", "high"), [(0, 700), (29000, 31000), (-40, 15), (0.001, 0.004), (1e6, 1.1e6)])
def test_data_fill_the_range(low, high):
    start, end = range_of(frames(low, high))
    assert start <= low + 0.02 * (high - low) and end >= high - 0.02 * (high - low)
    assert end - start < 1.6 * (high - low)


SPOILERS = {
    "hot pixels": (np.s_[::9, ::11], 60000),
    "a hot column": (np.s_[:, 20], 50000),
    "dead pixels": (np.s_[::9, ::11], 3),
    **{f"a border of {value}": (np.s_[:30], value) for value in (0, -1, -9999, 65535, 1e20, -3.4e38, np.nan)},
    "an infinite border": (np.s_[:30], np.inf),
}


@pytest.mark.parametrize("spoiler", SPOILERS)
def test_stray_pixels_and_gaps_do_not_move_it(spoiler):
    images = frames(2000, 2700)
    expected = range_of(images)
    for image in images:
        image[SPOILERS[spoiler][0]] = SPOILERS[spoiler][1]
    assert range_of(images) == expected


def test_a_cosmic_ray_and_a_declared_gap(tmp_path):
    images = frames(2000, 2700)
    expected = range_of(images)
    images[0][5:9, 5:9] = 50000
    images[1][:30] = 12345
    for k, image in enumerate(images):
        tifffile.imwrite(tmp_path / f"{k}.tif", image, extratags=[(42113, "s", 0, "12345")])
    assert range_of(sorted(tmp_path.iterdir())) == expected


def test_small_bright_objects_and_one_bright_image_are_not_clipped():
    spotted = frames(100, 130)
    for image in spotted:
        image[20:24, 20:24] = 900
    assert range_of(spotted)[1] >= 900
    assert range_of(frames(0, 50, 30) + frames(0, 900, 1))[1] >= 880


@pytest.mark.parametrize("dtype", [np.int16, np.float32])
def test_values_below_zero(dtype):
    images = frames(-900, -100, 1, dtype) + frames(-900, 900, 1, dtype)
    for rendering in (rendering_for(images[:1]), rendering_for(images)):
        low, high = rendering.views[0].ranges[0]
        expected = np.clip((images[0] - low) / (high - low) * 255, 0, 255)
        assert np.abs(np.asarray(as_image(images[0], rendering))[..., 0] - expected).max() < 0.51


def test_a_weak_band_gets_its_own_range():
    image = np.dstack([frames(0, 50000)[0], frames(0, 400)[0], frames(0, 30000)[0]])
    assert np.ptp(np.asarray(as_image(image)), (0, 1)).min() > 100


def test_a_rendering_survives_json():
    rendering = rendering_for([np.dstack(frames(5, 700))], every_band=True)
    assert stored_rendering(json.loads(json.dumps(rendering.meta()))) == rendering


def test_padding_far_below_signed_values_does_not_move_it():
    images = frames(-50, 150, dtype=np.int16)
    for image in images:
        image[:10] = -2000
    low, high = range_of(images)
    assert -100 <= low <= -45 and 145 <= high <= 200
