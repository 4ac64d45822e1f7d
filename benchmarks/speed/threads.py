"""what a second thread gives, with each command's time on a tiny input taken off as start-up."""

from collections.abc import Iterator

from benchmarks.common import Bench, timed
from benchmarks.figures import Figure
from benchmarks.speed.mkl import TRAIN


def run(bench: Bench) -> Iterator[Figure]:
    bench.splits(1)
    few, some, kernels = bench.sample(15), bench.sample(10), bench.kernels("default")
    (bench.work / "tiny.tsv").write_text("".join((bench.work / few).read_text().splitlines(True)[:5]))
    jobs = {
        "features": [(f"features --only {rows} -o {rows}.npz", bench.caltech) for rows in ("tiny.tsv", some)],
        "kernels": [
            (f"kernels {name} -o out.npz",)
            for name in (
                "tiny.tsv.npz",
                bench.once("half.npz", f"features --threads 2 --only {bench.sample(3)}", bench.caltech),
            )
        ],
        "train-mkl": [(f"train-mkl {kernels} {TRAIN} {rows} -o model.npz",) for rows in ("--labels tiny.tsv", "")],
        "train-mkl (no options)": [
            (f"train-mkl {kernels} --labels {rows} -o model.npz",) for rows in ("tiny.tsv", "splits/01/train.tsv")
        ],
    }
    for name, (tiny, large) in jobs.items():
        start, one, two = (
            timed(lambda line=line, count=count: bench(*line, "--threads", count), repeats)[0]
            for line, count, repeats in ((tiny, 1, 3), *((large, n, 3 if name == "train-mkl" else 1) for n in (1, 2)))
        )
        note = f"{one:.2f} s and {two:.2f} s, less {start:.2f} s of start-up"
        yield Figure(f"Two threads over one: `{name}`", (one - start) / (two - start), "{:.2f}×", 1.7, note=note)
