"""what a second thread gives, with each command's time on a tiny input taken off as start-up."""

from collections.abc import Iterator

from benchmarks.common import Bench, timed
from benchmarks.mkl import TRAIN


def run(bench: Bench) -> Iterator[str]:
    bench.splits(1)
    few, some, kernels = bench.sample(15), bench.sample(10), bench.kernels("default")
    (bench.work / "tiny.tsv").write_text("".join((bench.work / few).read_text().splitlines(True)[:5]))
    jobs = {
        "features": [(f"features --only {rows} -o {rows}.npz", bench.caltech) for rows in ("tiny.tsv", some)],
        "kernels": [(f"kernels {name} -o out.npz",) for name in ("tiny.tsv.npz", bench.features("default"))],
        "train-mkl": [(f"train-mkl {kernels} {TRAIN} {rows} -o model.npz",) for rows in ("--labels tiny.tsv", "")],
    }
    for name, (tiny, large) in jobs.items():
        start, one, two = (
            timed(lambda line=line, count=count: bench(*line, "--threads", count), repeats)[0]
            for line, count, repeats in ((tiny, 1, 3), *((large, n, 3 if name == "train-mkl" else 1) for n in (1, 2)))
        )
        yield f"{name}: {one:.2f} s and {two:.2f} s, less {start:.2f} s: {(one - start) / (two - start):.2f}×"
