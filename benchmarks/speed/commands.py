"""the main commands through the shell, a pipe, Make and Python: first and later runs, on small and large inputs."""

import shlex
import shutil
import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from benchmarks.common import ROOT, Bench
from benchmarks.figures import Figure
from benchmarks.workloads import THUMBNAILS, cold, prepare, warm

_MANY = {"thumbnails": f"{THUMBNAILS:,} thumbnails"}
_ROWS = {"photos": "200 images"} | _MANY
_IMAGES = {"one": "one photograph"} | _MANY | {"large": "12 megapixels"}
_FEW = {"horses": "20 images"}
_PHOTOS = {"photos": "200 images"}
_MAKE = f"make VENV={shlex.quote(sys.prefix)} READY=ready --assume-old=ready"


@dataclass(frozen=True)
class Case:
    """A shell line, in which {0} stands for each of the `inputs`: folders, and the words for them."""

    title: str
    line: str
    inputs: Mapping[str, str] = field(default_factory=_IMAGES.copy)


def _python(call: str) -> str:
    return f"""python -c 'import glob, mklseg; {call}(glob.glob("{{0}}/**/*.jpg", recursive=True))'"""


CASES = (
    Case("`labels`", "mklseg labels {0} -o {0}.tsv", _ROWS),
    Case("`split`", "mklseg split {0}.tsv -o {0}-splits", _ROWS),
    Case("`features`", "mklseg features {0} -o {0}-f.npz", _IMAGES | _PHOTOS),
    Case("`features -c fast`", "mklseg features {0} -c fast -o out.npz"),
    Case("`kernels`", "mklseg kernels {0}-f.npz -o {0}-k.npz", _ROWS),
    Case(
        "`train-mkl`, on half",
        "mklseg train-mkl {0}-k.npz --labels {0}-splits/01/train.tsv --features {0}-f.npz -o {0}-m.npz",
        _ROWS,
    ),
    Case(
        "`train-mkl --penalty l1 -C 100`",
        "mklseg train-mkl {0}-k.npz --labels {0}-splits/01/train.tsv --penalty l1 -C 100 -o out.npz",
        _ROWS,
    ),
    Case(
        "`classify`, from kernels",
        "mklseg classify {0}-k.npz --model {0}-m.npz --only {0}-splits/01/test.tsv -o {0}-p.tsv",
        _ROWS,
    ),
    Case(
        "`evaluate classes`",
        "mklseg evaluate classes {0}-p.tsv --truth {0}-splits/01/test.tsv --json -o {0}-splits/01/default.json",
        _ROWS,
    ),
    Case("`report`", "mklseg report {0}-splits --images {0} -o out.html", _ROWS),
    Case("`inspect`", "mklseg inspect {0}-m.npz", _ROWS),
    Case("`classify`, from images", "mklseg classify {0} --model photos-m.npz"),
    Case("`segment run`", "mklseg segment run {0} -o out-{0}"),
    Case("`segment train`", "mklseg segment train {0} --masks masks --only few.tsv -o labeller.npz", _FEW),
    Case("`segment run --model`", "mklseg segment run {0} --model labeller.npz -o labelled-{0}"),
    Case("`detect train`", "mklseg detect train {0} --labels few.tsv -o detector.npz", _FEW),
    Case("`detect run`", "mklseg detect run {0} --model detector.npz"),
    Case(
        "A pipe: `features`, `kernels`, `train-mkl`",
        "mklseg features {0} | mklseg kernels - | mklseg train-mkl - --labels {0}.tsv -o out.npz",
        _PHOTOS,
    ),
    Case("`make experiment`, 2 splits", f"rm -rf made; {_MAKE} experiment DATA={{0}} SPLITS=2 OUT=made", _PHOTOS),
    Case("`experiment -c default`", "rm -rf made; mklseg experiment {0} -c default -o made", _PHOTOS),
    Case("Python: a classifier's `predict`", _python('mklseg.load("photos-m.npz").predict')),
    Case("Python: a detector's `predict`", _python('mklseg.load("detector.npz").predict'), {"one": _IMAGES["one"]}),
)


def timed_case(bench: Bench, case: Case) -> Figure:
    """The time on the first input; in the note, that of a first run, and those on the other inputs."""
    first, *others = case.inputs
    first_run = cold(bench, case.line.format(first))
    seconds = {name: warm(bench, case.line.format(name)) for name in case.inputs}
    notes = [f"first run {first_run:.2f} s", *(f"{case.inputs[name]} {seconds[name]:.2f} s" for name in others)]
    return Figure(f"{case.title}, {case.inputs[first]}", seconds[first], "{:.2f} s", note="; ".join(notes))


def run(bench: Bench) -> Iterator[Figure]:
    prepare(bench)
    shutil.copy(ROOT / "Makefile", bench.work)
    for case in CASES:
        yield timed_case(bench, case)
    yield Figure("`mklseg compile`", cold(bench, "mklseg compile"), "{:.0f} s")
