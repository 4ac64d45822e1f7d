"""Tables as people have them, through the one reader."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from mklseg.files.sources import read_source
from mklseg.files.tables.labels import ids_for, read_labels, read_list
from mklseg.files.tables.tags import likely_list
from mklseg.files.text import format_table
from mklseg.rows.groups import Grouping
from mklseg.support.errors import DataError


@pytest.fixture
def saved(tmp_path):
    def save(content):
        (tmp_path / "t.csv").write_text(content)
        return str(tmp_path / "t.csv")

    return save


def values(name):
    return read_source(name).channels["t"].values


@pytest.mark.parametrize(
    "heading", ["id", "file", "FileName", "image", "image_id", "Image ID", "path", "Unnamed: 0", ""]
)
def test_an_id_heading_is_one_everywhere(run, saved, heading):
    name = saved(f"My data\n{heading},a,class\n17,0.5,1\n12,1.5,0\n")
    assert read_source(name).ids == read_labels(name).ids == run.table("labels", name)["id"] == ["17", "12"]
    assert values(name).tolist() == [[0.5], [1.5]]


def test_what_is_no_feature_is_named(run, saved):
    name = saved(",filename,scan_id,patient,a,note,target\n0,a.png,7,1,0.5,x,1\n1,b.png,8,2,1.5,y,0\n")
    assert values(name).tolist() == [[0.5], [1.5]]
    assert "'scan_id', 'patient', 'note', 'target'" in run("features -o f.npz", name)


@pytest.mark.parametrize(
    "content",
    [
        "a b\nr1 1.5 2\nr2 3 4\n",  # R
        "# id,a,b\nr1,1.5,2\nr2,3,4\n",  # NumPy
        ",0,1\nr1,1.5,2\nr2,3,4\n",  # pandas
        "id;a;b\nr1;1,5;2\n# a comment\nr2;3;4\n",
    ],
)
def test_headers_from_other_programs(saved, content):
    assert read_source(saved(content)).ids == ["r1", "r2"]
    assert values(saved(content)).tolist() == [[1.5, 2], [3, 4]]


def test_thousands_are_read_only_where_they_leave_no_doubt(saved):
    assert values(saved("a;b\n1.200,25;1 400\n0,5;3\n")).tolist() == [[1200.25, 1400], [0.5, 3]]
    for content in ("a;b\n0,5;1.400\n2;3\n", "a;b\n0.5;1,400\n2;3\n"):
        with pytest.raises(DataError, match=r"line 2.*thousands"):
            read_source(saved(content))


def test_a_damaged_first_row_is_no_header(saved):
    with pytest.raises(DataError, match="line 1"):
        read_source(saved("#DIV/0!,2.5,1\n1,2,3\n4,5,6\n"))


@pytest.mark.parametrize("later", ["", '5"', '"dark"', '"dark'])
def test_an_open_quote_swallows_no_row(saved, later):
    notes = {2: '"blurry', 6: later}
    name = saved("id,label,notes\n" + "".join(f"r{row},a,{notes.get(row, '')}\n" for row in range(9)))
    with pytest.raises(DataError, match="line 4 opens a quote"):
        read_labels(name)


def test_a_quoted_note_may_have_several_lines(saved):
    labels = read_labels(saved('id,label,notes\na,x,"blurry, dark,\nretake"\nb,y,\n'))
    assert (labels.ids, labels.lines) == (["a", "b"], [2, 4])


def test_odd_cells_stay_text_and_read_back(saved):
    cells = ["=1+1", "+A1", "-x", "@SUM(1)", "'=a", "''-a", "'a", "+1", "-1.5", "#1", "# a", "a\u202fb", '"a"', "```"]
    ids = [*cells, " lead.png", "trail.png "]
    labels = [*cells, "a", "b"]
    name = saved(format_table(["id", "label"], zip(ids, labels, strict=True)))
    assert read_labels(name).columns == {"id": ids, "label": labels}
    as_opened = pd.read_csv(name, sep="\t", dtype=str)["label"]
    assert as_opened[as_opened.str.match("[=+@-]")].tolist() == ["+1", "-1.5"]


@pytest.mark.parametrize("content", ["#1.png\n# a comment\nb.png\n", "id,label\n#1.png,x\n# a comment\nb.png,y\n"])
def test_an_id_may_start_with_a_hash(saved, content):
    assert read_list(saved(content)).ids == ["#1.png", "b.png"]


@pytest.mark.parametrize("cells", [["class 1", "class 2", "class 1"], ["target", "other", "target"], ["a b", "a c"]])
def test_a_plain_list_keeps_every_line_whole(saved, cells):
    assert read_labels(saved("\n".join(cells))).column("label") == cells


@pytest.mark.parametrize(
    ("header", "cells"),
    [
        ("width,height,xmin,ymin,xmax,ymax", "96,64,8,6,32,22"),
        ("x1,y1,x2,y2", "8,6,32,22"),
        ("Left,Top,Right,Bottom", "8,6,32,22"),
        ("x,y,width,height", "8,6,24,16"),
        ("width,height,x,y,w,h", "96,64,8,6,24,16"),
        ("bbox_x,bbox_y,bbox_width,bbox_height", "8,6,24,16"),
        ("x_center,y_center,w,h", "20,14,24,16"),
    ],
)
def test_boxes_become_corners(saved, header, cells):
    labels = read_labels(saved(f"filename,class,{header}\na.png,cat,{cells}\nb.png\n"))
    corners = [labels.columns[name] for name in ("x0", "y0", "x1", "y1")]
    assert corners == [["8", ""], ["6", ""], ["32", ""], ["22", ""]]


def test_one_hot_columns_are_labels(run, saved):
    name = saved("filename, Cat, video\na.png, 1, 0\nb.png, 0, 1\n")
    assert run.table("labels", name) == {"id": ["a.png", "b.png"], "label": ["Cat", "video"]}


@pytest.mark.parametrize(
    "content",
    [
        "id,label\na,cat\na,dog\nb,dog\nc,\n",
        "id,tags\na,dog cat\nb,dog\nc,\n",
        'id,labels\na,"cat, dog"\nb,dog\nc,\n',
        "id\tlabels\na\t['cat', 'dog']\nb\t['dog']\nc\t[]\n",
        "id,cat,dog\na,1,1\nb,0,1\nc,0,0\n",
    ],
)
def test_several_labels_in_any_form(run, saved, content):
    wanted = {"a": ["cat", "dog"], "b": ["dog"], "c": []}
    assert read_labels(saved(content)).label_sets() == wanted
    run("labels -o again.tsv", saved(content))
    assert read_labels("again.tsv").label_sets() == wanted


def test_lists_are_told_from_names_of_several_words():
    assert likely_list(["red round", "round red", "green long"]) == "round red"
    assert likely_list(["cat", "dog", "cat dog"]) == "cat dog"
    assert likely_list(["a|b", "b|c"]) == "a|b" and likely_list(["a|b", "c"]) is None
    assert likely_list(["bear", "polar bear", "golden retriever", "labrador retriever", "tench, Tinca tinca"]) is None
    states = ("healthy", "early blight", "late blight")
    assert likely_list([f"{plant} {state}" for plant in ("tomato", "potato", "pepper") for state in states]) is None
    assert likely_list(["a b", "a b c", "a c", "b c", "b d"]) == "a b"


def test_a_voc_image_set_leaves_out_its_zeros(saved):
    labels = read_labels(saved("2008_01 -1\n2008_02  0\n2008_03  1\n"))
    assert (labels.ids, labels.column("label")) == (["2008_01", "2008_03"], ["-1", "1"])
    assert read_labels(saved("a.png 0\nb.png 1\n")).column("label") == ["0", "1"]


def test_groups_come_from_usual_columns_or_as_asked(saved):
    labels = read_labels(saved("id,label,Subject ID,site\nx/p1_a.png,a,7,u\nx/p2_a.png,b,NA,v\n"))
    assert labels.columns["group"] == ["7", ""]
    assert labels.grouped(Grouping("site")).columns["group"] == ["u", "v"]
    assert "group" not in labels.grouped(Grouping("none")).columns
    assert labels.grouped(Grouping(pattern="^(.+?)_")).columns["group"] == ["p1", "p2"]
    with pytest.raises(DataError, match="finds nothing in 'x/p2_a"):
        labels.grouped(Grouping(pattern="p1"))


def test_a_split_column_gives_parts(saved):
    labels = read_labels(saved("id,species,Split\na,x,Training\nb,x,valid\nc,y,test\n"))
    assert (labels.for_training().ids, labels.for_testing().ids) == (["a", "b"], ["c"])
    assert labels.column("label") == ["x", "x", "y"]
    assert read_labels(saved("id,part\na,head\na,tail\n")).parts is None


def test_ids_are_attached_to_an_array(run):
    np.save("e.npy", np.eye(3))
    Path("ids.txt").write_text("c.png\na.png\nb.png\n")
    run("features e.npy --ids ids.txt -o f.npz")
    assert read_source("f.npz").ids == ["c.png", "a.png", "b.png"]
    for content, cause in (("a\nb\n", "has 2 ids"), ("a\nb\na\n", "duplicate id")):
        Path("ids.txt").write_text(content)
        assert cause in run("features e.npy --ids ids.txt", code=1)


@pytest.mark.parametrize("heading", ["scan_id", "name"])
def test_rows_in_different_orders_never_join_by_position(run, heading):
    run.write("a.tsv", f"{heading} a", [("x", 1), ("y", 2)])
    run.write("b.tsv", f"{heading} b", [("y", 4), ("x", 3)])
    if heading == "name":
        assert "different orders" in run("features a.tsv b.tsv", code=1)
        return
    run("features a.tsv b.tsv -o f.npz")
    assert read_source("f.npz").channels["b"].values.tolist() == [[3], [4]]


@pytest.mark.parametrize("names", [("tabby cat", "dog"), ("=a_b & c|d", "class of id")])
def test_blanks_in_headings_divide_nothing(saved, names):
    header = ["id", "label", *(f"score:{name}" for name in names)]
    labels = read_labels(saved(format_table(header, [["a.png", names[0], 1, 2]])))
    assert labels.columns == dict(zip(header, [["a.png"], [names[0]], ["1"], ["2"]], strict=True))


def test_padding_divides_nothing(saved):
    assert read_labels(saved("id , label\na , tabby cat\n")).columns == {"id": ["a"], "label": ["tabby cat"]}


@pytest.mark.parametrize("width", [2, 3, 4, 9])
def test_pandas_numbers_are_a_header_at_any_width(saved, width):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(5, width)))
    assert values(saved(frame.to_csv(index=False))) == pytest.approx(frame.to_numpy())


@pytest.mark.parametrize("heading", ["No.", "sample", "ImageNumber"])
def test_a_column_that_counts_the_rows_is_no_feature(saved, heading):
    assert values(saved(f"{heading},a\n1,0.5\n2.0,1.5\n")).tolist() == [[0.5], [1.5]]
    assert values(saved(f"{heading},a\n1,0.5\n1,1.5\n")).shape == (2, 2)


@pytest.mark.parametrize(
    "content", ["2008_02 -1\n2008_03  1\n2008_07  0\n", "000005 1\n000007 -1\n", "a.jpg,0\nb.jpg,1\n"]
)
def test_labels_reads_ids_and_labels_as_training_does(run, saved, content):
    name = saved(content)
    table = run.table("labels", name)
    assert {key: table[key] for key in ("id", "label")} == read_labels(name).columns
    assert len(table["id"]) == 2


def test_ids_may_be_an_array(run):
    np.save("x.npy", np.eye(2))
    np.save("ids.npy", ["b.png", "a.png"])
    run("features x.npy --ids ids.npy -o f.npz")
    assert read_source("f.npz").ids == ["b.png", "a.png"]


def test_classes_may_differ_only_in_case(run, saved):
    name = saved("id,label,probability:A,probability:a\n1,A,0.9,0.1\n2,a,0.2,0.8\n")
    assert read_labels(name).by_class("probability")[0] == ["A", "a"]
    assert "100.00%" in run("evaluate classes", name, "--truth", name)


@pytest.mark.parametrize(
    "ids",
    [
        ["Smith, J.jpg", "Jones, A.jpg"],
        ["3,12.png", "4,12.png", "5.png"],
        ["a; b.png", "c; d.png"],
        ["plate a, well b, c.tif", "plate a, well c, c.tif"],
    ],
)
def test_file_names_keep_their_commas(saved, ids):
    name = saved("\n".join(ids))
    assert read_list(name).ids == ids_for(name, "x.npy", len(ids), numbered=True) == ids


def test_other_names_with_commas_need_a_header(saved):
    with pytest.raises(DataError, match="add the header `id`"):
        ids_for(saved("Smith, J\nJones, A\n"), "x.npy", 2, numbered=True)
    assert ids_for(saved("id\nSmith, J\nJones, A\n"), "x.npy", 2, numbered=True) == ["Smith, J", "Jones, A"]
    assert ids_for(saved("a.png,cat\nb.png,dog\n"), "x.npy", 2, numbered=True) == ["a.png", "b.png"]
