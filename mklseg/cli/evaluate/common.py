"""The options and the output that the kinds of evaluation share."""

import functools
from collections.abc import Callable
from typing import Any

import click

from mklseg.cli import options
from mklseg.files.streams import check_output, write_text
from mklseg.jobs.evaluate.common import Scoring
from mklseg.reports.evaluation import Evaluation
from mklseg.reports.printing import evaluation_text
from mklseg.reports.text import to_json


def scoring_options(command: Callable[..., None]) -> Callable[..., None]:
    """Add the argument and options that every scoring command has; it gets `scoring`, `as_json` and `output`."""

    @click.argument("predictions")
    @click.option("--truth", required=True, metavar="PATH", help="The right answers; they define the test.")
    @options.only
    @click.option("--allow-seen", is_flag=True, help="Also score rows, groups and copies that training saw.")
    @options.as_json
    @options.output
    @functools.wraps(command)
    def wrapped(predictions: str, truth: str, only: str | None, allow_seen: bool, **rest: Any) -> None:
        scoring = Scoring(predictions, truth, only, allow_seen)
        check_output(rest["output"], scoring.files)
        command(scoring=scoring, **rest)

    return wrapped


def write(evaluation: Evaluation, as_json: bool, output: str, every_class: bool = False) -> None:
    """Write the evaluation as JSON or as text."""
    write_text(output, to_json(evaluation.as_json()) if as_json else evaluation_text(evaluation, every_class))
