"""Every kind of image gives the pixels that were put into it."""

import imagecodecs
import numpy as np
import pillow_heif
import pytest
import tifffile
from PIL import Image, ImageOps

from mklseg.files.images.decoding import check_image
from mklseg.files.images.loading import as_image, as_views, rendering_for
from mklseg.files.images.rendering import Rendering, stored_rendering
from mklseg.support.errors import DataError, OptionError

RAMP = np.tile(np.arange(0, 240, 4, dtype=np.uint8), (40, 1))
COLOUR = np.dstack([RAMP, RAMP[:, ::-1], np.tile(np.arange(0, 240, 6, dtype=np.uint8)[:, None], 60)])
DEEP = COLOUR.astype(np.uint16)  # all in the low byte


def error(image, expected):
    return np.abs(np.asarray(image, int) - np.atleast_3d(expected)).max()


def views(item, **choices):
    rendering = rendering_for([item], Rendering(**choices), every_band=True)
    return dict(zip((view.name for view in rendering.views), as_views(item, rendering, rendering.views), strict=True))


@pytest.mark.parametrize(
    ("mode", "name"), [("L", "a.PNG"), ("P", "b.gif"), ("RGBA", "c.png"), ("CMYK", "d.JPG"), ("LA", "e.png")]
)
def test_modes(tmp_path, mode, name):
    Image.fromarray(RAMP).convert(mode).save(tmp_path / name)
    assert error(as_image(tmp_path / name), RAMP) < 6


@pytest.mark.parametrize("mode", ["1", "L", "P", "LA", "RGB", "RGBA", "CMYK", "YCbCr"])
def test_plain_tiffs_are_as_pillow_shows_them(tmp_path, mode):
    image = Image.fromarray(COLOUR).convert(mode)
    image.save(tmp_path / "a.tif", compression="tiff_lzw")
    with Image.open(tmp_path / "a.tif") as file:
        assert error(as_image(tmp_path / "a.tif"), file.convert("RGB")) == 0


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("name", ["a.tif", "a.png", "a.jpg"])
def test_orientations(tmp_path, orientation, name):
    image = Image.fromarray(COLOUR)
    image.getexif()[274] = orientation
    image.save(tmp_path / name, exif=image.getexif(), **({"quality": 98, "subsampling": 0} if name == "a.jpg" else {}))
    expected = ImageOps.exif_transpose(image)
    assert check_image(tmp_path / name).size == expected.size
    assert error(as_image(tmp_path / name), expected) < 6
    assert error(as_image(image), expected) == 0 and image.size == (60, 40)


WRITERS = {
    "interleaved.tif": lambda path: tifffile.imwrite(path, DEEP),
    "planar.tif": lambda path: tifffile.imwrite(path, np.moveaxis(DEEP, 2, 0), photometric="rgb", byteorder=">"),
    "tiled.tif": lambda path: tifffile.imwrite(
        path, COLOUR / 255, photometric="rgb", tile=(16, 16), compression="zstd"
    ),
    "bands.tif": lambda path: tifffile.imwrite(path, DEEP * 257, photometric="minisblack", planarconfig="contig"),
    "deep.png": lambda path: path.write_bytes(imagecodecs.png_encode(DEEP)),
    "deep.jp2": lambda path: path.write_bytes(imagecodecs.jpeg2k_encode(DEEP, reversible=True)),
    "deep.ppm": lambda path: path.write_bytes(b"P6 60 40 65535\n" + DEEP.astype(">u2").tobytes()),
}


@pytest.mark.parametrize("name", WRITERS)
def test_deep_colour_keeps_its_low_byte(tmp_path, name):
    WRITERS[name](tmp_path / name)
    assert error(as_image(tmp_path / name), COLOUR) == 0
    (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:-90])
    with pytest.raises(DataError, match=name):
        check_image(tmp_path / name)


def test_heic(tmp_path):
    pillow_heif.from_pillow(Image.fromarray(COLOUR)).save(tmp_path / "a.HEIC", quality=-1, chroma=444)
    assert check_image(tmp_path / "a.HEIC").size == (60, 40)
    assert error(as_image(tmp_path / "a.HEIC"), COLOUR) < 4


@pytest.mark.parametrize(
    "array",
    [COLOUR, COLOUR / 255, COLOUR.astype(np.float32), COLOUR.astype(int), DEEP * 257, COLOUR.transpose(2, 0, 1)],
)
def test_arrays(array):
    before = array.copy()
    assert error(as_image(array), COLOUR) == 0
    assert error(as_image(array, rendering_for([COLOUR])), COLOUR) == 0
    assert np.array_equal(array, before)


def test_what_is_no_image():
    for array in (np.zeros(5), np.zeros((2, 9, 9, 3)), np.zeros((0, 4)), np.array([["a"]])):
        with pytest.raises(DataError, match="height, width"):
            as_image(array)


def test_opacity_is_told_from_infrared(tmp_path):
    opacity = np.where(RAMP < 100, 0, 255).astype(np.uint8)
    tifffile.imwrite(tmp_path / "cut.tif", np.dstack([COLOUR, opacity]))
    assert error(views(tmp_path / "cut.tif")[""], np.where(opacity[..., None], COLOUR, 255)) == 0
    tifffile.imwrite(tmp_path / "infrared.tif", np.dstack([COLOUR, RAMP]))
    found = views(tmp_path / "infrared.tif")
    assert error(found["rgb"], COLOUR) == error(found["band4"], RAMP) == 0
    assert error(as_image(tmp_path / "infrared.tif", rendering_for([COLOUR])), COLOUR) == 0
    with pytest.raises(OptionError, match="--bands"):
        as_image(tmp_path / "infrared.tif")
    assert (
        error(as_image(tmp_path / "infrared.tif", Rendering(bands=(4, 3, 2))), np.dstack([RAMP, COLOUR[..., :0:-1]]))
        == 0
    )


@pytest.mark.parametrize("how", [{}, {"imagej": True}, {"ome": True}, {"truncate": True}])
def test_pages(tmp_path, how):
    tifffile.imwrite(tmp_path / "a.tif", np.moveaxis(COLOUR, 2, 0).copy(), photometric="minisblack", **how)
    assert [error(view, COLOUR[..., k]) for k, view in enumerate(views(tmp_path / "a.tif").values())] == [0, 0, 0]
    assert error(as_image(tmp_path / "a.tif", Rendering(page=2)), COLOUR[..., 1]) == 0
    assert error(as_image(tmp_path / "a.tif", Rendering(bands=(1, 2, 3))), COLOUR) == 0
    with pytest.raises(OptionError, match="--page"):
        as_image(tmp_path / "a.tif")


def test_a_pyramid_is_one_page(tmp_path):
    with tifffile.TiffWriter(tmp_path / "a.tif") as file:
        file.write(COLOUR)
        file.write(COLOUR[::2, ::2])
        file.write(COLOUR[:5, :5], subfiletype=1)
    assert error(as_image(tmp_path / "a.tif"), COLOUR) == 0


def test_large_images_are_the_same_in_strips():
    large = np.tile(np.dstack([COLOUR, np.where(RAMP < 100, 0, 255).astype(np.uint8)]), (14, 10, 1))
    expected = np.where(large[..., 3:], large[..., :3], 255)
    assert error(as_image(large.astype(np.uint16) * 257), expected) == 0
    assert error(as_image(Image.fromarray(large)), expected) == 0


def test_models_of_the_first_release_read_images_as_it_did(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", np.stack([RAMP, RAMP * 0]).astype(np.uint16) * 2, photometric="minisblack")
    assert error(as_image(tmp_path / "a.tif", stored_rendering({})), np.rint(RAMP * (2 * 255 / 4095))) == 0
