"""the UIUC cars, trained from crops, under their own protocol."""

from collections.abc import Iterator

from benchmarks.common import Bench
from benchmarks.figures import Figure, rate

_SEEN = "the rule that crops teach no resizing came from errors on this set"


def run(bench: Bench) -> Iterator[Figure]:
    cars = bench.data / "uiuc-cars"
    bench("detect train -o cars.npz --labels", cars / "train.tsv", cars / "images")
    for test, theirs, note in (("test", 98.5, ""), ("test-scale", 98.6, _SEEN)):
        found = bench.detected("uiuc-cars", "cars.npz", cars / f"{test}.tsv", "--protocol uiuc")
        yield rate(
            f"UIUC cars, `{test}`, recall at equal error",
            found["recall_at_equal_error"],
            98.5,
            f"Lampert: {theirs}",
            note,
        )
