"""`mklseg evaluate classes`."""

import click

from mklseg.cli.evaluate.common import scoring_options, write
from mklseg.jobs.evaluate.classes import evaluate_classes
from mklseg.jobs.evaluate.common import Scoring


@click.command()
@scoring_options
@click.option("--target", default="label", metavar="COLUMN", help="The truth's column.")
@click.option("--per-class", is_flag=True, help="List every class and confusion, not the worst ten.")
def command(scoring: Scoring, as_json: bool, output: str, target: str, per_class: bool) -> None:
    """Accuracy, precision, recall, F1 and confusions; with several labels a row, mean AP.

    Every row of the truth needs exactly one prediction.

    \b
    Example:
      mklseg classify kernels.npz --model model.npz --only test.tsv | mklseg evaluate classes - --truth test.tsv
    """
    write(evaluate_classes(scoring, target), as_json, output, per_class)
