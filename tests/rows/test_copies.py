"""Planted copies are found, and look-alikes are not taken for them."""

import io

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageEnhance

from mklseg.rows import copy_search
from mklseg.rows.copies import copies_among, copy_groups
from mklseg.rows.copy_check import BY_THUMBNAILS
from mklseg.rows.fingerprint_check import BY_FINGERPRINTS
from mklseg.rows.fingerprints import fingerprint
from mklseg.rows.thumbnails import thumbnail


@pytest.fixture(params=[BY_THUMBNAILS, BY_FINGERPRINTS], ids=["thumbnails", "fingerprints"])
def matcher(request):
    return request.param


def rows_of(images, matcher):
    return np.array(list(map(thumbnail if matcher is BY_THUMBNAILS else fingerprint, images)))


def resaved(image):
    image.save(file := io.BytesIO(), "JPEG", quality=60)
    return Image.open(file)


def noisy(image, sigma=6, seed=0):
    values = np.asarray(image, float)
    return Image.fromarray(np.random.default_rng(seed).normal(values, sigma).clip(0, 255).astype(np.uint8))


ALTERATIONS = {
    "re-saved": resaved,
    "resized": lambda image: image.resize((90, 70)),
    **{way.name: lambda image, way=way: image.transpose(way) for way in Image.Transpose},
    "cropped": lambda image: image.crop((8, 3, image.width - 2, image.height - 9)),
    "turned": lambda image: image.rotate(5, Image.Resampling.BILINEAR),
    "darkened": lambda image: ImageEnhance.Brightness(image).enhance(0.75),
    "noisy": noisy,
}


@pytest.fixture(scope="module")
def originals(photos):
    names = ("astronaut", "chelsea", "coffee", "camera", "coins", "china", "flower")
    return [photos[name].resize((200, 150)) for name in names]


@pytest.mark.parametrize("alteration", ALTERATIONS)
def test_altered_copies_find_their_originals(originals, alteration, matcher):
    altered = rows_of(map(ALTERATIONS[alteration], originals), matcher)
    assert copies_among(altered, rows_of(originals[:5], matcher), matcher).tolist() == [0, 1, 2, 3, 4, -1, -1]


@pytest.mark.parametrize("leaf", [8192, 64])
def test_many_copies_of_one_picture_make_one_group(originals, monkeypatch, leaf, matcher):
    monkeypatch.setattr(copy_search, "_LEAF", leaf)
    images = [alter(image) for image in originals for alter in ALTERATIONS.values()]
    order = np.random.default_rng(0).permutation(len(images))
    groups = copy_groups(rows_of(images, matcher)[order], matcher)
    sources = order // len(ALTERATIONS)
    assert np.array_equal(groups[:, None] == groups, sources[:, None] == sources)


def disc(rng):
    image = Image.new("RGB", (128, 128), (40, 60, 50))
    centre, radius = rng.uniform(50, 78, 2), rng.uniform(20, 30)
    ImageDraw.Draw(image).ellipse([*(centre - radius), *(centre + radius)], (220, 200, 60))
    return image


def grating(rng):
    wave = np.sin(np.arange(48) * rng.uniform(0.5, 0.8) + rng.uniform(0, 6))
    return noisy(Image.fromarray(np.tile(128 + 90 * wave, (48, 1)).astype(np.uint8)), 10, rng.integers(10**6))


COLOURS = [(92, 96, 14), (155, 60, 59), (35, 74, 151), (40, 130, 60), (80, 80, 80), (190, 190, 190)]


def square(colour, margin):
    image = Image.new("RGB", (64, 64), "white")
    ImageDraw.Draw(image).rectangle([margin, margin, 64 - margin, 64 - margin], colour)
    return noisy(image, 3, sum(colour))


def test_lookalikes_stay_apart(originals, matcher):
    rng = np.random.default_rng(0)
    scene = originals[5]
    moved = [scene.copy() for _ in range(5)]
    for k, frame in enumerate(moved):
        frame.paste(originals[0].resize((24, 24)), (20 + 30 * k, 90))
    stripes = Image.fromarray(np.tile(128 + 90 * np.sin(np.arange(48) * 0.6), (48, 1)).astype(np.uint8))
    for images in (
        [disc(rng) for _ in range(12)],
        [grating(rng) for _ in range(30)],
        [noisy(scene, 3, seed) for seed in range(14)],
        moved,
        *([square(colour, margin) for colour in COLOURS] for margin in (9, 20)),
        [stripes, stripes.transpose(Image.Transpose.TRANSPOSE)],
        [Image.new("L", (9, 9), level) for level in (0, 0, 80, 255)],
    ):
        found = rows_of(images, matcher)
        assert len(set(copy_groups(found, matcher))) == len(images)
        assert (copies_among(found[:1], found[1:], matcher) == -1).all()


def test_missing_images_match_nothing(originals, matcher):
    missing = 0 * rows_of(originals[:3], matcher)
    assert copy_groups(missing, matcher).tolist() == [0, 1, 2]
    assert copies_among(missing, missing, matcher).tolist() == [-1, -1, -1]
    assert copies_among(missing, missing[:0], matcher).tolist() == [-1, -1, -1]
