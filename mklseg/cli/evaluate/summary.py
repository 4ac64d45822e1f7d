"""`mklseg evaluate summary`."""

import click

from mklseg.cli import options
from mklseg.cli.evaluate import baseline_option, pool_option
from mklseg.files.streams import write_text
from mklseg.jobs.evaluate.summary import summarise_files
from mklseg.reports.text import to_json


@click.command()
@click.argument("names", metavar="RESULTS...", nargs=-1, required=True)
@click.option("--metric", help="Which figure.  [default: the results' headline]")
@baseline_option
@pool_option
@click.option("--grid", is_flag=True, help="Set methods named COLUMN@ROW out in a table of their own.")
@options.as_json
@options.output
def command(
    names: tuple[str, ...], metric: str | None, baseline: str | None, pool: bool, grid: bool, as_json: bool, output: str
) -> None:
    """Means, deviations and 95% intervals over splits, and paired tests, from files that `evaluate --json` wrote.

    Name each file SPLIT/METHOD.json, METHOD/NUMBER.json or METHOD-NUMBER.json; a folder stands for all such files
    under it. Files from `inspect MODEL --json` add the mean kernel weights.

    \b
    Example:
      mklseg evaluate summary splits/*/*.json
    """
    overview = summarise_files(names, metric, baseline, pool, output)
    write_text(output, to_json(overview.as_json()) if as_json else overview.text(grid))
