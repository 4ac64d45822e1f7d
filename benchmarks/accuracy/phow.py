"""`-c phow` beside 600 words on VLFeat's descriptors, learned from the training images."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from sklearn.cluster import KMeans

from benchmarks.common import Bench
from benchmarks.figures import Figure, rate
from benchmarks.peers import vlfeat
from mklseg.features.picture import unit
from mklseg.files.images.finding import find_images
from mklseg.files.images.loading import as_image
from mklseg.files.tables.labels import read_list


def _grey(path: Path) -> np.ndarray:
    image = as_image(path).convert("L")
    image.thumbnail((4000, 480))
    return unit(image.resize((max(image.width, 40), max(image.height, 40))))


def run(bench: Bench) -> Iterator[Figure]:
    paths, rng, (split,) = find_images(str(bench.caltech)), np.random.default_rng(0), bench.splits(1)
    if not (bench.work / "vl-kernels.npz").exists():
        trained = read_list(str(bench.work / split / "train.tsv")).ids[::5]
        sample = np.vstack([rng.choice(vlfeat.dense_sift(_grey(paths[name])).values, 330) for name in trained])
        words = KMeans(600, n_init=1, max_iter=30, random_state=0).fit(sample).cluster_centers_
        np.savez(bench.work / "vl.npz", ids=list(paths), phow=[vlfeat.phow(_grey(p), words) for p in paths.values()])
        bench("kernels vl.npz --kernel chi2 -o vl-kernels.npz")
    theirs, ours = (
        bench.score(k, split, "--combine average -C 100") for k in ("vl-kernels.npz", bench.kernels("phow"))
    )
    yield rate(
        "Caltech-101, `-c phow`, split 1", ours, 100 * theirs - 1, f"words on VLFeat's descriptors: {100 * theirs:.2f}%"
    )
