"""`mklseg evaluate`: a module for each kind of result."""

import click

from mklseg.cli import Commands

KINDS = {
    "classes": "Accuracy, mean per-class accuracy and confusions.",
    "values": "Errors, correlations, ROC area and equal error.",
    "boxes": "Average precision, equal error and detection rates.",
    "regions": "The Berkeley benchmark: boundary F, covering, PRI and VI.",
    "pixels": "Pixel accuracy, mean class accuracy, mean IoU and pixel AP.",
    "summary": "Mean ± deviation over splits, and paired differences.",
}


@click.group("evaluate", cls=Commands, package=__name__, summaries=KINDS)
def command() -> None:
    """Score predictions against the truth, and summarise splits.

    \b
    Example:
      mklseg evaluate classes predictions.tsv --truth test.tsv --json
    """
