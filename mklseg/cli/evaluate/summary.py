"""`mklseg evaluate summary`."""

from dataclasses import asdict

import click

from mklseg.cli import options
from mklseg.cli.evaluate import common
from mklseg.files.streams import check_output
from mklseg.reports.results import read_results
from mklseg.reports.text import aligned
from mklseg.support.errors import DataError, some


@click.command()
@click.argument("names", metavar="RESULTS...", nargs=-1, required=True)
@click.option("--metric", help="Which figure.  [default: the results' headline]")
@click.option(
    "--baseline", metavar="METHOD", help="Compare with this one, split by split.  [default: average, else the first]"
)
@click.option("--grid", is_flag=True, help="Set methods named COLUMN@ROW out in a table of their own.")
@options.as_json
@options.output
def command(
    names: tuple[str, ...], metric: str | None, baseline: str | None, grid: bool, as_json: bool, output: str
) -> None:
    """Mean ± sample deviation over splits, and paired differences, from files that `evaluate --json` wrote.

    Name each file SPLIT/METHOD.json, METHOD/NUMBER.json or METHOD-NUMBER.json; a folder stands for all such files
    under it. Files from `inspect MODEL --json` add the mean kernel weights.

    \b
    Example:
      mklseg evaluate summary splits/*/*.json
    """
    results = read_results(names)
    check_output(output, results.files)
    if not results.scores:
        raise DataError(f"{some(names)}: holds no scores; write some with `mklseg evaluate … --json`")
    summary, weights = results.summary(metric, baseline), results.mean_weights()
    lines = [*aligned(summary.grid()), "", *aligned(summary.table("@"))] if grid else aligned(summary.table())
    if weights:
        lines += ["", f"mean kernel weights of {len(results.models)} models"]
        lines += aligned([[f"  {name}", f"{weight:.3f}"] for name, weight in weights.items()][:30])
    common.finish(asdict(summary) | ({"weights": weights} if weights else {}), lines, as_json, output)
