"""Summaries over splits: which files belong together, and what is said of them."""

import json
from pathlib import Path

import numpy as np
import pytest
from scipy import stats


def write(name, score, **facts):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(json.dumps({"kind": "classes", "mean_class_accuracy": score, "rows": 50} | facts))


@pytest.mark.parametrize(
    ("stems", "splits"),
    [
        ("l1 l2", {"l1": 1, "l2": 1}),
        ("l1-1 l1-2 l2-1 l2-2", {"l1": 2, "l2": 2}),
        ("mkl08 mkl09 mkl10", {"mkl": 3}),
        ("fold1 fold2", {"fold": 2}),
        ("l1/1 l1/2 l2/1 l2/2", {"l1": 2, "l2": 2}),
        ("01/l1 01/l2 02/l1 02/l2", {"l1": 2, "l2": 2}),
    ],
)
def test_files_are_gathered_by_their_names(run, stems, splits):
    for stem in stems.split():
        write(f"r/{stem}.json", 0.5)
    assert {name: facts["splits"] for name, facts in run.json("evaluate summary r")["methods"].items()} == splits


def test_the_paired_test_follows_its_formula(run):
    base = np.array([0.70, 0.74, 0.69, 0.72, 0.71])
    gains = np.array([0.03, 0.01, 0.04, 0.02, 0.035])
    for split in range(5):
        write(f"r/{split}/average.json", base[split], training_rows=200)
        write(f"r/{split}/default.json", base[split] + gains[split], training_rows=200)
    test = run.json("evaluate summary r")["methods"]["default"]["paired_test"]
    error = gains.std(ddof=1) * np.sqrt(1 / 5 + 50 / 200)
    assert test["p"] == pytest.approx(2 * stats.t.sf(gains.mean() / error, 4), rel=1e-3)
    assert test["interval"] == pytest.approx(stats.t.interval(0.95, 4, gains.mean(), error), rel=1e-3)


@pytest.mark.parametrize("size", ["training_rows", "rows"])
def test_splits_of_different_sizes_stay_apart(run, size):
    for count, score in ((30, 0.5), (90, 0.8)):
        for split in (0, 1):
            write(f"r/{count}/{split}/default.json", score + split / 50, **{size: count + split})
    methods = run.json("evaluate summary r")["methods"].values()
    assert {facts["size"]: facts["mean"] for facts in methods} == pytest.approx({30: 0.51, 90: 0.81})
    assert run.json("evaluate summary r --pool")["methods"]["default"]["splits"] == 4
    assert ("Learning curves" in run("report r")) == (size == "training_rows")


def test_uneven_folds_are_one_experiment(run):
    for fold, rows in enumerate((10, 30, 60, 50, 45, 5)):
        write(f"r/{fold}/default.json", 0.5, rows=rows, training_rows=100 - rows)
    assert run.json("evaluate summary r")["methods"]["default"]["splits"] == 6


def test_methods_on_other_test_rows_are_not_compared(run):
    write("r/average.json", 0.5, test_set="one")
    write("r/default.json", 0.6, test_set="another")
    assert "difference" not in run.json("evaluate summary r")["methods"]["default"]
    assert "Not compared" in run("evaluate summary r")
