"""head pose of unseen people with `-c ratings`, beside himalaya's multiple kernel ridge on the same kernels."""

from collections.abc import Iterator

import numpy as np
from himalaya.kernel_ridge import MultipleKernelRidgeCV
from sklearn.model_selection import GroupKFold

from benchmarks.common import Bench, timed
from benchmarks.figures import Figure
from mklseg.files.sources import read_source
from mklseg.files.tables.labels import read_labels


def run(bench: Bench) -> Iterator[Figure]:
    folder = bench.data / "head-pose"
    lists = [folder / "train.tsv", folder / "test.tsv"]
    (bench.work / "faces.tsv").write_text("".join(path.read_text() for path in lists))
    bench("features -c ratings --crop faces.tsv -o faces.npz", folder / "images")
    bench("kernels faces.npz -o face-kernels.npz")
    bench("kernels faces.npz -o face-grams.npz --fit-on", lists[0])
    source, (train, test) = read_source(str(bench.work / "face-grams.npz")), (read_labels(str(p)) for p in lists)
    stack = np.array([channel.values[:, source.rows(train)] for channel in source.channels.values()])
    folds = list(GroupKFold(5).split(train.ids, groups=train.column("group")))
    for angle in ("pan", "tilt"):
        line = f"train-mkl face-kernels.npz --task regress --target {angle} --threads 1 -o model.npz --labels"
        ours = timed(lambda line=line: bench(line, lists[0]))[0]
        bench("classify face-kernels.npz --model model.npz -o predictions.tsv --only", lists[1])
        error = bench.json(f"evaluate values predictions.tsv --target {angle}", "--truth", lists[1])["mae"]
        search = {"alphas": np.logspace(-4, 2, 7), "progress_bar": False}
        peer = MultipleKernelRidgeCV("precomputed", solver_params=search, fit_intercept=True, cv=folds, random_state=0)
        theirs = timed(lambda p=peer, a=angle: p.fit(stack[:, source.rows(train)], train.numbers(a)))[0]
        other = np.abs(peer.predict(stack[:, source.rows(test)]) - test.numbers(angle)).mean()
        beside = f"himalaya: {other:.2f}° in {theirs:.0f} s, against our {ours:.1f} s"
        yield Figure(f"Head pose from true boxes, error in {angle}", error, "{:.2f}°", most=10, beside=beside)
