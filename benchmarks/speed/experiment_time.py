"""The processor time of a whole `mklseg experiment` on 300 images."""

import shutil
from collections.abc import Iterator

from benchmarks.common import Bench
from benchmarks.figures import Figure


def run(bench: Bench) -> Iterator[Figure]:
    folder = bench.data / "zoo/plankton"
    bench("fetch pretrained")
    shutil.rmtree(bench.work / "timed", ignore_errors=True)
    line = ("experiment -o timed", folder / "images", "--labels", folder / "train.tsv")
    yield Figure("300 images in 20 classes, from the folder to the report", bench.seconds(*line), "{:.1f} s")
    yield Figure("The same command again", bench.seconds(*line), "{:.1f} s")
