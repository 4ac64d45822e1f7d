"""Other people's features and kernels give the same answers in every format."""

from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
import scipy.io
from scipy import sparse
from sklearn.datasets import dump_svmlight_file, load_svmlight_file
from sklearn.svm import SVC

from mklseg.files.matlab import read_matlab
from mklseg.files.sources import read_source

FIXED = "--combine average -C 1"
RNG = np.random.default_rng(0)
Y = np.arange(30) % 2
X = RNG.normal(size=(30, 3)) + 1.5 * Y[:, None]
GRAM = np.exp(-((X[:, None] - X) ** 2).sum(2) / 6)
IDS = [f"r{row}" for row in RNG.permutation(30)]
WANTED = SVC(kernel="precomputed", C=1, tol=1e-6).fit(GRAM[:20, :20], Y[:20]).decision_function(GRAM[20:, :20])


def signed_scores(table):
    return np.array(table["score"], float) * np.where(np.array(table["label"]) == "1", 1, -1)


def save_version73(name, kernels):
    """A cell array `K` of matrices, as MATLAB's -v7.3 lays it out."""
    with h5py.File(name, "w", userblock_size=512) as file:
        parts = [file.create_dataset(f"#refs#/{k}", data=matrix.T) for k, matrix in enumerate(kernels)]
        cell = file.create_dataset("K", data=[[part.ref] for part in parts], dtype=h5py.ref_dtype)
        cell.attrs["MATLAB_class"] = np.bytes_("cell")
    with open(name, "r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file")


def save_cells(name, matrix):
    cells = np.empty(2, object)
    cells[:] = [sparse.csc_array(matrix), matrix]
    scipy.io.savemat(name, {"K": cells, "y": np.arange(len(matrix))})


def save_precomputed(name, matrix):
    serials = range(1, 21) if len(matrix) == 20 else "?" * len(matrix)
    rows = [" ".join(f"{k}:{value}" for k, value in enumerate(row, 1)) for row in matrix]
    Path(name).write_text("".join(f"1 0:{serial} {row}\n" for serial, row in zip(serials, rows, strict=True)))


SAVERS = {
    "serial.npy": lambda name, matrix: np.save(name, np.column_stack([np.arange(len(matrix)) + 1, matrix])),
    "plain.csv": lambda name, matrix: np.savetxt(name, matrix, delimiter=","),
    "pandas.csv": lambda name, matrix: pd.DataFrame(matrix).to_csv(name),
    "sparse.npz": lambda name, matrix: sparse.save_npz(name, sparse.csr_array(matrix)),
    "cells.mat": save_cells,
    "hdf5.mat": lambda name, matrix: save_version73(name, [matrix, matrix]),
    "libsvm.txt": save_precomputed,
}


@pytest.mark.parametrize("kind", SAVERS)
def test_a_kernel_in_any_format_gives_libsvms_scores(run, kind):
    SAVERS[kind](f"train-{kind}", GRAM[:20, :20])
    SAVERS[kind](f"test-{kind}", GRAM[20:, :20])
    Path("y.txt").write_text("\n".join(map(str, Y[:20])))
    run(f"train-mkl train-{kind} --labels y.txt {FIXED} -o m.npz")
    assert signed_scores(run.table(f"classify test-{kind} --model m.npz")) == pytest.approx(WANTED, abs=0.01)


@pytest.mark.parametrize("size", [20, 30])
def test_columns_follow_the_training_matrix_whatever_the_labels_order(run, size):
    np.savez("train.npz", ids=IDS[:size], k=GRAM[:size, :size])
    run.write("y.tsv", "id label", sorted(zip(IDS[:20], Y, strict=False)))
    run(f"train-mkl train.npz --labels y.tsv {FIXED} -o m.npz")
    for width in {20, size}:
        np.save("test.npy", GRAM[20:, :width])
        assert signed_scores(run.table("classify test.npy --model m.npz")) == pytest.approx(WANTED, abs=0.01)
    pd.DataFrame(GRAM, IDS, IDS).iloc[20:, ::-1].to_csv("named.csv")
    assert signed_scores(run.table("classify named.csv --model m.npz")) == pytest.approx(WANTED, abs=0.01)
    for matrix, cause in ((GRAM[20:, 20:], "test.npy"), (GRAM[:20, 20:], "transpose")):
        np.save("test.npy", matrix)
        assert cause in run("classify test.npy --model m.npz", code=1)


def test_files_that_matlab_itself_wrote():
    folder = Path(scipy.io.__file__).parent / "matlab/tests/data"
    if not folder.is_dir():
        pytest.skip("this SciPy came without its test data")
    assert read_matlab(folder / "testhdf5_7.4_GLNX86.mat")["testdouble"] == pytest.approx(
        np.arange(9)[None] * np.pi / 4
    )
    assert read_matlab(folder / "teststructarr_7.4_GLNX86.mat")["teststructarr"][1]["two"] == "number 2"
    assert read_matlab(folder / "testsparse_7.4_GLNX86.mat")["testsparse"][0].tolist() == [1, 2, 3, 4, 5]


def test_members_that_are_left_out_are_named(run):
    np.savez("d.npz", X=X, Y=np.eye(2)[Y], names=IDS)
    assert "left out 'Y', 'names'" in run("features d.npz -o f.npz")
    assert (read_source("f.npz").channels["d"].values == X).all()


def test_sparse_libsvm_features_may_end_early(run):
    values = X.copy()
    values[20:, 2] = 0
    dump_svmlight_file(values[:20], Y[:20], "train.txt", zero_based=False)
    dump_svmlight_file(values[20:], Y[20:], "test.txt", zero_based=False)
    np.save("full.npy", values)
    run.write("y.tsv", "id label", enumerate(Y[:20]))
    run("features full.npy -o full.npz")
    run(f"train-mkl full.npz --labels y.tsv {FIXED} -o full-model.npz")
    run(f"train-mkl train.txt --labels train.txt {FIXED} -o m.npz")
    wanted = signed_scores(run.table("classify full.npz --model full-model.npz"))[20:]
    assert signed_scores(run.table("classify test.txt --model m.npz")) == pytest.approx(wanted, abs=1e-4)
    Path("bad.txt").write_text("+1 1:2 2:1\n-1 1:1 2:x\n")
    assert "line 2: '2:x'" in run("features bad.txt", code=1)


def test_libsvm_text_is_written_as_scikit_learn_reads_it(run):
    np.savez("x.npz", ids=IDS, x=X)
    np.savez("k.npz", ids=IDS, k=GRAM)
    rows = list(zip(IDS, np.array(["no", "yes"])[Y], strict=True))
    run.write("train.tsv", "id label", rows[:20])
    run.write("test.tsv", "id label", rows[20:])
    run("libsvm x.npz --labels train.tsv -o x.txt")
    values, labels = load_svmlight_file("x.txt")
    assert values.toarray() == pytest.approx(X[:20]) and (labels == Y[:20] + 1).all()
    run("libsvm k.npz --precomputed --labels test.tsv --train train.tsv -o k.txt")
    assert load_svmlight_file("k.txt")[0].toarray() == pytest.approx(np.column_stack([range(1, 11), GRAM[20:, :20]]))


@pytest.mark.parametrize(
    "options", [{}, {"index_label": "id"}, {"index_label": False}, {"index": False}, {"header": False}]
)
@pytest.mark.parametrize("pattern", ["{}.png", "id_{}"])
def test_a_gram_table_gives_its_ids(run, options, pattern):
    ids = [pattern.format(row) for row in range(4)]
    pd.DataFrame(GRAM[:4, :4], ids, ids).to_csv("k.csv", **options)
    source = read_source("k.csv", foreign="grams")
    assert source.ids == ids and source.channels["k"].values == pytest.approx(GRAM[:4, :4])


def test_labels_come_from_arrays_too(run):
    scipy.io.savemat("d.mat", {"K": GRAM, "y": Y.astype(float), "ids": np.array(IDS, object)})
    assert run.table("labels d.mat") == {"id": IDS, "label": list(map(str, Y))}
