"""what a second thread gives, by the clock: for the whole process, and for its work without the start-up."""

from collections.abc import Iterator
from dataclasses import dataclass

from benchmarks.common import Bench, timed
from benchmarks.figures import Figure
from benchmarks.speed.mkl import TRAIN

_GOAL = 1.8
_MANY_CORES = 16


@dataclass(frozen=True)
class Job:
    """A command, in which {0} stands for the `whole` input, or for a `tiny` one whose time is all start-up."""

    title: str
    line: str
    whole: str
    tiny: str


def _head(bench: Bench, listing: str, count: int) -> str:
    """A list of the first rows of another."""
    name = f"first-{count}-{listing.replace('/', '-')}"
    rows = (bench.work / listing).read_text().splitlines(keepends=True)
    (bench.work / name).write_text("".join(rows[: count + 1]))
    return name


def _row_jobs(bench: Bench) -> Iterator[Job]:
    train = f"{bench.splits(1)[0]}/train.tsv"
    tiny = _head(bench, bench.sample(15), 4)
    kernels = bench.kernels("default")
    yield Job("`features`, 306 images", "features caltech101/images --only {0} -o {0}.npz", bench.sample(10), tiny)
    half = bench.once("half.npz", f"features caltech101/images --threads 2 --only {bench.sample(3)}")
    yield Job("`kernels`, 1,020 rows", "kernels {0} -o out.npz", half, f"{tiny}.npz")
    yield Job("`train-mkl`, 1,530 rows", f"train-mkl {kernels} --labels {{0}} -o model.npz", train, tiny)
    yield Job("The same, per-class l1", f"train-mkl {kernels} {TRAIN} --labels {{0}} -o model.npz", train, tiny)

    parts = [(bench.data / f"zoo/plankton/{part}.tsv").read_text() for part in ("train", "test")]
    (bench.work / "plankton.tsv").write_text("".join(parts))
    features = bench.once("plankton.npz", "features zoo/plankton/images --threads 2")
    kernels = bench.once("plankton-kernels.npz", f"kernels {features} --threads 2")
    few = _head(bench, bench.once("plankton-few", "split plankton.tsv --train 2") + "/01/train.tsv", 4)
    yield Job("`train-mkl`, 800 rows", f"train-mkl {kernels} --labels {{0}} -o model.npz", "plankton.tsv", few)


def _image_jobs(bench: Bench) -> Iterator[Job]:
    images = "horses/images"
    test = "horses/test.tsv"
    train = _head(bench, "horses/train.tsv", 60)
    one = _head(bench, test, 1)
    yield Job("`segment run`", f"segment run {images} --only {{0}} -o segments", test, one)
    yield Job("`segment train`", f"segment train {images} --masks horses/masks --only {{0}} -o labeller.npz", train, "")
    yield Job("`segment run --model`", f"segment run {images} --model labeller.npz --only {{0}} -o labels", test, one)
    yield Job("`detect train`", f"detect train {images} --labels {{0}} -o detector.npz", train, "")
    yield Job("`detect run`", f"detect run {images} --model detector.npz --only {{0}}", test, one)


def _seconds(bench: Bench, line: str, threads: int) -> float:
    """The least of a few runs, or of two long ones."""
    first, _ = timed(lambda: bench(line, "--threads", threads))
    return min(first, timed(lambda: bench(line, "--threads", threads), 4 if first < 2 else 1)[0])


def _figure(bench: Bench, job: Job) -> Figure:
    start = _seconds(bench, job.line.format(job.tiny), 1) if job.tiny else 0
    one = _seconds(bench, job.line.format(job.whole), 1)
    two = _seconds(bench, job.line.format(job.whole), 2)
    gain = (one - start) / (two - start)
    serial = max(2 / gain - 1, 0)  # Amdahl's law
    predicted = 1 / (serial + (1 - serial) / _MANY_CORES)
    note = f"{one:.2f} s and {two:.2f} s, less {start:.2f} s; {predicted:.0f}× on {_MANY_CORES} cores by Amdahl's law"
    return Figure(job.title, gain, "{:.2f}×", _GOAL, beside=f"whole process: {one / two:.2f}×", note=note)


def run(bench: Bench) -> Iterator[Figure]:
    for name in ("caltech101", "horses", "zoo"):
        if not (bench.work / name).exists():
            (bench.work / name).symlink_to(bench.data / name)
    for job in (*_row_jobs(bench), *_image_jobs(bench)):
        yield _figure(bench, job)
