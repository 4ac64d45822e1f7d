"""`mklseg classify`."""

import click

from mklseg.cli import options
from mklseg.files.tables.roles import Layout
from mklseg.jobs.predict import Reading, write_predictions


@click.command()
@click.argument("inputs", metavar="KERNELS...|FEATURES...|IMAGES...", nargs=-1, required=True)
@click.option("--model", "model_file", required=True, metavar="FILE", help="From `mklseg train-mkl`.")
@options.only
@options.crop
@click.option("--top", "--top-k", "top", default=1, type=click.IntRange(1), help="Also write label2, score2 and so on.")
@click.option("--probabilities", "calibrated", is_flag=True, help="Add probabilities, and a column for each class.")
@options.skip_bad
@options.table_layout
@options.threads
@options.output
def command(
    inputs: tuple[str, ...],
    model_file: str,
    only: str | None,
    crop: str | None,
    top: int,
    calibrated: bool,
    skip_bad: bool,
    layout: Layout,
    output: str,
) -> None:
    """Apply a model. Writes `id label score`, or `id value`, and whether training has `seen` the row.

    \b
    Examples:
      mklseg classify kernels.npz --model model.npz --only test.tsv
      mklseg classify new-photos/ --model model.npz --top 3 --probabilities
    """
    write_predictions(inputs, model_file, output, Reading(only, crop, skip_bad, layout), top, calibrated)
