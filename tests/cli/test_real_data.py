"""Accuracy on public data sets."""

import numpy as np


def accuracy(run, source, split, options=""):
    run(f"train-mkl {source} --labels {split}/train.tsv {options} -o m.npz")
    run(f"classify {source} --model m.npz --only {split}/test.tsv -o p.tsv")
    return run.json(f"evaluate classes p.tsv --truth {split}/test.tsv")


def test_ten_caltech_classes(run, data):
    images = data / "caltech101/images"
    table = run.table("labels", images)
    run.write("all.tsv", "id label", list(zip(table["id"], table["label"], strict=True))[300:600])
    run("split all.tsv --train 15 --test 15 -o s")
    run("features --only all.tsv -o f.npz", images)
    run("kernels f.npz -o k.npz")
    assert accuracy(run, "k.npz", "s/01")["mean_class_accuracy"] > 0.8


def test_six_views_of_digits(run, data):
    views = sorted((data / "mfeat").glob("*.csv"))
    run("features --label-column -1 -o f.npz", *views)
    run("labels --label-column -1 -o all.tsv", views[0])
    run("split all.tsv --train 20 -o s")
    assert accuracy(run, "f.npz", "s/01")["accuracy"] > 0.96


def test_simplemkl_on_ionosphere(run, data):
    """The paper reports 91.5 ± 2.5% with 442 kernels."""
    run("features --label-column -1 -o f.npz", data / "uci/ionosphere.csv")
    run("labels --label-column -1 -o all.tsv", data / "uci/ionosphere.csv")
    run("split all.tsv --train 0.7 --repeats 4 -o s")
    rates = [accuracy(run, "f.npz", f"s/0{k}", "-c bank --penalty l1 -C 100")["accuracy"] for k in range(1, 5)]
    assert len(run.json("inspect m.npz")["problems"][0]["weights"]) == 442
    assert np.mean(rates) > 0.89
