"""`mklseg evaluate`: a module for each kind of result."""

import click

from mklseg.cli import Commands

KINDS = {
    "classes": "Accuracy, precision, recall, F1 and confusions.",
    "values": "Errors, correlations, ROC area and equal error.",
    "boxes": "Average precision, counts and kinds of error.",
    "regions": "The Berkeley benchmark: boundary F, covering, PRI and VI.",
    "pixels": "Mean IoU, Dice, accuracy and pixel AP.",
    "summary": "Means and intervals over splits, and paired tests.",
}

baseline_option = click.option(
    "--baseline", metavar="METHOD", help="Compare with this one, split by split.  [default: average, else the first]"
)
pool_option = click.option("--pool", is_flag=True, help="Average splits even if their sizes differ.")


@click.group("evaluate", cls=Commands, package=__name__, summaries=KINDS)
def command() -> None:
    """Score predictions against the truth, and summarise splits.

    \b
    Example:
      mklseg evaluate classes predictions.tsv --truth test.tsv --json
    """
