"""The pipeline on tables and on other people's matrices."""

from pathlib import Path

import numpy as np
import pytest
from scipy.io import savemat
from scipy.spatial.distance import cdist
from sklearn.svm import SVC

from mklseg.learning.options import COMBINES, PENALTIES


@pytest.fixture
def tables(run, blobs):
    run("features a.csv b.csv -o f.npz")
    run("kernels f.npz -o k.npz")
    return blobs


def judged(run, options, kind="classes"):
    run(f"train-mkl k.npz --labels train.tsv {options} -o m.npz")
    assert all(problem["converged"] for problem in run.json("inspect m.npz")["problems"])
    run("classify k.npz --model m.npz --only test.tsv -o p.tsv")
    return run.json(f"evaluate {kind} p.tsv --truth test.tsv")


@pytest.mark.parametrize(
    "options",
    [
        *(f"--combine {name}" for name in COMBINES),
        *(f"--penalty {name} -C 1" for name in PENALTIES),
        *(f"--kernel {name}" for name in ("linear", "poly", "sigmoid", "linear --scale whiten")),
        "--sigma a=0.5,b=2 --weights per-class --multiclass one-vs-one",
        "--multiclass joint --penalty l2",
        "--solver libsvm --weights per-class -C 1",
        "--negative --mean 1,-0.5 --covariance 1,-0.2,-0.2,1 -C 1",
        "--log-det 0.1 --sigma 1 -C 1",
        "--class-weight balanced",
        "-c bank -C 100 --penalty l1",
    ],
)
def test_every_method_classifies(run, tables, options):
    assert judged(run, options)["accuracy"] >= 0.7


@pytest.mark.parametrize(
    "options", ["regress", "regress --combine bandwidths", "regress --solver libsvm -C 10", "rank", "rank --penalty l1"]
)
def test_numeric_tasks(run, tables, options):
    assert judged(run, f"--task {options}", "values")["kendall_tau"] > 0.75


def test_ordinal_pairs_and_novelty(run, tables):
    x, y = tables
    grades = [(f"r{row}", 10 * int(np.digitize(x[row, 0], [0, 1.5]))) for row in range(90)]
    run.write("train.tsv", "id value", grades[:60])
    run.write("test.tsv", "id value", grades[60:])
    assert judged(run, "--task ordinal", "values")["mae"] < 2.5
    for name, rows in (("train.tsv", range(60)), ("test.tsv", range(60, 90))):
        run.write(
            name,
            "better worse",
            [(f"r{a}", f"r{b}") for a in rows for b in rows if x[a, 0] > x[b, 0] and (a + b) % 5 == 0],
        )
    assert judged(run, "--task rank", "values")["pair_accuracy"] > 0.85
    run.write("train.tsv", "id", [[f"r{row}"] for row in range(60) if y[row] == 0])
    run.write("test.tsv", "id label", [(f"r{row}", "novel" if y[row] else "normal") for row in range(60, 90)])
    assert judged(run, "--task novelty", "values")["roc_auc"] > 0.85


def test_a_path_thins_the_weights(run, tables):
    judged(run, "--path 1000,3,0.01 -C 1")
    totals = [sum(step["weights"].values()) for step in run.json("inspect m.npz")["validation"]]
    assert 0 == totals[0] < totals[1] < totals[2]


def test_probabilities_and_top_k(run, tables):
    judged(run, "")
    table = run.table("classify k.npz --model m.npz --top 3 --probabilities")
    assert np.allclose(sum(np.array(table[f"probability{k}"], float) for k in ("", 2, 3)), 1, atol=1e-5)
    Path("p.tsv").write_text(Path("out.txt").read_text())
    assert run.json("evaluate classes p.tsv --truth test.tsv")["top_k_accuracy"] == 1
    judged(run, "--combine average -C 1")
    assert "--calibrate" in run("classify k.npz --model m.npz --probabilities", code=2)


def test_test_rows_do_not_affect_the_model(run, tables):
    judged(run, "")
    lines = Path("a.csv").read_text().splitlines()
    Path("a.csv").write_text("\n".join([*lines[:-1], "r89\t1e6\t?\t0"]))
    run("kernels a.csv b.csv -o k2.npz")
    run("train-mkl k2.npz --labels train.tsv -o m2.npz")
    assert Path("m.npz").read_bytes() == Path("m2.npz").read_bytes()
    assert len(run.table("classify a.csv b.csv --model m.npz")["id"]) == 90


def test_fit_on_writes_finished_grams(run, tables):
    x = tables[0][:, :3]
    x = (x - x[:60].mean(0)) / x[:60].std(0)
    run("kernels f.npz --fit-on train.tsv -o k.npz")
    squares = cdist(x, x, "sqeuclidean")
    assert np.allclose(np.load("k.npz")["a"], np.exp(-squares * 60 * 59 / squares[:60, :60].sum()), atol=1e-5)
    assert judged(run, "")["accuracy"] > 0.7


@pytest.mark.parametrize("layout", ["square", "ids", "distances", "pair", "matlab"])
def test_foreign_matrices_give_libsvms_scores(run, blobs, layout):
    x, y = blobs
    squares, labels = cdist(x, x, "sqeuclidean"), y == 1
    gram = np.exp(-squares * 60 * 59 / squares[:60, :60].sum())
    ids = [f"r{row}" if layout == "ids" else row for row in range(90)]
    run.write("train.tsv", "id label", zip(ids[:60], labels, strict=False))
    run.write("test.tsv", "id", [[name] for name in ids[60:]])
    train = test = {"pair": "train.npy", "matlab": "k.mat"}.get(layout, "k.npz")
    np.savez("k.npz", k=squares if layout == "distances" else 7 * gram, **({"ids": ids} if layout == "ids" else {}))
    savemat("k.mat", {"k": np.dstack([gram, gram])})
    if layout == "pair":
        np.save(train, gram[:60, :60])
        np.save(test := "test.npy", gram[60:, :60])
        Path("train.tsv").write_text("\n".join(map(str, labels[:60])))
    run(
        f"train-mkl {train} --labels train.tsv -C 2 --combine sum --gap 1e-6 "
        f"{'--distances' * (layout == 'distances')} -o m.npz"
    )
    table = run.table(f"classify {test} --model m.npz {'--only test.tsv' * (layout != 'pair')}")
    reference = SVC(kernel="precomputed", C=2, tol=1e-7).fit(gram[:60, :60], labels[:60])
    assert np.allclose(np.array(table["score"], float), np.abs(reference.decision_function(gram[60:, :60])), atol=1e-3)
    assert set(table["seen"]) == {"no"}
    assert run.table(f"classify {train} --model m.npz")["seen"][:60] == ["yes"] * 60
    beta, support = reference.dual_coef_[0], reference.support_
    objective = np.abs(beta).sum() - beta @ gram[np.ix_(support, support)] @ beta / 2
    assert run.json("inspect m.npz")["problems"][0]["objective"] == pytest.approx(objective, rel=1e-5)


BAD = [
    ("train-mkl k.npz --labels absent.tsv", 1, "no row for id 'zz'"),
    ("train-mkl k.npz --labels twice.tsv", 1, "duplicate id"),
    ("train-mkl k.npz --labels one.tsv", 1, "one class only"),
    ("train-mkl nan.npy --labels rows.tsv", 1, "NaN"),
    ("train-mkl wide.npy --labels rows.tsv", 1, "square"),
    ("train-mkl skew.npy --labels rows.tsv", 1, "not symmetric"),
    ("train-mkl good.npy --labels from1.tsv", 1, "count from 0"),
    ("train-mkl m.npz --labels train.tsv", 1, "is a model archive"),
    ("train-mkl train.tsv --labels k.npz", 1, "is an archive"),
    ("train-mkl cut.npz --labels train.tsv", 1, "truncated"),
    ("train-mkl empty --labels train.tsv", 1, "is empty"),
    ("train-mkl k.npz --labels train.tsv --task regress --target label", 1, "must be a number"),
    ("train-mkl k.npz --labels train.tsv --combine average --sigma 1", 2, "--sigma"),
    ("train-mkl k.npz --labels train.tsv --sigma 1,2,3", 2, "3 values"),
    ("train-mkl k.npz --labels train.tsv --covariance 1,2,2,1", 2, "positive definite"),
    ("train-mkl k.npz --labels train.tsv --task novelty --sigma 1", 2, "no finite optimum"),
    ("train-mkl k.npz --labels train.tsv --channels c", 2, "unknown channel"),
    ("kernels k.npz", 1, "features are needed"),
    ("kernels f.npz --kernel chi2", 1, "negative"),
    ("classify a.csv --model m.npz", 1, "does not match"),
    ("classify k.npz --model k.npz", 1, "model is needed"),
    ("evaluate classes train.tsv --truth test.tsv", 1, "no prediction"),
]


@pytest.mark.parametrize(("line", "code", "cause"), BAD)
def test_bad_input_is_named_and_loses_nothing(run, tables, line, code, cause):
    run("train-mkl k.npz --labels train.tsv --combine average -C 1 -o m.npz")
    for name, rows in {
        "absent": ["r0 a", "zz b"],
        "twice": ["r0 a", "r0 b"],
        "one": ["r0 a", "r1 a"],
        "rows": ["0 a", "1 b"],
        "from1": ["1 a", "2 b"],
    }.items():
        run.write(f"{name}.tsv", "id label", map(str.split, rows))
    for name, matrix in {
        "nan": [[1, np.nan], [np.nan, 1]],
        "wide": np.ones((2, 3)),
        "skew": [[1, 0.5], [0, 1]],
        "good": np.eye(2),
    }.items():
        np.save(name, matrix)
    Path("cut.npz").write_bytes(Path("k.npz").read_bytes()[:-40])
    Path("empty").touch()
    Path("result").write_text("earlier")
    assert cause in run(f"{line} -o result", code=code)
    assert Path("result").read_text() == "earlier"


def test_an_unfinished_fit_is_reported(run, tables):
    assert "did not converge" in run(
        "train-mkl k.npz --labels train.tsv --combine bandwidths --iterations 1 -C 1 -o m.npz"
    )
    assert not run.json("inspect m.npz")["problems"][0]["converged"]


def test_summary_pairs_methods_by_split(run):
    for split, rates in {"01": (0.5, 0.6), "02": (0.7, 0.9)}.items():
        Path("r", split).mkdir(parents=True)
        for method, rate in zip(("average", "mkl"), rates, strict=True):
            Path("r", split, f"{method}.json").write_text(f'{{"mean_class_accuracy": {rate}}}')
    found = run.json("evaluate summary r")["methods"]["mkl"]
    assert (found["mean"], found["deviation"]) == pytest.approx((0.75, np.std([0.6, 0.9], ddof=1)))
    assert found["difference"] == pytest.approx({"mean": 0.15, "deviation": np.std([0.1, 0.2], ddof=1), "higher": 2})


@pytest.mark.parametrize("sizes", ["--train 5 --test 7", "--train 0.7", "--folds 3"])
def test_splits_keep_groups_whole(run, sizes):
    run.write("all.tsv", "id label group", [(f"r{row}", row % 3, row // 6 if row < 24 else "") for row in range(60)])
    run(f"split all.tsv {sizes} --repeats 2 -o s")
    for folder in Path("s").iterdir():
        train, test = (
            [line.split("\t") for line in (folder / name).read_text().splitlines()[2:]]
            for name in ("train.tsv", "test.tsv")
        )
        assert not {row[2] or row[0] for row in train} & {row[2] or row[0] for row in test}
        assert (len(train), len(test)) == (15, 21) if "test" in sizes else len(train) + len(test) == 60
