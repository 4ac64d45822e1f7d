"""Rows keep their names, parts and groups from the label file to the score."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image, ImageOps

from mklseg.files.archive import read_archive, write_archive
from mklseg.files.seen import seen_marks
from mklseg.files.shards import Shard
from mklseg.files.tables.labels import read_labels
from mklseg.files.text import format_table
from mklseg.rows.groups import copies_group

FIXED = "--combine average -C 1"


@pytest.fixture
def model(run, blobs):
    run("features a.csv b.csv -o f.npz")
    run(f"train-mkl f.npz --labels train.tsv {FIXED} --calibrate -o m.npz")
    return run("classify f.npz --model m.npz")


def test_renamed_tables_match_by_name_and_never_by_position(run, model):
    for old in "ab":
        table = pd.read_csv(f"{old}.csv", sep="\t")
        table[["w", "id", "u", "v"]].to_csv(f"new_{old}.csv", index=False)
        table.to_csv({"a": "x.csv", "b": "y.csv"}[old], index=False)
    assert run("classify new_b.csv new_a.csv --model m.npz") == model
    assert "which is which" in run("classify y.csv x.csv --model m.npz", code=1)
    assert "which is which" in run("kernels y.csv x.csv --against f.npz", code=1)


def test_files_of_different_rows_are_classified_together(run, model):
    run("features f.npz --only train.tsv -o first.npz")
    run("features f.npz --only test.tsv -o second.npz")
    together = run.table("classify first.npz second.npz --model m.npz")
    alone = run.table("classify f.npz --model m.npz")
    assert [together[key] for key in ("id", "label", "seen")] == [alone[key] for key in ("id", "label", "seen")]


def test_probabilities_come_as_a_column_a_class(run, model):
    run("classify f.npz --model m.npz --probabilities -o p.tsv")
    table = read_labels("p.tsv")
    classes, chances = table.by_class("probability")
    assert chances.sum(1) == pytest.approx(1, abs=1e-5)
    assert [classes[k] for k in chances.argmax(1)] == table.column("label")


def test_finished_kernels_of_another_form_are_refused(run, blobs):
    run("kernels a.csv --fit-on train.tsv -o k.npz")
    run(f"train-mkl k.npz --labels train.tsv {FIXED} -o m.npz")
    for other in ("--fit-on train.tsv --kernel linear", "--fit-on train.tsv --gamma 3", "--fit-on test.tsv", ""):
        run(f"kernels a.csv {other} -o other.npz")
        assert "does not match the model" in run("classify other.npz --model m.npz", code=1)


def test_misshapen_members_and_lone_shards_are_refused(run, model):
    whole = read_archive("f.npz")
    with write_archive("short.npz", "features", whole.meta) as writer:
        writer.update(dict(whole.arrays) | {"b": whole["b"][1:]})
    assert "'b' has the shape (89, 3)" in run("classify short.npz --model m.npz", code=1)
    run("features a.csv b.csv --shard 1/2 -o shard.npz")
    assert "is one shard (1/2)" in run("classify shard.npz --model m.npz", code=1)


def test_a_lone_or_cut_table_shard_is_refused(run):
    for index in (1, 2):
        rows = [(f"{index}-{row}", "long") for row in range(3)]
        Path(f"{index}.tsv").write_text(format_table(["id", "label"], rows, Shard(index, 2).marks("job")))
    assert len(run.table("merge 2.tsv 1.tsv")["id"]) == 6
    assert "is one shard" in run("split 1.tsv -o s", code=1)
    whole = Path("2.tsv").read_text()
    for lost in (2, len("2-2\tlong\n")):
        Path("2.tsv").write_text(whole[:-lost])
        assert "truncated" in run("merge 1.tsv 2.tsv", code=1)


@pytest.mark.parametrize(("column", "option"), [("patient", ""), ("ward", "--group-column ward")])
def test_a_group_that_training_saw_is_marked(run, blobs, column, option):
    rows = [(f"r{row}", row % 3, f"p{row // 8}") for row in range(90)]
    run.write("train.tsv", f"id label {column}", rows[:60])
    run.write("test.tsv", f"id label {column}", rows[60:])
    run("features a.csv -o f.npz")
    run(f"train-mkl f.npz --labels train.tsv {FIXED} {option} -o m.npz")
    wanted = ["group"] * 4 + ["no"] * 26
    assert run.table("classify f.npz --model m.npz --only test.tsv")["seen"] == wanted
    run("classify f.npz --model m.npz -o p.tsv")
    assert list(seen_marks(read_labels("p.tsv"), read_labels("test.tsv")).values()) == ["yes"] * 60 + wanted


def test_a_pattern_finds_the_groups_of_new_rows(run, blobs):
    run("features a.csv -o f.npz")
    run(f"train-mkl f.npz --labels train.tsv {FIXED} --group-pattern ^r. -o m.npz")
    assert set(run.table("classify f.npz --model m.npz --only test.tsv")["seen"]) == {"group"}


def test_several_labels_are_never_taken_for_classes(run, blobs):
    run("features a.csv -o f.npz")
    run.write("tags.tsv", "id label", [(f"r{row}", ("a b", "b a", "a c")[row % 3]) for row in range(60)])
    assert "--task multilabel" in run("train-mkl f.npz --labels tags.tsv", code=1)
    run(f"train-mkl f.npz --labels tags.tsv {FIXED} --target label -o m.npz")
    assert set(run.table("classify f.npz --model m.npz")["label"]) == {"a b", "b a", "a c"}


def smooth(seed):
    coarse = np.random.default_rng(seed).integers(0, 256, (8, 8, 3), np.uint8)
    return Image.fromarray(coarse).resize((64, 64), Image.Resampling.BICUBIC)


@pytest.fixture
def parts(run):
    """data/PART/CLASS/ with three images each."""
    for seed, (part, label, k) in enumerate(np.ndindex(3, 2, 3)):
        folder = Path("data", ("train", "valid", "test")[part], "ab"[label])
        folder.mkdir(parents=True, exist_ok=True)
        smooth(seed).save(folder / f"{k}.png")


def folders(name):
    return [image.partition("/")[0] for image in read_labels(name).ids]


def test_the_users_own_parts_are_kept(run, parts):
    run("split data -o s")
    assert (folders("s/01/train.tsv"), folders("s/01/test.tsv")) == (["train"] * 6 + ["valid"] * 6, ["test"] * 6)
    run("split data --train 2 -o s")
    assert (folders("s/01/train.tsv"), folders("s/01/test.tsv")) == (["train"] * 4, ["test"] * 6)
    run("split data --folds 2 -o s")
    assert "test" not in folders("s/01/train.tsv") + folders("s/01/test.tsv")
    run("split data --ignore-parts -o s")
    assert "test" in folders("s/01/train.tsv")
    run("features data -c thumbnail -o f.npz")
    run("train-mkl f.npz --labels data -o m.npz")
    assert run.table("classify f.npz --model m.npz")["seen"] == ["no"] * 6 + ["yes"] * 12


def test_near_copies_stay_together_and_are_marked(run, parts):
    ImageOps.mirror(Image.open("data/train/a/0.png")).resize((50, 50)).save("data/test/a/copy.jpg", quality=85)
    table = run.table("labels data")
    assert [name for name, group in zip(table["id"], table["group"], strict=True) if group] == [
        "test/a/copy.jpg",
        "train/a/0.png",
    ]
    run("features data -c thumbnail -o f.npz")
    run("kernels f.npz -o k.npz")
    run(f"train-mkl k.npz --labels data --features f.npz {FIXED} -o m.npz")
    for source in ("k.npz", "data"):
        assert run.table(f"classify {source} --model m.npz")["seen"][:7] == ["no"] * 3 + ["copy"] + ["no"] * 3


def test_several_labels_get_a_list_and_a_score_a_class(run, blobs):
    x, _ = blobs
    flags = (x[:, :2] > 1).astype(int)
    run.write("tags.tsv", "id left right", [(f"r{row}", *flags[row]) for row in range(60)])
    run("features a.csv -o f.npz")
    run(f"train-mkl f.npz --labels tags.tsv --task multilabel {FIXED} -o m.npz")
    run("classify f.npz --model m.npz --only test.tsv -o p.tsv")
    predicted = read_labels("p.tsv")
    classes, scores = predicted.by_class("score")
    assert classes == ["left", "right"] and np.mean((scores > 0) == flags[60:]) > 0.85
    assert list(predicted.label_sets().values()) == [list(np.array(classes)[row > 0]) for row in scores]


def test_ids_tell_a_transposed_square_matrix(run, blobs):
    x, _ = blobs
    ids = np.array([f"r{row}" for row in range(60)])
    run.write("half.tsv", "id label", [(name, row % 3) for row, name in enumerate(ids[:30])])
    np.savez("train.npz", k=x[:30] @ x[:30].T, ids=ids[:30])
    run(f"train-mkl train.npz --labels half.tsv {FIXED} -o m.npz")
    block = x[30:60] @ x[:30].T
    np.savez("test.npz", k=block, ids=ids[30:])
    assert run.table("classify test.npz --model m.npz")["id"] == ids[30:].tolist()
    for names in ({"ids": ids[:30]}, {"ids": ids[:30], "columns": ids[30:]}):
        np.savez("test.npz", k=block.T, **names)
        assert "transpose it" in run("classify test.npz --model m.npz", code=1)


def test_copies_that_labels_grouped_are_marked(run, blobs):
    rows = [(f"r{row}", row % 3, copies_group("0123456789abcdef") if row in (0, 60) else "") for row in range(90)]
    run.write("train.tsv", "id label group", rows[:60])
    run.write("test.tsv", "id label group", rows[60:])
    run("features a.csv -o f.npz")
    run(f"train-mkl f.npz --labels train.tsv {FIXED} -o m.npz")
    assert run.table("classify f.npz --model m.npz --only test.tsv")["seen"] == ["copy"] + ["no"] * 29
