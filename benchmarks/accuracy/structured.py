"""structured against binary training, in the first stage alone: by sweeping scales, and over all boxes."""

from collections.abc import Iterator

from benchmarks.common import Bench
from benchmarks.figures import Figure, rate

_SEARCHES = {"a sweep of scales": "", "all boxes": "--all-boxes"}
_PAPER = "Blaschko: 27.9 against 20.5 on VOC 2006"


def _precisions(bench: Bench, name: str, method: str, flag: str) -> list[float]:
    """AP at IoU 0.5 and 0.75."""
    images, train, test = (bench.data / name / part for part in ("images", "train.tsv", "test.tsv"))
    model = f"{name}-{method}{flag}.npz"
    bench(f"detect train --method {method} {flag} --no-rescore -o {model} --labels", train, images)
    loose = bench.detected(name, model, test)
    tight = bench.json(f"evaluate boxes {model}.tsv --iou 0.75", "--truth", test)
    return [loose["map"], tight["map"]]


def compared(bench: Bench, name: str, search: str) -> Iterator[Figure]:
    """One set's figures for one way of searching."""
    structured = _precisions(bench, name, "structured", _SEARCHES[search])
    binary = _precisions(bench, name, "binary", _SEARCHES[search])
    for iou, ours, baseline in zip((0.5, 0.75), structured, binary, strict=True):
        what = f"{name}, structured, by {search}, AP at {iou}"
        yield rate(what, ours, 100 * baseline, f"binary: {baseline:.2%}; {_PAPER}")


def run(bench: Bench) -> Iterator[Figure]:
    for name in ("horses", "ethz-shapes"):
        for search in _SEARCHES:
            yield from compared(bench, name, search)
