"""`mklseg detect run`."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

import click
import numpy as np
from PIL import Image

from mklseg.cli import options
from mklseg.files.annotations.detections import coco_results, detection_table, mask_name
from mklseg.files.annotations.formats import read_coco
from mklseg.files.images.loading import load_image
from mklseg.files.images.sets import ImageSet, open_images
from mklseg.files.outputs import check_replaceable, output_stems, write_png
from mklseg.files.records import read_record
from mklseg.files.shards import Shard
from mklseg.files.streams import check_output, write_text
from mklseg.recognition.detector import Detector
from mklseg.recognition.examples import Detections
from mklseg.recognition.families.multiplicative import Family
from mklseg.support.errors import DataError, OptionError, some
from mklseg.support.messages import progress
from mklseg.support.threads import imap

most = click.option("--most", default=10, type=click.IntRange(1, 1000), help="Detections of each class in an image.")
draw = click.option("--draw", metavar="DIR", help="Write each image with its best box, and others that score above 0.")


def _tracked(detect: Callable[[str, int | None], Detections], names: list[str]) -> Iterator[Detections]:
    near = None
    for name in names:
        yield (found := detect(name, near))
        near = int(found.columns["member"][0]) if len(found.boxes) and found.scores[0] > -0.5 else None


def detect_all(
    detector: Detector,
    image_set: ImageSet,
    most: int,
    threshold: float | None,
    draw: str | None,
    masks: str | None,
    track: bool,
) -> dict[str, Detections]:
    drawn, stems = (
        output_stems(folder, image_set.paths, [image_set.name]) if folder else {} for folder in (draw, masks)
    )
    drawn = {name: Path(f"{stem}.overlay.png") for name, stem in drawn.items()}
    ranks = range(most * len(detector.classes))
    check_replaceable(
        [*drawn.values(), *(mask_name(stem, rank) for stem in stems.values() for rank in ranks)], image_set.paths
    )

    def detect(name: str, near: int | None = None) -> Detections:
        image = load_image(image_set.paths[name])
        found = detector.detect(image, most, near)
        found = found.take(np.flatnonzero(found.scores >= (-np.inf if threshold is None else threshold)))
        if draw:
            from mklseg.reports.detectors import with_detections

            write_png(drawn[name], with_detections(image, found, detector.classes))
        paths = [mask_name(stems[name], rank) for rank in range(len(found.boxes))] if masks else []
        for path, mask, box in zip(paths, found.masks, found.boxes, strict=False):
            write_png(path, Image.fromarray(mask(box)))
        return replace(found, columns=found.columns | {"mask": np.array(paths, str)}, masks=())

    results = _tracked(detect, list(image_set.paths)) if track else imap(detect, image_set.paths)
    return dict(zip(image_set.paths, progress(results, len(image_set.paths), "image"), strict=True))


@click.command()
@click.argument("images")
@click.option("--model", required=True, metavar="FILE", help="From `mklseg detect train`.")
@most
@click.option(
    "--threshold", type=float, help="Drop scores below this; 0 is the classifier's own border.  [default: none]"
)
@click.option("--rescore/--no-rescore", default=True, help="Use the model's second stage.")
@click.option("--track", is_flag=True, help="The images are frames in order: try only poses near the last one.")
@click.option("--write-masks", metavar="DIR", help="Write each detection's mask; the model needs --masks.")
@draw
@click.option(
    "--coco",
    is_flag=False,
    flag_value="",
    metavar="[FILE]",
    help="Write COCO results, numbered as in these annotations.",
)
@options.only
@options.shard
@options.skip_bad
@options.threads
@options.output
def command(
    images: str,
    model: str,
    most: int,
    threshold: float | None,
    rescore: bool,
    track: bool,
    write_masks: str | None,
    draw: str | None,
    coco: str | None,
    only: str | None,
    shard: Shard,
    skip_bad: bool,
    output: str,
) -> None:
    """Write `id label x0 y0 x1 y1 score`, then any poses, parts and masks. An image with none gets its id alone.

    \b
    Examples:
      mklseg detect run photos/ --model cars.npz --threshold 0 --draw out/
      mklseg detect run photos/ --model cars.npz --coco instances.json -o results.json
    """
    check_output(output, [model, only, coco])
    record = read_record(model, "detector")
    detector: Detector = record.value if rescore else replace(record.value, rescorer=None)
    if track and not isinstance(detector.stage, Family):
        raise OptionError("--track needs a model from --method multiplicative")
    if shard.count > 1 and (track or coco is not None):
        raise OptionError("--shard goes with neither --track nor --coco")
    if write_masks and not detector.draws_masks:
        raise OptionError(f"{model}: has no masks; train with --masks, by the method regions or multiplicative")
    image_set = open_images(images, only, None, shard, skip_bad)
    check_output(output, image_set.paths.values())
    numbers = {name: int(stem) if (stem := Path(name).stem).isdecimal() else name for name in image_set.paths}
    categories = {name: k for k, name in enumerate(detector.classes, 1)}
    if coco:
        numbers, categories = (known := read_coco(coco, list(image_set.paths))).images, known.categories
        if absent := sorted(image_set.paths.keys() - numbers.keys()) + sorted(
            set(detector.classes) - categories.keys()
        ):
            raise DataError(f"{coco}: has no image or category {some(absent)}")
    results = detect_all(detector, image_set, most, threshold, draw, write_masks, track)
    if coco is not None:
        return write_text(output, coco_results(results, detector.classes, numbers, categories))
    extras = [*detector.columns, *["mask"] * bool(write_masks)]
    marks = shard.marks("detect", record.made, most, threshold, rescore, extras, image_set.everyone)
    write_text(output, detection_table(results, detector.classes, extras, record.seen_column(image_set.hashes), marks))
