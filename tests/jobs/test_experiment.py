"""`mklseg experiment`, on cheap channels."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from mklseg.jobs.experiment import rows, workspace

LINE = "experiment photos -c c.toml --folds 2 --methods default -o out"


@pytest.fixture(autouse=True)
def config(run):
    Path("c.toml").write_text('[channels.a]\ndescriptor = "phog"\n[channels.b]\ndescriptor = "thumbnail"\n')


def summary():
    return json.loads(Path("out/summary.json").read_text())


def listed(name):
    return [line.split("\t")[0] for line in Path(name).read_text().splitlines()[1:]]


def test_the_estimate_is_what_the_plain_commands_give(run, album):
    text = run("experiment photos -c c.toml --folds 2 -o out")
    assert text.endswith("mklseg classify NEW-IMAGES/ --model out/model.npz\n")
    assert list(summary()["methods"]) == ["default", "average", "probe"]
    scores = []
    run("features photos -c c.toml -o f.npz")
    for split in ("out/splits/01", "out/splits/02"):
        run(f"train-mkl f.npz --labels {split}/train.tsv -o m.npz")
        run(f"classify f.npz --model m.npz --only {split}/test.tsv -o p.tsv")
        scores.append(run.json(f"evaluate classes p.tsv --truth {split}/test.tsv")["mean_class_accuracy"])
    assert summary()["mean_class_accuracy"] == pytest.approx(np.mean(scores))
    assert run.json("evaluate summary out")["methods"] == summary()["methods"]
    assert set(run.table("classify photos --model out/model.npz")["seen"]) == {"yes"}


def test_only_what_changed_is_redone(run, album, noise, monkeypatch):
    run(LINE)
    assert "split" not in run(LINE).partition("splits")[0]
    more = run(LINE, "--methods", "average")
    assert more.count("average: ") == 2 and "default: " not in more and "final model" not in more

    Path("c.toml").write_text(Path("c.toml").read_text() + '[train]\ncombine = "single"\n')
    text = run(LINE, "--methods", "average")
    assert text.count("default: ") == 2 and "average: " not in text and "describing" not in text
    assert run.json("inspect out/model.npz")["settings"]["combine"] == "single"

    for cost in (1, 2):
        Path("o.toml").write_text(f"[train]\nC = {cost}\n")
        run(LINE, "--options", "-c o.toml")
        assert run.json("inspect out/model.npz")["settings"]["C"] == cost

    noise(50, 50).save("photos/brick/0.png")
    assert "for 23 of 24 images" in run(LINE)
    monkeypatch.setattr(workspace, "_program", lambda: "upgraded")
    text = run(LINE)
    assert "describing" in text and "reused" not in text


def test_it_resumes_where_it_was_stopped(run, album, monkeypatch):
    test = rows.RowLearner.test

    def stopping(self, method, split, *files):
        if split.name == "02":
            raise KeyboardInterrupt
        return test(self, method, split, *files)

    with monkeypatch.context() as patch:
        patch.setattr(rows.RowLearner, "test", stopping)
        run(LINE, code=1)
    assert run(LINE, "--step", "prepare") == "split/2\nreport/1\n"
    text = run(LINE)
    assert "split 2 of 2" in text and "split 1 of 2" not in text and "describing" not in text


@pytest.mark.parametrize("name", ["report.html", "model.npz", "features.npz", "02/default.json", "splits"])
def test_the_users_files_stay(run, album, name):
    Path("out", name).parent.mkdir(parents=True)
    Path("out", name).write_text("mine")
    text = run(LINE, code=1)
    assert f"out/{name}:" in text and "describing" not in text
    assert Path("out", name).read_text() == "mine"


def test_edited_results_stay_and_labels_may_lie_in_the_folder(run, album):
    Path("out").mkdir()
    run.write("out/all.tsv", "id label", album)
    before = Path("out/all.tsv").read_text()
    run(LINE, "--labels", "out/all.tsv")
    Path("out/suspects.tsv").write_text("my notes")
    assert "is an input" in run(LINE, "--only", "out/splits/01/train.tsv", code=2)
    assert "suspects.tsv" in run(LINE, "--seed", "1", code=1)
    assert Path("out/all.tsv").read_text() == before and Path("out/suspects.tsv").read_text() == "my notes"


def test_a_small_class_is_named_and_trains(run, album, noise):
    Path("photos/rare").mkdir()
    noise(60, 60).save("photos/rare/0.png")
    assert "Too small to validate: 'rare'" in run(LINE)
    assert "rare/0.png" in listed("out/splits/01/train.tsv") and "rare" not in summary()["per_class"]
    assert "rare" in run.json("inspect out/model.npz")["classes"]


def test_rare_classes_count_as_much_as_common_ones(run, album):
    run.write(
        "l.tsv",
        "id label",
        [*album[:16], ("grass/0.png", "x"), ("grass/7.png", "x")],
    )
    run("experiment photos --labels l.tsv -c c.toml --folds 4 --methods average -o out")
    assert summary()["mean_class_accuracy"] == pytest.approx(np.mean(list(summary()["per_class"].values())))


def test_groups_and_copies_stay_on_one_side(run, album):
    shutil.copy("photos/brick/0.png", "photos/brick/again.png")
    lines = [(name, label, f"p{row % 4}") for row, (name, label) in enumerate(album)]
    run.write("l.tsv", "id label patient", [*lines, ("brick/again.png", "brick", "p9")])
    run("experiment photos --labels l.tsv -c c.toml --methods average -o out")
    tests = [listed(path) for path in Path("out/splits").glob("*/test.tsv")]
    assert len(tests) == 4
    assert sorted(next(own for own in tests if "brick/0.png" in own)) == sorted(
        [name for name, _ in album[::4]] + ["brick/again.png"]
    )


def test_the_users_own_parts_are_the_split_and_the_model_learns_from_all(run, album):
    lines = [(name, label, ("train", "test")[row % 2]) for row, (name, label) in enumerate(album)]
    run.write("l.tsv", "id label split", lines)
    run("experiment photos --labels l.tsv -c c.toml --methods default -o out")
    assert listed("out/splits/01/test.tsv") == listed("test.tsv") and summary()["splits"] == 1
    assert run.json("inspect out/model.npz")["training_rows"] == 24


def test_a_learning_curve(run, album):
    run("experiment photos -c c.toml --train 1,4 --repeats 2 --methods average -o out")
    assert [entry["size"] for entry in summary()["methods"].values()] == [1, 4]
    assert summary()["training_rows"] == 12 and "Learning curves" in Path("out/report.html").read_text()


@pytest.mark.parametrize(
    ("heading", "cell", "metric"),
    [
        ("shift", lambda row: row % 8 + 0.5, "mae"),
        ("label", lambda row: row // 8, "mean_class_accuracy"),
        ("label", lambda row: ("a|b", "b", "a|c")[row // 8], "map"),
    ],
)
def test_the_labels_tell_the_task(run, album, heading, cell, metric):
    run.write("l.tsv", f"filename {heading}", [(name, cell(row)) for row, (name, _) in enumerate(album)])
    run(LINE, "--labels", "l.tsv")
    assert summary()["metric"] == metric
    assert len(run.table("classify photos --model out/model.npz")["id"]) == 24


def test_a_swapped_label_is_the_first_suspect(run, album):
    run.write("l.tsv", "id label", [(name, "grass" if name == "brick/3.png" else label) for name, label in album])
    run(LINE, "--labels", "l.tsv")
    header, first, *_ = (line.split("\t") for line in Path("out/suspects.tsv").read_text().splitlines())
    assert header == ["id", "label", "suggestion", "probability"] and first[:3] == ["brick/3.png", "grass", "brick"]


def test_methods_of_ones_own_and_mistakes_in_them(run, album):
    Path("m.toml").write_text('[mine]\npenalty = "lp"\np = 3\nC = 1\n')
    run("experiment photos -c c.toml --folds 2 --methods m.toml -o out")
    assert summary()["method"] == "mine" and run.json("inspect out/model.npz")["settings"]["p"] == 3
    assert "'average'" in run(LINE, "--methods", "avrage", code=2)
    assert "unknown channel 'c'" in run(LINE, "--methods", "single@c", code=2)
    assert "--options" in run(LINE, "--options", "--penalty l9", code=2)


def test_labels_of_several_words_stay_whole_in_every_split(run, album):
    run.write("l.tsv", "id label", [*((name, f"the {label}") for name, label in album), ("brick/0.png", "the grass")])
    run(LINE, "--labels", "l.tsv")
    assert sorted(summary()["per_class"]) == ["the brick", "the coffee", "the grass"]


def test_a_large_set_needs_no_kernel_of_all_pairs(run, album, monkeypatch):
    monkeypatch.setattr(rows, "_MOST_EXACT", 10)
    monkeypatch.setattr(rows, "_LANDMARKS", 9)
    run("experiment photos -c c.toml --folds 2 -o out")
    assert not Path("out/kernels.npz").exists() and run.json("inspect out/model.npz")["settings"]["landmarks"] == 9


def test_a_slow_baseline_runs_only_if_it_is_named(run, album, monkeypatch):
    monkeypatch.setattr(rows, "_MOST_PROBED", 5)
    assert "left out probe" in run(LINE, "--methods", "usual", "--step", "prepare")
    assert "left out probe" not in run(LINE, "--methods", "probe,usual", "--step", "prepare")


def test_each_split_can_learn_its_own_vocabulary(run, album):
    Path("c.toml").write_text('[channels.a]\ndescriptor = "colour-patches"\nencoding = "vlad"\nwords = 4\n')
    run(LINE, "--fit-vocabularies")
    assert run.json("inspect out/01/features.npz")["fitted_on"] == 12 and summary()["seen"] == 0


def test_masks_are_checked_before_any_training(run, shapes, noise):
    line = "experiment scenes --masks masks --only test.tsv -c fast --folds 2 -o out --step prepare"
    assert run(line) == "split/1 split/2\nreport/1\n"
    noise(30, 30).convert("1").save("masks/20.png")
    assert "masks/20.png: is 30×30" in run(line, code=1)


def test_boxes_are_told_by_their_columns(run, shapes):
    Path("m.toml").write_text('[quick]\nmethod = "binary"\nrescore = false\n')
    text = run("experiment scenes --labels test.tsv -c default --train 4 --repeats 1 --methods m.toml -o out")
    assert "mklseg detect run" in text and summary()["images"] == 4 and summary()["map"] > 0.4
