"""Masks mean the same however they are stored."""

from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import Image

from mklseg.files.masks.class_lists import read_classes
from mklseg.files.masks.classes import Classes
from mklseg.files.masks.colours import colour_index, index_colour, packed, unpacked
from mklseg.files.masks.sets import open_masks
from mklseg.support.errors import DataError

pytestmark = pytest.mark.usefixtures("run")

Y, X = np.mgrid[:60, :80]
DISC = np.hypot(Y - 28, X - 35) < 19
THIRDS = (X // 27).astype(np.uint8)
COLOURS = np.array([(0, 0, 0), (200, 30, 40), (10, 90, 250)], np.uint8)


def paletted(indices, colours):
    image = Image.fromarray(indices.astype(np.uint8))
    image.putpalette(np.asarray(colours, np.uint8).tobytes())
    return image


def saved(folder, *masks, suffix=".png", **options):
    Path(folder).mkdir()
    for k, mask in enumerate(masks):
        path = Path(folder, f"{k}{suffix}")
        if suffix == ".npy":
            np.save(path, mask)
        elif suffix == ".tif" and isinstance(mask, np.ndarray):
            tifffile.imwrite(path, mask)
        else:
            (Image.fromarray(mask) if isinstance(mask, np.ndarray) else mask).save(path, **options)
    return open_masks(folder, [f"{k}.jpg" for k in range(len(masks))])


def class_map(masks, classes=None, **options):
    return masks.reader(classes or masks.classes(), **options)("0.jpg")


def layer(colour, alpha):
    return np.dstack([np.broadcast_to(np.uint8(colour), (*DISC.shape, 3)), alpha.astype(np.uint8)])


def test_the_colour_map_is_vocs():
    assert unpacked([index_colour(k) for k in (1, 15, 255)]).tolist() == [[128, 0, 0], [192, 128, 128], [224, 224, 192]]
    assert all(colour_index(index_colour(k)) == k for k in range(0, 70000, 37))
    assert packed([[1, 2, 3]]).tolist() == [0x010203]


BINARY = {
    "ones": (DISC.astype(np.uint8), ".png"),
    "white": (DISC * np.uint8(255), ".png"),
    "bits": (DISC, ".png"),
    "deep": (DISC * np.uint16(65535), ".png"),
    "rgb": (np.dstack([DISC * np.uint8(255)] * 3), ".bmp"),
    "gif": (DISC * np.uint8(255), ".gif"),
    "jpeg": (DISC * np.uint8(255), ".jpg"),
    "colour jpeg": (np.dstack([DISC * np.uint8(255)] * 3), ".jpg"),
    "black alpha": (layer((0, 0, 0), DISC * 255), ".png"),
    "white alpha": (layer((255, 255, 255), DISC * 255), ".png"),
    "cut-out": (layer(np.random.default_rng(0).integers(0, 256, (60, 80, 3)), DISC * 255), ".png"),
    "faint alpha": (layer((0, 0, 0), DISC * 100), ".png"),
    "palette alpha": (Image.fromarray(layer((0, 0, 0), DISC * 255)).quantize(2), ".png"),
    "floats": (DISC.astype(np.float32), ".tif"),
    "array": (DISC[..., None], ".npy"),
}


@pytest.mark.parametrize("kind", BINARY)
def test_every_binary_mask_is_two_classes_and_meets_every_other(kind):
    values, suffix = BINARY[kind]
    masks = saved("a", values, suffix=suffix)
    assert np.array_equal(class_map(masks), DISC) and np.array_equal(masks.objects("0.jpg"), DISC)
    red = saved("red", paletted(DISC, COLOURS))
    assert np.array_equal(class_map(masks, red.classes(), predicted=True), DISC)
    assert np.array_equal(class_map(red, masks.classes(), predicted=True), DISC)


def test_noise_that_was_saved_again_without_loss_is_still_noise():
    Image.fromarray(DISC * np.uint8(255)).save("a.jpg", quality=90)
    soft = Image.fromarray(DISC * np.uint8(255)).resize((160, 120), Image.Resampling.BILINEAR)
    masks = saved("a", Image.open("a.jpg"), soft)
    assert len(masks.classes().names) == 2 and np.array_equal(class_map(masks), DISC)
    for folder, values in (("greys", THIRDS * np.uint8(127)), ("colours", COLOURS[THIRDS])):
        with pytest.raises(DataError, match="JPEG"):
            saved(folder, values, suffix=".jpg").classes()


def test_a_set_may_mix_ones_and_white():
    masks = saved("a", DISC * np.uint8(255), DISC.astype(np.uint8))
    read = masks.reader(masks.classes())
    assert np.array_equal(read("0.jpg"), DISC) and np.array_equal(read("1.jpg"), DISC)


def test_a_set_may_mix_white_and_a_palette():
    masks = saved("a", DISC * np.uint8(255), paletted(DISC, COLOURS))
    assert len(masks.classes().names) == 2 and np.array_equal(class_map(masks), DISC)


@pytest.mark.parametrize("numbers", [(0, 1, 2), (0, 7, 26), (3, 100, 200), (0, 300, 1000), (0, 256, 70000)])
def test_255_is_void_beside_any_numbers(numbers):
    values = np.where(Y < 5, 255, np.array(numbers, np.uint32)[THIRDS])
    masks = saved("a", values, np.where(Y < 5, 255, values[-1, 0]), suffix=".tif")
    classes = masks.classes()
    expected = np.where(Y < 5, -1, THIRDS.astype(int))
    assert classes.names == tuple(map(str, numbers)) and np.array_equal(class_map(masks, classes), expected)
    assert len({tuple(colour // 32) for colour in classes.palette}) == 3
    written = saved("b", classes.picture(expected))
    assert np.array_equal(class_map(written, Classes.from_json(classes.to_json())), expected)


@pytest.mark.parametrize(
    ("listed", "white"),
    [
        ("cup\ndisc\nrest\n", 2),
        ("cup\ndisc\n", -1),
        ("label,value\ncup,0\ndisc,128\n", -1),
        ("label,value\ncup,0\ndisc,128\nrest,255\n", 2),
        ("label,r,g,b\ncup,0,0,0\ndisc,128,128,128\nrest,255,255,255\n", 2),
    ],
)
def test_a_list_must_say_whether_white_is_void_among_shades(listed, white):
    masks = saved("a", np.uint8([0, 128, 255])[THIRDS])
    with pytest.raises(DataError, match="3 names if white is a class, or 2"):
        masks.classes()
    Path("classes.txt").write_text(listed)
    classes = masks.classes("classes.txt")
    expected = np.array([0, 1, white])[THIRDS]
    assert np.array_equal(class_map(masks, classes), expected)
    assert np.array_equal(class_map(saved("b", classes.picture(expected)), classes), expected)


def test_white_is_void_beside_ones():
    masks = saved("b", np.uint8([0, 1, 255])[THIRDS])
    assert np.array_equal(class_map(masks), np.array([0, 1, -1])[THIRDS])
    assert np.array_equal(masks.objects("0.jpg"), THIRDS == 1)
    assert np.array_equal(class_map(saved("c", DISC * np.uint8(255)), masks.classes(), predicted=True), DISC)


def test_indices_meet_palettes_and_palettes_meet_colours():
    index = saved("index", THIRDS)
    palette = saved("palette", paletted(THIRDS, COLOURS))
    for truth, found in ((index, palette), (palette, index)):
        assert np.array_equal(class_map(found, truth.classes(), predicted=True), class_map(truth))
    colour = saved("colour", COLOURS[THIRDS])
    reordered = saved("reordered", paletted(2 - THIRDS, COLOURS[::-1]), suffix=".tif")
    for found in (colour, reordered):
        assert np.array_equal(class_map(found, palette.classes()), class_map(palette))
    with pytest.raises(DataError, match="--classes"):
        class_map(index, colour.classes(), predicted=True, strict=False)


def test_the_classes_of_an_early_model_meet_its_masks():
    classes = Classes.of_colours(["a", "b", "c"], [0x010101, 0x020202, 0x030303])
    assert np.array_equal(class_map(saved("a", THIRDS + 1), classes), THIRDS)
    assert np.array_equal(class_map(saved("b", paletted(THIRDS, [[k] * 3 for k in (1, 2, 3)])), classes), THIRDS)
    assert np.array_equal(classes.picture(THIRDS), THIRDS + 1)


@pytest.mark.parametrize("counts", [(12, 12), (2, 4, 5), (300,)])
def test_numbered_objects_are_one_class(counts):
    cells = np.where((Y % 4 < 3) & (X % 4 < 3), Y // 4 * 20 + X // 4 + 1, 0).astype(np.uint16)
    masks = saved("a", *(cells * (cells <= count) for count in counts))
    expected = cells * (cells <= counts[0])
    assert np.array_equal(class_map(masks), expected > 0) and np.array_equal(masks.instances("0.jpg"), expected)


def test_many_classes_are_not_objects():
    assert len(saved("stripes", (X // 4).astype(np.uint8)).classes().names) == 20
    assert len(saved("pieces", (X // 2 % 10 * (Y < 20)).astype(np.uint8)).classes().names) == 10


def test_strokes():
    expected = np.where(Y < 9, THIRDS.astype(int) - 1, -1)
    Path("names.txt").write_text("red\nblue\n")
    Path("colours.txt").write_text("label r g b\nred 200 30 40\nblue 10 90 250\n")
    numbered = saved("a", THIRDS * (Y < 9))
    for class_file in (None, "names.txt", "colours.txt"):
        assert np.array_equal(class_map(numbered, numbered.classes(class_file, scribbles=True)), expected)
    painted = saved("b", layer(COLOURS[THIRDS], (expected >= 0) * 255))
    assert np.array_equal(class_map(painted, painted.classes("colours.txt", scribbles=True)), expected)
    voided = saved("c", np.where(Y < 9, THIRDS, 255).astype(np.uint8))
    assert voided.classes(scribbles=True).names == ("0", "1", "2")
    assert open_masks("a", ["0.jpg", "1.jpg"], required=False).ids == ["0.jpg"]


LISTS = {
    "a.tsv": "label\tr\tg\tb\nground\t0\t0\t0\nold leaf\t200\t30\t40\nsky\t10\t90\t250\n",
    "a.csv": "My classes\nName;Red;Green;Blue\nground;0;0;0\nold leaf;200;30;40\nsky;10;90;250\n",
    "blanks.txt": 'label r g b\nground 0 0 0\n"old leaf" 200 30 40\nsky 10 90 250\n',
    "labelmap.txt": "# label:color_rgb:parts:actions\nground:0,0,0::\nold leaf:200,30,40::\nsky:10,90,250::\n",
    "camvid.txt": "0 0 0\tground\n200 30 40\told leaf\n10 90 250\tsky\n",
    "hex.csv": "class,color\nground,#000000\nold leaf,#c81e28\nsky,#0a5afa\n",
    "names.txt": "ground\r\nold leaf\r\nsky\r\n",
    "labelme.txt": "__ignore__\nground\nold leaf\nsky\n",
    "numbered.txt": "0: ground\n1: old leaf\n2: sky\n",
    "indexed.csv": "Pixel Value, Class\n0, ground\n1, old leaf\n2, sky\n",
    "a.json": '{"0": "ground", "1": "old leaf", "2": "sky"}',
    "a.yaml": "names: [ground, old leaf, sky]\n",
}


@pytest.mark.parametrize("name", LISTS)
def test_class_lists(name):
    Path(name).write_text(LISTS[name])
    classes = read_classes(name)
    assert classes.names == ("ground", "old leaf", "sky")
    for masks in (saved("index", THIRDS), saved("palette", paletted(THIRDS, COLOURS))):
        assert np.array_equal(class_map(masks, classes), THIRDS)


def test_what_is_wrong_is_named():
    Path("two.txt").write_text("background\nleaf\n")
    masks = saved("thirds", THIRDS)
    with pytest.raises(DataError, match="has the value '2'"):
        masks.reader(masks.classes("two.txt"))
    with pytest.raises(DataError, match="is 80×60, but its image is 60×80"):
        masks.objects("0.jpg", (60, 80))
    Path("map.txt").write_text("a:0,0,0::\nb:1,2::\nc:3,4,5::\n")
    with pytest.raises(DataError, match="line 2"):
        read_classes("map.txt")


def test_a_voc_data_set_brings_its_own_names():
    Path("set/SegmentationClass").mkdir(parents=True)
    Path("set/labelmap.txt").write_text("background:0,0,0::\nleaf:10,200,30::\n")
    Image.fromarray(np.uint8([[[0, 0, 0], [10, 200, 30]]])).save("set/SegmentationClass/a.png")
    assert list(open_masks("set", ["a.jpg"]).classes().names) == ["background", "leaf"]


@pytest.mark.parametrize("imagej", [False, True])
def test_tiffs_that_show_objects_black_mean_their_numbers(imagej):
    values = DISC * np.uint8(255) if imagej else DISC
    tifffile.imwrite("a.tif", values, imagej=imagej)
    with tifffile.TiffFile("a.tif", mode="r+") as file:
        file.pages.first.tags["PhotometricInterpretation"].overwrite(tifffile.PHOTOMETRIC.MINISWHITE)
    assert np.array_equal(open_masks("a.tif", ["a.jpg"]).objects("a.jpg"), DISC)


def test_an_empty_layer_is_background():
    masks = saved("a", layer((255, 255, 255), DISC * 0), layer((255, 255, 255), DISC * 255))
    assert not class_map(masks).any()


def test_a_list_may_name_only_the_object():
    Path("classes.txt").write_text("crack\n")
    masks = saved("a", DISC * np.uint8(255))
    classes = masks.classes("classes.txt")
    assert classes.names == ("background", "crack") and np.array_equal(class_map(masks, classes), DISC)


def test_a_label_map_of_numbers_meets_masks_of_those_numbers():
    Path("map.txt").write_text("background:0,0,0::\n2:128,0,0::\n300:0,128,0::\n")
    numbered = saved("a", np.uint16([0, 2, 300])[THIRDS])
    coloured = saved("b", Classes.of_names(["x", "y", "z"]).picture(THIRDS))
    for masks in (numbered, coloured):
        assert np.array_equal(class_map(masks, masks.classes("map.txt")), THIRDS)
