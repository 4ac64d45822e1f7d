"""`mklseg evaluate pixels`."""

import click

from mklseg.cli import options
from mklseg.cli.evaluate.common import scoring_options, write
from mklseg.jobs.evaluate.common import Scoring
from mklseg.jobs.evaluate.pixels import evaluate_pixels


@click.command()
@scoring_options
@click.option(
    "--classes", "class_file", metavar="FILE", help="The class list.  [default: the model's, else the truth's colours]"
)
@options.threads
def command(scoring: Scoring, as_json: bool, output: str, class_file: str | None) -> None:
    """Score class masks, given as the list from `segment run --model` or as a folder. Ignored classes do not count.

    Pixel AP ranks the pixels given to a class by `segment run --draw confidence`; without that, they all tie.

    \b
    Example:
      mklseg evaluate pixels out/ --truth masks/ --classes classes.tsv --only test.tsv
    """
    write(evaluate_pixels(scoring, class_file, output), as_json, output)
