"""What the kinds of evaluation share: options, the join with the truth, and the refusal of seen rows."""

from collections.abc import Callable
from typing import Any

import click

from mklseg.cli import options
from mklseg.files.streams import check_output, write_text
from mklseg.files.tables.labels import Labels, read_labels
from mklseg.reports.text import to_json
from mklseg.support.errors import DataError, OptionError, some
from mklseg.support.messages import note


def scoring(command: Callable[..., None]) -> Callable[..., None]:
    """Add the argument and options that every scoring command has."""
    for decorate in (
        options.output,
        options.as_json,
        click.option("--allow-seen", is_flag=True, help="Score rows that training saw, which flatters the result."),
        options.only,
        click.option("--truth", required=True, metavar="PATH", help="The right answers; they define the test."),
        click.argument("predictions"),
    ):
        command = decorate(command)
    return command


def read_both(predictions: str, truth: str, only: str | None, output: str) -> tuple[Labels, Labels]:
    check_output(output, [predictions, truth, only])
    if [predictions, truth, only].count("-") > 1:
        raise OptionError("only one input can be standard input")
    return read_labels(predictions), read_labels(truth).narrowed(only)


def check_seen(predicted: Labels, allowed: bool) -> dict[str, int]:
    """Count the rows that training saw, and copies of them. Seen rows are refused unless `allowed`."""
    marks = dict(zip(predicted.ids, predicted.columns.get("seen", ()), strict=False))
    seen, copies = ([name for name, mark in marks.items() if mark.casefold() == kind] for kind in ("yes", "copy"))
    if seen and not allowed:
        raise DataError(
            f"{predicted.name}: training saw {len(seen)} test rows: {some(seen)}; test on others, or add --allow-seen"
        )
    if copies:
        note(f"{len(copies)} test rows are copies of training rows: {some(copies)}")
    return {"seen": len(seen), "copies": len(copies)}


def in_order_of(truth: Labels, predicted: Labels) -> Labels:
    """The one prediction for each row of the truth."""
    ids, known = predicted.unique().ids, set(predicted.ids)
    if not truth.positional and (absent := [name for name in truth.unique().ids if name not in known]):
        raise DataError(
            f"{predicted.name}: has no prediction for {some(absent)}; predict them, or narrow the truth with --only"
        )
    by_position = truth.positional and ids == [str(row) for row in range(len(ids))]
    return predicted.take(truth.find_in(ids, predicted.name, by_position))


def some_files(listed: Labels) -> list[dict[str, str]]:
    """A spread of results, for the report to draw."""
    rows = range(0, len(listed), -(-len(listed) // 12))
    return [{"id": listed.ids[row], "path": listed.columns["path"][row]} for row in rows]


def finish(result: dict[str, Any], lines: list[str], as_json: bool, output: str) -> None:
    write_text(output, to_json(result) if as_json else "\n".join(lines) + "\n")
