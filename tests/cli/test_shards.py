"""Shards, landmarks, and arrays that spill to disk all give the plain run's result."""

from pathlib import Path

import numpy as np
import pytest

from mklseg.learning import training
from mklseg.support import limits, resources


def sharded(run, line, output, count=3):
    for index in range(1, count + 1):
        run(f"{line} --shard {index}/{count} -o {index}-{output}")
    run(f"merge {' '.join(f'{index}-{output}' for index in range(count, 0, -1))} -o {output}")


def scores(run, source, model):
    return np.array(run.table(f"classify {source} --model {model} --only test.tsv")["score"], float)


def test_features_and_kernels(run, album):
    for line, name in (
        ("features photos -c fast", "f.npz"),
        ("kernels f.npz", "k.npz"),
        ("kernels f.npz --fit-on train.tsv", "g.npz"),
    ):
        run(f"{line} -o whole.npz")
        sharded(run, line, name)
        whole, merged = np.load("whole.npz"), np.load(name)
        assert whole.files == merged.files
        for key in whole.files:
            assert (
                np.allclose(whole[key], merged[key], atol=1e-5)
                if whole[key].dtype.kind == "f"
                else (whole[key] == merged[key]).all()
            )
    assert "'2/3' is missing" in run("merge 1-f.npz 3-f.npz", code=1)
    assert "repeats shard 1/3" in run("merge 1-f.npz 1-f.npz", code=1)
    run("features photos -c thumbnail --shard 2/3 -o 2-f.npz")
    assert "2-f.npz: was made with other settings" in run("merge 1-f.npz 2-f.npz 3-f.npz", code=1)


@pytest.mark.parametrize(
    "options", ["--combine average", "--weights per-class", "--weights per-class --multiclass one-vs-one"]
)
def test_models(run, blobs, options):
    run("features a.csv b.csv -o f.npz")
    run(f"train-mkl f.npz --labels train.tsv -C 3 {options} -o whole.npz")
    sharded(run, f"train-mkl f.npz --labels train.tsv -C 3 {options}", "m.npz")
    assert scores(run, "f.npz", "m.npz") == pytest.approx(scores(run, "f.npz", "whole.npz"), abs=1e-5)
    assert "join the shards" in run("classify f.npz --model 1-m.npz", code=1)
    assert "fixed settings" in run("train-mkl f.npz --labels train.tsv --shard 1/2", code=2)


def test_detections_and_lists(run, shapes, capfd):
    run("detect train scenes --labels train.tsv --no-rescore -o d.npz")
    sharded(run, "detect run scenes --only test.tsv --model d.npz", "found.tsv")
    assert run("detect run scenes --only test.tsv --model d.npz") == Path("found.tsv").read_text()
    for name, shard in (("whole", "1/1"), ("a", "1/2"), ("b", "2/2")):
        run(f"segment run scenes --only test.tsv --regions 2 --shard {shard} -o out")
        Path(name).write_text(capfd.readouterr().out)
    assert run("merge b a") == Path("whole").read_text()


def test_spilled_arrays_change_nothing(run, album, monkeypatch):
    run("features photos -c fast -o f.npz")
    found = []
    for spills in (False, True):
        monkeypatch.setattr(resources, "spills", lambda size, spills=spills: spills and size > 0)
        run("kernels f.npz -o k.npz")
        run("train-mkl k.npz --labels train.tsv -o m.npz")
        found.append(scores(run, "k.npz", "m.npz"))
    assert found[0] == pytest.approx(found[1])


@pytest.mark.parametrize("options", ["", "--landmarks 50", "--landmarks 50 --combine fixed-product"])
def test_large_sets_learn_from_a_sample(run, blobs, options, monkeypatch):
    monkeypatch.setattr(training, "_VALIDATED", 30)
    run("features a.csv b.csv -o f.npz")
    for task, kind, key, least in (("classify", "classes", "accuracy", 0.8), ("regress", "values", "correlation", 0.9)):
        run(f"train-mkl f.npz --labels train.tsv --task {task} {options} -o m.npz")
        run("classify f.npz --model m.npz --only test.tsv -o p.tsv")
        assert run.json(f"evaluate {kind} p.tsv --truth test.tsv")[key] > least


def test_work_that_cannot_fit_is_refused_at_once(run, blobs, monkeypatch):
    run("features a.csv -o f.npz")
    monkeypatch.setattr(resources, "allowed_memory", lambda: 10_000)
    message = run("train-mkl f.npz --labels train.tsv --combine product", code=1)
    assert "GB of memory" in message and "--landmarks" in message


def test_bad_images_are_listed_and_left_out(run, album):
    Path("photos/brick/0.png").write_bytes(Path("photos/brick/0.png").read_bytes()[:900])
    assert "brick/0.png: cannot read" in run("features photos -c thumbnail -o f.npz", code=1)
    assert "left out photos/brick/0.png" in run("features photos -c thumbnail --skip-bad -o f.npz")
    assert len(np.load("f.npz")["ids"]) == 23


def test_threads_follow_the_allocation(monkeypatch):
    monkeypatch.setattr(limits.os, "sched_getaffinity", lambda _: range(64), raising=False)
    monkeypatch.setattr(limits, "_group_settings", lambda *names: [["250000", "100000"], ["max", "100000"]])
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", "8")
    assert limits.allowed_cores() == 3
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", "2")
    assert limits.allowed_cores() == 2
