"""Damaged and odd inputs end in a result or in a message, never in a traceback or in running code."""

import json
import pickle
from pathlib import Path

import numpy as np
import pytest

from mklseg.files.annotations.boxes import boxed_rows
from mklseg.files.annotations.reading import read_annotations
from mklseg.files.archive import read_archive, write_archive
from mklseg.files.channel_recipes import recipes_of
from mklseg.files.config import read_config
from mklseg.files.masks.class_lists import read_classes
from mklseg.files.records import read_record
from mklseg.files.sources import read_source
from mklseg.files.tables.labels import read_labels
from mklseg.files.text import format_table
from mklseg.support.errors import DataError, OptionError

COCO = {
    "images": [{"id": 1, "file_name": "a.png"}],
    "categories": [{"id": 1, "name": "x"}],
    "annotations": [{"image_id": 1, "category_id": 1, "bbox": [1, 2, 3, 4]}],
}
READERS = [
    (lambda name: boxed_rows(read_labels(name)), b'id,label,x0,y0,x1,y1\na.png,"x, y",1,2,3.5,4\nb.png,,,,,\n'),
    (read_source, b"id;u;v;label\na;1,5;2;x\nb;3,25;NA;y\n"),
    (read_classes, b"label\tr\tg\tb\tignore\na\t0\t0\t0\t0\nb\t1\t2\t3\t0\n"),
    (
        lambda name: recipes_of(read_config(name)),
        b'[image]\nsize = 9\n[channels.a]\ndescriptor = "phog"\ngrids = [1, 2]\n',
    ),
    (lambda name: read_annotations(name, {"a.png": Path("a.png")}), json.dumps(COCO).encode()),
    (lambda name: read_annotations(name, {"test-0.pgm": Path("test-0.pgm")}), b"0: (1,2) (3,-4)\n1:\n"),
    (read_archive, (Path(__file__).parents[1] / "stored/1/features.npz").read_bytes()),
]


@pytest.mark.parametrize(("reader", "clean"), READERS, ids=range(len(READERS)))
def test_random_damage_is_a_message(run, reader, clean):
    refused = 0
    for rng in map(np.random.default_rng, range(400)):
        content = bytearray(clean)
        for place in rng.integers(len(content), size=rng.integers(1, 4)):
            content[place : place + rng.integers(3)] = (
                rng.choice(list(b'\t\n\r ,;"#-.01e[]{}=\x00\xff'), rng.integers(3)).astype("u1").tobytes()
            )
        Path("input").write_bytes(content)
        try:
            reader("input")
        except (DataError, OptionError) as error:
            refused += 1
            assert str(error).startswith("input")
    assert refused > 20


def test_any_label_and_id_survive_a_round_trip(run):
    rng = np.random.default_rng(0)
    for _ in range(100):
        labels = ["NA", "007", "1e3", *("x" + "".join(rng.choice(list("aé ,;\t\"'#|=<"), 4)) + "x" for _ in range(3))]
        ids = [f"é {k}/{label}" for k, label in enumerate(labels)]
        Path("a.tsv").write_text(format_table(["id", "label"], zip(ids, labels, strict=True)))
        assert read_labels("a.tsv").columns == {"id": ids, "label": labels}


def test_no_archive_runs_code(run):
    class Trap:
        def __reduce__(self):
            return Path("ran").touch, ()

    for save in (np.savez, np.savez_compressed):
        save("a.npz", x=np.array([Trap()]))
        with pytest.raises(DataError):
            read_archive("a.npz")
    Path("b.npz").write_bytes(pickle.dumps(Trap()))
    with write_archive("c.npz", "detector", {"made": "", "tree": ["Path", {"name": "ran"}]}):
        pass
    for name in ("b.npz", "c.npz"):
        with pytest.raises(DataError):
            read_record(name, "detector")
    assert not Path("ran").exists()


def test_a_fence_is_passed_over_and_totals_are_refused(run):
    Path("a.csv").write_text("```csv\nid,u\na,1\nb,2\n```\n")
    assert read_source("a.csv").ids == read_labels("a.csv").ids == ["a", "b"]
    Path("a.csv").write_text("id,u\na,1\nb,2\nTotal,3\n")
    with pytest.raises(DataError, match=r"line 4.*totals"):
        read_source("a.csv")
