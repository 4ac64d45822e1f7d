"""every segmentation method on BSDS500's 100 validation images, at its default settings."""

from collections.abc import Iterator

from benchmarks.common import Bench
from benchmarks.figures import Figure

_FLAT = (
    "ncut",
    "ncut --recursive",
    "ng-jordan-weiss",
    "scott-longuet-higgins",
    "perona-freeman",
    "mincut",
    "kmeans",
    "agglomerative",
    "divisive",
    "mean-shift",
    "felzenszwalb",
)


def run(bench: Bench) -> Iterator[Figure]:
    images, truth = bench.data / "bsds500/images/val", bench.data / "bsds500/groundTruth/val"
    for method in ("hierarchy", *_FLAT):
        folder = "segments-" + method.replace(" ", "")
        seconds = bench.seconds(f"segment run --method {method} -o {folder}", images) / 100
        scores = bench.json(f"evaluate regions {folder}", "--truth", truth)
        if method == "hierarchy":
            note = f"OIS {scores['ois']:.3f}, AP {scores['ap']:.3f}; {seconds:.2f} s an image"
            yield Figure("`hierarchy`, boundary ODS", scores["ods"], "{:.3f}", 0.72, None, "MCG: 0.725", note)
            yield Figure("`hierarchy`, covering", scores["covering"], "{:.3f}", 0.59, None, "gPb: 0.587")
            yield Figure("`hierarchy`, PRI", scores["pri"], "{:.3f}", 0.81, None, "gPb: 0.807")
            yield Figure("`hierarchy`, VI", scores["vi"], "{:.3f}", None, 1.65, "gPb: 1.655")
        else:
            note = f"F {scores['ods']:.3f}, PRI {scores['pri']:.3f}, VI {scores['vi']:.3f}; {seconds:.2f} s an image"
            yield Figure(
                f"`{method}`, covering", scores["covering"], "{:.3f}", 0.55 if method == "ncut" else None, note=note
            )
