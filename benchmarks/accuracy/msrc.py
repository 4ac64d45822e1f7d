"""pixel labelling on MSRC-21: trained on Shotton's 276 images, and tested on his 256."""

from collections.abc import Iterator

from benchmarks.common import Bench
from benchmarks.figures import Figure, rate

# The options, and the goals for the pixels and for the mean over classes.
_RUNS = (("", 86, 79), ("-c pretrained", 94.9, 92.3))


def run(bench: Bench) -> Iterator[Figure]:
    folder = bench.data / "msrc21"
    images = folder / "images"
    for options, pixels, classes in _RUNS:
        data = ("--masks", folder / "masks", "--classes", folder / "classes.tsv", "--only", folder / "train.tsv")
        name = "msrc" + options.replace(" ", "")
        training = bench.seconds(f"segment train {options} -o {name}.npz", images, *data)
        labelling = bench.seconds(f"segment run --model {name}.npz -o {name}", images, "--only", folder / "test.tsv")
        scores = bench.json(
            f"evaluate pixels {name} --allow-seen", "--truth", folder / "masks", "--only", folder / "test.tsv"
        )
        title = f"MSRC-21, `{options}`" if options else "MSRC-21"
        note = f"mean IoU {scores['mean_iou']:.1%}; {training:.0f} s to train, {labelling / 256:.2f} s an image"
        yield rate(f"{title}, pixels", scores["accuracy"], pixels, "Pantofaru: 74.3; Yao: 86.2", note)
        yield rate(f"{title}, class mean", scores["mean_class_accuracy"], classes, "Pantofaru: 60.3; Yao: 79.3")
