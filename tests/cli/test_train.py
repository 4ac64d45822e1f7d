"""`train-mkl` and `inspect`, on small matrices."""

from pathlib import Path

import numpy as np
import pytest


@pytest.fixture
def grams(run):
    """Three kernels, each of which sets one class apart."""
    labels = np.arange(30) % 3
    x = np.random.default_rng(0).normal(size=(30, 3)) + 4 * np.eye(3)[labels]
    np.savez("k.npz", **{f"k{k}": np.exp(-((x[:, None, k] - x[:, k]) ** 2) / 4) for k in range(3)})
    run.write("train.tsv", "id label", enumerate(np.array(list("abc"))[labels]))
    return labels


@pytest.mark.parametrize("multiclass", ["one-vs-all", "one-vs-one"])
def test_inspect_shows_weights_by_class_and_kernel(run, grams, multiclass):
    run(f"train-mkl k.npz --labels train.tsv --sigma 1 --weights per-class --multiclass {multiclass} -C 10 -o m.npz")
    run("inspect m.npz -o text")
    heading, *rows = (line.split() for line in Path("text").read_text().splitlines()[-4:])
    assert heading[-3:] == ["k0", "k1", "k2"]
    assert [row[0] for row in rows] == ["a", "b", "c"]
    for row in rows:
        assert sum(int(share.rstrip("%")) for share in row[2::2]) == pytest.approx(100, abs=2)
    if multiclass == "one-vs-all":
        problems = run.json("inspect m.npz")["problems"]
        assert [max(problem["shares"], key=problem["shares"].get) for problem in problems] == ["k0", "k1", "k2"]


def test_training_prints_each_class_out_of_fold(run, grams):
    run.write("train.tsv", "id label", [(row, "lone" if row == 0 else "abc"[k]) for row, k in enumerate(grams)])
    printed = [line.split() for line in run("train-mkl k.npz --labels train.tsv -o m.npz").splitlines()]
    assert ["lone", "too", "few", "rows"] in printed
    scores = run.json("inspect m.npz")["out_of_fold"]
    assert scores["lone"] is None
    assert ["b", f"{scores['b']:.2%}", "of", "10"] in printed
    assert scores["b"] >= 0.9


def test_a_configs_seed_counts_unless_the_flag_is_given(run, grams):
    Path("seeded.toml").write_text("[train]\nseed = 7\n")
    for flag, seed in (("", 7), ("--seed 0", 0)):
        run(f"train-mkl k.npz --labels train.tsv -c seeded.toml {flag} -o m.npz")
        assert run.json("inspect m.npz")["settings"]["seed"] == seed


def test_several_labels_must_be_asked_for(run, grams):
    run.write("tags.tsv", "id label", [(row, ("a;x", "b;x", "c")[k]) for row, k in enumerate(grams)])
    assert "--task multilabel" in run("train-mkl k.npz --labels tags.tsv -o m.npz", code=1)
    assert "mean AP" in run("train-mkl k.npz --labels tags.tsv --task multilabel -o m.npz")
    scores = run.json("inspect m.npz")["out_of_fold"]
    assert list(scores) == ["a", "b", "c", "x"]
    assert min(scores.values()) > 0.9


@pytest.mark.parametrize(("shuffled", "options"), [(False, "--weights shared"), (True, "")])
def test_what_should_change_nothing_changes_nothing(run, grams, shuffled, options):
    run("train-mkl k.npz --labels train.tsv -o first.npz")
    heading, *rows = Path("train.tsv").read_text().splitlines()
    Path("again.tsv").write_text("\n".join([heading, *(rows[::-1] if shuffled else rows)]))
    run(f"train-mkl k.npz --labels again.tsv {options} -o second.npz")
    assert run.json("inspect first.npz") == run.json("inspect second.npz")


def test_damage_in_a_kernel_that_is_used_is_refused(run, grams):
    np.savez("x.npz", **dict(zip("ab", np.random.default_rng(0).normal(size=(2, 30, 4)), strict=True)))
    run("features x.npz -o f.npz")
    run("kernels f.npz -o ours.npz")
    content = bytearray(Path("ours.npz").read_bytes())
    content[content.index(b"b.npy") + 400] ^= 1
    Path("ours.npz").write_bytes(content)
    run("train-mkl ours.npz --labels train.tsv --channels a -C 1 -o m.npz")
    assert "checksum of 'b'" in run("train-mkl ours.npz --labels train.tsv -C 1 -o m.npz", code=1)
