"""pixel labelling on MSRC-21: trained on Shotton's 276 images, and tested on his 256."""

from collections.abc import Iterator

import numpy as np

from benchmarks.common import Bench
from benchmarks.figures import Figure, rate
from mklseg.files.images.loading import as_image
from mklseg.files.masks import mask_path, read_classes
from mklseg.files.records import read_record
from mklseg.files.tables.labels import read_list


def _alone(bench: Bench) -> dict[str, tuple[float, float]]:
    """Pixel and mean class accuracy from each segmentation on its own."""
    folder = bench.data / "msrc21"
    parser = read_record(str(bench.work / "parse.npz"), "parser").value
    classes = read_classes(str(folder / "classes.tsv"))
    count = len(parser.classes)
    tables = {str(name): np.zeros((count, count)) for name in parser.settings.segmenting.segmentations}
    for name in read_list(str(folder / "test.tsv")).ids:
        segments, features = parser.settings.describe(
            as_image(folder / "images" / name), parser.contours, parser.extractor
        )
        areas = segments.class_areas(classes.read(mask_path(str(folder / "masks"), name)), count)
        probabilities = parser.region_probabilities(features)
        for table, places in zip(tables.values(), segments.regions.holding, strict=True):
            np.add.at(table.T, parser.combined(segments, features, probabilities[places[None]]).argmax(1), areas)
    return {name: (t.trace() / t.sum(), np.mean(t.diagonal() / t.sum(1))) for name, t in tables.items()}


def run(bench: Bench) -> Iterator[Figure]:
    images, masks, classes, train, test = (
        bench.data / "msrc21" / n for n in ("images", "masks", "classes.tsv", "train.tsv", "test.tsv")
    )
    for config, pixels, means in (("parse", 82, 72), ("pretrained", 92, 87)):
        training = bench.seconds(
            f"segment train -c {config} -o {config}.npz",
            images,
            "--masks",
            masks,
            "--classes",
            classes,
            "--only",
            train,
        )
        labelling = bench.seconds(f"segment run --model {config}.npz -o labelled", images, "--only", test) / 256
        scores = bench.json("evaluate pixels labelled", "--truth", masks, "--classes", classes, "--only", test)
        yield rate(
            f"MSRC-21, `-c {config}`, pixels",
            scores["accuracy"],
            pixels,
            "Pantofaru: 74.3",
            f"mean IoU {100 * scores['mean_iou']:.1f}%",
        )
        yield rate(f"MSRC-21, `-c {config}`, class mean", scores["mean_class_accuracy"], means, "Pantofaru: 60.3")
        if config == "parse":
            name, (best, mean) = max(_alone(bench).items(), key=lambda item: item[1])
            note = f"the best is {name}: {100 * best:.2f}% and {100 * mean:.2f}%"
            yield Figure(
                "All segmentations above the best single one",
                100 * (scores["accuracy"] - best),
                "{:.2f} points",
                0,
                note=note,
            )
            hierarchies = bench.seconds("segment run -o hierarchies", images, "--only", train)
            yield Figure(
                "Labelling, over the hierarchy",
                labelling * 276 / hierarchies,
                "{:.2f}×",
                most=2,
                note=f"{labelling:.2f} s an image",
            )
            yield Figure(
                "Training, over the hierarchies", training / hierarchies, "{:.2f}×", most=3, note=f"{training:.0f} s"
            )
