"""`mklseg evaluate regions`."""

import click

from mklseg.cli import options
from mklseg.cli.evaluate.common import scoring_options, write
from mklseg.files.segmentations import Meaning
from mklseg.jobs.evaluate.common import Scoring
from mklseg.jobs.evaluate.regions import evaluate_regions

_MEANINGS = click.Choice(["regions", "edges"])


@click.command()
@scoring_options
@click.option("--thresholds", default=99, type=click.IntRange(1, 1000), help="How many to cut a hierarchy at.")
@click.option("--results-are", type=_MEANINGS, help="What their pictures show.  [default: by their look]")
@click.option("--truth-is", type=_MEANINGS, help="The same for the truth.")
@options.threads
def command(
    scoring: Scoring, as_json: bool, output: str, thresholds: int, results_are: Meaning, truth_is: Meaning
) -> None:
    """Score segmentations, hierarchies or edge maps as the Berkeley benchmark does.

    PREDICTIONS is the list from `segment run`, or a folder of PNG, `ucm2` or `segs` files. The truth is a folder
    with a .mat or a PNG for each image, or with a folder of PNGs for each, one an annotator.

    \b
    Example:
      mklseg segment run photos/ -o out/ | mklseg evaluate regions - --truth groundTruth/
    """
    write(evaluate_regions(scoring, thresholds, results_are, truth_is, output), as_json, output)
