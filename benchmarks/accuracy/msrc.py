"""pixel labelling on MSRC-21: trained on Shotton's 276 images, and tested on his 256."""

from collections.abc import Iterator

import numpy as np

from benchmarks.common import Bench
from benchmarks.figures import Figure, rate
from mklseg.files.images.loading import load_image
from mklseg.files.masks import mask_path, read_classes
from mklseg.files.records import read_record
from mklseg.files.tables.labels import read_list
from mklseg.grouping.scene import Scene
from mklseg.metrics.pixels import pixel_scores
from mklseg.recognition.pixels.parsing import SIZE
from mklseg.recognition.pixels.segments import SEGMENTATIONS, Segments, described


def _alone(bench: Bench) -> dict[str, tuple[float, float]]:
    """Pixel and mean class accuracy from each segmentation on its own."""
    folder, parser = bench.data / "msrc21", read_record(str(bench.work / "parse.npz"), "parser").value
    classes, count = read_classes(str(folder / "classes.tsv")), len(parser.classes)
    tables = {name: np.zeros((count, count + 1)) for name in SEGMENTATIONS}
    for name in read_list(str(folder / "test.tsv")).ids:
        segments = Segments(Scene(image := load_image(folder / "images" / name), parser.contours, SIZE))
        features = described(segments, parser.extractor, image)
        areas, chances = (
            segments.class_areas(classes.read(mask_path(str(folder / "masks"), name)), count),
            parser.region_chances(features.regions),
        )
        for table, places in zip(tables.values(), segments.regions[1], strict=True):
            np.add.at(table.T, parser.combined(segments, features, chances[places[None]]).argmax(1), areas)
    return {name: (pixel_scores(table)[0], np.nanmean(pixel_scores(table)[1])) for name, table in tables.items()}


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
