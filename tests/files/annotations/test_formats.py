"""Every tool's file of the same box gives the same box, and every tool's outline the same pixels."""

import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageDraw
from pycocotools import mask as coco_masks

from mklseg.files.annotations.reading import read_boxes
from mklseg.files.masks.sets import open_masks
from mklseg.support.errors import DataError

pytestmark = pytest.mark.usefixtures("run")

SIZE = (80, 50)
BOX = ["a.png", "cat", "10", "5", "30", "25"]
OUTLINE = [[10, 5], [30, 5], [30, 25], [10, 25]]


def write(name, content):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    text = content if isinstance(content, str | bytes) else json.dumps(content)
    Path(name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return name


def image(name="a.png", size=SIZE, **options):
    Path("photos", name).parent.mkdir(parents=True, exist_ok=True)
    Image.new("L", size).save(Path("photos", name), **options)


def rows(source, folder="photos"):
    return [list(row) for row in zip(*read_boxes(source, folder).columns.values(), strict=True)]


def voc(box=(11, 6, 30, 25), size=SIZE, label="cat", file="a.png"):
    sides = "".join(f"<{tag}>{side}</{tag}>" for tag, side in zip(("xmin", "ymin", "xmax", "ymax"), box, strict=True))
    return (
        f"<annotation><filename>{file}</filename><size><width>{size[0]}</width><height>{size[1]}</height></size>"
        f"<object><name>{label}</name><bndbox>{sides}</bndbox></object></annotation>"
    )


def coco(*entries, files=("a.png",), size=SIZE):
    return {
        "images": [{"id": k, "file_name": file, "width": size[0], "height": size[1]} for k, file in enumerate(files)],
        "categories": [{"id": 7, "name": "cat"}],
        "annotations": [{"image_id": 0, "category_id": 7} | entry for entry in entries],
    }


def cvat(shape):
    return f'<annotations><image name="task/a.png" width="80" height="50">{shape}</image></annotations>'


def studio(value):
    result = {"original_width": 80, "original_height": 50, "value": value}
    done = [{"result": [result]}, {"result": [], "was_cancelled": True}]
    return [{"data": {"image": "/data/upload/3/0a1b2c3d-a.png"}, "annotations": done}]


def via(shape):
    region = {"shape_attributes": shape, "region_attributes": {"note": "x", "type": {"cat": True}}}
    return {"_via_img_metadata": {"a.png9": {"filename": "a.png", "regions": [region]}}}


def labelme(*shapes):
    return {"imagePath": "..\\photos\\a.png", "imageWidth": 80, "imageHeight": 50, "shapes": list(shapes)}


BOXES = {
    "voc/a.xml": voc(),
    "stale/a.xml": voc(file="IMG_1.jpg", size=(0, 0)),
    "coco.json": coco({"bbox": [10, 5, 20, 20], "iscrowd": "0"}),
    "cvat.xml": cvat('<box label="cat" xtl="10" ytl="5" xbr="30" ybr="25"/><tag label="day"/>'),
    "turned.xml": cvat('<box label="cat" xtl="10" ytl="5" xbr="30" ybr="25" rotation="90"/>'),
    "ellipse.xml": cvat('<ellipse label="cat" cx="20" cy="15" rx="10" ry="10"/>'),
    "studio.json": studio({"x": 12.5, "y": 10, "width": 25, "height": 40, "rectanglelabels": ["cat"]}),
    "studio-turned.json": studio({"x": 37.5, "y": 10, "width": 25, "height": 40, "rotation": 90, "labels": ["cat"]}),
    "studio-min.json": [
        {
            "image": "/data/local-files/?d=my%20photos/a.png",
            "annotation_id": 1,
            "label": [{"x": 12.5, "y": 10, "width": 25, "height": 40, "rectanglelabels": ["cat"]}],
        }
    ],
    "labelme/a.json": labelme({"label": "cat", "shape_type": "rectangle", "points": [[30, 5], [10, 25]]}),
    "circle/a.json": labelme({"label": "cat", "shape_type": "circle", "points": [[20, 15], [26, 23]]}),
    "via.json": via({"name": "rect", "x": 10, "y": 5, "width": 20, "height": 20}),
    "via.csv": "#filename,file_size,region_shape_attributes,region_attributes\n"
    'a.png,9,"{""name"":""circle"",""cx"":20,""cy"":15,""r"":10}","{""animal"":""cat""}"\n',
    "via3.json": {
        "attribute": {"1": {"aname": "class", "options": {"0": "cat"}}},
        "file": {"4": {"fname": "a.png"}},
        "view": {"2": {"fid_list": [4]}},
        "metadata": {"x": {"vid": "2", "xy": [2, 10, 5, 20, 20], "av": {"1": "0"}}},
    },
    "dlib.xml": "<dataset><images><image file='photos/a.png'>"
    "<box top='5' left='10' width='20' height='20'><label>cat</label></box></image></images></dataset>",
    "yolo/a.txt": "1 0.25 0.3 0.25 0.4\n",
}
BLOCK = np.zeros(SIZE[::-1], bool)
BLOCK[5:25, 10:30] = True
RUNS = coco_masks.encode(np.asfortranarray(BLOCK, np.uint8))
OUTLINES = {
    "polygons.json": coco({"segmentation": [np.ravel(OUTLINE).tolist()], "bbox": []}),
    "runs.json": coco({"segmentation": {"size": RUNS["size"], "counts": RUNS["counts"].decode()}}),
    "counts.json": coco({"segmentation": {"size": [50, 80], "counts": [505, *[20, 30] * 19, 20, 2525]}}),
    "polygon.xml": cvat('<polygon label="cat" points="10,5;30,5;30,25;10,25"/>'),
    "mask.xml": cvat('<mask label="cat" left="10" top="4" width="20" height="21" rle="20, 400"/>'),
    "studio-polygon.json": studio({"points": (np.array(OUTLINE) * (1.25, 2)).tolist(), "polygonlabels": ["cat"]}),
    "via-polygon.json": via({"name": "polygon", "all_points_x": [10, 30, 30, 10], "all_points_y": [5, 5, 25, 25]}),
    "web/a.xml": "<annotation><object><name>cat</name><polygon>"
    + "".join(f"<pt><x>{x}</x><y>{y}</y></pt>" for x, y in OUTLINE)
    + "</polygon></object><object><name>dog</name><deleted>1</deleted></object></annotation>",
    "yolo-polygons/a.txt": "1 0.125 0.1 0.375 0.1 0.375 0.5 0.125 0.5\n",
}


@pytest.mark.parametrize("name", BOXES | OUTLINES)
def test_the_same_box_in_every_format(name):
    image()
    write("classes.txt", "dog\ncat\n")
    write(name, (BOXES | OUTLINES)[name])
    for source in {name, name.partition("/")[0]}:
        assert rows(source) == [BOX]
    if name in OUTLINES:
        masks = open_masks(name.partition("/")[0], {"a.png": Path("photos/a.png")})
        assert masks.classes().names == ("background", "cat")
        assert np.array_equal(masks.reader(masks.classes())("a.png", SIZE), BLOCK)


def test_outlines_cover_what_their_own_tools_draw():
    image()
    for points in np.random.default_rng(0).uniform(-10, 85, (20, 5, 2)).round(2):
        flat = points.ravel().tolist()
        write("coco.json", coco({"segmentation": [flat]}))
        expected = coco_masks.decode(coco_masks.frPyObjects([flat], 50, 80))[..., 0]
        assert np.array_equal(open_masks("coco.json", ["a.png"]).objects("a.png"), expected)
        write("labelme/a.json", labelme({"label": "cat", "points": points.tolist()}))
        drawn = Image.new("L", SIZE)
        ImageDraw.Draw(drawn).polygon(flat, outline=1, fill=1)
        assert np.array_equal(open_masks("labelme", ["a.png"]).objects("a.png"), drawn)


@pytest.mark.parametrize("orientation", [5, 6, 7, 8])
@pytest.mark.parametrize("scale", [1, 2])
def test_shapes_follow_resizing_and_exif(orientation, scale):
    from PIL import ImageOps

    exif = Image.Exif()
    exif[0x0112] = orientation
    Path("photos").mkdir()
    Image.fromarray(BLOCK.repeat(scale, 0).repeat(scale, 1)).save("photos/a.png", exif=exif)
    shown = ImageOps.exif_transpose(Image.open("photos/a.png"))
    assert rows(write("a.xml", voc()))[0][2:] == list(map(str, shown.getbbox()))
    for name in ("polygons.json", "runs.json"):
        masks = open_masks(write(name, OUTLINES[name]), {"a.png": Path("photos/a.png")})
        assert np.array_equal(masks.objects("a.png", shown.size), shown)


@pytest.mark.parametrize("size", [(50, 80), (64, 64), (16, 10)])
def test_a_size_that_leaves_doubt_is_refused(size):
    image()
    with pytest.raises(DataError, match=f"states the size {size[0]}×{size[1]}"):
        rows(write("a.xml", voc(size=size)))


def test_a_name_must_fit_one_image():
    image("x/a.png")
    image("y/a.png")
    for name in ("voc/a.xml", "coco.json", "yolo/a.txt"):
        with pytest.raises(DataError, match="fits"):
            rows(write(name, BOXES[name]))
    write("nested/y/a.xml", voc())
    write("far.json", coco({"bbox": [10, 5, 20, 20]}, files=["C:\\set\\y\\a.png"]))
    assert rows("nested") == rows("far.json") == [["y/a.png", *BOX[1:]]]
    with pytest.raises(DataError, match="two annotations"):
        rows(write("twice.json", coco(files=["y/a.png", "y/a.png"])))


@pytest.mark.parametrize("layout", ["{kind}/{part}/{stem}", "{part}/{kind}/{stem}"])
def test_yolo_layouts(layout):
    for part, line in (("train", "0 .25 .3 .25 .4"), ("val", "1 .25 .3 .25 .4")):
        image(layout.format(kind="images", part=part, stem="a.png"))
        write("photos/" + layout.format(kind="labels", part=part, stem="a.txt"), line)
    image(layout.format(kind="images", part="val", stem="b.png"))
    write("photos/data.yaml", "names:\n  0: cat\n  1: no\n")
    for source in ("photos", "photos/data.yaml"):
        assert [(row[1], row[-1]) for row in rows(source)] == [("cat", "train"), ("no", "val"), ("", "val")]
    folder = "photos/" + layout.format(kind="images", part="val", stem="")
    assert rows("photos/data.yaml", folder) == [["a.png", "no", *BOX[2:]], ["b.png", *[""] * 5]]
    with pytest.raises(DataError, match="annotates none"):
        rows("photos/" + layout.format(kind="labels", part="train", stem=""), folder)


def test_an_empty_box_and_a_declared_encoding_spoil_nothing():
    image()
    with pytest.warns(UserWarning, match="empty"):
        assert rows(write("c.json", coco({"bbox": [3, 3, 0, 0]}, {"bbox": [10, 5, 20, 20]}))) == [BOX]
    for encoding in ("gb2312", "shift_jis", "utf-16", "utf-8-sig"):
        declaration = f'<?xml version="1.0" encoding="{encoding.removesuffix("-sig")}"?>'
        assert rows(write("a.xml", (declaration + voc(label="猫")).encode(encoding)))[0][1] == "猫"


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("c.json", coco({"bbox": [0.1, 0.2, 0.3, 0.4]}), "fractions"),
        ("c.json", coco({"bbox": [1, 2, "x", 4]}), "must be a number"),
        ("c.json", {"boxes": []}, "no annotation format"),
        ("a.xml", voc(box=(30, 25, 11, 6)), "inverted"),
        ("a.xml", voc()[:-5], "not valid XML"),
        ("set/a.txt", "0 20 15 20 20", "line 1: has numbers above 1"),
        ("set/a.txt", "0 .2 .2 .1 .1\n0 .2 .2", "line 2"),
        ("set/a.txt", "cat at the left", "a.txt: is not in the format"),
    ],
)
def test_what_is_wrong_is_named(name, content, message):
    image()
    write("set/b.txt", "")
    with pytest.raises(DataError, match=message):
        rows(write(name, content).partition("/")[0])


def test_annotations_are_truth_without_their_images(run):
    run.write("found.tsv", "id label x0 y0 x1 y1 score", [(*BOX, 1)])
    for name in ("coco.json", "voc/a.xml", "studio.json"):
        source = write(name, BOXES[name]).partition("/")[0]
        assert run.json(f"evaluate boxes found.tsv --truth {source}")["map"] == 1
    write("voc/b.xml", voc(file="b.png"))
    assert "no row for 'b.png'" in run("evaluate boxes found.tsv --truth voc", code=1)
    write("yolo/a.txt", BOXES["yolo/a.txt"])
    write("yolo/classes.txt", "dog\ncat\n")
    assert "--images" in run("evaluate boxes found.tsv --truth yolo", code=1)
    image()
    assert run.json("evaluate boxes found.tsv --truth yolo --images photos")["map"] == 1
    Path("photos").rename("images")
    assert run.json("evaluate boxes found.tsv --truth yolo")["map"] == 1


def test_voc_caltech_and_uiuc_annotations(run, data):
    voc, cars = data / "voc2007-sample", data / "uiuc-cars"
    Path("set.txt").write_text("000042  1\n")
    table = run.table("labels --only set.txt", voc / "JPEGImages", "--annotations", voc / "Annotations")
    assert [table[key][0] for key in table] == ["000042.jpg", "train", "262", "31", "500", "295"]
    table = run.table("labels", data / "caltech101/images", "--annotations", data / "caltech101/Annotations")
    assert [table[key][0] for key in table][:6] == ["airplanes/image_0002.jpg", "airplanes", "58", "34", "342", "153"]
    for truth, listed in (("trueLocations.txt", "test.tsv"), ("trueLocations_Scale.txt", "test-scale.tsv")):
        ours = [
            row.split("\t") for row in run("labels", cars / "images", "--annotations", cars / truth).splitlines()[1:]
        ]
        theirs = [row.split("\t") for row in (cars / listed).read_text().splitlines()[1:]]
        assert {(r[0], *np.float32(r[2:])) for r in ours} == {(r[0], *np.float32(r[2:])) for r in theirs}


@pytest.mark.parametrize(
    "row", ["width,height\na.png,cat,20,10,60,50,160,100", "width,height\na.png,cat,10,5,30,25,20,20"]
)
def test_a_table_may_state_its_images_size_or_its_boxes(row):
    image()
    assert rows(write("t.csv", "filename,class,xmin,ymin,xmax,ymax," + row))[0][:6] == BOX


def test_label_studio_renames_its_uploads():
    image("my cat (1).png")
    tasks = studio({"x": 12.5, "y": 10, "width": 25, "height": 40, "rectanglelabels": ["cat"]})
    tasks[0]["data"]["image"] = "/data/upload/3/0a1b2c3d-my_cat_1.png"
    image("b.png")
    tasks.append(tasks[0] | {"data": {"image": "/data/local-files/?d=b.png"}})
    assert rows(write("tasks.json", tasks)) == [["b.png", *BOX[1:]], ["my cat (1).png", *BOX[1:]]]


def test_parts_are_named_as_for_classes():
    for part in ("train2017", "val2017"):
        image(f"{part}/a.png")
        write(f"xml/{part}/a.xml", voc())
    assert read_boxes("xml", "photos").parts == ["train", "val"]


def test_labelmes_list_numbers_its_classes():
    write("drawn/labels.txt", "__ignore__\n_background_\nzebra\nant\ncat\n")
    write("drawn/a.json", {"shapes": [{"label": "cat", "points": OUTLINE}], "imageWidth": 80, "imageHeight": 50})
    assert [entry.number for entry in open_masks("drawn", ["a.png"]).classes().entries] == [0, 3]
