"""per-class l1 MKL at C = 100 on 1,530 images, 8 kernels and 102 classes, as a whole process."""

from collections.abc import Iterator

import numpy as np

from benchmarks.common import Bench, timed
from benchmarks.figures import Figure, speed_up
from benchmarks.peers import projected_gradient, spg
from mklseg.files.sources import read_source
from mklseg.files.tables.labels import read_labels
from mklseg.jobs.training_rows import training_rows
from mklseg.learning.preparing import Preparer

CHANNELS = ("sift", "geometric-blur", "self-similarity", "gist", "phog180", "phog360", "colour", "texture")
TRAIN = f"--labels splits/01/train.tsv --channels {','.join(CHANNELS)} "
TRAIN += "--combine sum --penalty l1 --weights per-class -C 100"


def training_kernels(bench: Bench) -> tuple[np.ndarray, np.ndarray]:
    """The finished kernels that `train-mkl` works on, and the rows' labels."""
    labels = read_labels(str(bench.work / bench.splits(1)[0] / "train.tsv"))
    channels = training_rows([read_source(str(bench.work / bench.kernels("default")))], labels).channels
    stack = Preparer({name: channels[name] for name in CHANNELS}, "diagonal")("grams").data
    return stack.astype(float), np.array(labels.column("label"))


def run(bench: Bench) -> Iterator[Figure]:
    stack, y = training_kernels(bench)
    ours, _ = timed(lambda: bench(f"train-mkl {bench.kernels('default')} {TRAIN} --threads 1 -o model.npz"), 4)
    problems = bench.json("inspect model.npz")["problems"]
    tried = problems[:: bench.every]
    scale = len(problems) / len(tried)
    objectives = np.array([problem["objective"] for problem in tried])
    theirs, found = timed(lambda: [projected_gradient.objective(stack, y == p["name"], 100) for p in tried])
    note = f"{len(tried)} problems run; objectives equal within {np.abs(found / objectives - 1).max():.0e}"
    yield speed_up("Per-class l1 MKL, whole process", ours, "projected gradient around SVC", scale * theirs, 40, note)
    if bench.spg:
        spg.write_kernels(bench.work / "spg", stack)
        # No α reaches C here, and then its objective T is 1.5·(n·J)^(2/3) for the simplex objective J.
        times, values = np.transpose([spg.solve(bench.spg, bench.work / "spg", 8, y == p["name"], 1e4) for p in tried])
        note = f"objectives equal within {np.abs((values / 1.5) ** 1.5 / len(y) / objectives - 1).max():.0e}"
        yield speed_up("The same", ours, "SPG-GMKL's solver alone", scale * times.sum(), 50, note)
