"""`mklseg inspect`."""

import click

from mklseg.cli import options
from mklseg.files.streams import check_output, write_text
from mklseg.jobs.inspect import inspect_file
from mklseg.reports.text import to_json


@click.command()
@click.argument("source", metavar="FILE")
@options.as_json
@options.output
def command(source: str, as_json: bool, output: str) -> None:
    """Describe features, kernels, a model, a detector, a parser, a hierarchy or a label file.

    \b
    Example:
      mklseg inspect model.npz --json
    """
    check_output(output, [source])
    found = inspect_file(source)
    write_text(output, to_json(found.facts) if as_json else "\n".join(found.lines) + "\n")
