"""head pose of unseen people with `-c ratings` and `-c pretrained`, beside himalaya's multiple kernel ridge."""

from collections.abc import Iterator

import numpy as np
from sklearn.model_selection import GroupKFold

from benchmarks.common import Bench, timed
from benchmarks.figures import Figure
from mklseg.files.sources import read_source
from mklseg.files.tables.labels import read_labels

_GOALS = {"ratings": 9, "pretrained": 7}


def _himalaya(bench: Bench, config: str, angle: str) -> str:
    """Its error and time on the same kernels."""
    from himalaya.kernel_ridge import MultipleKernelRidgeCV

    train_list = bench.data / "head-pose/train.tsv"
    grams = bench.once(f"faces-{config}-grams.npz", f"kernels faces-{config}.npz", "--fit-on", train_list)
    source = read_source(str(bench.work / grams))
    train = read_labels(str(train_list))
    test = read_labels(str(bench.data / "head-pose/test.tsv"))
    stack = np.array([channel.values[:, source.rows(train)] for channel in source.channels.values()])
    folds = list(GroupKFold(5).split(train.ids, groups=train.column("group")))
    search = {"alphas": np.logspace(-4, 2, 7), "progress_bar": False}
    peer = MultipleKernelRidgeCV("precomputed", solver_params=search, fit_intercept=True, cv=folds, random_state=0)
    seconds, _ = timed(lambda: peer.fit(stack[:, source.rows(train)], train.numbers(angle)))
    error = np.abs(peer.predict(stack[:, source.rows(test)]) - test.numbers(angle)).mean()
    return f"himalaya: {error:.2f}° in {seconds:.0f} s"


def figures(bench: Bench, config: str, with_peer: bool = True) -> Iterator[Figure]:
    """The errors in pan and tilt with one config."""
    folder = bench.data / "head-pose"
    train, test = (folder / f"{part}.tsv" for part in ("train", "test"))
    (bench.work / "faces.tsv").write_text(train.read_text() + test.read_text())
    features = bench.once(f"faces-{config}.npz", f"features -c {config} --crop faces.tsv", folder / "images")
    kernels = bench.once(f"faces-{config}-kernels.npz", f"kernels {features}")
    for angle in ("pan", "tilt"):
        line = f"train-mkl {kernels} --task regress --target {angle} --threads 1 -o model.npz --labels"
        seconds = bench.seconds(line, train)
        bench(f"classify {kernels} --model model.npz -o predictions.tsv --only", test)
        error = bench.json(f"evaluate values predictions.tsv --target {angle}", "--truth", test)["mae"]
        what = f"Head pose from true boxes, `-c {config}`, error in {angle}"
        beside = _himalaya(bench, config, angle) if with_peer else ""
        yield Figure(what, error, "{:.2f}°", most=_GOALS[config], beside=beside, note=f"trains in {seconds:.1f} s")


def run(bench: Bench) -> Iterator[Figure]:
    for config in _GOALS:
        yield from figures(bench, config)
