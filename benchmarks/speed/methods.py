"""the lectures' detectors and ways of grouping: first and later runs, on a photograph and on 12 megapixels."""

from collections.abc import Iterator

from PIL import Image

from benchmarks.common import Bench
from benchmarks.figures import Figure
from benchmarks.speed.commands import Case, timed_case
from benchmarks.workloads import prepare
from mklseg.grouping.methods import METHODS

_IMAGES = {"one": "one photograph", "large": "12 megapixels"}


def _cases() -> Iterator[Case]:
    for method in METHODS:
        line = f"mklseg segment run {{0}} --method {method} -o {method}-{{0}}"
        yield Case(f"`segment run --method {method}`", line, _IMAGES)
    yield Case("`segment fit`", "mklseg segment fit {0}", _IMAGES)
    yield Case("`detect find`", "mklseg detect find {0} --query patch.png", _IMAGES)
    for method in ("structured", "regions", "multiplicative", "constellation"):
        train = f"mklseg detect train {{0}} --method {method} -o {method}.npz"
        if method == "constellation":
            line = f"{train} --positive face --labels {{0}}/../train.tsv"
            yield Case(f"`detect train --method {method}`", line, {"faces/images": "200 images"})
        else:
            yield Case(f"`detect train --method {method}`", f"{train} --labels few.tsv", {"horses": "20 images"})
        yield Case(f"`detect run`, {method}", f"mklseg detect run {{0}} --model {method}.npz", _IMAGES)


def run(bench: Bench) -> Iterator[Figure]:
    prepare(bench)
    Image.open(bench.work / "one/a.jpg").crop((100, 60, 260, 200)).save(bench.work / "patch.png")
    if not (bench.work / "faces").exists():
        (bench.work / "faces").symlink_to(bench.data / "faces")
    for case in _cases():
        yield timed_case(bench, case)
