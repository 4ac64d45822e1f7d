"""the zoo's five sets of boxes under the defaults and with `-c pretrained`: AP, counts and time."""

from collections.abc import Iterator
from statistics import fmean

from benchmarks.common import Bench
from benchmarks.figures import Figure, rate

# AP at an IoU of 0.5 of release 0.1.0, and of a prototype on one network pass.
_EARLIER = {
    "raccoon": (37.0, 82.3),
    "bccd": (80.4, 80.7),
    "aquarium": (22.9, 48.9),
    "deeppcb": (72.1, 49.5),
    "voc": (9.6, 48.7),
}
_RELEASE_SECONDS = 1644


def _figures(bench: Bench, config: str, least: float, share: float) -> Iterator[Figure]:
    results = []
    total = 0.0
    for name, (release, prototype) in _EARLIER.items():
        folder = bench.data / "zoo" / name
        model = f"{name}-{config}.npz"
        training = bench.seconds(
            f"detect train -c {config} -o {model} --labels", folder / "train.tsv", folder / "images"
        )
        running = bench.seconds(
            f"detect run --model {model} -o {model}.tsv --only", folder / "test.tsv", folder / "images"
        )
        scores = bench.json(f"evaluate boxes {model}.tsv", "--truth", folder / "test.tsv")
        results.append(scores)
        total += training + running
        floor = release if config == "detect" else max(release, prototype)
        note = f"COCO-style {scores['coco_ap']:.1%}; trains in {training:.0f} s, runs in {running:.0f} s"
        yield rate(f"{name}, `-c {config}`", scores["map"], floor, f"0.1.0: {release}; prototype: {prototype}", note)
    note = f"COCO-style {fmean(scores['coco_ap'] for scores in results):.1%}"
    yield rate(f"Mean AP at 0.5, `-c {config}`", fmean(scores["map"] for scores in results), least, note=note)
    beside = f"0.1.0: {_RELEASE_SECONDS} s"
    yield Figure("Training and running all five", total, "{:.0f} s", most=share * _RELEASE_SECONDS, beside=beside)


def run(bench: Bench) -> Iterator[Figure]:
    yield from _figures(bench, "detect", 52, 1 / 5)
    yield from _figures(bench, "pretrained", 73, 1 / 4)
