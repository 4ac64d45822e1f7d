"""features and kernels for Caltech-101's 3,060 images, beside VLFeat's PHOW with NumPy quantising."""

from collections.abc import Iterator

import numpy as np

from benchmarks.common import Bench, timed
from benchmarks.figures import Figure
from benchmarks.peers import vlfeat
from mklseg.features.picture import unit
from mklseg.files.images.finding import find_images
from mklseg.files.images.loading import as_image


def run(bench: Bench) -> Iterator[Figure]:
    paths, words = list(find_images(str(bench.caltech)).values()), np.random.default_rng(0).random((600, 128), "f4")
    peer = timed(lambda: [vlfeat.phow(unit(as_image(p).convert("L")), words) for p in paths[::10]])[0] / len(
        paths[::10]
    )
    costs = {}
    for config in ("default", "fast"):
        bench(f"features -c {config} --only {bench.sample(500)} -o warm.npz", bench.caltech)
        features = bench.seconds(f"features -c {config} -o {config}-features.npz", bench.caltech)
        costs[config] = np.array(
            [features, bench.seconds(f"kernels {config}-features.npz -o {config}-kernels.npz")]
        ) / len(paths)
    notes = {config: "{:.1f} + {:.1f} ms an image".format(*1000 * cost) for config, cost in costs.items()}
    beside = f"VLFeat's PHOW with NumPy quantising: {1000 * peer:.1f} ms"
    yield Figure("Default features and kernels, an image", 1000 * costs["default"].sum(), "{:.1f} ms", most=40)
    yield Figure(
        "Default features and kernels, over PHOW",
        costs["default"].sum() / peer,
        "{:.2f}×",
        None,
        2.5,
        beside,
        notes["default"],
    )
    yield Figure(
        "`-c fast`, over the default",
        costs["fast"].sum() / costs["default"].sum(),
        "{:.3f}×",
        most=0.1,
        note=notes["fast"],
    )
