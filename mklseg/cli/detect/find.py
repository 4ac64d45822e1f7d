"""`mklseg detect find`."""

from pathlib import Path

import click

from mklseg.cli import options
from mklseg.cli.detect import run
from mklseg.files.annotations.detections import detection_table
from mklseg.files.describing import new_describer
from mklseg.files.images.loading import load_image
from mklseg.files.images.sets import open_images
from mklseg.files.streams import check_output, write_text
from mklseg.recognition.detector import Detector
from mklseg.recognition.windows.matching import search_for


@click.command()
@click.argument("images")
@click.option("--query", required=True, metavar="IMAGE", help="The patch to find.")
@click.option("--most", default=1, type=click.IntRange(1, 5), help="Boxes in an image.")
@click.option(
    "--min-size", type=click.FloatRange(8), help="The root of the least area to seek.  [default: half the patch]"
)
@run.draw
@options.only
@options.skip_bad
@options.threads
@options.output
def command(
    images: str,
    query: str,
    most: int,
    min_size: float | None,
    draw: str | None,
    only: str | None,
    skip_bad: bool,
    output: str,
) -> None:
    """Find the boxes whose visual words are nearest to a patch's. The score is minus the χ² distance, at best 0.

    \b
    Example:
      mklseg detect find photos/ --query logo.png --draw out/
    """
    image_set, words = (
        open_images(images, only, skip_bad=skip_bad),
        new_describer("windows").extractor.vocabularies["words"],
    )
    check_output(output, [query, only, *image_set.paths.values()])
    detector = Detector("query", (Path(query).stem,), search_for(load_image(Path(query)), words, min_size, most))
    results = run.detect_all(detector, image_set, most, None, draw, None, False)
    write_text(output, detection_table(results, detector.classes, [], ["no"] * len(results), []))
