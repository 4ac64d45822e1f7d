"""`mklseg evaluate boxes`."""

import click

from mklseg.cli import options
from mklseg.cli.evaluate.common import scoring_options, write
from mklseg.jobs.evaluate.boxes import BoxRule, evaluate_boxes
from mklseg.jobs.evaluate.common import Scoring
from mklseg.metrics.boxes import PROTOCOLS
from mklseg.metrics.poses import Poses


@click.command()
@scoring_options
@click.option("--protocol", default="voc12", type=click.Choice(list(PROTOCOLS)), help="How to match and average.")
@click.option(
    "--iou", type=click.FloatRange(0, 1, min_open=True), help="The overlap of a hit.  [default: 0.5; coco: 0.5 to 0.95]"
)
@click.option("--fppi", default=0.3, type=click.FloatRange(0), help="False positives an image, for the detection rate.")
@options.pose
@click.option("--masks", metavar="PATH", help="True masks or polygons, to score those of `detect run --write-masks`.")
@click.option("--images", metavar="DIR", help="Where the truth is a tool's annotations.  [default: beside them]")
def command(
    scoring: Scoring,
    as_json: bool,
    output: str,
    protocol: str,
    iou: float | None,
    fppi: float,
    pose: dict[str, float],
    masks: str | None,
    images: str | None,
) -> None:
    """Average precision, detection rates, the error of counts, and kinds of error. --json adds curves and counts.

    Every image of the truth needs a row, if only its id. Difficult and crowd boxes are neither hits nor misses.

    \b
    Example:
      mklseg detect run photos/ --only test.tsv --model cars.npz | mklseg evaluate boxes - --truth test.tsv
    """
    poses = Poses(tuple(pose), tuple(pose.values()))
    write(evaluate_boxes(scoring, BoxRule(protocol, iou, fppi), poses, masks, images), as_json, output)
