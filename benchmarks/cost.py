"""features and kernels for Caltech-101's 3,060 images, beside VLFeat's PHOW with NumPy quantising."""

from collections.abc import Iterator

import numpy as np

from benchmarks.common import Bench, timed
from benchmarks.peers import vlfeat
from mklseg.features.picture import unit
from mklseg.files.images import find_images, load_image


def run(bench: Bench) -> Iterator[str]:
    paths, words = list(find_images(str(bench.caltech)).values()), np.random.default_rng(0).random((600, 128), "f4")
    peer = timed(lambda: [vlfeat.phow(unit(load_image(p).convert("L")), words) for p in paths[::10]])[0] / len(
        paths[::10]
    )
    yield f"VLFeat's PHOW: {1000 * peer:.1f} ms an image"
    for config in ("fast", "default"):
        bench(f"features -c {config} --only {bench.sample(500)} -o warm.npz", bench.caltech)
        lines = (
            (f"features -c {config} -o {config}-features.npz", bench.caltech),
            (f"kernels {config}-features.npz -o {config}-kernels.npz",),
        )
        features, kernels = (timed(lambda line=line: bench(*line, "--threads", 1))[0] / len(paths) for line in lines)
        share = (features + kernels) / peer
        yield f"{config}: {1000 * features:.1f} + {1000 * kernels:.1f} ms an image, {share:.2f} times VLFeat's"
