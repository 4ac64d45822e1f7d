"""`mklseg evaluate values`."""

import click

from mklseg.cli.evaluate.common import scoring_options, write
from mklseg.jobs.evaluate.common import Scoring
from mklseg.jobs.evaluate.values import evaluate_values


@click.command()
@scoring_options
@click.option("--target", metavar="COLUMN", help="The truth's column.  [default: value, else label]")
@click.option(
    "--positive", metavar="LABEL", help="The label that should score high.  [default: the larger of two numbers]"
)
def command(scoring: Scoring, as_json: bool, output: str, target: str | None, positive: str | None) -> None:
    """Score predicted numbers.

    Against numbers: mean absolute and root mean square error, correlation and Kendall's τ. Against two kinds of
    row: ROC area and equal error. Against `better` and `worse` columns: the share of pairs in the right order.

    \b
    Example:
      mklseg evaluate values predictions.tsv --truth test.tsv --target age
    """
    write(evaluate_values(scoring, target, positive), as_json, output)
